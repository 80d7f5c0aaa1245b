#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tapdbg/diff/tolerance.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// One side's record. It may lack values, or stats, as its `show` says.
struct Reading {
  TensorEvent event;
  std::span<const int64_t> histogram;
};

// How two sides differ.
struct Mismatch {
  std::string_view reason;  // value, stats, shape, dtype, missing, ending or length.
  std::string a;            // These two are JSON.
  std::string b;
  std::optional<Index> index;
  std::optional<std::string> stat;
};

// The first thing in two records that `allowed` does not pass. `least` takes in all of them.
std::optional<Mismatch> find_mismatch(const Reading& a, const Reading& b, Tolerance allowed, LeastTolerance& least);

}  // namespace tapdbg
