#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tapdbg/lang/name.h"

namespace tapdbg {

// What a series is a picture of. The page has one kind of chart for each.
enum class Role : uint8_t { curve, activations, gradient, weights, update, ratio, other };
std::string_view to_string(Role role);

struct Placement {
  Role role;
  std::string group;  // The layer; for a curve, what it measures: "loss" for "val_loss".
};

Placement placement_of(const Name& name, bool scalar);

// A stream holds only the text of a name, so its facts are taken from the way that tapdbg spells names.
Name name_in_stream(std::string_view text);

}  // namespace tapdbg
