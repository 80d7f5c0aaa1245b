#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// The tensors in the order of their data. Reals become float32, and integers int64. Errors start with `source`.
NamedTensors parse_safetensors(std::string_view bytes, std::string_view source);
NamedTensors read_safetensors(const std::string& path);

// The same tensors always give the same bytes.
std::string encode_safetensors(std::span<const std::pair<std::string, TensorView>> tensors);

}  // namespace tapdbg
