#include "tapdbg/watch/tap.h"

#include <algorithm>
#include <deque>

#include "tapdbg/watch/histogram.h"

namespace tapdbg {
namespace {

// Up to this many elements stay in cache, and keeping them saves the statistics of a step that turns out not to emit.
constexpr int64_t kMostElementsKeptForStats = 2 << 20;

// An output of the step's program, or of the plan that follows it once the epoch has ended; or a value that the program
// only measures.
struct Slot {
  bool late = false;
  size_t output = 0;
  bool measured = false;
};

// What is left of a value that was not kept.
struct Summary {
  TensorView tensor;  // Without its data.
  Stats stats;
  std::vector<int64_t> outline;
};

struct Recollection {
  size_t query;
  size_t position;  // Among the query's.
  HistoryCall call;
  Slot source;
  bool exists = false;
};

// Sorts the wanted nodes into the two plans.
class Outputs {
 public:
  Slot add(Expr node, bool is_late) {
    std::vector<Expr>& list = is_late ? late : early;
    list.push_back(node);
    return {is_late, list.size() - 1};
  }

  // The record of a scalar, or of integers, is written from the elements themselves.
  Slot add_for_stats(Expr node, SinkNeeds needs, std::deque<Summary>& summaries, ThreadPool& pool) {
    elements_for_stats += node.size();
    if (node.rank() == 0 || node.dtype() == DType::int64 || elements_for_stats <= kMostElementsKeptForStats)
      return add(node, false);
    Summary& summary = summaries.emplace_back(Summary{{node.dtype(), node.shape(), nullptr, node.size()}});
    if (needs == SinkNeeds::outline) summary.outline.resize(kOutlineBins);
    measured.push_back({node, [&summary, &pool](const TensorView& values) {
                          summary.stats = compute_stats(values, &pool);
                          if (!summary.outline.empty()) count_in_bins(values, summary.stats, summary.outline);
                        }});
    return {.output = measured.size() - 1, .measured = true};
  }

  // Adds, as early outputs, the values that the late ones need from the step itself. Returns the first one's position.
  size_t bridge(const std::vector<Expr>& late_inputs) {
    const size_t first = early.size();
    for (std::vector<Expr> pending = late; !pending.empty();) {
      const Expr node = pending.back();
      pending.pop_back();
      if (depends_on(node, late_inputs)) {
        pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      } else if (std::find(early.begin() + first, early.end(), node) == early.end()) {
        early.push_back(node);
      }
    }
    return first;
  }

  std::vector<Expr> early;
  std::vector<Expr> late;
  std::vector<Measurement> measured;
  int64_t elements_for_stats = 0;
};

}  // namespace

struct Tap::Compiled {
  const TensorView& at(Slot slot) const {
    return slot.measured ? summaries[slot.output].tensor
                         : (slot.late ? *late_plan : program->plan).outputs()[slot.output];
  }

  void recall(const std::vector<std::vector<History>>& histories, bool late) {
    for (Recollection& each : recollections)
      if (each.source.late == late) each.exists = histories[each.query][each.position].recall(each.call);
  }

  // A value that is made of a past which does not exist yet is not worth remembering.
  void remember(std::vector<std::vector<History>>& histories, bool late) const {
    for (const Recollection& each : recollections) {
      const auto exists = [&](size_t inner) { return (&each - each.position + inner)->exists; };
      if (each.source.late == late && std::ranges::all_of(each.call.inner, exists))
        histories[each.query][each.position].remember(each.call, at(each.source));
    }
  }

