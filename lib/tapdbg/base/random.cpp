#include "tapdbg/base/random.h"

#include <Random123/threefry.h>

#include <utility>

#include "tapdbg/base/hash.h"

namespace tapdbg {
namespace {

RandomStream::Words split(uint64_t a, uint64_t b) {
  return {static_cast<uint32_t>(a), static_cast<uint32_t>(a >> 32), static_cast<uint32_t>(b),
          static_cast<uint32_t>(b >> 32)};
}

// Scales 64 random bits to [0, bound). The bias, bound / 2^64, is too small to see.
uint64_t scale_below(uint32_t low, uint32_t high, uint64_t bound) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(uint64_t{high} << 32 | low) * bound) >> 64);
}

}  // namespace

RandomStream::RandomStream(uint64_t seed, std::string_view purpose) : key_(split(seed, hash_text(purpose))) {}

RandomStream::Words RandomStream::words(uint64_t step, uint64_t index) const {
  const Words counter = split(index, step);
  const auto drawn = r123::Threefry4x32_R<kRounds>()({{counter[0], counter[1], counter[2], counter[3]}},
                                                     {{key_[0], key_[1], key_[2], key_[3]}});
  return {drawn[0], drawn[1], drawn[2], drawn[3]};
}

uint64_t RandomStream::below(uint64_t bound, uint64_t step, uint64_t index) const {
  const Words drawn = words(step, index);
  return scale_below(drawn[0], drawn[1], bound);
}

void RandomStream::shuffle(std::span<int64_t> items, uint64_t step) const {
  Words drawn{};
  for (size_t i = 0; i < items.size(); ++i) {
    if (i % 2 == 0) drawn = words(step, i / 2);
    std::swap(items[i], items[scale_below(drawn[i % 2 * 2], drawn[i % 2 * 2 + 1], i + 1)]);
  }
}

}  // namespace tapdbg
