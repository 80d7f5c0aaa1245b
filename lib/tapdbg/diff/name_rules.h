#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tapdbg {

// Whether a name fits a pattern. A watch's name may be an expression, in which a star is no wildcard.
bool fits_pattern(std::string_view pattern, std::string_view name);

// What --only and --map say: which of A's names are compared, and what B calls them.
class NameRules {
 public:
  NameRules() = default;
  // Each of `maps` is A=B. It also serves the names that go on after a dot, and the longest that fits wins.
  NameRules(std::vector<std::string> only, const std::vector<std::string>& maps);

  bool includes(std::string_view name) const;
  // Nothing unless a map has the name.
  std::optional<std::string> in_b(std::string_view name) const { return mapped(name, true); }
  std::optional<std::string> in_a(std::string_view name) const { return mapped(name, false); }

  // Throws an InputError for a pattern or a map that fits none of a side's names.
  void require_use(const std::vector<std::string>& of_a, const std::vector<std::string>& of_b) const;
  bool has_only() const { return !only_.empty(); }
  bool is_empty() const { return only_.empty() && maps_.empty(); }

 private:
  std::optional<std::string> mapped(std::string_view name, bool from_a) const;

  std::vector<std::string> only_;
  std::vector<std::pair<std::string, std::string>> maps_;
};

}  // namespace tapdbg
