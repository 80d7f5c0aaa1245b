#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace tapdbg {

// Counter-based random numbers (Threefry-4x32, 12 rounds). A draw depends on (seed, purpose, step, index) alone, so no
// draw moves another, and a run can jump to any step.
class RandomStream {
 public:
  using Words = std::array<uint32_t, 4>;
  static constexpr int kRounds = 12;

  RandomStream(uint64_t seed, std::string_view purpose);

  const Words& key() const { return key_; }
  Words words(uint64_t step, uint64_t index) const;

  // An integer in [0, bound).
  uint64_t below(uint64_t bound, uint64_t step, uint64_t index) const;
  void shuffle(std::span<int64_t> items, uint64_t step) const;

 private:
  Words key_;
};

}  // namespace tapdbg
