#include "tapdbg/keras/network.h"

#include <algorithm>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

bool is_tensor_address(const Json& value) {
  return value.is_array() && value.size() >= 3 && value.at(0).is_string() && value.at(1).is_number();
}

// Visits the leaves of nested arguments in the order in which Keras flattens them.
template <typename Visit>
void for_each_argument(const Json& value, const Visit& visit) {
  if (value.is_object() && value.value("class_name", Json()) == "__keras_tensor__") {
    visit(value.at("config").at("keras_history"));
  } else if (value.is_object()) {
    std::map<std::string, const Json*> sorted;
    for (const auto& [key, item] : value.items()) sorted[key] = &item;
    for (const auto& entry : sorted) for_each_argument(*entry.second, visit);
  } else if (value.is_array() && !is_tensor_address(value)) {
    for (const Json& item : value) for_each_argument(item, visit);
  } else if (!value.is_null()) {
    visit(value);
  }
}

std::vector<TensorSource> sources_in(const Json& arguments) {
  std::vector<TensorSource> sources;
  for_each_argument(arguments, [&](const Json& leaf) {
    if (is_tensor_address(leaf))
      sources.push_back({leaf.at(0), leaf.at(1).get<uint32_t>(), leaf.at(2).get<uint32_t>()});
    else
      sources.push_back({.constant = literal(leaf)});
  });
  return sources;
}

class NetworkReader {
 public:
  NetworkReader(bool by_keras2, LayerNames& names, Remarks& remarks)
      : by_keras2_(by_keras2), names_(names), remarks_(remarks) {}

  KerasLayer read_top(const Json& serialized) {
    KerasLayer top;
    KerasObject object(serialized, "the model", remarks_);
    top.kind = kind_of(object);
    if (top.kind == KerasLayer::Kind::layer) {
      object.refuse(fmt::format("the subclass {}, whose code is not in the file", object.kind()));
      return top;
    }
    top.trainable = object.take("trainable", true);
    read_model(serialized, object, top, !top.trainable);
    if (top.inputs.size() > 1) object.refuse(fmt::format("{} inputs; a config has one, x", top.inputs.size()));
    if (top.outputs.size() > 1) object.refuse(fmt::format("{} outputs; a config has one, y_pred", top.outputs.size()));
    return top;
  }

