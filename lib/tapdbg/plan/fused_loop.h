#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "tapdbg/graph/op.h"

namespace tapdbg {

// Element-wise work over the same elements, done a block at a time so that values which nobody keeps never leave the
// first cache. Each step rounds as it would alone, so fusing cannot change a bit.
class FusedLoop {
 public:
  static constexpr size_t kMaxSteps = 64;

  // Where a step finds or leaves its block.
  struct Place {
    enum class Kind : uint8_t { scalar, tensor, temporary, repeated_row };
    Kind kind = Kind::scalar;
    float* data = nullptr;
    int32_t offset = 0;  // In the thread's scratch memory.
    int32_t width = 0;   // Of a repeated row, or of a row of a sweep if the tensor is local to that.
  };

  explicit FusedLoop(int64_t count) : count_(count) {}

  Place take_temporary();
  void release(const Place& place);  // Does nothing unless it is a temporary.

  void add_map(Map map, std::span<const Place> operands, const Place& out);
  void add_adam(const AdamOperands& operands, const Place& gradient, const Place& update);
  void add_bias(const Bias& bias, const Place& in, const Place& out);
  // Where the steps after it find a tensor, read with a layout that repeats its elements.
  Place add_broadcast(const Place& tensor, StridedLayout layout);
  void add_check(const Place& place);

  Partition partition() const { return {count_, kWidestVector, count_ * cycles_per_vector_ / 8}; }
  // Does a range of the elements. Returns whether all that was checked is finite.
  // Local tensors lie `rows_back` rows before their place.
  bool run(int64_t first, int64_t last, int64_t rows_back) const;
  std::span<const std::byte> code() const { return std::as_bytes(std::span(steps_)); }  // To prefetch.

 private:
  struct Check {};
  struct Step {
    std::variant<MapKernel, AdamOperands, Bias, StridedLayout, Check> work;
    std::array<Place, 3> operands;
    Place out;
  };

  template <bool kRepeatsRows>
  bool run_block(int64_t first, int64_t count, int64_t rows_back, float* scratch) const;

  int64_t count_ = 0;
  int64_t cycles_per_vector_ = 0;
  int32_t scratch_used_ = 0;
  std::vector<std::pair<Place, StridedLayout>> repeated_rows_;  // They are written out once, for all blocks.
  std::vector<Place> released_;
  std::vector<Step> steps_;
};

}  // namespace tapdbg
