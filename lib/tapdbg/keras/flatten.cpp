#include <algorithm>
#include <array>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/calls.h"
#include "tapdbg/keras/network.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {
namespace {

using ConfigTensors = std::vector<ConfigTensor>;

// A call with these as its one argument.
CallArgument call_on(const ConfigTensors& operands) {
  CallArgument list;
  for (const ConfigTensor& operand : operands) list.items.push_back({.source = TensorSource(), .operand = operand});
  return {.items = {list}};
}

Json sample_shape(const Json& batch_shape) {
  if (!batch_shape.is_array() || batch_shape.empty()) return {};
  return Json::array_t(batch_shape.begin() + 1, batch_shape.end());
}

const KerasLayer& input_layer(const KerasLayer& model, const CallArgument& source) {
  const auto found = std::ranges::find(model.layers, source.source.value().layer, &KerasLayer::keras_name);
  if (found == model.layers.end()) throw InputError("its config has an input that is not one of the model's layers");
  return *found;
}

// Whether anything but an Embedding, which needs whole numbers anyway, is given the input.
bool is_computed_with(const KerasLayer& model, const KerasLayer& input) {
  const auto looks_up = [](const KerasLayer& layer) {
    return layer.translation.entry.value("type", "") == "embedding";
  };
  if (model.kind == KerasLayer::Kind::sequential) return model.layers.size() < 2 || !looks_up(model.layers[1]);
  for (const KerasLayer& layer : model.layers)
    for (CallArgument call : layer.calls)
      for (const CallArgument* leaf : call.leaves())
        if (leaf->source && leaf->source->layer == input.keras_name && !looks_up(layer)) return true;
  return false;
}

// What the layouts of a model and of those within its wrappers share.
struct Layout {
  LayerNames& names;
  Remarks& remarks;
  std::set<const KerasLayer*> used;
  MaskHabits habits;
  size_t calls = 0;
};

// Makes one list of layers.
class Flattener {
 public:
  explicit Flattener(Layout& layout) : layout_(layout) {}

  Json flatten_top(const KerasLayer& model) {
    const std::vector<ModelEnd> inputs = model_inputs(model);
    CallArgument sources = model.inputs;
    const std::vector<CallArgument*> leaves = sources.leaves();
    Json config = Json::object();
    ConfigTensors operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Json& shape = leaves.empty() ? model.input_shape : input_layer(model, *leaves[i]).input_shape;
      const bool alone = inputs.size() == 1;
      operands.push_back({alone ? "x" : "x." + inputs[i].key, shape.is_array() ? shape.size() : 0});
      if (const Json sample = sample_shape(shape); !sample.is_null())
        config["inputs"][alone ? "x" : inputs[i].key] = sample;
      if (shape.is_array() && !shape.empty() && shape.at(0).is_number_integer()) config["batch_size"] = shape.at(0);
    }

    // A layer's default input is the one before it, and with several inputs the first layer has none.
    if (inputs.size() > 1) last_.clear();
    first_input_ = operands.front().text;
    ConfigTensors outputs = call(model, call_on(operands), {});
    for (ConfigTensor& output : outputs)
      if (logits_.may_keep_lost_logits(output.text))
        output = append({{"type", "identity"}, {"keep_logits", false}}, layout_.names.claim("output"), {output});
    if (outputs.size() == 1) end_with(outputs.front());
    if (entries_.empty()) end_with(operands.front());
    if (inputs.size() == 1 && config.contains("inputs") && is_chain()) {  // Then the first layer can have the shape.
      entries_.front()["input_shape"] = config["inputs"]["x"];
      config.erase("inputs");
    }
    config["model"] = entries_;
    if (outputs.size() > 1) config["outputs"] = name_outputs(model_outputs(model), outputs);
    return config;
  }

 private:
  static Json name_outputs(const std::vector<ModelEnd>& ends, const ConfigTensors& outputs) {
    if (ends.size() != outputs.size()) throw InputError("is a Sequential model with {} outputs", outputs.size());
    Json by_key;
    Json list;
    for (size_t i = 0; i < ends.size(); ++i) by_key[ends[i].key] = list[i] = outputs[i].text;
    return std::ranges::equal(ends, outputs, {}, &ModelEnd::key, &ConfigTensor::text) ? list : by_key;
  }

  // Whether each layer takes just the one before it.
  bool is_chain() const {
    return std::none_of(entries_.begin(), entries_.end(), [](const Json& entry) {
      return entry.contains("input") || entry.contains("expr") || entry.contains("initial_state");
    });
  }

  // A model's output is its last layer.
  void end_with(const ConfigTensor& output) {
    if (entries_.empty() || output.text != last_)
      append({{"type", "activation"}, {"activation", "linear"}}, layout_.names.claim("output"), {output});
  }

