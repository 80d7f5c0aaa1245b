#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

// Op::sources() of an element-wise node, for a caller that has single elements at hand and not whole tensors.
std::vector<int64_t> elementwise_sources(Expr node, int64_t element, size_t input,
                                         const std::function<double(Expr, int64_t)>& value);

}  // namespace tapdbg
