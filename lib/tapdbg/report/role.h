#pragma once

#include <cstdint>
#include <string_view>

namespace tapdbg {

// What a series is a picture of. The page has one kind of chart for each.
enum class Role : uint8_t { curve, activations, gradient, weights, update, ratio, other };
std::string_view to_string(Role role);

struct Placement {
  Role role;
  std::string_view group;  // The layer; for a curve, what it measures: "loss" for "val_loss".
};

// A stream says nothing of the model, so names have to.
Placement place_by_name(std::string_view name, bool scalar);

}  // namespace tapdbg
