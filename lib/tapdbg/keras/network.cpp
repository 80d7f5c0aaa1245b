#include "tapdbg/keras/network.h"

#include <algorithm>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/layer_parts.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {
namespace {

bool is_keras_model(const KerasObject& object) {
  return object.kind() == "Sequential" || object.kind() == "Functional" || object.kind() == "Model";
}

KerasLayer::Kind kind_of(const KerasObject& object) {
  using enum KerasLayer::Kind;
  if (object.kind() == "InputLayer") return input;
  if (object.kind() == "Sequential") return sequential;
  if (object.has("layers") && object.has("input_layers") && object.has("output_layers")) return functional;
  return is_operation(object) ? operation : layer;
}

class NetworkReader {
 public:
  NetworkReader(LayerNames& names, Remarks& remarks) : names_(names), remarks_(remarks) {}

  KerasLayer read_top(const Json& serialized) {
    KerasLayer top;
    KerasObject object(serialized, "the model", remarks_);
    top.kind = kind_of(object);
    if (top.kind != KerasLayer::Kind::sequential && top.kind != KerasLayer::Kind::functional) {
      object.refuse(fmt::format("the subclass {}, whose code is not in the file", object.kind()));
      return top;
    }
    top.trainable = object.take("trainable", true);
    read_model(serialized, object, top, !top.trainable);
    return top;
  }

 private:
  void read_model(const Json& serialized, KerasObject& object, KerasLayer& model, bool frozen) {
    // Before Keras 2.2.3, the config of a Sequential model was the bare list.
    const Json entries = object.take("layers", serialized.at("config"));
    if (!entries.is_array()) throw InputError("its config has a model with no list of layers");
    if ((count_ += entries.size()) > kMaxImportedLayers)
      throw InputError("has more layers than the limit of {}", kMaxImportedLayers);

    // Outer layers get the first pick of names.
    std::map<std::string, int> groups;
    model.layers.resize(entries.size());
    for (size_t i = 0; i < entries.size(); ++i) {
      const Json& entry = entries.at(i);
      KerasLayer& layer = model.layers[i];
      const Json& config = entry.at("config");
      layer.keras_name = entry.value("name", config.is_object() ? config.value("name", "") : "");
      if (entry.at("class_name") != "InputLayer") layer.name = names_.claim(layer.keras_name, model.name);
      std::string group = keras_snake_case(entry.at("class_name").get<std::string>());
      if (group == "group_query_attention") group = "grouped_query_attention";  // The name of its Python class.
      const int earlier = groups[group]++;
      layer.group = fmt::format("{}layers/{}{}/", model.group, group, earlier ? fmt::format("_{}", earlier) : "");
      layer.scope = model.scope;
      for (const Json& node : entry.value("inbound_nodes", Json::array())) layer.calls.push_back(read_call(node));
    }
    for (size_t i = 0; i < entries.size(); ++i) read_layer(entries.at(i), model.layers[i], frozen);

    model.inputs = read_argument(object.take("input_layers"));
    model.outputs = read_argument(object.take("output_layers"));
    link_calls(model);
    if (!model.layers.empty()) model.input_shape = model.layers.front().input_shape;
    if (const Json built = object.take("build_input_shape"); model.input_shape.is_null()) model.input_shape = built;
    if (!is_keras_model(object))
      return object.warn(fmt::format(
          "the file has the layers of the subclass {}, but not its Python methods, such as call or train_step",
          object.kind()));
    require_float32(object);
    object.ignore({"name"});
    object.finish();
  }

  void read_layer(const Json& entry, KerasLayer& layer, bool frozen) {
    using Kind = KerasLayer::Kind;
    KerasObject object(entry, fmt::format("layer '{}'", layer.keras_name), remarks_);
    layer.kind = kind_of(object);
    layer.trainable = object.take("trainable", true) == true && !frozen;
    layer.input_shape = object.take("batch_shape", object.take("batch_input_shape"));
    // In Keras 3 a layer that is thawed inside a frozen inner model does train.
    const bool frozen_within = remarks_.by_keras2 ? !layer.trainable : frozen;
    if (const Json inner = model_within(object); !inner.is_null()) {
      layer.translation.entry = {{"type", "time_distributed"}};
      layer.layers.push_back({.keras_name = layer.keras_name,
                              .name = layer.name,
                              .scope = fmt::format("{}{}.", layer.scope, layer.name),
                              .group = layer.group + "layer/"});
      read_layer(inner, layer.layers.front(), frozen_within);
    } else if (layer.kind == Kind::input) {
      read_input(object, layer);
    } else if (layer.kind == Kind::sequential || layer.kind == Kind::functional) {
      read_model(entry, object, layer, frozen_within);
    } else {
      if (layer.name != layer.keras_name)
        remarks_.notes.push_back(fmt::format("layer '{}' is named {}", layer.keras_name, layer.name));
      if (layer.kind == Kind::operation)
        layer.operation = translate_operation(object);
      else
        layer.translation = translate_layer(object, rank_of_input(layer));
    }
  }

