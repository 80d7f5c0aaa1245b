#include "tapdbg/keras/differences.h"

#include <algorithm>
#include <set>

#include "tapdbg/keras/layers.h"

namespace tapdbg {
namespace {

// Whether any object within `value` passes the test.
bool any_within(const Json& value, const std::function<bool(const Json&)>& test) {
  if (value.is_object() && test(value)) return true;
  return value.is_structured() &&
         std::any_of(value.begin(), value.end(), [&](const Json& item) { return any_within(item, test); });
}

bool has_layer(const Json& model, const std::set<std::string>& types) {
  return any_within(model, [&](const Json& entry) { return types.contains(entry.value("type", "")); });
}

bool is_frozen_and_regularized(const Json& entry) {
  if (!entry.contains("trainable")) return false;
  return std::ranges::any_of(entry.items(), [](const auto& option) {
    return option.key().ends_with("_regularizer") && option.key() != "activity_regularizer";
  });
}

void warn_of_keras2(const Json& config, std::vector<std::string>& warnings) {
  const Json& model = config.at("model");
  const bool masks =
      has_layer(model, {"masking"}) || any_within(model, [](const Json& entry) { return entry.contains("mask_zero"); });
  const bool merges = any_within(model, [](const Json& entry) { return is_merge(entry.value("type", "")); });
  if (masks && (merges || has_layer(model, {"multi_head_attention", "softmax", "group_normalization"})))
    warnings.emplace_back(
        "the model: Keras 2 treated masks otherwise in merges and attention; they now act as in Keras 3");
  if (has_layer(model, {"embedding"}) && config.contains("optimizer") && config.at("optimizer").at("type") != "sgd")
    warnings.emplace_back(
        "the optimizer: Keras 2 summed the gradients of a repeated token first; training goes on as in Keras 3");
  if (any_within(model, is_frozen_and_regularized))
    warnings.emplace_back(
        "the loss: Keras 2 added the regularizers of frozen layers; they are now left out, as in Keras 3");
}

}  // namespace

void warn_of_differences(const Json& config, Remarks& remarks) {
  if (remarks.by_keras2) warn_of_keras2(config, remarks.warnings);
  // This axis seldom differs from the default unless the channels come first.
  const bool sparse =
      json_of(config.value("loss", Json())).find("sparse_categorical_crossentropy") != std::string::npos;
  if (sparse && any_within(config.at("model"), [](const Json& entry) { return entry.contains("data_format"); }))
    remarks.warnings.emplace_back(
        "the loss: Keras does not save SparseCategoricalCrossentropy's axis; it is now -1, as it would be in Keras; "
        "set loss.axis if it was not");
}

}  // namespace tapdbg
