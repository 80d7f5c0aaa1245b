#include "tapdbg/config/catalog.h"

#include <cctype>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

std::string plain_spelling(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase(plain, '_');
  return plain;
}

// Offers each name to an editor, and accepts whatever find() would.
std::string spellings_schema(const std::vector<std::string>& names) {
  std::vector<std::string> patterns;
  for (const std::string& name : names) {
    std::string& pattern = patterns.emplace_back();
    for (const char c : plain_spelling(name)) pattern += fmt::format("[{}{}]_*", c, static_cast<char>(std::toupper(c)));
  }
  return fmt::format(R"json({{"anyOf":[{{"const":"{}"}},{{"type":"string","pattern":"^_*({})$"}}]}})json", names[0],
                     join(patterns, "|"));
}

}  // namespace

std::optional<size_t> CatalogIndex::find(std::string_view name) const {
  const std::string wanted = plain_spelling(name);
  for (size_t kind = 0; kind < spellings_.size(); ++kind)
    for (const std::string& spelling : spellings_[kind])
      if (plain_spelling(spelling) == wanted) return kind;
  return std::nullopt;
}

std::string CatalogIndex::reference() const { return fmt::format(R"({{"$ref":"#/$defs/{}"}})", title_); }

std::pair<size_t, Options> CatalogIndex::open(const Setting& value, const std::optional<std::string>& fallback) const {
  const std::string example = fmt::format(R"("{}")", spellings_[0][0]);
  if (!value.is_text() && !value.is_object()) value.reject(fmt::format(R"({0} or {{"type": {0}, ...}})", example));
  Options options(value.is_text() ? Setting::parse("{}", value.key()) : value);
  const std::optional<Setting> type = options.optional("type", "{}");
  if (value.is_object() && !type && !fallback)
    throw InputError(R"({}: is missing; add it, as in "type": {})", value.key_of("type"), example);
  std::string name = value.is_text() ? value.text() : fallback.value_or("");
  if (type) name = type->text();
  if (const auto kind = find(name)) return {*kind, std::move(options)};
  std::vector<std::string> names;
  names.reserve(spellings_.size());
  for (const auto& spellings : spellings_) names.push_back(spellings[0]);
  throw InputError("{}: unknown {} '{}'; {}", type ? type->key() : value.key(), title_, name, suggest(name, names));
}

std::string CatalogIndex::schema_of(const std::function<void(size_t, Options&)>& read) const {
  std::vector<std::string> forms;
  for (size_t kind = 0; kind < spellings_.size(); ++kind) {
    const std::string name = spellings_schema(spellings_[kind]);
    const std::string object = Options::describe([&](Options& options) {
      options.optional("type", name);
      read(kind, options);
    });
    if (object.find(R"("required")") == std::string::npos) forms.push_back(name);
    forms.push_back(object);
  }
  return R"({"anyOf":[)" + join(forms, ",") + "]}";
}

}  // namespace tapdbg
