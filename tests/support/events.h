#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/base/file.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

inline Tensor floats(Shape shape, const std::vector<float>& values) { return {std::move(shape), values}; }

inline TensorEvent event_for(std::string_view name, const Tensor& tensor, int64_t step = 3, Show show = {}) {
  return {{Phase::train, 1, step, 0}, name, tensor.view(), show, compute_stats(tensor.view()), {}};
}

inline std::string content_of(const std::string& path) { return read_file(path, uint64_t{1} << 30); }

}  // namespace tapdbg
