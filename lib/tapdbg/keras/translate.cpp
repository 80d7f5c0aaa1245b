#include "tapdbg/keras/translate.h"

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/losses.h"
#include "tapdbg/keras/weights.h"

namespace tapdbg {
namespace {

void add_optimizer_tensors(OptimizerState& state, const std::vector<std::string>& names, const Json& optimizer,
                           NamedTensors& tensors) {
  for (size_t i = 0; i < names.size(); ++i) tensors.emplace_back(names[i], std::move(state.slots[i]));
  tensors.emplace_back("optimizer.iterations", Tensor({}, DType::int64)).second.integers()[0] = state.iterations;
  if (optimizer.at("type") == "nadam")
    tensors.emplace_back("optimizer.u_product", Tensor()).second.floats()[0] =
        nadam_product(optimizer.value("beta_1", 0.9), state.iterations);
}

}  // namespace

ModelTranslation translate_model(SavedModel& saved) {
  Description& description = saved.description;
  if (description.version.starts_with("1."))
    throw InputError("is from Keras {}; load it in Keras 2 and save it again", description.version);
  if (description.training.is_null()) description.training = Json::object();

  ModelTranslation result;
  Remarks& remarks = result.remarks;
  LayerNames names;
  std::vector<ImportedWeight> weights;
  const KerasLayer model = read_network(description, names, remarks);
  if (remarks.unsupported.empty()) {
    result.config["model"] = flatten_network(model, names, remarks);
    weights = read_layer_weights(saved, model, remarks);
  }
  if (const Json loss = translate_loss(description.training, remarks); !loss.is_null()) result.config["loss"] = loss;
  OptimizerState state = remarks.unsupported.empty() ? read_optimizer_state(saved) : OptimizerState{};
  OptimizerTranslation optimizer = translate_optimizer(description, state.iterations, remarks);
  if (!remarks.unsupported.empty())
    throw InputError("has parts that tapdbg does not support:\n  {}", join(remarks.unsupported, "\n  "));

  const std::optional<std::vector<std::string>> slots = name_slots(state, optimizer, weights);
  for (ImportedWeight& weight : weights) result.tensors.emplace_back(weight.name, std::move(weight.value));
  if (!optimizer.entry.is_null()) {
    if (slots) {
      add_optimizer_tensors(state, *slots, optimizer.entry, result.tensors);
    } else {
      Remarks repeated;
      optimizer = translate_optimizer(description, 0, repeated);
      remarks.warnings.emplace_back(
          "the optimizer: its state is not that of the trainable weights (were layers frozen after compile()?); it "
          "starts afresh, as it would in Keras");
    }
    result.config["optimizer"] = optimizer.entry;
  }
  if (const Json metrics = translate_metrics(description.training, remarks); !metrics.empty())
    result.config["metrics"] = metrics;
  return result;
}

}  // namespace tapdbg
