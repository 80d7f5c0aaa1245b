#include "tapdbg/record/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "tapdbg/base/error.h"
#include "tapdbg/base/hash.h"

namespace tapdbg {
namespace {

static_assert(std::endian::native == std::endian::little, "recordings are little-endian");

constexpr uint32_t kStoredNaN = 0x7fc00000;
constexpr uint64_t kStoredWideNaN = 0x7ff8000000000000;
constexpr std::array kStoredTypes{DType::float32, DType::int64, DType::boolean};

template <typename T>
void put_bytes_of(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool has_nan(std::span<const float> values) {
  int found = 0;  // With no early exit, the loop is vectorized.
  for (const float value : values) found |= static_cast<int>(std::isnan(value));
  return found != 0;
}

}  // namespace

void put_number(std::string& bytes, uint64_t number) { put_bytes_of(bytes, number); }

void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, text.size());
  bytes += text;
}

void put_real(std::string& bytes, double real) {
  put_number(bytes, std::isnan(real) ? kStoredWideNaN : std::bit_cast<uint64_t>(real));
}

void put_float(std::string& bytes, float real) {
  put_bytes_of(bytes, std::isnan(real) ? kStoredNaN : std::bit_cast<uint32_t>(real));
}

void put_tensor(std::string& bytes, const TensorView& tensor) {
  put_number(bytes, std::ranges::find(kStoredTypes, tensor.dtype) - kStoredTypes.begin());
  put_number(bytes, tensor.shape.size());
  for (const int64_t size : tensor.shape) put_number(bytes, size);
  if (tensor.dtype == DType::float32 && has_nan(tensor.floats())) {
    for (const float value : tensor.floats()) put_float(bytes, value);
  } else {
    bytes.append(static_cast<const char*>(tensor.data), tensor.bytes().size());
  }
}

void append_checksum(std::string& bytes, uint64_t seed) { put_number(bytes, hash_text(bytes, seed)); }

void reject_damaged(std::string_view file, std::string_view why) { throw InputError("{}: is damaged: {}", file, why); }

Decoder::Decoder(std::string_view bytes, uint64_t seed, std::string_view file) : rest_(bytes), file_(file) {
  const std::string_view content = take(std::max(bytes.size(), sizeof seed) - sizeof seed);
  if (number() != hash_text(content, seed)) reject_damaged(file_, "its content does not match its checksum");
  rest_ = content;
}

std::string_view Decoder::take(uint64_t size) {
  if (size > rest_.size()) reject_damaged(file_, "it is cut short");
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint64_t Decoder::number() {
  uint64_t value = 0;
  std::memcpy(&value, take(sizeof value).data(), sizeof value);
  return value;
}

double Decoder::real() { return std::bit_cast<double>(number()); }

Tensor Decoder::tensor() {
  const uint64_t type = number();
  const uint64_t rank = number();
  if (type >= kStoredTypes.size() || rank > kMaxRank) reject_damaged(file_, "a tensor has an unknown type or rank");
  Shape shape(rank);
  for (int64_t& size : shape) size = static_cast<int64_t>(number());
  const std::string_view values = take(element_count(shape) * element_size(kStoredTypes.at(type)));
  Tensor result(std::move(shape), kStoredTypes.at(type));
  std::ranges::copy(std::as_bytes(std::span(values)), result.bytes().begin());
  return result;
}

}  // namespace tapdbg
