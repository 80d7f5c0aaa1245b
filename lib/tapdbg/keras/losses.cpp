#include "tapdbg/keras/losses.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/layer_parts.h"
#include "tapdbg/nn/losses.h"

namespace tapdbg {
namespace {

bool is_nest(const Json& value) { return value.is_structured() && !value.contains("class_name"); }

// In the order in which Keras flattens them.
void collect_objects(const Json& value, std::vector<Json>& objects) {
  if (!is_nest(value)) return objects.push_back(value);
  std::vector<std::pair<std::string, const Json*>> items;
  for (const auto& [key, item] : value.items()) items.emplace_back(key, &item);
  if (value.is_object()) std::ranges::sort(items);
  for (const auto& item : items) collect_objects(*item.second, objects);
}

std::vector<Json> objects_in(const Json& value) {
  std::vector<Json> objects;
  collect_objects(value, objects);
  std::erase(objects, nullptr);
  return objects;
}

void warn_of_unsaved_option(const KerasObject& loss) {
  static const std::map<std::string, std::pair<std::string, int>> kUnsaved{{"Huber", {"delta", 1}},
                                                                           {"CosineSimilarity", {"axis", -1}}};
  if (!kUnsaved.contains(loss.kind()) || !loss.has("name")) return;
  if (const auto& [option, usual] = kUnsaved.at(loss.kind()); !loss.has(option))
    loss.warn(
        fmt::format("Keras does not save {0}'s {1}; it is now {2}, as it would be in Keras; set loss.{1} if it was not",
                    loss.kind(), option, usual));
}

Json translate_loss(const Json& given, std::string owner, Remarks& remarks) {
  KerasObject loss(given, std::move(owner), remarks);
  if (const std::string name = lower_case(loss.kind()); name == kAnyCrossentropy || name == "ce")
    return kAnyCrossentropy;
  const std::string type = loss_type(loss.kind());
  if (type.empty()) {
    loss.refuse(loss.kind() + ", whose code is not in the file; give it as an expression, with --loss EXPR");
    return {};
  }
  warn_of_unsaved_option(loss);
  const bool over_all_axes = type == "dice" || type == "tversky";
  const Json usual{{"from_logits", false},
                   {"label_smoothing", 0},
                   {"delta", 1},
                   {"apply_class_balancing", false},
                   {"axis", over_all_axes ? Json() : Json(-1)}};
  Json translated{{"type", type}};
  loss.ignore({"name", "fn"});
  const Json reduction = loss.take("reduction", loss.has("reduction") ? "none" : "mean");
  for (const std::string& option : losses().option_names(losses().find(type).value()))
    loss.pass(translated, option, usual.value(option, Json()));
  if (reduction != "mean" && reduction != "sum_over_batch_size" && reduction != "auto")
    translated["reduction"] = reduction;
  if (const auto fault = fault_in(translated, [](const Setting& it) { losses().read(it); })) loss.refuse(*fault);
  require_float32(loss);
  loss.finish();
  return shortened(translated);
}

std::vector<Json> read_replacements(const std::vector<std::string>& flags, const std::vector<ModelEnd>& outputs) {
  std::vector<Json> replacements(outputs.size());
  for (const std::string& flag : flags) {
    const auto named = outputs.size() > 1 ? named_value(flag, outputs) : std::pair<size_t, std::string>(0, flag);
    if (!named)
      throw InputError("{}: the model has {} outputs, so say which one it is for, as in --loss '{}=EXPR'", "--loss",
                       outputs.size(), outputs.front().key);
    const auto& [output, text] = *named;
    if (!replacements[output].is_null()) throw InputError("{}: is given twice for one output", "--loss");
    replacements[output] = text.starts_with('{') ? parse_json(text, "--loss") : Json(text);
  }
  return replacements;
}

}  // namespace

std::optional<std::pair<size_t, std::string>> named_value(const std::string& text, const std::vector<ModelEnd>& ends) {
  for (size_t i = 0; i < ends.size(); ++i)
    for (const std::string& name : {ends[i].key, ends[i].keras_name})
      if (text.starts_with(name + "=") && !text.starts_with(name + "=="))
        return std::pair(i, text.substr(name.size() + 1));
  return std::nullopt;
}

std::vector<std::vector<Json>> by_output(const Json& given, const std::vector<ModelEnd>& outputs) {
  std::vector<std::vector<Json>> objects(outputs.size());
  const auto position = [&](const std::string& name) -> size_t {
    return std::ranges::find(outputs, name, &ModelEnd::keras_name) - outputs.begin();
  };
  if (outputs.size() == 1 || !is_nest(given)) {
    std::ranges::fill(objects, objects_in(given));
  } else if (given.is_object() &&
             std::ranges::all_of(given.items(), [&](const auto& it) { return position(it.key()) < outputs.size(); })) {
    for (const auto& [name, item] : given.items()) objects[position(name)] = objects_in(item);
  } else if (given.is_array() && given.size() == outputs.size()) {
    std::transform(given.begin(), given.end(), objects.begin(), objects_in);
  } else if (!given.empty()) {  // It is nested as the outputs are.
    std::vector<Json> flat;
    collect_objects(given, flat);
    if (flat.size() != outputs.size()) return {};
    std::ranges::transform(flat, objects.begin(), objects_in);
  }
  return objects;
}

void set_for_end(Json& config, const std::string& key, const std::vector<ModelEnd>& outputs, size_t output,
                 Json value) {
  (outputs.size() == 1 ? config[key] : config[key][outputs[output].key]) = std::move(value);
}

std::string loss_type(const std::string& kind) {
  static const std::map<std::string, std::string> kAliases{
      {"kullback_leibler_divergence", "kl_divergence"}, {"log_cosh_error", "log_cosh"}, {"huber_loss", "huber"}};
  const std::string name = keras_snake_case(kind);
  const std::optional<size_t> found = losses().find(kAliases.contains(name) ? kAliases.at(name) : name);
  const std::string type = found ? losses().spellings()[*found].front() : "";
  return type == "lovasz_softmax" ? "" : type;  // Keras has none, so it is the user's own.
}

void translate_losses(KerasObject& compile, const std::vector<ModelEnd>& outputs,
                      const std::vector<std::string>& replacements, Json& config, Remarks& remarks) {
  const std::vector<Json> replaced = read_replacements(replacements, outputs);
  const std::vector<std::vector<Json>> given = by_output(compile.take("loss"), outputs);
  const std::vector<std::vector<Json>> weights = by_output(compile.take("loss_weights"), outputs);
  if (given.empty() || weights.empty()) return compile.refuse("losses or loss_weights that do not match the outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string owner = outputs.size() == 1 ? "the loss" : fmt::format("the loss of '{}'", outputs[i].keras_name);
    if (replaced[i].is_null() && given[i].empty()) continue;
    if ((replaced[i].is_null() && given[i].size() > 1) || weights[i].size() > 1)
      compile.refuse("several losses for one output");
    set_for_end(config, "loss", outputs, i,
                replaced[i].is_null() ? translate_loss(given[i].front(), owner, remarks) : replaced[i]);
    if (!weights[i].empty() && weights[i].front() != 1)
      set_for_end(config, "loss_weights", outputs, i, weights[i].front().get<double>());
  }
}

}  // namespace tapdbg
