#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

struct ListedName {
  std::string name;
  DType dtype;
  std::vector<std::optional<int64_t>> shape;  // Nothing for a size that follows the batch's.
  std::shared_ptr<const Code> code;

  std::string shape_text() const;
};

// Every name that can be watched, or those that fit a pattern, in the order of the step.
std::vector<ListedName> list_names(Trainer& trainer, const std::optional<std::string>& pattern);

}  // namespace tapdbg
