// The Watcher before step 1: what the options mean for this config.

#include <algorithm>

#include "tapdbg/base/log.h"
#include "tapdbg/watch/class_names.h"
#include "tapdbg/watch/watcher.h"

namespace tapdbg {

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

  Steps steps;
  StepGraph& step = *(steps.of(Phase::train) = trainer.build(trainer.first_variant()));
  if (options_.validation) steps.of(Phase::validation) = trainer.build(trainer.variant_of_validation(1));
  if (probe_) steps.of(Phase::probe) = trainer.build({Phase::probe, probe_->count});
  std::vector<Query> queries = options_.prints ? Query::prints_of(step) : std::vector<Query>();
  for (const Query& print : queries) add_watch({}, print, steps);
  // A watch need only make sense for the rows that it will see.
  StepGraph& seen = probe_ && !options_.train ? *steps.of(Phase::probe) : step;
  for (const WatchRequest& request : requests) {
    for (Query& query : request.label.empty() ? Query::resolve(request.text, request.where, seen)
                                              : Query::labelled(request.label, request.text, request.where, seen))
      add_watch(request, queries.emplace_back(std::move(query)), steps);
  }
  if (options_.when) add_condition(step, queries);
  for (const std::string& text : options_.breaks) add_check(FailedCheck::Kind::breakpoint, text, steps, queries);
  for (const std::string& text : options_.asserts) add_check(FailedCheck::Kind::assertion, text, steps, queries);
  tap_.emplace(trainer, std::move(queries));
  for (size_t i = 0; i < watches_.size() && options_.sink_needs != SinkNeeds::values; ++i)
    if (const Show& show = watches_[i].show; !show.values && !show.hist && !show.image)
      tap_->need_only(i, options_.sink_needs);
  prepare_programs();
}

void Watcher::add_watch(const WatchRequest& request, const Query& query, Steps& steps) {
  const Cadence every = options_.every.value_or(request.every.value_or(Cadence{probe_ ? 0 : 1}));
  Watch& watch = watches_.emplace_back(
      Watch{query.per_epoch ? Cadence{0} : every, options_.show.value_or(request.show.value_or(Show()))});
  watch.class_names = class_names_of(query, trainer_, *steps.of(Phase::train));
  watch.phases.of(Phase::train) = query.per_epoch || options_.train;
  // A pattern stands for the names that each phase has.
  const bool is_match = std::holds_alternative<std::string>(query.what);
  for (const Phase phase : {Phase::validation, Phase::probe}) {
    StepGraph* step = steps.of(phase).get();
    watch.phases.of(phase) = step != nullptr && !query.per_epoch && (!is_match || query.add_if_possible(*step));
  }
  std::vector<HistoryCall> unused;
  if (watch.phases.of(Phase::probe))
    probe_->check_serves(*steps.of(Phase::probe), query.add_to(*steps.of(Phase::probe), unused), query.label);
}

void Watcher::add_condition(StepGraph& step, std::vector<Query>& queries) {
  condition_ = queries.size();
  if (queries.emplace_back(Query::parse(*options_.when, "--when", step)).per_epoch && options_.validation)
    throw InputError("--when: an epoch's means are not known until its validation batches have run");
}

void Watcher::add_check(FailedCheck::Kind kind, const std::string& text, Steps& steps, std::vector<Query>& queries) {
  const std::string flag = kind == FailedCheck::Kind::breakpoint ? "--break" : "--assert";
  StepGraph& step = *steps.of(Phase::train);
  Check& check = checks_.emplace_back(Check{kind, queries.size(), {}});
  const Query query = queries.emplace_back(Query::parse(text, flag, step));
  const Calendar& calendar = trainer_.calendar();
  const int64_t before = calendar.first_step() - 1;
  const int64_t first_end = calendar.last_step_of(calendar.epoch_of(calendar.first_step()));
  if (query.per_epoch && trainer_.last_step() < first_end)
    throw InputError("{}: '{}' needs a whole epoch of {} steps, and the run has {}", flag, text, first_end - before,
                     trainer_.last_step() - before);
  bool needs_optimizer = false;  // Which runs in training steps alone.
  for (const std::string& name : std::get<Expression>(query.what).names()) {
    const Name* facts = step.names.facts(name);
    if (facts == nullptr) continue;
    needs_optimizer = needs_optimizer || facts->role == Name::Role::update || facts->role == Name::Role::slot;
    if (step.names.find(name).rank() > 0) continue;
    check.scalars.push_back(queries.size());
    queries.push_back(Query::parse(name, flag, step));
  }
  check.phases.of(Phase::train) = true;
  if (query.per_epoch || needs_optimizer) return;
  check.phases.of(Phase::probe) = probe_ && can_compute(query, *steps.of(Phase::probe));
  check.phases.of(Phase::validation) =
      options_.validation && can_compute(query, *steps.of(Phase::validation)) &&
      can_compute(query, *trainer_.build(trainer_.variant_of_validation(trainer_.validation_batches())));
  for (const Phase phase : {Phase::validation, Phase::probe})
    if (steps.of(phase) && !check.phases.of(phase))
      log_note(fmt::format("{}: '{}' has no value for the {} rows, so it does not judge them", flag, text,
                           to_string(phase)));
}

bool Watcher::can_compute(const Query& query, StepGraph& step) const {
  const Expr value = query.add_if_possible(step);
  return value && (step.variant.phase != Phase::probe || probe_->serves(step, value));
}

// Shapes differ only with the size of a batch, so a few steps stand for all.
void Watcher::prepare_programs() {
  const auto prepare = [this](int64_t step, StepVariant variant) {
    choose_queries(step, variant.phase);
    try {
      tap_->prepare(variant);
    } catch (const InputError& error) {
      throw InputError("{}\n  (this is for a batch of {} rows, in the {} phase of step {})", error.what(),
                       variant.batch_size, to_string(variant.phase), step);
    }
  };
  constexpr int64_t kMostEpochsSearched = 1000;
  const Calendar& calendar = trainer_.calendar();
  const int64_t last = trainer_.last_step();
  const int64_t first_shown = calendar.epoch_of(std::max(calendar.first_step(), std::min(options_.steps.first, last)));
  std::vector<int64_t> epoch_ends{calendar.last_step_of(calendar.epoch_of(calendar.first_step()))};
  for (int64_t n = first_shown; n < first_shown + kMostEpochsSearched; ++n)
    epoch_ends.push_back(calendar.last_step_of(n));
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
  const int64_t last = trainer_.last_step();
  int64_t first = std::min(options_.breaks.empty() ? options_.steps.first : options_.first_new_step, last + 1);
  if (!options_.asserts.empty()) first = std::min(first, last);
  int64_t needed = first;
  for (const Query& query : tap_->queries()) {
    // Outside training steps, one step of history may be a whole epoch back, or as far as a probe's cadence says.
    if (query.memory == Query::kWholeRun || (query.memory > 0 && (probe_ || options_.validation || query.per_epoch)))
      return 1;
    needed = std::min(needed, first - query.memory);
    if (query.per_epoch && !options_.asserts.empty())
      needed = std::min(needed, trainer_.calendar().latest_epoch_end(last) - query.memory);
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
