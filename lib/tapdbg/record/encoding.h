#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

// The binary files of a recording are made of these. docs/recording.md has their layout, which may never change.

void put_number(std::string& bytes, uint64_t number);
void put_text(std::string& bytes, std::string_view text);
// Every NaN is written alike, since processors differ in the ones that they make.
void put_real(std::string& bytes, double real);
void put_float(std::string& bytes, float real);
void put_tensor(std::string& bytes, const TensorView& tensor);
// Ends `bytes` with their hash.
void append_checksum(std::string& bytes, uint64_t seed);

[[noreturn]] void reject_damaged(std::string_view file, std::string_view why);

// Reads bytes that end with their checksum. Whatever is wrong with them is an InputError which says that `file` is
// damaged.
class Decoder {
 public:
  Decoder(std::string_view bytes, uint64_t seed, std::string_view file);

  uint64_t number();
  std::string text() { return std::string(take(number())); }
  double real();
  Tensor tensor();
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(uint64_t size);

  std::string_view rest_;
  std::string_view file_;
};

}  // namespace tapdbg
