#include "tapdbg/report/role.h"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace tapdbg {
namespace {

bool strip_suffix(std::string_view& name, std::initializer_list<std::string_view> suffixes) {
  const auto* const found =
      std::find_if(suffixes.begin(), suffixes.end(), [&](std::string_view suffix) { return name.ends_with(suffix); });
  if (found != suffixes.end()) name.remove_suffix(found->size());
  return found != suffixes.end();
}

bool strip_weight(std::string_view& name) {
  return strip_suffix(name, {".kernel", ".bias", ".gamma", ".beta", ".embeddings", ".moving_mean", ".moving_variance"});
}

}  // namespace

std::string_view to_string(Role role) {
  return std::array{"curve", "activations", "gradient", "weights", "update", "ratio", "other"}.at(
      static_cast<size_t>(role));
}

Placement place_by_name(std::string_view name, bool scalar) {
  if (scalar) {
    for (const std::string_view prefix : {"epoch_", "val_"})
      if (name.starts_with(prefix)) return {Role::curve, name.substr(prefix.size())};
    return {Role::curve, name};
  }
  if (name.find_first_of(" ()[]+-*/<>=@") != std::string_view::npos) return {Role::other, name};  // An expression.
  if (name == "x" || name == "y_true" || name == "rows" || name.ends_with(".per_sample")) return {Role::other, name};

  std::string_view layer = name;
  const bool gradient = strip_suffix(layer, {".grad"});
  const bool update = !gradient && strip_suffix(layer, {".update"});
  const bool weight = strip_weight(layer);
  const bool inner = !weight && strip_suffix(layer, {".pre", ".mask"});
  if (gradient || update) return {gradient ? Role::gradient : Role::update, layer};
  if (weight || inner) return {weight ? Role::weights : Role::other, layer};
  std::string_view slot_owner = name.substr(0, name.rfind('.'));
  return strip_weight(slot_owner) ? Placement{Role::other, slot_owner} : Placement{Role::activations, name};
}

}  // namespace tapdbg
