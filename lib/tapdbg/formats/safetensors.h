#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

inline constexpr uint64_t kMaxSafetensorsHeader = uint64_t{16} << 20;

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using Metadata = std::map<std::string, std::string>;

// The tensors in the order of their data. Reals become float32, and integers int64. Errors start with `source`.
NamedTensors parse_safetensors(std::string_view bytes, std::string_view source, Metadata* metadata = nullptr);
NamedTensors read_safetensors(const std::string& path, Metadata* metadata = nullptr);
// Judges by the first bytes alone, so a file that was cut short is one too.
bool is_safetensors(const std::string& path);

// The same tensors always give the same bytes.
std::string encode_safetensors(std::span<const std::pair<std::string, TensorView>> tensors,
                               const Metadata& metadata = {});

}  // namespace tapdbg
