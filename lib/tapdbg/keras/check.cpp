#include "tapdbg/keras/check.h"

#include <algorithm>
#include <array>
#include <memory>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/keras/losses.h"

namespace tapdbg {
namespace {

// Without data, these stand in turn for each size that an Input leaves open.
constexpr std::array kTrialSizes{16, 224};

Json without(Json config, std::initializer_list<const char*> keys) {
  for (const char* key : keys) config.erase(key);
  return config;
}

// Returns whether there were any.
bool fill_open_sizes(Json& config, int size) {
  std::vector<Json*> shapes;
  if (Json& first = config.at("model").front(); first.contains("input_shape")) shapes.push_back(&first["input_shape"]);
  if (config.contains("inputs"))
    for (Json& shape : config["inputs"]) shapes.push_back(&shape);
  bool found = false;
  for (Json* shape : shapes) {
    found = found || std::count(shape->begin(), shape->end(), nullptr) > 0;
    std::replace(shape->begin(), shape->end(), Json(), Json(size));
  }
  return found;
}

// Null for a config that has no data and too little of its inputs' shapes.
std::unique_ptr<Trainer> compile_config(const Json& config, const std::string& folder, bool warn) {
  const auto spec = [&](const Json& document) { return RunSpec(Config(json_of(document), "the config", folder)); };
  const auto compile = [&](const Json& document) {
    return std::make_unique<Trainer>(spec(document), EngineOptions{.warn = warn});
  };
  if (config.contains("data")) return compile(config);
  spec(config);
  if (!config.contains("inputs") && !config.at("model").front().contains("input_shape")) return nullptr;
  for (const int size : kTrialSizes) {
    Json sized = config;
    if (!fill_open_sizes(sized, size)) return compile(config);
    try {
      return compile(sized);
    } catch (const InputError&) {
      continue;  // The size may be at fault.
    }
  }
  return nullptr;
}

// Each output's loss in the config, after what follows y_pred in the output's name.
std::vector<std::pair<std::string, Json*>> losses_in(Json& config, const std::vector<ModelEnd>& outputs) {
  if (!config.contains("loss")) return {};
  if (outputs.size() == 1) return {{"", &config["loss"]}};
  std::vector<std::pair<std::string, Json*>> found;
  for (const ModelEnd& output : outputs)
    if (config["loss"].contains(output.key)) found.emplace_back("." + output.key, &config["loss"][output.key]);
  return found;
}

void choose_crossentropies(const std::string& folder, ModelTranslation& model, Json& config) {
  const auto by_suffix = losses_in(config, model.outputs);
  if (std::ranges::none_of(by_suffix, [](const auto& it) { return *it.second == kAnyCrossentropy; })) return;
  const auto trainer =
      compile_config(without(config, {"loss", "loss_weights", "metrics", "weighted_metrics"}), folder, false);
  if (!trainer)
    throw InputError(R"(the loss "crossentropy" goes by shapes that the file leaves open; give --data, or --loss)");
  const std::unique_ptr<StepGraph> step = trainer->build({Phase::probe, 1});
  for (const auto& [suffix, loss] : by_suffix) {
    if (*loss != kAnyCrossentropy) continue;
    const Expr y_pred = step->names.find("y_pred" + suffix);
    const Expr y_true = step->names.find("y_true" + suffix);
    const bool binary = y_pred.rank() < 2 || y_pred.shape().back() == 1;
    const bool sparse = y_true && (y_true.rank() < y_pred.rank() || y_true.shape().back() == 1);
    *loss = binary ? "binary_crossentropy" : fmt::format("{}categorical_crossentropy", sparse ? "sparse_" : "");
    if (!binary && !y_true)
      model.remarks.notes.emplace_back(
          R"(the loss "crossentropy" is written as categorical_crossentropy; for class ids, put sparse_ in front)");
  }
}

// Keras loses a sigmoid's logits if it reshapes y_pred to match the labels, which it never does to a matrix.
void drop_logits_on_reshaping(Trainer* trainer, const ModelTranslation& model, Json& config) {
  std::unique_ptr<StepGraph> step;
  for (const auto& [suffix, loss] : losses_in(config, model.outputs)) {
    Json typed = loss->is_object() ? *loss : Json{{"type", *loss}};
    if (typed.value("type", Json()) != "binary_crossentropy" || typed.contains("from_logits")) continue;
    if (trainer != nullptr && !step) step = trainer->build({Phase::probe, 1});
    if (step && step->names.find("y_pred" + suffix).rank() == 2) continue;
    typed.emplace("keep_logits", false);
    *loss = typed;
  }
}

void compile_whole(const std::string& folder, ModelTranslation& model, Json& config) {
  choose_crossentropies(folder, model, config);
  const std::unique_ptr<Trainer> trainer = compile_config(config, folder, true);
  drop_logits_on_reshaping(trainer.get(), model, config);
  if (!trainer)
    model.remarks.notes.emplace_back(
        "the file leaves the input's shape open, so the layers are first checked with data");
}

}  // namespace

void check_imported(const ImportRequest& request, ModelTranslation& model, Json& config) {
  try {
    return compile_whole(request.folder, model, config);
  } catch (const InputError& error) {
    const auto compiles_without = [&](std::initializer_list<const char*> keys) {
      try {
        Json rest = without(config, keys);
        compile_whole(request.folder, model, rest);
        return true;
      } catch (const InputError&) {
        return false;
      }
    };
    if (!request.losses.empty() && compiles_without({"loss", "loss_weights"}))
      throw InputError("{}: does not fit the model: {}", "--loss", error.what());
    if (config.contains("data") && compiles_without({"data"}))
      throw InputError("{}: does not fit the model: {}", request.targets.empty() ? "--data" : "--data or --target",
                       error.what());
    throw InputError("{}: gives a config that tapdbg cannot run: {}", request.model, error.what());
  }
}

}  // namespace tapdbg
