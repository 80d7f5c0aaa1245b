#include "tapdbg/report/role.h"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace tapdbg {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

Name::Role role_of_suffix(std::string_view suffix) {
  if (suffix == "grad") return Name::Role::gradient;
  if (suffix == "update") return Name::Role::update;
  if (suffix.ends_with("kernel") || suffix.starts_with("moving_") ||
      is_one_of(suffix, {"bias", "gamma", "beta", "alpha", "scale", "embeddings"}))
    return Name::Role::weight;
  if (suffix.ends_with("mask") || is_one_of(suffix, {"pre", "scores"})) return Name::Role::internal;
  return Name::Role::activation;
}

}  // namespace

std::string_view to_string(Role role) {
  return std::array{"curve", "activations", "gradient", "weights", "update", "ratio", "other"}.at(
      static_cast<size_t>(role));
}

Placement placement_of(const Name& name, bool scalar) {
  if (scalar) return {Role::curve, name.role == Name::Role::metric && !name.of.empty() ? name.of : name.text};
  const std::string& group = name.layer.empty() ? name.text : name.layer;
  switch (name.role) {
    case Name::Role::activation:
    case Name::Role::value:  // A layer that is called twice has two outputs, so each has its own place.
      return {Role::activations, name.text};
    case Name::Role::weight:
      return {Role::weights, group};
    case Name::Role::gradient:
      return {Role::gradient, group};
    case Name::Role::update:
      return {Role::update, group};
    default:
      return {Role::other, group};
  }
}

Name name_in_stream(std::string_view text) {
  Name name{.text = std::string(text), .role = Name::Role::internal};
  if (text.find_first_of(" ()[]+-*/<>=@") != std::string_view::npos) return name;  // An expression.
  constexpr ptrdiff_t kMostParts = 64;
  if (std::ranges::count(text, '.') > kMostParts) return name;
  const size_t dot = text.rfind('.');
  const std::string_view suffix = dot == std::string_view::npos ? "" : text.substr(dot + 1);
  if (const Name::Role role = role_of_suffix(suffix); !suffix.empty()) {
    const Name owner = name_in_stream(text.substr(0, dot));
    const bool is_derived = role == Name::Role::gradient || role == Name::Role::update;
    if (is_derived || owner.role == Name::Role::weight) {
      name = owner.derived(std::string(suffix), is_derived ? role : Name::Role::slot);
      if (name.layer.empty()) name.layer = owner.text;
      return name;
    }
    if (role != Name::Role::activation) return {.text = name.text, .role = role, .layer = owner.text};
  }
  for (const std::string_view prefix : {"epoch_", "val_"})
    if (text.starts_with(prefix))
      return {.text = name.text, .role = Name::Role::metric, .of = std::string(text.substr(prefix.size()))};
  const bool is_input = is_one_of(text.substr(0, text.find('.')), {"x", "y_true", "rows", "sample_weight"});
  if (suffix != "per_sample") name.role = is_input ? Name::Role::input : Name::Role::activation;
  return name;
}

}  // namespace tapdbg
