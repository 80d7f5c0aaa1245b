#include "tapdbg/diff/settings.h"

#include <algorithm>
#include <optional>

namespace tapdbg {
namespace {

using Changes = std::vector<ChangedSetting>;

Changes changes_between(const std::optional<Setting>& a, const std::optional<Setting>& b);

void append(Changes& changes, const Changes& more) { changes.insert(changes.end(), more.begin(), more.end()); }

Changes changed_members(const Setting& a, const Setting& b) {
  Changes changes;
  auto others = b.members();
  for (const auto& [name, own] : a.members()) {
    const auto other = std::ranges::find(others, name, &decltype(others)::value_type::first);
    if (!name.starts_with("code"))
      append(changes, changes_between(own, b.has(name) ? std::optional(other->second) : std::nullopt));
  }
  for (const auto& [name, other] : others)
    if (!name.starts_with("code") && !a.has(name)) append(changes, changes_between(std::nullopt, other));
  return changes;
}

// The ends that agree are set aside, so that a layer more does not change all that follow it.
Changes changed_items(const std::vector<Setting>& a, const std::vector<Setting>& b) {
  Sides<size_t> ends{a.size(), b.size()};
  while (ends[0] > 0 && ends[1] > 0 && changes_between(a[ends[0] - 1], b[ends[1] - 1]).empty())
    ends = {ends[0] - 1, ends[1] - 1};
  Changes changes;
  for (size_t i = 0; i < std::max(ends[0], ends[1]); ++i) {
    const auto item = [i](const std::vector<Setting>& items, size_t end) {
      return i < end ? std::optional(items[i]) : std::nullopt;
    };
    append(changes, changes_between(item(a, ends[0]), item(b, ends[1])));
  }
  return changes;
}

Changes changes_between(const std::optional<Setting>& a, const std::optional<Setting>& b) {
  if (a && b && a->is_object() && b->is_object()) return changed_members(*a, *b);
  const auto is_long_list = [](const std::optional<Setting>& setting) {
    return setting && setting->is_list() && !std::ranges::all_of(setting->items(), &Setting::is_number);
  };
  if (is_long_list(a) && is_long_list(b)) return changed_items(a->items(), b->items());
  const auto text = [](const std::optional<Setting>& setting) { return setting ? json_of(setting->json()) : "null"; };
  const bool same_number =
      a && b && a->is_number() && b->is_number() && (text(a) + ".0" == text(b) || text(a) == text(b) + ".0");
  if (same_number || text(a) == text(b)) return {};
  return {{(a ? a : b)->key(), {text(a), text(b)}}};
}

}  // namespace

std::vector<ChangedSetting> changed_settings(const Config& a, const Config& b) {
  return changes_between(a.root(), b.root());
}

}  // namespace tapdbg
