#include <algorithm>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/network.h"

namespace tapdbg {
namespace {

// A tensor, as the config calls it.
struct Operand {
  std::string text;
  size_t rank = 0;
  std::string masked_by;  // The Embedding whose mask Keras carries along with it, if any.
};
using Operands = std::vector<Operand>;

size_t rank_after(const Json& entry, size_t rank) {
  const Json& type = entry.at("type");
  if (type == "flatten") return 2;
  if (type == "reshape") return 1 + entry.at("target_shape").size();
  return type == "embedding" ? rank + 1 : rank;
}

bool is_softmax_layer(const Json& entry) {
  const Json activation = entry.at("type") == "activation" ? entry.at("activation") : Json();
  return (activation.is_object() ? activation.at("type") : activation) == "softmax";
}

// `activation` applied to `operand`, as an expression.
std::string activated(const Json& activation, const std::string& operand) {
  if (activation.is_string())
    return activation == "linear" ? operand : fmt::format("{}({})", activation.get<std::string>(), operand);
  std::string options;
  for (const auto& [key, value] : activation.items())
    if (key != "type") options += fmt::format(", {}={}", key, literal(value));
  return fmt::format("{}({}{})", activation.at("type").get<std::string>(), operand, options);
}

// A later use of a layer, which has to reach for the weights of the first. Empty if no expression can stand for it.
std::string reuse_expression(const KerasLayer& layer) {
  const Json& entry = layer.translation.entry;
  if (entry.contains("activity_regularizer")) return {};
  if (entry.at("type") == "embedding") return fmt::format("take({}.embeddings, input, axis=0)", layer.name);
  if (entry.at("type") != "dense") return {};
  const std::string bias = entry.contains("use_bias") ? "" : fmt::format(" + {}.bias", layer.name);
  return activated(entry.value("activation", Json("linear")), fmt::format("input @ {}.kernel{}", layer.name, bias));
}

class Flattener {
 public:
  Flattener(LayerNames& names, Remarks& remarks) : names_(names), remarks_(remarks) {}

  Json flatten(const KerasLayer& model) {
    const Json& shape = model.input_shape;
    const Operands outputs = call(model, {{"x", shape.is_array() ? shape.size() : 2}}, std::nullopt);
    if (outputs.size() != 1) throw InputError("has {} outputs; a config has one, y_pred", outputs.size());
    refuse_mask(outputs.front(), "the loss");
    if (entries_.empty() || outputs.front().text != last_)
      append({{"type", "activation"}, {"activation", "linear"}}, names_.claim("output"), outputs.front().text);
    const auto is_size = [](const Json& size) { return size.is_number_integer(); };
    if (shape.is_array() && !shape.empty() && std::all_of(shape.begin() + 1, shape.end(), is_size))
      entries_.front()["input_shape"] = Json::array_t(shape.begin() + 1, shape.end());
    return entries_;
  }

 private:
  Operands call(const KerasLayer& layer, Operands inputs, std::optional<bool> training) {
    if (++calls_ > kMaxImportedLayers) throw InputError("uses more layers than the limit of {}", kMaxImportedLayers);
    if (layer.kind == KerasLayer::Kind::functional) return call_functional(layer, inputs, training);
    for (const KerasLayer& inner : layer.layers) inputs = call(inner, inputs, training);
    if (layer.kind != KerasLayer::Kind::layer) return inputs;
    const bool merges = !layer.translation.between.empty();
    if (inputs.empty() || (!merges && inputs.size() > 1))
      throw InputError("its layer '{}' is called on {} inputs", layer.keras_name, inputs.size());
    return {merges ? merge(layer, inputs) : apply(layer, inputs.front(), training)};
  }

  // The layers are listed in order, but a later call of a shared one may have to wait for others.
  Operands call_functional(const KerasLayer& model, const Operands& inputs, std::optional<bool> training) {
    if (inputs.size() != model.inputs.size())
      throw InputError("its model '{}' takes {} inputs and is given {}", model.keras_name, model.inputs.size(),
                       inputs.size());
    Results results;
    for (size_t i = 0; i < inputs.size(); ++i) results[model.inputs[i].layer] = {{inputs[i]}};
    for (const KerasLayer& layer : model.layers)
      if (layer.kind == KerasLayer::Kind::input && layer.input_shape.is_array() && results.contains(layer.keras_name))
        results[layer.keras_name].front().front().rank = layer.input_shape.size();

    for (size_t before = 0; before != calls_;) {
      before = calls_;
      for (const KerasLayer& layer : model.layers) {
        std::vector<Operands>& done = results[layer.keras_name];
        while (done.size() < layer.calls.size()) {
          const LayerUse& next = layer.calls[done.size()];
          const std::optional<Operands> operands = look_up(results, next.inputs);
          if (!operands) break;
          done.push_back(call(layer, *operands, next.training ? next.training : training));
        }
      }
    }
    const std::optional<Operands> outputs = look_up(results, model.outputs);
    if (!outputs) throw InputError("its config does not connect the model's outputs to its inputs");
    return *outputs;
  }

