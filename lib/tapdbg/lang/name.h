#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/base/code.h"

namespace tapdbg {

// A name, and what its maker knows of the value. The report, the doctor and `diff` read these facts, never the text.
struct Name {
  using Labels = std::shared_ptr<const std::vector<std::string>>;

  enum class Role : uint8_t {
    value,       // Any other: a counter, or something that the user assigned.
    input,       // A field of the batch.
    activation,  // A layer's output, or a model's.
    internal,    // A value within a layer: LAYER.pre, LAYER.scores.
    mask,        // What dropout keeps, or which time steps count.
    weight,
    gradient,
    update,
    slot,  // What an optimizer keeps between steps.
    learning_rate,
    loss,
    metric,
  };

  std::string text;
  std::string alias_of;  // Another name for the same thing, which patterns prefer.
  Role role = Role::value;
  std::string layer;  // What the names of the layer's weights start with. Empty outside a layer.
  std::string place;  // Where it was written: a config key.
  std::string of;     // The name whose gradient, update, slot, internal value or mean this is.
  std::optional<int64_t> batch_axis;
  std::shared_ptr<const Code> code;  // The line of a script that made it, if one did.
  Labels columns;                    // Along its last axis, if they are a table's columns or its classes.
  Labels classes;                    // By id, of a target of text or of its prediction.

  // TEXT.suffix, of the same layer and place.
  Name derived(const std::string& suffix, Role new_role) const {
    return {text + "." + suffix,
            alias_of.empty() ? "" : alias_of + "." + suffix,
            new_role,
            layer,
            place,
            text,
            batch_axis,
            code,
            new_role == Role::gradient ? columns : nullptr};
  }
};

}  // namespace tapdbg