  // `training` is null unless an outer call has fixed it.
  ConfigTensors call(const KerasLayer& layer, const CallArgument& arguments, const Json& training) {
    using Kind = KerasLayer::Kind;
    if (++layout_.calls > kMaxImportedLayers)
      throw InputError("uses more layers than the limit of {}", kMaxImportedLayers);
    const KerasObject object({}, fmt::format("layer '{}'", layer.keras_name), layout_.remarks);
    if (layer.kind == Kind::operation) return call_operation(layer, arguments, object);
    if (layer.kind == Kind::layer) return call_layer(layer, arguments, training, object);

    BoundCall bound = bind_call({{{"type", "model"}}}, in_order_of_inputs(layer, arguments), object);
    const Json within = bound.options.value("training", training);
    if (bound.options.contains("mask") && bound.inputs.size() == 1)
      bound.inputs = {append({{"type", "identity"}, {"mask", bound.options.at("mask")}},
                             layout_.names.claim(layer.name + "_input"), bound.inputs)};
    if (layer.kind == Kind::functional) return call_functional(layer, bound.inputs, within);
    ConfigTensors values = bound.inputs;
    for (const KerasLayer& inner : layer.layers) {
      if (inner.kind != Kind::input)
        values = call(inner, call_on(values), within);
      else if (values.size() == 1)
        values = {enter(layer, inner, values.front())};
    }
    return values;
  }

  // A model that has a list of inputs takes a dictionary by their names.
  static CallArgument in_order_of_inputs(const KerasLayer& model, CallArgument arguments) {
    if (arguments.items.empty() || model.kind != KerasLayer::Kind::functional) return arguments;
    std::vector<CallArgument>& given = arguments.items.front().items;
    std::vector<CallArgument> ordered;
    for (const ModelEnd& input : model_inputs(model)) {
      const auto found = std::ranges::find(given, input.keras_name, &CallArgument::key);
      if (found == given.end()) return arguments;
      ordered.push_back(*found);
    }
    given = std::move(ordered);
    return arguments;
  }

  // An Input converts to its dtype, and adds or drops a last axis of 1.
  ConfigTensor enter(const KerasLayer& model, const KerasLayer& input, ConfigTensor value) {
    const Json shape = sample_shape(input.input_shape);
    const auto name = [&] { return layout_.names.claim(input.keras_name, model.name); };
    if (!shape.is_null() && value.rank != shape.size() + 1) {
      if (value.rank > 0 || (!shape.empty() && shape.back() == 1))
        value = append({{"type", "identity"}, {"input_shape", shape}}, name(), {value});
      value.rank = shape.size() + 1;
    }
    if (input.dtype.starts_with("float") || !is_computed_with(model, input)) return value;
    const Json cast{{"type", "lambda"}, {"expr", fmt::format(R"(cast(input, "{}"))", input.dtype)}};
    return {append(cast, name(), {value}).text, value.rank};
  }