  using Results = std::map<std::string, std::vector<Operands>>;  // Of each call of each layer so far.
  static std::optional<Operands> look_up(Results& results, const std::vector<TensorSource>& sources) {
    Operands operands;
    for (const TensorSource& source : sources) {
      const std::vector<Operands>& done = results[source.layer];
      if (!source.constant.empty())
        operands.push_back({source.constant});
      else if (source.call < done.size() && source.output < done[source.call].size())
        operands.push_back(done[source.call][source.output]);
      else
        return std::nullopt;
    }
    return operands;
  }

  Operand merge(const KerasLayer& layer, const Operands& inputs) {
    const LayerTranslation& how = layer.translation;
    const size_t rank = std::ranges::max(inputs, {}, &Operand::rank).rank;
    std::vector<std::string> terms;
    for (const Operand& input : inputs) {
      refuse_mask(input, fmt::format("layer '{}'", layer.keras_name));
      std::string axes;
      for (size_t axis = input.rank; how.aligns_ranks && axis < std::min<size_t>(rank, kMaxRank); ++axis)
        axes += ", None";
      terms.push_back(axes.empty() ? input.text : fmt::format("{}[:{}]", input.text, axes));
    }
    const std::string divisor = how.averages ? fmt::format(" / {}", inputs.size()) : "";
    const std::string expression = how.before + join(terms, how.between) + how.after + divisor;
    return {append({{"type", "lambda"}, {"expr", expression}}, name_for_use(layer), last_), rank};
  }

  Operand apply(const KerasLayer& layer, const Operand& input, std::optional<bool> training) {
    Json entry = layer.translation.entry;
    const Json type = entry.at("type");
    Operand output{.rank = rank_after(entry, input.rank)};
    if (type == "batch_normalization" || is_softmax_layer(entry))
      refuse_mask(input, fmt::format("layer '{}'", layer.keras_name));
    else if (type != "flatten" && type != "reshape")
      output.masked_by = layer.translation.makes_mask ? layer.keras_name : input.masked_by;

    if (type == "dropout" && training == false) {
      entry["rate"] = 0;
    } else if (training && (type == "dropout" || (type == "batch_normalization" && layer.trainable))) {
      refuse(layer.keras_name, fmt::format("a call with training={}", *training ? "True" : "False"));
    }

    const std::vector<std::string>& weights = layer.translation.weights;
    if (!layer.trainable && std::ranges::any_of(weights, is_learned)) entry["trainable"] = false;
    if (!layer.trainable && type == "batch_normalization") entry["trainable"] = false;
    if (!weights.empty() && used_.contains(&layer)) {
      const std::string expression = reuse_expression(layer);
      if (expression.empty()) refuse(layer.keras_name, "a second use of its weights");
      entry = {{"type", "lambda"}, {"expr", expression}};
    }
    output.text = append(entry, name_for_use(layer), input.text);
    return output;
  }

  std::string name_for_use(const KerasLayer& layer) {
    return used_.insert(&layer).second ? layer.name : names_.claim(layer.name);
  }

  std::string append(const Json& options, const std::string& name, const std::string& input) {
    Json entry{{"type", options.at("type")}, {"name", name}};
    if (input != last_) entry["input"] = input;
    entry.update(options);
    entries_.push_back(std::move(entry));
    return last_ = name;
  }

  void refuse_mask(const Operand& operand, std::string_view user) {
    if (!operand.masked_by.empty())
      refuse(operand.masked_by, fmt::format("mask_zero=True, whose mask reaches {}", user));
  }

  void refuse(const std::string& layer, std::string_view what) {
    KerasObject({}, fmt::format("layer '{}'", layer), remarks_).refuse(what);
  }

  LayerNames& names_;
  Remarks& remarks_;
  Json entries_ = Json::array();
  std::string last_ = "x";
  std::set<const KerasLayer*> used_;
  size_t calls_ = 0;
};

}  // namespace

Json flatten_network(const KerasLayer& model, LayerNames& names, Remarks& remarks) {
  return Flattener(names, remarks).flatten(model);
}

}  // namespace tapdbg