  StepVariant variant;
  bool dry;
  std::vector<uint8_t> wanted;
  std::optional<Program> program;
  std::optional<Plan> late_plan;
  std::vector<Slot> slots;  // By query.
  std::vector<Recollection> recollections;
  std::deque<Summary> summaries;
};

Tap::Tap(Trainer& trainer, std::vector<Query> queries)
    : trainer_(trainer),
      queries_(std::move(queries)),
      wanted_(queries_.size(), 1),
      needs_(queries_.size(), SinkNeeds::values) {
  for (auto& histories : histories_) histories.resize(queries_.size());
}

Tap::~Tap() = default;

Tap::Compiled& Tap::compiled_for(StepVariant variant, bool dry) {
  for (const std::unique_ptr<Compiled>& compiled : compiled_)
    if (compiled->variant == variant && compiled->dry == dry && compiled->wanted == wanted_) return *compiled;

  auto compiled =
      std::make_unique<Compiled>(Compiled{variant, dry, wanted_, {}, {}, std::vector<Slot>(queries_.size()), {}});
  std::unique_ptr<StepGraph> step = trainer_.build(variant);
  std::vector<Expr> late_inputs = step->epoch_inputs;
  Outputs outputs;
  for (size_t i = 0; i < queries_.size(); ++i) {
    if (!wanted_[i] || (queries_[i].per_epoch && variant.phase != Phase::train)) continue;
    std::vector<HistoryCall> calls;
    const Expr node = queries_[i].add_to(*step, calls);
    const bool per_epoch = queries_[i].per_epoch;
    compiled->slots[i] = needs_[i] != SinkNeeds::values && !per_epoch
                             ? outputs.add_for_stats(node, needs_[i], compiled->summaries, trainer_.pool())
                             : outputs.add(node, per_epoch);
    histories_.at(static_cast<size_t>(variant.phase))[i].resize(calls.size());
    for (size_t position = 0; position < calls.size(); ++position) {
      const HistoryCall& call = calls[position];
      const bool late = depends_on(call.source, late_inputs);
      if (late) late_inputs.insert(late_inputs.end(), {call.past, call.share});
      compiled->recollections.push_back({i, position, call, outputs.add(call.source, late)});
    }
  }
  const size_t first_bridged = outputs.bridge(late_inputs);
  compiled->program = dry ? trainer_.compile_dry_run(std::move(step), outputs.early, outputs.measured)
                          : trainer_.compile(std::move(step), outputs.early, outputs.measured);
  PlanRequest late{.outputs = outputs.late};
  for (size_t i = first_bridged; i < outputs.early.size(); ++i)
    late.given.emplace_back(outputs.early[i], compiled->program->outputs()[i]);
  compiled->late_plan.emplace(late);
  return *compiled_.emplace_back(std::move(compiled));
}

template <typename Run>
bool Tap::run(Compiled& compiled, const Run& run_program) {
  const auto phase = static_cast<size_t>(compiled.variant.phase);
  latest_.at(phase) = &compiled;
  compiled.recall(histories_.at(phase), false);
  if (!run_program(*compiled.program)) return false;
  if (!compiled.dry || compiled.variant.phase == Phase::probe) compiled.remember(histories_.at(phase), false);
  return true;
}

bool Tap::train() {
  return run(compiled_for(trainer_.variant_of_step(trainer_.steps_done() + 1)),
             [this](Program& program) { return trainer_.train(program); });
}

bool Tap::validate(int64_t batch) {
  return run(compiled_for(trainer_.variant_of_validation(batch)),
             [&](Program& program) { return trainer_.validate(program, batch); });
}

void Tap::dry_run(int64_t batch) {
  const StepVariant variant =
      batch > 0 ? trainer_.variant_of_validation(batch) : trainer_.variant_of_step(trainer_.steps_done() + 1);
  run(compiled_for(variant, true), [&](Program& program) {
    trainer_.dry_run(program, batch);
    return true;
  });
}

void Tap::dry_run_on(Dataset& rows, int64_t first, int64_t count) {
  run(compiled_for({Phase::probe, count}, true), [&](Program& program) {
    trainer_.dry_run_on(program, &rows, first);
    return true;
  });
}

void Tap::finish_epoch() {
  Compiled& compiled = *latest_[0];
  compiled.recall(histories_[0], true);
  compiled.late_plan->run(trainer_.pool());
  compiled.remember(histories_[0], true);
}

const TensorView& Tap::value(size_t query, Phase phase) const {
  const Compiled& compiled = *latest_.at(static_cast<size_t>(phase));
  return compiled.at(compiled.slots[query]);
}

Stats Tap::stats(size_t query, Phase phase) const {
  const Compiled& compiled = *latest_.at(static_cast<size_t>(phase));
  const Slot slot = compiled.slots[query];
  return slot.measured ? compiled.summaries[slot.output].stats : compute_stats(compiled.at(slot), &trainer_.pool());
}

std::span<const int64_t> Tap::outline(size_t query, Phase phase) const {
  const Compiled& compiled = *latest_.at(static_cast<size_t>(phase));
  const Slot slot = compiled.slots[query];
  return slot.measured ? compiled.summaries[slot.output].outline : std::span<const int64_t>();
}

bool Tap::has_history(size_t query, Phase phase) const {
  return std::ranges::all_of(latest_.at(static_cast<size_t>(phase))->recollections,
                             [&](const Recollection& each) { return each.query != query || each.exists; });
}

const Program& Tap::program(Phase phase) const { return *latest_.at(static_cast<size_t>(phase))->program; }

}  // namespace tapdbg
