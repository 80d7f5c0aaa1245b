#include "tapdbg/config/options.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

std::string number_schema(Range range, std::optional<double> fallback) {
  std::string schema = R"({"type":"number")";
  if (range.min != Range{}.min) schema += fmt::format(R"(,"minimum":{})", range.min);
  if (range.max != Range{}.max)
    schema += fmt::format(R"(,"{}":{})", range.below_max ? "exclusiveMaximum" : "maximum", range.max);
  if (fallback) schema += fmt::format(R"(,"default":{})", *fallback);
  return schema + "}";
}

}  // namespace

Options::Options(const Setting& object) : object_(object), members_(object.members()) {}

std::string Options::describe(const std::function<void(Options&)>& reader) {
  Options options(Setting::parse("{}", ""));
  reader(options);
  Json schema{{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
  for (const Declaration& option : options.declared_) {
    const Json value = Json::parse(option.schema);
    schema["properties"][option.name] = option.example ? value : Json{{"anyOf", {value, Json{{"type", "null"}}}}};
    if (option.example) schema["required"].push_back(option.name);
  }
  return schema.dump();
}

std::optional<Setting> Options::declare(Declaration declaration) {
  declared_.push_back(std::move(declaration));
  for (const auto& [name, value] : members_)
    if (name == declared_.back().name && !value.is_null()) return value;
  return std::nullopt;
}

std::optional<Setting> Options::optional(std::string_view name, std::string_view schema) {
  return declare({std::string(name), std::string(schema), std::nullopt});
}

Setting Options::required(std::string_view name, std::string_view schema, std::string_view example) {
  // The example stands in until finish() reports the gap.
  const auto value = declare({std::string(name), std::string(schema), std::string(example)});
  return value ? *value : Setting::parse(example, key_of(name));
}

bool Options::is_null(std::string_view name) const {
  return object_.has(name) && object_.json()[std::string(name)].is_null();
}

bool Options::flag(std::string_view name, bool fallback) {
  const auto value = optional(name, fmt::format(R"({{"type":"boolean","default":{}}})", fallback));
  return value ? value->flag() : fallback;
}

double Options::number(std::string_view name, std::optional<double> fallback, Range range) {
  const std::string schema = number_schema(range, fallback);
  if (!fallback) return required(name, schema, fmt::format("{}", std::clamp(0.5, range.min, range.max))).number(range);
  const auto value = optional(name, schema);
  return value ? value->number(range) : *fallback;
}

std::optional<double> Options::optional_number(std::string_view name, Range range) {
  const auto value = optional(name, number_schema(range, std::nullopt));
  return value ? std::optional(value->number(range)) : std::nullopt;
}

int64_t Options::integer(std::string_view name, std::optional<int64_t> fallback, int64_t min, int64_t max) {
  const std::string schema = fmt::format(R"({{"type":"integer","minimum":{},"maximum":{}{}}})", min, max,
                                         fallback ? fmt::format(R"(,"default":{})", *fallback) : "");
  if (!fallback) return required(name, schema, std::to_string(std::clamp<int64_t>(10, min, max))).integer(min, max);
  const auto value = optional(name, schema);
  return value ? value->integer(min, max) : *fallback;
}

std::string Options::text(std::string_view name, const std::optional<std::string>& fallback) {
  constexpr std::string_view kSchema = R"({"type":"string"})";
  if (!fallback) return required(name, kSchema, R"("text")").text();
  const auto value = optional(name, kSchema);
  return value ? value->text() : *fallback;
}

std::optional<std::string> Options::optional_choice(std::string_view name, const std::vector<std::string>& choices) {
  const auto value = optional(name, R"({"enum":[")" + join(choices, R"(",")") + R"("]})");
  return value ? std::optional(value->choice(choices)) : std::nullopt;
}

std::vector<std::string> Options::declared_names() const {
  std::vector<std::string> names;
  names.reserve(declared_.size());
  for (const Declaration& option : declared_) names.push_back(option.name);
  return names;
}

std::vector<std::string> Options::names(const std::function<void(Options&)>& reader) {
  Options options(Setting::parse("{}", ""));
  reader(options);
  return options.declared_names();
}

void Options::finish() const {
  const std::vector<std::string> known = declared_names();
  for (const auto& [name, value] : members_)
    if (std::ranges::find(known, name) == known.end())
      throw InputError("{}: unknown key; {}", value.key(), suggest(name, known));
  for (const Declaration& option : declared_)
    if (option.example && (!object_.has(option.name) || is_null(option.name)))
      throw InputError(R"({}: is missing; add it, as in "{}": {})", key_of(option.name), option.name, *option.example);
}

}  // namespace tapdbg
