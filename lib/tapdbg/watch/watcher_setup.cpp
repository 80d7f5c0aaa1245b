// The Watcher before step 1: what the options mean for this config.

#include <algorithm>

#include "tapdbg/watch/watcher.h"

namespace tapdbg {
namespace {

bool holds_class_ids(const Query& query, const Trainer& trainer, const StepGraph& step) {
  const std::string& label = query.label;
  if (label.starts_with("argmax(y_") && label.find(',') != std::string::npos && label.find(')') == label.size() - 1)
    return true;
  const bool is_label = label == "y_true" || (label.starts_with("y_true[") && label.find(']') == label.size() - 1);
  return is_label && trainer.spec().data && step.names.find("y_true") == step.stored_y;
}

}  // namespace

Watcher::Watcher(Trainer& trainer, WatchOptions options) : trainer_(trainer), options_(std::move(options)) {
  trainer.require_trainable();
  options_.steps.first = std::max(options_.steps.first, options_.first_new_step);
  if (options_.probe) probe_.emplace(*options_.probe, trainer.data());
  if (options_.validation && trainer.validation_batches() == 0)
    throw InputError("--phase: there are no validation rows; set data.validation");
  std::vector<WatchRequest> requests = options_.watches;
  for (const Setting& setting : trainer.spec().watch)
    if (const WatchRequest request = read_watch(setting); options_.watches.empty()) requests.push_back(request);
  if (requests.empty())
    for (const EpochMeans* means : {&trainer.epoch_means(), &trainer.validation_means()})
      for (const std::string& name : means->names()) requests.push_back({name});

  // A watch need only make sense for the rows that it will see.
  const bool only_probes = probe_ && !options_.train;
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.variant_of_step(1));
  const std::unique_ptr<StepGraph> probed = probe_ ? trainer.build({Phase::probe, probe_->count}) : nullptr;
  std::vector<Query> queries = options_.prints ? Query::prints_of(*step) : std::vector<Query>();
  watches_.resize(queries.size(), {options_.every.value_or(Cadence{probe_ ? 0 : 1}), options_.show.value_or(Show())});
  for (const WatchRequest& request : requests) add_watches(request, only_probes ? *probed : *step, queries);
  for (const Query& query : queries) {
    std::vector<HistoryCall> unused;
    if (probe_ && !query.per_epoch) probe_->check_serves(*probed, query.add_to(*probed, unused), query.label);
  }
  add_checks(*step, queries);
  tap_.emplace(trainer, std::move(queries));
  prepare_programs();
}

void Watcher::add_watches(const WatchRequest& request, StepGraph& step, std::vector<Query>& queries) {
  const Cadence every = options_.every.value_or(request.every.value_or(Cadence{probe_ ? 0 : 1}));
  for (Query& query : Query::resolve(request.text, request.where, step)) {
    watches_.push_back({query.per_epoch ? Cadence{0} : every, options_.show.value_or(request.show.value_or(Show())),
                        holds_class_ids(query, trainer_, step)});
    queries.push_back(std::move(query));
  }
}

void Watcher::add_checks(StepGraph& step, std::vector<Query>& queries) {
  if (options_.when) {
    condition_ = queries.size();
    if (queries.emplace_back(Query::parse(*options_.when, "--when", step)).per_epoch && options_.validation)
      throw InputError("--when: an epoch's means are not known until its validation batches have run");
  }
  const auto add = [&](FailedCheck::Kind kind, const std::string& text, const std::string& flag) {
    Check& check = checks_.emplace_back(Check{kind, queries.size(), {}});
    const Query query = queries.emplace_back(Query::parse(text, flag, step));
    if (query.per_epoch && trainer_.last_step() < trainer_.calendar().steps_per_epoch())
      throw InputError("{}: '{}' needs a whole epoch of {} steps, and the run has {}", flag, text,
                       trainer_.calendar().steps_per_epoch(), trainer_.last_step());
    for (const std::string& name : std::get<Expression>(query.what).names()) {
      if (const Expr value = step.names.find(name); !value || value.rank() > 0) continue;
      check.scalars.push_back(queries.size());
      queries.push_back(Query::parse(name, flag, step));
    }
  };
  for (const std::string& text : options_.breaks) add(FailedCheck::Kind::breakpoint, text, "--break");
  for (const std::string& text : options_.asserts) add(FailedCheck::Kind::assertion, text, "--assert");
}

// Shapes differ only with the size of a batch, so a few steps stand for all.
void Watcher::prepare_programs() {
  const auto prepare = [this](int64_t step, Variant variant) {
    choose_queries(step, variant.phase);
    try {
      tap_->prepare(variant);
    } catch (const InputError& error) {
      throw InputError("{}\n  (this is for a batch of {} rows, in the {} phase of step {})", error.what(),
                       variant.batch_size, to_string(variant.phase), step);
    }
  };
  constexpr int64_t kMostEpochsSearched = 1000;
  const int64_t epoch = trainer_.calendar().steps_per_epoch();
  const int64_t last = trainer_.last_step();
  const int64_t first_shown = trainer_.calendar().epoch_of(std::min(options_.steps.first, last));
  std::vector<int64_t> epoch_ends{epoch};
  for (int64_t n = first_shown; n < first_shown + kMostEpochsSearched; ++n) epoch_ends.push_back(n * epoch);
  std::erase_if(epoch_ends, [&](int64_t step) { return step > last; });
  for (const int64_t step : epoch_ends) {
    prepare(step, trainer_.variant_of_step(step));
    if (trainer_.validation_batches() == 0) continue;
    for (const int64_t batch : {int64_t{1}, trainer_.validation_batches()})
      prepare(step, trainer_.variant_of_validation(batch));
  }
  if (last > 0) prepare(last, trainer_.variant_of_step(last));
}

int64_t Watcher::first_step_needed() const {
  const int64_t epoch = trainer_.calendar().steps_per_epoch();
  const int64_t last = trainer_.last_step();
  int64_t first = std::min(options_.breaks.empty() ? options_.steps.first : options_.first_new_step, last + 1);
  if (!options_.asserts.empty()) first = std::min(first, last);
  int64_t needed = first;
  for (const Query& query : tap_->queries()) {
    // Outside training steps, one step of history may be a whole epoch back, or as far as a probe's cadence says.
    if (query.memory == Query::kWholeRun || (query.memory > 0 && (probe_ || options_.validation || query.per_epoch)))
      return 1;
    needed = std::min(needed, first - query.memory);
    if (query.per_epoch && !options_.asserts.empty()) needed = std::min(needed, last / epoch * epoch - query.memory);
  }
  return std::max<int64_t>(1, needed);
}

int64_t Watcher::last_step_needed() const {
  return checks_.empty() ? std::min(options_.steps.last, trainer_.last_step()) : trainer_.last_step();
}

std::optional<std::string> Watcher::first_per_epoch_watch() const {
  for (const Query& query : std::span(tap_->queries()).first(watches_.size()))
    if (query.per_epoch) return query.label;
  return std::nullopt;
}

std::vector<std::string> Watcher::inputs() const {
  return probe_ ? std::vector{probe_->source} : std::vector<std::string>();
}

}  // namespace tapdbg
