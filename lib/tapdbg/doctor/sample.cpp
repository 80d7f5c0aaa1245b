#include "tapdbg/doctor/sample.h"

#include <algorithm>

#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/spread.h"

namespace tapdbg {

std::vector<Spread> SampleTable::column_spreads() const {
  std::vector<SpreadMeter> meters(columns());
  for (size_t first = 0; first < values.size(); first += meters.size())
    for (size_t i = 0; i < meters.size(); ++i) meters[i].add(values[first + i]);
  std::vector<Spread> spreads(meters.size());
  std::ranges::transform(meters, spreads.begin(), &SpreadMeter::spread);
  return spreads;
}

Spread spread_of_values(std::span<const float> values) {
  SpreadMeter meter;
  for (const float value : values) meter.add(value);
  return meter.spread();
}

double correlation(std::span<const float> a, std::span<const float> b) {
  const Spread of_a = spread_of_values(a);
  const Spread of_b = spread_of_values(b);
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - of_a.mean) * (b[i] - of_b.mean);
  const double result = sum / (static_cast<double>(a.size()) * std::sqrt(of_a.variance * of_b.variance));
  return std::isfinite(result) ? result : 0;
}

SampleReader::SampleReader(Trainer& trainer, Dataset& rows, const std::vector<std::string>& names)
    : trainer_(trainer), rows_(rows), run_length_(std::min({rows.size(), trainer.spec().batch_size, int64_t{64}})) {
  std::unique_ptr<StepGraph> step = trainer.build({Phase::probe, run_length_});
  std::vector<Expr> found;
  for (const std::string& name : names) {
    const Expr value = step->names.find(name);
    const bool per_sample = value && value.rank() > 0 && value.shape()[0] == run_length_ && value.size() > 0;
    outputs_.push_back(per_sample ? std::optional(found.size()) : std::nullopt);
    if (per_sample) found.push_back(to_float(value));
  }
  program_ = trainer.compile_to_look(std::move(step), std::move(found));
}

std::vector<SampleTable> SampleReader::read() {
  constexpr int64_t kMostElements = int64_t{1} << 22;
  int64_t elements_in_run = 1;
  for (const TensorView& output : program_->outputs()) elements_in_run += output.size;
  const int64_t whole = (rows_.size() + run_length_ - 1) / run_length_;
  const int64_t runs = std::min({whole, kMostRows / run_length_, 1 + kMostElements / elements_in_run});
  std::vector<SampleTable> tables(outputs_.size());
  for (int64_t run = 0; run < runs; ++run) {
    // The last run of all is moved back to be whole, and its repeated rows are skipped.
    const int64_t wanted = run * (whole - 1) / std::max<int64_t>(runs - 1, 1) * run_length_;
    const int64_t first = std::min(wanted, rows_.size() - run_length_);
    trainer_.look_at(*program_, &rows_, first);
    for (size_t i = 0; i < tables.size(); ++i) {
      if (!outputs_[i]) continue;
      const TensorView& output = program_->outputs()[*outputs_[i]];
      const auto fresh = output.floats().subspan((wanted - first) * (output.size / run_length_));
      tables[i].shape.assign(output.shape.begin() + 1, output.shape.end());
      tables[i].values.insert(tables[i].values.end(), fresh.begin(), fresh.end());
      tables[i].rows += run_length_ - (wanted - first);
    }
  }
  return tables;
}

}  // namespace tapdbg
