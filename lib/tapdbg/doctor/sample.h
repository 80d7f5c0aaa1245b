#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// One tensor over many samples, a row for each.
struct SampleTable {
  int64_t rows = 0;
  Shape shape;  // Of one sample.
  std::vector<float> values;

  int64_t columns() const { return rows == 0 ? 0 : std::ssize(values) / rows; }
  std::span<const float> row(int64_t i) const { return std::span(values).subspan(i * columns(), columns()); }
  std::vector<Spread> column_spreads() const;
};

// Of the finite values.
Spread spread_of_values(std::span<const float> values);
inline double deviation(const Spread& spread) { return std::sqrt(spread.variance); }
inline double root_mean_square(const Spread& spread) { return std::sqrt(spread.variance + spread.mean * spread.mean); }
// Whether all values are 0 or 1, and both occur: no others have so large a variance.
inline bool is_flag(const Spread& spread) {
  return spread.min == 0 && spread.max == 1 && spread.variance > 0.999 * spread.mean * (1 - spread.mean);
}

// Pearson's; 0 if either side is constant or not finite.
double correlation(std::span<const float> a, std::span<const float> b);

// Reads named tensors in inference mode: on all the rows of a small dataset, or on runs spread evenly over a large one.
class SampleReader {
 public:
  static constexpr int64_t kMostRows = 4096;

  SampleReader(Trainer& trainer, Dataset& rows, const std::vector<std::string>& names);
  // A table for each name. It is empty if the step has no such tensor with a row for each sample.
  std::vector<SampleTable> read();

 private:
  Trainer& trainer_;
  Dataset& rows_;
  int64_t run_length_;
  std::vector<std::optional<size_t>> outputs_;
  std::optional<Program> program_;
};

}  // namespace tapdbg
