#include "tapdbg/doctor/sample.h"

#include <algorithm>
#include <limits>

#include "tapdbg/doctor/anatomy.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/spread.h"

namespace tapdbg {
namespace {

// Listed batches were captured at one size, and a script's step need not run at any other.
int64_t rows_in_run(const Trainer& trainer, const Dataset& rows) {
  if (trainer.spec().data->batches) return std::min(rows.size(), trainer.first_variant().batch_size);
  return std::min({rows.size(), trainer.spec().batch_size, int64_t{64}});
}

// Gives a script's prediction and target the usual names, and its normalizations the statistics of inference.
void read_as_model(StepGraph& step, const StepSpec& spec, PlanRequest& request) {
  const Anatomy anatomy(step, spec);
  const LossComparison* graded = anatomy.graded();
  const int64_t samples = step.variant.batch_size;
  Expr target = graded != nullptr ? target_by_sample(*graded, samples) : Expr();
  if (target && graded->by_ids) target = where(target < 0, std::numeric_limits<double>::quiet_NaN(), target);
  const Expr nothing = constant(step.graph, 0);
  const Expr output = target ? output_by_sample(*graded, samples) : Expr();
  step.names.define({"y_true"}, output ? target : nothing);
  step.names.define({"y_pred"}, output ? output : nothing);
  for (const auto& [of_batch, variable] : anatomy.running_statistics)
    request.given.emplace_back(of_batch, variable->op->storage()->view());
}

}  // namespace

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
    : trainer_(trainer), rows_(rows), run_length_(rows_in_run(trainer, rows)) {
  const StepSpec& spec = trainer.spec().step;
  // Only a training step shows which variables are running statistics. Nothing here changes them.
  const bool is_listed = trainer.spec().data->batches && !spec.test_statements && !spec.all<Backward>().empty();
  std::unique_ptr<StepGraph> step = trainer.build({is_listed ? Phase::train : Phase::probe, run_length_});
  PlanRequest request{.fused = !trainer.options().eager};
  if (!spec.all<Backward>().empty()) read_as_model(*step, spec, request);
  std::vector<Expr>& found = request.outputs;
  for (const std::string& name : names) {
    const Expr value = step->names.find(name);
    const bool per_sample = value && value.rank() > 0 && value.shape()[0] == run_length_ && value.size() > 0;
    outputs_.push_back(per_sample ? std::optional(found.size()) : std::nullopt);
    if (per_sample) found.push_back(to_float(value));
  }
  program_ = Program{std::move(step), Plan(request), found.size()};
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
    trainer_.dry_run_on(*program_, &rows_, first);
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
