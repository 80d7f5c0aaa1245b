#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tapdbg/config/options.h"

namespace tapdbg {

// The option `axis`, where Keras takes one axis or a list of them.
std::vector<int64_t> read_axes(Options& options, std::optional<int64_t> fallback);

}  // namespace tapdbg
