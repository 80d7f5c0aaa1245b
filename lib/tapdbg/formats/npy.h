#pragma once

#include <string>

#include "tapdbg/base/tensor.h"
#include "tapdbg/formats/array_reader.h"

namespace tapdbg {

// Any real, integer or bool array, as float32.
Tensor read_npy(const std::string& path);

// The bytes that numpy.save would write: float32, int64 or bool.
std::string encode_npy(const TensorView& tensor);

bool is_npy(ByteStream& stream);
ArrayHeader read_npy_header(ByteStream& stream);

// The elements as .npy and safetensors files hold them: little-endian, and one byte for a bool.
void append_elements(const TensorView& tensor, std::string& bytes);

}  // namespace tapdbg
