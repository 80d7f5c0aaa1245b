#include "tapdbg/diff/name_rules.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

bool has_stem(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) && (name.size() == stem.size() || name[stem.size()] == '.');
}

}  // namespace

bool fits_pattern(std::string_view pattern, std::string_view name) {
  return pattern == name || matches_pattern(pattern, name);
}

NameRules::NameRules(std::vector<std::string> only, const std::vector<std::string>& maps) : only_(std::move(only)) {
  for (const std::string& text : maps) {
    const std::vector<std::string> sides = split_at(text, '=');
    if (sides.size() != 2 || trim(sides[0]).empty() || trim(sides[1]).empty())
      throw InputError("--map: found '{}', expected A's name and B's, as in dense=fc1", text);
    const std::pair<std::string, std::string> map(trim(sides[0]), trim(sides[1]));
    for (const auto& known : maps_)
      if ((known.first == map.first) != (known.second == map.second))
        throw InputError("--map: found both {}={} and {}; a name can have one partner", known.first, known.second,
                         text);
    maps_.push_back(map);
  }
}

bool NameRules::includes(std::string_view name) const {
  return only_.empty() || std::ranges::any_of(only_, [&](const std::string& each) { return fits_pattern(each, name); });
}

std::optional<std::string> NameRules::mapped(std::string_view name, bool from_a) const {
  std::optional<std::string> found;
  size_t longest = 0;
  for (const auto& [a, b] : maps_) {
    const std::string& from = from_a ? a : b;
    if (from.size() <= longest || !has_stem(name, from)) continue;
    longest = from.size();
    found = (from_a ? b : a) + std::string(name.substr(longest));
  }
  return found;
}

void NameRules::require_use(const std::vector<std::string>& of_a, const std::vector<std::string>& of_b) const {
  const auto require_stem = [](const std::string& stem, char side, const std::vector<std::string>& names) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return has_stem(name, stem); }))
      throw InputError("--map: {} has no name '{}'; {}", side, stem, suggest(stem, names));
  };
  for (const auto& [a, b] : maps_) {
    require_stem(a, 'A', of_a);
    require_stem(b, 'B', of_b);
  }
  for (const std::string& pattern : only_)
    if (std::ranges::none_of(of_a, [&](const std::string& name) { return fits_pattern(pattern, name); }))
      throw InputError("--only: '{}' fits none of A's names; {}", pattern, suggest(pattern, of_a));
}

}  // namespace tapdbg
