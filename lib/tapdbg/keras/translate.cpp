#include "tapdbg/keras/translate.h"

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/differences.h"
#include "tapdbg/keras/losses.h"
#include "tapdbg/keras/weights.h"

namespace tapdbg {
namespace {

void add_optimizer_tensors(NamedTensors slots, int64_t iterations, const Json& optimizer, NamedTensors& tensors) {
  for (auto& slot : slots) tensors.push_back(std::move(slot));
  tensors.emplace_back("optimizer.iterations", Tensor({}, DType::int64)).second.integers()[0] = iterations;
  if (optimizer.at("type") == "nadam")
    tensors.emplace_back("optimizer.u_product", Tensor()).second.floats()[0] =
        nadam_product(optimizer.value("beta_1", 0.9), iterations);
}

}  // namespace

ModelTranslation translate_model(SavedModel& saved, const std::vector<std::string>& losses) {
  Description& description = saved.description;
  if (description.version.starts_with("1."))
    throw InputError("is from Keras {}; load it in Keras 2 and save it again", description.version);
  if (description.training.is_null()) description.training = Json::object();

  ModelTranslation result;
  Remarks& remarks = result.remarks;
  LayerNames names;
  std::vector<ImportedWeight> weights;
  KerasLayer model = read_network(description, names, remarks);
  result.inputs = model_inputs(model);
  result.outputs = model_outputs(model);
  if (remarks.unsupported.empty()) {
    weights = read_layer_weights(saved, model, remarks);
    result.config = flatten_network(model, names, remarks);
  }
  KerasObject compile({{"class_name", "compile()"}, {"config", description.training}}, "the model", remarks);
  translate_losses(compile, result.outputs, losses, result.config, remarks);
  OptimizerState state = remarks.unsupported.empty() ? read_optimizer_state(saved) : OptimizerState{};
  const int64_t iterations = state.iterations;
  const OptimizerTranslation optimizer = translate_optimizer(description, iterations, remarks);
  if (!optimizer.entry.is_null()) result.config["optimizer"] = optimizer.entry;
  translate_metrics(compile, result.outputs, result.config, remarks);
  compile.ignore({"optimizer", "optimizer_config", "run_eagerly", "steps_per_execution", "jit_compile",
                  "auto_scale_loss", "sample_weight_mode", "pss_evaluation_shards"});
  compile.finish();
  if (!remarks.unsupported.empty())
    throw InputError("has parts that tapdbg does not support:\n  {}", join(remarks.unsupported, "\n  "));

  warn_of_differences(result.config, remarks);
  std::optional<NamedTensors> slots = name_slots(std::move(state), optimizer, weights);
  for (ImportedWeight& weight : weights) result.tensors.emplace_back(weight.name, std::move(weight.value));
  if (optimizer.entry.is_null()) return result;
  if (slots) {
    add_optimizer_tensors(std::move(*slots), iterations, optimizer.entry, result.tensors);
  } else {
    Remarks repeated;
    result.config["optimizer"] = translate_optimizer(description, 0, repeated).entry;
    remarks.warnings.emplace_back(
        "the optimizer: its state is not that of the trainable weights (were layers frozen after compile()?); it "
        "starts afresh, as it would in Keras");
  }
  return result;
}

}  // namespace tapdbg
