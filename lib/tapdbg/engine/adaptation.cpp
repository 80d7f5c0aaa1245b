#include "tapdbg/engine/adaptation.h"

#include <algorithm>
#include <unordered_set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/engine/calendar.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/nn/spread.h"

namespace tapdbg {
namespace {

// Batches [first, last) of a calendar, which are all of the step's size.
void measure(const StepGraph& step, const Adaptation& adaptation, Dataset& rows, const Calendar& calendar,
             int64_t first, int64_t last, std::vector<SpreadMeter>& meters, ThreadPool& pool) {
  Plan plan({.outputs = {adaptation.source}});
  std::vector<SpreadMeter*> meter_of(adaptation.source.size() / std::max<int64_t>(1, adaptation.source.shape()[0]));
  for (size_t i = 0; i < meter_of.size(); ++i)
    meter_of[i] = &meters[broadcast_source(adaptation.features, adaptation.source.shape(), i)];
  for (int64_t batch = first; batch < last; ++batch) {
    check_interrupt();
    read_batch(step, rows, {}, calendar.first_row(batch));
    plan.run(pool);
    const std::span<const float> values = plan.outputs()[0].floats();
    for (size_t sample = 0; sample < values.size(); sample += meter_of.size())
      for (size_t i = 0; i < meter_of.size(); ++i) meter_of[i]->add(values[sample + i]);
  }
}

}  // namespace

void adapt_to_rows(const StepGraph& step, Dataset& rows,
                   const std::function<std::unique_ptr<StepGraph>(int64_t)>& build, ThreadPool& pool) {
  std::unordered_set<const Tensor*> settled;
  for (const Variables::Variable& variable : step.variables.all())
    if (variable.given) settled.insert(variable.tensor.get());
  const Calendar calendar{rows.size(), step.variant.batch_size};
  const int64_t whole_batches = rows.size() / step.variant.batch_size;
  for (size_t i = 0; i < step.adaptations.size(); ++i) {
    Tensor& centre = *step.adaptations[i].centre->op->storage();
    Tensor& width = *step.adaptations[i].width->op->storage();
    if (!settled.insert(&centre).second) continue;
    std::vector<SpreadMeter> meters(centre.size());
    for (const auto& [first, last] :
         {std::pair<int64_t, int64_t>(1, whole_batches + 1), {whole_batches + 1, calendar.steps_per_pass() + 1}}) {
      if (first == last) continue;
      const std::unique_ptr<StepGraph> sized = build(calendar.rows_in(first));
      measure(*sized, sized->adaptations[i], rows, calendar, first, last, meters, pool);
    }
    for (int64_t feature = 0; feature < centre.size(); ++feature) {
      const auto [middle, extent] = step.adaptations[i].summarize(meters[feature].spread());
      centre.floats()[feature] = static_cast<float>(middle);
      width.floats()[feature] = static_cast<float>(extent);
    }
    flush_subnormals(centre.floats());
    flush_subnormals(width.floats());
  }
}

}  // namespace tapdbg
