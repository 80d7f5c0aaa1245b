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
  std::vector<FieldEncoding>& encodings = split.encoding.encodings;
  const auto size_of = [&](size_t field) { return encodings[field].width * encodings[field].row_count; };
  int64_t sample_size = 0;
  for (size_t field = 0; field < encodings.size(); ++field) sample_size += size_of(field);
  const int64_t block = 1 + (16 << 10) / sample_size;
  std::vector<std::vector<float>> values(encodings.size());
  std::vector<float*> buffers;
  std::vector<ColumnMeans> means;
  for (size_t field = 0; field < encodings.size(); ++field) {
    values[field].resize(block * size_of(field));
    buffers.push_back(values[field].data());
    means.emplace_back(encodings[field].width);
  }
  for (int64_t first = 0; first < rows->size(); first += block) {
    check_interrupt();
    const int64_t count = std::min(block, rows->size() - first);
    rows->read({}, first, count, {buffers});
    for (size_t field = 0; field < encodings.size(); ++field)
      means[field].add(std::span(values[field]).first(count * size_of(field)));
  }
  for (size_t field = 0; field < encodings.size(); ++field) {
    const std::vector<float>& found = encodings[field].means = means[field].result();
    const auto empty = std::ranges::find_if(found, [](float mean) { return std::isnan(mean); });
    if (empty == found.end()) continue;
    const Source source = rows->locate(0, Cell{field, empty - found.begin()});
    throw InputError("{}: column {} has no finite value in the training rows to take a mean of; leave it out",
                     source.file, quote_cell(source.column.value_or("")));
  }
}

}  // namespace tapdbg
