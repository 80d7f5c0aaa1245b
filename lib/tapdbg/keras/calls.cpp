#include "tapdbg/keras/calls.h"

#include <algorithm>
#include <map>

#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

std::vector<ConfigTensor> operands_in(CallArgument& argument) {
  std::vector<ConfigTensor> operands;
  for (const CallArgument* leaf : argument.leaves()) operands.push_back({leaf->expression(), leaf->operand.rank});
  return operands;
}

Json texts_of(const std::vector<ConfigTensor>& operands) {
  Json texts = Json::array();
  for (const ConfigTensor& operand : operands) texts.push_back(operand.text);
  return texts;
}

void bind_option(const std::string& type, const std::string& name, CallArgument& value, BoundCall& bound) {
  if (name == "initial_state") {
    bound.options[name] = texts_of(operands_in(value));
  } else if (name == "mask" && !value.items.empty()) {
    // A merge works out the same from its inputs.
    if (!type.ends_with("attention")) return;
    const std::vector<std::string> names{"query_mask", "value_mask"};
    for (size_t i = 0; i < std::min(names.size(), value.items.size()); ++i)
      if (!value.items[i].is_none()) bound.options[names[i]] = value.items[i].expression();
  } else {
    bound.options[name] = value.constant.is_boolean() ? value.constant : Json(value.expression());
  }
}

bool has_only_nones(const Json& value) {
  return value.is_null() || (value.is_structured() && std::all_of(value.begin(), value.end(), has_only_nones));
}

bool is_turned_on(const CallArgument& value) {
  return value.source || !value.items.empty() || (!has_only_nones(value.constant) && value.constant != false);
}

size_t rank_after(const Json& entry, size_t rank) {
  const std::string type = entry.at("type");
  if (type == "flatten" || (type.starts_with("global_") && !entry.contains("keepdims"))) return 2;
  if (type == "reshape") return 1 + entry.at("target_shape").size();
  if (type == "repeat_vector") return 3;
  if (type == "bidirectional") return rank_after(entry.at("layer"), rank);
  if (type == "lstm" || type == "gru" || type == "simple_rnn") return entry.contains("return_sequences") ? 3 : 2;
  if (rank == 0 || type == "time_distributed" || type == "einsum_dense" || type == "dot") return 0;
  return type == "embedding" ? rank + 1 : rank;
}

void add_states(const Json& entry, const std::string& name, std::vector<ConfigTensor>& results) {
  if (!entry.contains("return_state")) return;
  results.push_back({name + ".state_h", 2});
  if (entry.at("type") == "lstm") results.push_back({name + ".state_c", 2});
}

}  // namespace

BoundCall bind_call(const LayerTranslation& layer, CallArgument call, const KerasObject& object) {
  const std::vector<std::string>& parameters = layer.parameters;
  const std::string type = layer.entry.at("type");
  BoundCall bound;
  std::map<size_t, std::vector<ConfigTensor>> inputs;
  for (size_t i = 0; i < call.items.size(); ++i) {
    CallArgument& value = call.items[i];
    const std::string name = !value.key.empty()      ? value.key
                             : i < parameters.size() ? parameters[i]
                                                     : std::to_string(i + 1);
    const size_t position = std::ranges::find(parameters, name) - parameters.begin();
    if (position < layer.input_parameters) {
      inputs[position] = operands_in(value);
    } else if (name == "training") {  // In Keras 3, fit() and evaluate() override it.
      if (object.by_keras2() && value.constant.is_boolean()) bound.options[name] = value.constant;
    } else if (is_turned_on(value)) {
      if (position == parameters.size())
        object.refuse(fmt::format("a call with the argument '{}'", name));
      else
        bind_option(type, name, value, bound);
    }
  }
  for (const auto& [position, operands] : inputs)
    bound.inputs.insert(bound.inputs.end(), operands.begin(), operands.end());
  if (parameters.front() == "sequences" &&
      bound.inputs.size() > 1) {  // Keras 2 lists the initial state with the input.
    bound.options["initial_state"] = texts_of({bound.inputs.begin() + 1, bound.inputs.end()});
    bound.inputs.resize(1);
  }
  return bound;
}

void MaskHabits::adjust(const Json& entry, BoundCall& call) {
  const std::string type = entry.at("type");
  has_masks_ = has_masks_ || type == "masking" || entry.contains("mask_zero") || call.options.contains("mask");
  // MultiHeadAttention heeds only the query's own mask, and takes the masks off its inputs for every later layer.
  if (type == "multi_head_attention") call.options.erase("query_mask");
  if (!has_masks_) return;
  const std::vector<ConfigTensor> given = call.inputs;
  for (ConfigTensor& input : call.inputs)
    if (stripped_.contains(input.text)) input.text = fmt::format("copy({})", input.text);
  if (type == "multi_head_attention")
    for (const ConfigTensor& input : given) stripped_.insert(input.text);

  // A recurrent layer with an initial state is not given its input's mask, and only passes it on.
  if (!call.options.contains("initial_state") || call.options.contains("mask")) return;
  call.options["mask"] = false;
  if (entry.value("layer", entry).contains("return_sequences")) call.options["output_mask"] = true;
}

void LogitsTracker::follow(const Json& entry, const std::vector<std::string>& inputs) {
  static const std::set<std::string> kReturnInput{"identity", "dropout", "gaussian_noise", "gaussian_dropout"};
  const std::string type = entry.at("type");
  const std::string name = entry.at("name");
  const Json given = entry.value("activation", Json(type));
  const Json activation = given.is_object() ? given.at("type") : given;
  const std::string expression = entry.value("expr", "");
  const auto any_input_in = [&](const std::set<std::string>& set) {
    return std::ranges::any_of(inputs, [&](const std::string& input) { return set.contains(input); });
  };
  if (activation == "sigmoid" || activation == "softmax" || expression.starts_with("sigmoid(") ||
      expression.starts_with("softmax(")) {
    kept_.insert(name);
  } else if (kReturnInput.contains(type) || (type == "activation" && activation == "linear")) {
    if (any_input_in(kept_)) kept_.insert(name);
    if (any_input_in(lost_)) lost_.insert(name);
  } else if (type == "flatten" || type == "reshape" || type == "permute" || type == "rescaling" || type == "lambda") {
    if (inputs.size() == 1 && (any_input_in(kept_) || any_input_in(lost_))) lost_.insert(name);
  }
}

std::vector<ConfigTensor> call_results(const Json& entry, const BoundCall& call, const std::string& name) {
  std::vector<ConfigTensor> results{
      {name, rank_after(entry, std::ranges::max(call.inputs, {}, &ConfigTensor::rank).rank)}};
  if (call.options.contains("return_attention_scores")) results.push_back({name + ".scores"});
  add_states(entry, name, results);
  if (entry.at("type") == "bidirectional") {
    if (entry.value("merge_mode", Json("concat")).is_null()) results.push_back({name + ".backward", results[0].rank});
    add_states(entry.at("layer"), name + ".forward", results);
    add_states(entry.value("backward_layer", entry.at("layer")), name + ".backward", results);
  }
  return results;
}

}  // namespace tapdbg
