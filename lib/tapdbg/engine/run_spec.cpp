#include "tapdbg/engine/run_spec.h"

namespace tapdbg {
namespace {

constexpr int64_t kMostEpochs = 1'000'000'000;

// Returns the `data` object.
std::optional<Setting> read_top_level(Options& options, RunSpec& spec) {
  options.text("$schema", "");
  spec.seed = options.integer("seed", 0, 0);
  std::optional<Setting> data = options.optional("data", R"({"$ref":"#/$defs/data"})");
  spec.step = read_step_spec(options);
  spec.callbacks = read_callbacks(options);
  spec.epochs = options.integer("epochs", 1, 1, kMostEpochs);
  spec.batch_size = options.integer("batch_size", 32, 1, kMaxElements);
  std::vector<std::string> models;
  for (const Model& model : spec.step.models)
    if (!model.name.empty()) models.push_back(model.name);
  spec.weights = read_weights_files(options, models);
  if (const auto watch = options.optional(
          "watch", R"({"anyOf":[{"$ref":"#/$defs/watch"},{"type":"array","items":{"$ref":"#/$defs/watch"}}]})"))
    spec.watch = watch->one_or_more();
  return data;
}

}  // namespace

RunSpec::RunSpec(Config document) : config(std::move(document)) {
  const Setting root = config.root();
  Options options(root);
  const std::optional<Setting> data_setting = read_top_level(options, *this);
  options.finish();
  if (!data_setting) return;
  Options data_options(*data_setting);
  data = read_data_spec(data_options);
  data_options.finish();
  if (data->batches && root.has("batch_size"))
    throw InputError("batch_size: cannot go with data.batches, which has the size of each step's batch");
  if (data->batches && !root.has("epochs")) epochs = data->batches->first_epoch + std::ssize(data->batches->sizes) - 1;
  if (data->batches && epochs < data->batches->first_epoch)
    throw InputError("epochs: found {}, expected the number of the last epoch, and the first is {}", epochs,
                     data->batches->first_epoch);
  if (data->batches) batch_size = data->batches->sizes[0][0];
  data->numerics = config.numerics();
  for (const auto& [field, columns] : data->columns) {
    const Loss* loss = step.builtin_loss(field.key);
    if (field.kind == FieldKind::target)
      data->loss_takes_amounts.each[field.key] =
          loss != nullptr ? loss->labels == Loss::Labels::values : data->labels.of(field.key) == LabelForm::values;
  }
  for (const Setting& line : data->preprocess)
    preprocess.push_back(Expression::parse_assignment(line.text(), line.key(), /*dotted=*/true));
}

std::string config_schema(std::string_view watch_schema) {
  RunSpec unused(Config("{}", "", ""));
  const std::string top_level = Options::describe([&](Options& options) { read_top_level(options, unused); });
  return fmt::format(
      R"({{"$schema":"https://json-schema.org/draft/2020-12/schema","title":"tapdbg config",{},"$defs":{{"data":{},"watch":{},{}}}}})",
      top_level.substr(1, top_level.size() - 2), Options::describe(read_data_spec), watch_schema,
      step_schema_definitions());
}

}  // namespace tapdbg