 private:
  static KerasLayer::Kind kind_of(const KerasObject& object) {
    using enum KerasLayer::Kind;
    if (object.kind() == "InputLayer") return input;
    if (object.kind() == "Sequential") return sequential;
    return (object.kind() == "Functional" || object.kind() == "Model") && object.has("layers") ? functional : layer;
  }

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
      const std::string group = keras_snake_case(entry.at("class_name").get<std::string>());
      const int earlier = groups[group]++;
      layer.group = fmt::format("{}layers/{}{}/", model.group, group, earlier ? fmt::format("_{}", earlier) : "");
    }
    for (size_t i = 0; i < entries.size(); ++i) read_layer(entries.at(i), model.layers[i], frozen);

    model.inputs = sources_in(object.take("input_layers"));
    model.outputs = sources_in(object.take("output_layers"));
    renumber_calls(model);
    if (!model.layers.empty()) model.input_shape = model.layers.front().input_shape;
    if (model.input_shape.is_null()) model.input_shape = object.take("build_input_shape");
  }

  void read_layer(const Json& entry, KerasLayer& layer, bool frozen) {
    KerasObject object(entry, fmt::format("layer '{}'", layer.keras_name), remarks_);
    const size_t refused = remarks_.unsupported.size();
    layer.kind = kind_of(object);
    if (layer.kind == KerasLayer::Kind::layer && layer.name != layer.keras_name)
      remarks_.notes.push_back(fmt::format("layer '{}' is named {}", layer.keras_name, layer.name));
    layer.trainable = object.take("trainable", true) == true && !frozen;
    layer.input_shape = object.take("batch_shape", object.take("batch_input_shape"));
    if (layer.kind == KerasLayer::Kind::input) {
      if (object.take("dtype") == "string") object.refuse("an input of strings");
      if (object.take("ragged") == true) object.refuse("a ragged input");
    } else if (layer.kind == KerasLayer::Kind::layer) {
      const Json module = entry.value("module", Json());
      const bool is_operator = module.is_string() && module.get<std::string>().starts_with("keras.src.ops");
      layer.translation = translate_layer(object, is_operator);
    } else {
      // In Keras 3 a layer that is thawed inside a frozen inner model does train.
      read_model(entry, object, layer, by_keras2_ ? !layer.trainable : frozen);
    }
    if (remarks_.unsupported.size() > refused) return;  // Its calls may take any form.
    for (const Json& node : entry.value("inbound_nodes", Json::array())) layer.calls.push_back(read_call(node, object));
  }

  LayerUse read_call(const Json& node, const KerasObject& object) const {
    LayerUse call;
    Json keywords = Json::object();
    if (node.is_object() && node.contains("args")) {
      call.inputs = sources_in(node.at("args"));
      keywords = node.value("kwargs", keywords);
    } else {  // Keras 2 repeats the keywords after the address of each input.
      call.inputs = sources_in(node);
      for_each_argument(node, [&](const Json& leaf) {
        if (leaf.size() > 3) keywords = leaf.at(3);
      });
    }
    for (const auto& [keyword, value] : keywords.items()) {
      if (keyword == "training") {  // In Keras 3, fit() and evaluate() override it.
        if (by_keras2_ && value.is_boolean()) call.training = value.get<bool>();
      } else if (keyword == "inputs" && call.inputs.empty()) {
        call.inputs = sources_in(value);
      } else {
        bool given = false;
        for_each_argument(value, [&](const Json&) { given = true; });
        if (given) object.refuse(fmt::format("a call with the argument '{}'", keyword));
      }
    }
    return call;
  }

  // Keras counts the making of an inner model as its first call, in some places and not in others.
  void renumber_calls(KerasLayer& model) const {
    std::map<std::string, const KerasLayer*> by_name;
    for (const KerasLayer& layer : model.layers) by_name[layer.keras_name] = &layer;
    const auto renumber = [&](TensorSource& source, bool is_output) {
      const auto found = by_name.find(source.layer);
      if (found == by_name.end() || source.call == 0) return;
      const KerasLayer& layer = *found->second;
      const bool functional = layer.kind == KerasLayer::Kind::functional;
      const bool built_sequential = layer.kind == KerasLayer::Kind::sequential && !layer.layers.empty() &&
                                    !layer.layers.front().input_shape.is_null();
      if (layer.calls.size() == 1 || (by_keras2_ ? functional || built_sequential : functional && is_output))
        --source.call;
    };
    for (TensorSource& source : model.outputs) renumber(source, true);
    for (KerasLayer& layer : model.layers)
      for (LayerUse& call : layer.calls)
        for (TensorSource& source : call.inputs) renumber(source, false);
  }

  bool by_keras2_;
  LayerNames& names_;
  Remarks& remarks_;
  size_t count_ = 0;
};

}  // namespace

std::string LayerNames::claim(std::string_view wanted, std::string_view owner) {
  static const std::set<std::string> kReserved{
      "x",   "y_true", "y_pred", "rows", "loss",  "step", "epoch", "batch_size", "learning_rate", "input",
      "and", "or",     "not",    "true", "false", "True", "False", "None",       "optimizer"};
  std::string stem(wanted);
  std::ranges::replace_if(
      stem, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'); }, '_');
  if (stem.empty() || is_digit(stem.front())) stem.insert(0, "_");
  if (kReserved.contains(stem)) stem += "_layer";
  if (taken_.contains(stem) && !owner.empty()) stem = fmt::format("{}_{}", owner, stem);
  std::string name = stem;
  for (int number = 2; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
  return name;
}

KerasLayer read_network(const Description& description, LayerNames& names, Remarks& remarks) {
  return NetworkReader(description.by_keras2(), names, remarks).read_top(description.model);
}

}  // namespace tapdbg
