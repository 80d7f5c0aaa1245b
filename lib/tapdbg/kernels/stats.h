#pragma once

#include <cstdint>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

class ThreadPool;

// The first five cover the finite elements, and mean nothing when there are none.
struct Stats {
  double min = 0;
  double max = 0;
  double mean = 0;
  double std = 0;  // Of the population.
  double norm = 0;
  int64_t finite = 0;
  int64_t zeros = 0;
  int64_t nan = 0;
  int64_t inf = 0;
};

// The same bits on any instruction set and any number of threads. Needs no padding after the values.
Stats compute_stats(const TensorView& tensor, ThreadPool* pool = nullptr);

}  // namespace tapdbg
