#include "tapdbg/doctor/source_line.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

// An object has `code`, an expression ends in a comment, and of a loss's lines the last has the result.
std::optional<Code> own_code(const Setting& setting) {
  if (const std::optional<Setting> code = setting.member("code")) return Code::parse(code->text());
  if (setting.is_list() && !setting.items().empty() && setting.key().starts_with("loss"))
    return own_code(setting.items().back());
  const std::string text = setting.is_text() ? setting.text() : "";
  const size_t comment = text.rfind(" # ");
  return comment == std::string::npos ? std::nullopt : Code::parse(text.substr(comment + 3));
}

std::optional<Code> noted_code(const Config& config, const std::string& key) {
  const std::optional<Setting> places = config.root().member("code_of");
  const std::optional<Setting> place = places ? places->member(key) : std::nullopt;
  return place ? Code::parse(place->text()) : std::nullopt;
}

// Of the first layer whose key or name, as `label` says, is `text` or a stem of it.
std::optional<Code> code_of_layer(const RunSpec& spec, std::string Layer::*label, const std::string& text) {
  std::vector<const Layer*> all = spec.step.all<Layer>();
  for (const Model& model : spec.step.models)
    for (const Layer& layer : model.layers) all.push_back(&layer);
  for (const Layer* layer : all)
    if ((text + ".").starts_with(layer->*label + ".")) return layer->code;
  return std::nullopt;
}

// Of the statement that makes a value or first reads it, or else of the layer that owns it.
std::optional<Code> code_of_name(const RunSpec& spec, const std::string& name) {
  for (const Statement& statement : spec.step.statements) {
    const auto* output = std::get_if<ModuleOutput>(&statement);
    const Expression* written = output != nullptr ? &output->value : std::get_if<Expression>(&statement);
    if (written != nullptr && (written->assigned == name || std::ranges::count(written->names(), name) > 0) &&
        written->code)
      return written->code;
  }
  return code_of_layer(spec, &Layer::name, name);
}

// Keys are named as the frameworks' arguments are, so a change reads as Python.
std::string as_arguments(const Remedy& remedy) {
  std::vector<std::string> arguments;
  for (const std::string& change : remedy) {
    const std::string key = key_of_change(change);
    const std::string name = key.substr(key.rfind('.') + 1);
    const std::string value = change.substr(key.size() + 1);
    const std::string text = value == "null"                        ? "no " + name
                             : value == "true"                      ? name + "=True"
                             : value == "false"                     ? name + "=False"
                             : is_identifier(value)                 ? fmt::format(R"({}="{}")", name, value)
                             : name == "value" || parse_count(name) ? value.substr(0, value.rfind("  # "))
                                                                    : fmt::format("{}={}", name, value);
    if (std::ranges::count(arguments, text) == 0) arguments.push_back(text);
  }
  return join(arguments);
}

}  // namespace

std::optional<Code> code_at(const Config& config, std::string key) {
  for (; !key.empty(); key.erase(key.find('.') == std::string::npos ? 0 : key.rfind('.'))) {
    if (const std::optional<Setting> setting = setting_at(config, key))
      if (std::optional<Code> code = own_code(*setting)) return code;
    if (std::optional<Code> code = noted_code(config, key)) return code;
  }
  return std::nullopt;
}

Hypothesis located(Hypothesis cause, const Remedy& remedy, const RunSpec& spec) {
  if (std::optional<Code> made = noted_code(spec.config, "step." + cause.where)) cause.code = made;
  if (!cause.code) cause.code = code_of_layer(spec, &Layer::key, cause.key);
  if (!cause.code) cause.code = code_at(spec.config, cause.key);
  if (!cause.code) cause.code = code_of_name(spec, cause.where);
  if (!cause.code) {
    cause.advice.clear();
    return cause;
  }
  if (const CodeLines* lines = spec.step.code_lines.get())
    if (const auto text = lines->find({cause.code->file, cause.code->line}); text != lines->end())
      cause.code->text = text->second;
  if (cause.advice.empty()) cause.advice = as_arguments(remedy);
  return cause;
}

}  // namespace tapdbg