  // The layers are listed in order, but a later call of a shared one may have to wait for others.
  ConfigTensors call_functional(const KerasLayer& model, const ConfigTensors& inputs, const Json& training) {
    CallArgument sources = model.inputs;
    const std::vector<CallArgument*> leaves = sources.leaves();
    if (inputs.size() != leaves.size())
      throw InputError("its model '{}' takes {} inputs and is given {}", model.keras_name, leaves.size(),
                       inputs.size());
    Results results;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!leaves[i]->source) throw InputError("its config has a constant among a model's inputs");
      const KerasLayer& input = input_layer(model, *leaves[i]);
      results[input.keras_name] = {{enter(model, input, inputs[i])}};
    }

    for (size_t before = 0; before != layout_.calls;) {
      before = layout_.calls;
      for (const KerasLayer& layer : model.layers) {
        std::vector<ConfigTensors>& done = results[layer.keras_name];
        while (layer.kind != KerasLayer::Kind::input && done.size() < layer.calls.size()) {
          CallArgument arguments = layer.calls[done.size()];
          if (!look_up(results, arguments)) break;
          done.push_back(call(layer, arguments, training));
        }
      }
    }
    CallArgument outputs = model.outputs;
    if (outputs.is_none() || !look_up(results, outputs))
      throw InputError("its config does not connect the model's outputs to its inputs");
    ConfigTensors values;
    for (const CallArgument* leaf : outputs.leaves()) values.push_back({leaf->expression(), leaf->operand.rank});
    return values;
  }

  using Results = std::map<std::string, std::vector<ConfigTensors>>;  // Of each call of each layer so far.
  static bool look_up(Results& results, CallArgument& arguments) {
    for (CallArgument* leaf : arguments.leaves()) {
      if (!leaf->source) continue;
      const auto& [layer, call, output] = *leaf->source;
      const std::vector<ConfigTensors>& done = results[layer];
      if (call >= done.size() || output >= done[call].size()) return false;
      leaf->operand = {done[call][output].text, leaf->operand.rank > 0 ? leaf->operand.rank : done[call][output].rank};
    }
    return true;
  }

  ConfigTensors call_operation(const KerasLayer& layer, const CallArgument& arguments, const KerasObject& object) {
    const std::string expression = operation_expression(layer.operation, arguments, object);
    if (!layer.operation.gives_list) return {append_expression(expression, name_for_use(layer))};
    if (layer.outputs_used > kMaxImportedLayers)
      throw InputError("uses more layers than the limit of {}", kMaxImportedLayers);
    ConfigTensors parts;
    for (size_t i = 0; i < layer.outputs_used; ++i)
      parts.push_back(append_expression(fmt::format("{}[{}]", expression, i), name_for_use(layer)));
    return parts;
  }

  ConfigTensors call_layer(const KerasLayer& described, const CallArgument& arguments, const Json& training,
                           const KerasObject& object) {
    const KerasLayer& layer = described.same_as != nullptr ? *described.same_as : described;
    BoundCall bound = bind_call(layer.translation, arguments, object);
    if (bound.inputs.empty()) throw InputError("its layer '{}' is called on no inputs", layer.keras_name);
    if (!training.is_null() && !bound.options.contains("training")) bound.options["training"] = training;
    if (!depends_on_phase(layer)) bound.options.erase("training");
    if (!object.by_keras2()) layout_.habits.adjust(layer.translation.entry, bound);

    Json entry = layer.translation.entry;
    if (entry.at("type") == "lambda") {
      if (bound.inputs.size() != 2) throw InputError("its layer '{}' takes two inputs", layer.keras_name);
      const std::string pattern = entry.at("expr");
      const std::string sum = fmt::format(fmt::runtime(pattern), bound.inputs[0].text, bound.inputs[1].text);
      return {append_expression(sum, name_for_use(layer))};
    }
    const bool has_weights = !layer.translation.weights.empty() || !layer.layers.empty();
    if (has_weights && layout_.used.contains(&layer)) {
      entry = {{"type", "shared"}, {"layer", layer.scope + layer.name}};
    } else {
      if (layer.scope != described.scope) object.refuse("its use both inside and outside a TimeDistributed model");
      if (!layer.layers.empty()) entry["layer"] = Flattener(layout_).flatten_wrapped(layer.layers.front());
      if (!layer.trainable && std::ranges::any_of(layer.translation.weights, &LayerWeight::learned))
        entry["trainable"] = false;
      if (!layer.trainable && entry.at("type") == "batch_normalization") entry["trainable"] = false;
    }
    entry.update(bound.options);
    const std::string name = name_for_use(layer);
    append(entry, name, bound.inputs);
    return call_results(layer.translation.entry, bound, name);
  }

  static bool depends_on_phase(const KerasLayer& layer) {
    const Json& entry = layer.translation.entry;
    const auto has = [&](const char* option) { return entry.contains(option); };
    return (entry.at("type") == "batch_normalization" && layer.trainable) || entry.at("type") == "time_distributed" ||
           std::ranges::any_of(std::array{"rate", "stddev", "dropout", "recurrent_dropout", "layer"}, has);
  }

  Json flatten_wrapped(const KerasLayer& model) {
    const ConfigTensors outputs = call(model, call_on({{"x"}}), {});
    if (outputs.size() != 1) throw InputError("its layer '{}' has {} outputs", model.keras_name, outputs.size());
    end_with(outputs.front());
    return {{"type", "model"}, {"layers", entries_}};
  }

  std::string name_for_use(const KerasLayer& layer) {
    return layout_.used.insert(&layer).second ? layer.name : layout_.names.claim(layer.name);
  }

  ConfigTensor append(const Json& options, const std::string& name, const ConfigTensors& inputs) {
    Json entry{{"type", options.at("type")}, {"name", name}};
    Json texts = Json::array();
    for (const ConfigTensor& input : inputs) texts.push_back(input.text);
    const bool is_list = inputs.size() > 1 || is_merge(options.at("type"));
    if (is_list || inputs.front().text != last_) entry["input"] = is_list ? texts : texts.front();
    entry.update(options);
    std::vector<std::string> read = texts.get<std::vector<std::string>>();
    if (entry.contains("expr")) read = Expression::parse(entry.at("expr"), name).names();
    logits_.follow(entry, read);
    entries_.push_back(std::move(entry));
    last_ = name;
    return {name, inputs.front().rank};
  }

  ConfigTensor append_expression(const std::string& expression, const std::string& name) {
    return append({{"type", "lambda"}, {"expr", expression}}, name, {{last_.empty() ? first_input_ : last_}});
  }

  Layout& layout_;
  Json entries_ = Json::array();
  std::string last_ = "x";
  std::string first_input_;
  LogitsTracker logits_;
};

}  // namespace

Json flatten_network(const KerasLayer& model, LayerNames& names, Remarks& remarks) {
  Layout layout{names, remarks};
  return Flattener(layout).flatten_top(model);
}

}  // namespace tapdbg
