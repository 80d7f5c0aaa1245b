#include "tapdbg/diff/lockstep.h"

#include <algorithm>
#include <array>
#include <set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/terminal/progress.h"
#include "tapdbg/watch/blame.h"
#include "tapdbg/watch/tap.h"

namespace tapdbg {
namespace {

// What a batch computes, in the order in which it does. The gradients of a loss are defined in forward order.
std::vector<Name> names_as_executed(Trainer& trainer, StepVariant variant) {
  const std::unique_ptr<StepGraph> step = trainer.build(variant);
  std::vector<Name> names = step->names.names();
  const auto is_gradient = [](const Name& name) { return name.role == Name::Role::gradient; };
  for (auto end = names.begin(); end != names.end();) {
    const auto begin = std::find_if(end, names.end(), is_gradient);
    end = std::find_if_not(begin, names.end(), is_gradient);
    std::reverse(begin, end);
  }
  std::erase_if(names, [&](const Name& name) {
    const Expr value = find_if_possible(step->names, name.text);
    if (!value || std::ranges::count(step->epoch_inputs, value) > 0) return true;
    // Validation has no backward pass, and changes no weight.
    using Role = Name::Role;
    constexpr std::array kOfTraining{Role::weight, Role::gradient, Role::update, Role::slot, Role::learning_rate};
    return variant.phase != Phase::train && std::ranges::count(kOfTraining, name.role) > 0;
  });
  return names;
}

std::vector<std::string> known_names(const Trainer& trainer, const std::vector<Name>& of_step) {
  std::vector<std::string> texts = trainer.epoch_means().names();
  texts.insert(texts.end(), trainer.validation_means().names().begin(), trainer.validation_means().names().end());
  for (const Name& name : of_step) texts.push_back(name.text);
  return texts;
}

// B's name for one of A's. A name that B has given to something else has none.
std::string partner_name(const NameRules& rules, const std::string& name) {
  return rules.in_b(name).value_or(rules.in_a(name) ? "" : name);
}

// Each thing once, under the first of A's names for it that has a partner and is wanted.
Sides<std::vector<Query>> common_queries(const std::vector<Name>& a, const std::vector<Name>& b,
                                         const NameRules& rules) {
  Sides<std::set<std::string>> known;
  for (const Name& name : a) known[0].insert(name.text);
  for (const Name& name : b) known[1].insert(name.text);
  const auto is_compared = [&](const std::string& name) {
    return known[0].contains(name) && known[1].contains(partner_name(rules, name)) && rules.includes(name);
  };
  Sides<std::vector<Query>> queries;
  for (const Name& name : a) {
    if (!is_compared(name.text) || (is_compared(name.alias_of) && !rules.in_b(name.text))) continue;
    const std::string other = partner_name(rules, name.text);
    queries[0].push_back({name.text, name.text});
    queries[1].push_back({other, other});
  }
  return queries;
}

constexpr size_t kMostNamed = 5;

void note_left_out(std::string_view side, const std::vector<Name>& own, const std::vector<Query>& compared) {
  std::set<std::string> paired;
  for (const Query& query : compared) paired.insert(query.label);
  for (const Name& name : own)
    if (paired.contains(name.text)) paired.insert(name.alias_of);
  std::vector<std::string> left;
  for (const Name& name : own)
    if (name.alias_of.empty() && !paired.contains(name.text)) left.push_back(name.text);
  if (!left.empty())
    log_note(fmt::format("not compared, since only {} has them: {}", side, first_few(left, kMostNamed)));
}

bool can_compute(Trainer& trainer, const Query& query, int64_t batch) {
  try {
    Tap(trainer, {query}).dry_run(batch);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

class Lockstep {
 public:
  Lockstep(Sides<Run*> runs, Comparison& comparison)
      : runs_(runs), trainers_{&runs[0]->trainer(), &runs[1]->trainer()}, comparison_(comparison) {
    Trainer& a = *trainers_[0];
    Trainer& b = *trainers_[1];
    a.require_trainable();
    b.require_trainable();
    const auto in_a = names_as_executed(a, a.first_variant());
    const auto in_b = names_as_executed(b, b.first_variant());
    const NameRules& rules = comparison.rules();
    rules.require_use(known_names(a, in_a), known_names(b, in_b));
    const Sides<std::vector<Query>> queries = common_queries(in_a, in_b, rules);
    if (!rules.has_only()) {
      note_left_out("A", in_a, queries[0]);
      note_left_out("B", in_b, queries[1]);
    }
    open_taps(training_, queries);
    if (a.validation_batches() > 0 && b.validation_batches() > 0)
      open_taps(validation_, common_queries(names_as_executed(a, a.variant_of_validation(1)),
                                            names_as_executed(b, b.variant_of_validation(1)), rules));
  }

  void run() {
    Sides<int64_t> last{runs_[0]->last_step(), runs_[1]->last_step()};
    const int64_t first = std::max(runs_[0]->first_step(), runs_[1]->first_step());
    int64_t shared = std::min(last[0], last[1]);
    if (first > shared)
      throw InputError("nothing was compared: A has steps {} to {}, and B has steps {} to {}", runs_[0]->first_step(),
                       last[0], runs_[1]->first_step(), last[1]);
    if (first > 1) log_note(fmt::format("comparing from step {}, where a fork starts", first));
    for (const size_t side : {0, 1})
      if (!runs_.at(side)->seek(first - 1)) endings_.at(side).emplace_back(blame(*trainers_.at(side)));
    Progress progress("step", shared);
    for (int64_t step = first; step <= shared && !has_ended(); ++step) {
      train(step);
      if (!has_ended()) end_epoch(step);
      progress.update(step);
      last = {runs_[0]->last_step(), runs_[1]->last_step()};  // A callback may have stopped one.
      shared = std::min(last[0], last[1]);
    }
    comparison_.add_endings(endings_[0], endings_[1], order_);
    if (!has_ended() && last[0] != last[1])
      comparison_.add_lengths(moment_of(last[0] > last[1] ? 0 : 1, shared + 1), last);
  }

 private:
  struct Taps {
    Sides<std::optional<Tap>> of;
    std::set<size_t> left_out;  // Queries.
  };

  void open_taps(Taps& taps, const Sides<std::vector<Query>>& queries) {
    for (const size_t side : {0, 1}) taps.of.at(side).emplace(*trainers_.at(side), queries.at(side));
  }
  bool has_ended() const { return !endings_[0].empty() || !endings_[1].empty(); }
  Moment moment_of(size_t side, int64_t step, int64_t batch = 0) const {
    return {batch > 0 ? Phase::validation : Phase::train, trainers_.at(side)->calendar().epoch_of(step), step, batch};
  }

  // Runs a side's next training step, or a validation batch. Returns false if that is not finite.
  bool advance(Taps& taps, size_t side, int64_t batch) {
    Run& run = *runs_.at(side);
    // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it is blind to `catch`.
    const int64_t done = run.trainer().steps_done();
    Tap& tap = *taps.of.at(side);
    const auto attempt = [&] { return batch > 0 ? tap.validate(batch) : tap.train(); };
    try {
      return attempt();
    } catch (const InputError&) {
      if (run.recording() == nullptr || run.host() == nullptr) throw;
    }
    // A recording holds only the host calls that its run made. A value that it had no use for may need others.
    run.seek(done);
    std::vector<std::string> lost;
    for (size_t i = 0; i < tap.queries().size(); ++i) {
      if (!taps.left_out.contains(i) && can_compute(run.trainer(), tap.queries()[i], batch)) continue;
      for (std::optional<Tap>& each : taps.of) each->want(i, false);
      if (taps.left_out.insert(i).second) lost.push_back(tap.queries()[i].label);
    }
    const bool finite = attempt();  // Any other error comes again.
    log_warning(fmt::format("not compared{} from step {} on, for want of host calls that --function would make: {}",
                            batch > 0 ? " in validation" : "", batch > 0 ? done : done + 1,
                            first_few(lost, kMostNamed)));
    return finite;
  }

  // `present` says which sides have this batch.
  void add_batch(const Taps& taps, Sides<bool> present, int64_t step, int64_t batch) {
    const size_t side = present[0] ? 0 : 1;
    const Moment moment = moment_of(side, step, batch);
    for (size_t i = 0; i < taps.of[0]->queries().size(); ++i) {
      if (taps.left_out.contains(i)) continue;
      const std::string& name = taps.of[0]->queries()[i].label;
      const auto reading = [&](const Tap& tap) { return Reading{{moment, name, tap.value(i, moment.phase)}}; };
      present[0] && present[1] ? comparison_.add_pair(reading(*taps.of[0]), reading(*taps.of[1]), order_++)
                               : comparison_.add_unpaired(side, moment, name, order_++);
    }
  }

  void add_means(const EpochMeans& a, const EpochMeans& b, Sides<bool> present, int64_t step) {
    const size_t side = present[0] ? 0 : 1;
    const Moment moment = moment_of(side, step);
    for (size_t i = 0; i < a.names().size(); ++i) {
      const std::string& name = a.names()[i];
      const size_t in_b = std::ranges::find(b.names(), partner_name(comparison_.rules(), name)) - b.names().begin();
      if (in_b == b.names().size() || !comparison_.rules().includes(name)) continue;
      const auto reading = [&](const TensorView& value) { return Reading{{moment, name, value}}; };
      present[0] && present[1] ? comparison_.add_pair(reading(a.tensor(i)), reading(b.tensor(in_b)), order_++)
                               : comparison_.add_unpaired(side, moment, name, order_++);
    }
  }

  // A step that is not finite is compared all the same: its first difference is likely to be the cause.
  void train(int64_t step) {
    check_interrupt();
    for (const size_t side : {0, 1}) {
      if (advance(training_, side, 0)) continue;
      endings_.at(side).emplace_back(blame(*trainers_.at(side)));
      training_.of.at(side)->dry_run();
    }
    add_batch(training_, {true, true}, step, 0);
  }

  void end_epoch(int64_t step) {
    const Sides<bool> ends{trainers_[0]->calendar().ends_epoch(step), trainers_[1]->calendar().ends_epoch(step)};
    if (!ends[0] && !ends[1]) return;
    add_means(trainers_[0]->epoch_means(), trainers_[1]->epoch_means(), ends, step);
    for (int64_t batch = 1; !has_ended(); ++batch) {
      check_interrupt();
      Sides<bool> present{};
      for (const size_t side : {0, 1}) present.at(side) = ends.at(side) && validate(side, batch);
      if (!present[0] && !present[1]) break;
      if (validation_.of[0] && !has_ended()) add_batch(validation_, present, step, batch);
    }
    if (!has_ended()) add_means(trainers_[0]->validation_means(), trainers_[1]->validation_means(), ends, step);
  }

  // Returns whether that side has such a batch.
  bool validate(size_t side, int64_t batch) {
    Trainer& trainer = *trainers_.at(side);
    if (batch > trainer.validation_batches()) return false;
    if (!(validation_.of.at(side) ? advance(validation_, side, batch) : trainer.validate(batch)))
      endings_.at(side).emplace_back(blame(trainer, batch));
    return true;
  }

  Sides<Run*> runs_;
  Sides<Trainer*> trainers_;
  Comparison& comparison_;
  Taps training_;
  Taps validation_;  // Empty unless both sides validate.
  Sides<std::vector<Stop>> endings_;
  int64_t order_ = 0;
};

}  // namespace

void compare_in_lockstep(Run& a, Run& b, Comparison& comparison) {
  a.keep_no_states();
  b.keep_no_states();
  Lockstep({&a, &b}, comparison).run();
}

}  // namespace tapdbg