  static size_t rank_of_input(KerasLayer& layer) {
    const std::vector<CallArgument*> given =
        layer.calls.empty() ? std::vector<CallArgument*>() : layer.calls[0].leaves();
    return given.empty() ? 0 : given.front()->operand.rank;
  }

  // The model that a TimeDistributed wraps, if it is one.
  static Json model_within(const KerasObject& object) {
    if (object.kind() != "TimeDistributed") return {};
    KerasObject wrapper = object;
    Json inner = wrapper.take("layer");
    if (!wrapper.part(inner).has("layers")) return {};
    require_float32(wrapper);
    wrapper.ignore({"name"});
    wrapper.finish();
    return inner;
  }

  static void read_input(KerasObject& object, KerasLayer& layer) {
    static const std::set<std::string> kTypes{"float32", "float64", "bool",   "int8",   "int16", "int32",
                                              "int64",   "uint8",   "uint16", "uint32", "uint64"};
    layer.dtype = object.take("dtype", "float32");
    if (!kTypes.contains(layer.dtype)) object.refuse("an input of the dtype " + layer.dtype);
    if (object.take("ragged") == true) object.refuse("a ragged input");
    object.ignore({"name", "sparse", "optional"});  // Here an input is always dense, and always given.
    object.finish();
  }

  // Keras counts the making of an inner model as its first call, in some places and not in others.
  void link_calls(KerasLayer& model) const {
    std::map<std::string, KerasLayer*> by_name;
    for (KerasLayer& layer : model.layers) by_name[layer.keras_name] = &layer;
    const auto link = [&](CallArgument& arguments, bool is_output) {
      for (CallArgument* leaf : arguments.leaves()) {
        if (!leaf->source || !by_name.contains(leaf->source->layer)) continue;
        KerasLayer& layer = *by_name.at(leaf->source->layer);
        layer.outputs_used = std::max(layer.outputs_used, leaf->source->output + 1);
        const bool functional = layer.kind == KerasLayer::Kind::functional;
        const bool built_sequential = layer.kind == KerasLayer::Kind::sequential && !layer.layers.empty() &&
                                      !layer.layers.front().input_shape.is_null();
        const bool counted_making = remarks_.by_keras2 ? functional || built_sequential : functional && is_output;
        if (leaf->source->call > 0 && (layer.calls.size() == 1 || counted_making)) --leaf->source->call;
      }
    };
    link(model.outputs, true);
    for (KerasLayer& layer : model.layers)
      for (CallArgument& call : layer.calls) link(call, false);
  }

  LayerNames& names_;
  Remarks& remarks_;
  size_t count_ = 0;
};

// They go by the keys of a dictionary, and otherwise by the names of their layers.
std::vector<ModelEnd> ends_in(CallArgument nest) {
  std::vector<ModelEnd> ends;
  std::set<std::string> taken;
  for (const CallArgument* leaf : nest.leaves()) {
    if (!leaf->source) throw InputError("its config has a constant among a model's inputs or outputs");
    const std::string name = leaf->key.empty() ? leaf->source->layer : leaf->key;
    std::string stem = fit_for_expressions(name);
    if (!is_identifier(stem)) stem += "_";
    std::string key = stem;
    for (int number = 2; !taken.insert(key).second; ++number) key = fmt::format("{}_{}", stem, number);
    ends.push_back({name, key});
  }
  return ends.empty() ? std::vector<ModelEnd>(1) : ends;
}

}  // namespace

std::string LayerNames::claim(std::string_view wanted, std::string_view owner) {
  static const std::set<std::string> kReserved{
      "x",         "y_true", "y_pred", "rows",         "loss", "step",  "epoch", "batch_size", "learning_rate",
      "input",     "and",    "or",     "not",          "true", "false", "True",  "False",      "None",
      "optimizer", "inf",    "nan",    "sample_weight"};
  std::string stem = fit_for_expressions(wanted);
  if (kReserved.contains(stem)) stem += "_layer";
  if (taken_.contains(stem) && !owner.empty()) stem = fmt::format("{}_{}", owner, stem);
  std::string name = stem;
  for (int number = 2; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
  return name;
}

KerasLayer read_network(const Description& description, LayerNames& names, Remarks& remarks) {
  remarks.by_keras2 = description.by_keras2();
  return NetworkReader(names, remarks).read_top(description.model);
}

std::vector<ModelEnd> model_inputs(const KerasLayer& model) { return ends_in(model.inputs); }
std::vector<ModelEnd> model_outputs(const KerasLayer& model) { return ends_in(model.outputs); }

}  // namespace tapdbg
