#include "tapdbg/data/means.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/tensor.h"
#include "tapdbg/formats/csv_cell.h"

namespace tapdbg {
namespace {

// The mean of the finite values of each element of a sample, summed in the order of the files.
class ColumnMeans {
 public:
  explicit ColumnMeans(int64_t width) : sums_(width), counts_(width) {}

  void add(std::span<const float> samples) {
    for (; !samples.empty(); samples = samples.subspan(sums_.size())) {
      for (size_t i = 0; i < sums_.size(); ++i) {
        sums_[i] += std::isfinite(samples[i]) ? samples[i] : 0;
        counts_[i] += std::isfinite(samples[i]) ? 1 : 0;
      }
    }
  }

  // NaN where there were no values.
  std::vector<float> result() const {
    std::vector<float> means(sums_.size());
    for (size_t i = 0; i < means.size(); ++i)
      means[i] = counts_[i] > 0 ? static_cast<float>(sums_[i] / counts_[i]) : NAN;
    flush_subnormals(means);
    return means;
  }

 private:
  std::vector<double> sums_;
  std::vector<double> counts_;
};

}  // namespace

void fit_means(Split& split) {
  Split unfilled = split;
  unfilled.window_bytes = std::min(unfilled.window_bytes, kUnshuffledWindow);
  const auto rows = open_split(std::make_shared<const Split>(std::move(unfilled)));
  const int64_t features = element_count(rows->x_shape());
  const int64_t targets = rows->y_shape() ? element_count(*rows->y_shape()) : 0;
  const int64_t block = 1 + (16 << 10) / (features + targets);
  std::vector<float> x(block * features);
  std::vector<float> y(block * targets);
  ColumnMeans x_means(features);
  ColumnMeans y_means(targets);
  for (int64_t first = 0; first < rows->size(); first += block) {
    check_interrupt();
    const int64_t count = std::min(block, rows->size() - first);
    rows->read({}, first, count, {x.data(), y.data()});
    x_means.add(std::span(x).first(count * features));
    y_means.add(std::span(y).first(count * targets));
  }
  split.encoding.x_means = x_means.result();
  split.encoding.y_means = y_means.result();
  for (const bool in_target : {false, true}) {
    const std::vector<float>& means = in_target ? split.encoding.y_means : split.encoding.x_means;
    const auto empty = std::ranges::find_if(means, [](float mean) { return std::isnan(mean); });
    if (empty == means.end()) continue;
    const Source source = rows->locate(0, Cell{in_target, empty - means.begin()});
    throw InputError("{}: column {} has no finite value in the training rows to take a mean of; leave it out",
                     source.file, quote_cell(source.column.value_or("")));
  }
}

}  // namespace tapdbg
