#include "tapdbg/diff/lockstep.h"

#include <algorithm>
#include <set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/output/progress.h"
#include "tapdbg/watch/blame.h"
#include "tapdbg/watch/tap.h"

namespace tapdbg {
namespace {

// What a batch computes, in the order in which it does. The gradients of a loss are defined in forward order.
std::vector<Scope::Name> names_as_executed(Trainer& trainer, Variant variant) {
  const std::unique_ptr<StepGraph> step = trainer.build(variant);
  std::vector<Scope::Name> names = step->names.names();
  const auto is_gradient = [](const Scope::Name& name) { return name.text.ends_with(".grad"); };
  for (auto end = names.begin(); end != names.end();) {
    const auto begin = std::find_if(end, names.end(), is_gradient);
    end = std::find_if_not(begin, names.end(), is_gradient);
    std::reverse(begin, end);
  }
  std::erase_if(names, [&](const Scope::Name& name) {
    const Expr value = find_if_possible(step->names, name.text);
    if (!value || std::ranges::count(step->epoch_inputs, value) > 0) return true;
    // Validation has no backward pass, and changes no weight.
    return variant.phase != Phase::train &&
           (is_gradient(name) || value->origin->pass == Pass::update || value->origin->op == "variable");
  });
  return names;
}

// Each thing once, under the first of its names that both sides know.
std::vector<Query> common_queries(const std::vector<Scope::Name>& a, const std::vector<Scope::Name>& b) {
  Sides<std::set<std::string>> known;
  for (const Scope::Name& name : a) known[0].insert(name.text);
  for (const Scope::Name& name : b) known[1].insert(name.text);
  std::vector<Query> queries;
  for (const auto& [text, alias_of] : a)
    if (known[1].contains(text) && !(known[0].contains(alias_of) && known[1].contains(alias_of)))
      queries.push_back({text, text});
  return queries;
}

void note_left_out(std::string_view side, const std::vector<Scope::Name>& own, const std::vector<Scope::Name>& other) {
  constexpr size_t kMostNamed = 5;
  std::set<std::string> paired;
  for (const Query& query : common_queries(own, other)) paired.insert(query.label);
  for (const auto& [text, alias_of] : own)
    if (paired.contains(text)) paired.insert(alias_of);
  std::vector<std::string> left;
  for (const auto& [text, alias_of] : own)
    if (alias_of.empty() && !paired.contains(text)) left.push_back(text);
  if (!left.empty())
    log_note(fmt::format("not compared, since only {} has them: {}{}", side,
                         join(std::span(left).first(std::min(left.size(), kMostNamed))),
                         left.size() > kMostNamed ? fmt::format(" and {} more", left.size() - kMostNamed) : ""));
}

class Lockstep {
 public:
  Lockstep(Trainer& a, Trainer& b, Comparison& comparison) : trainers_{&a, &b}, comparison_(comparison) {
    a.require_trainable();
    b.require_trainable();
    const auto in_a = names_as_executed(a, a.variant_of_step(1));
    const auto in_b = names_as_executed(b, b.variant_of_step(1));
    note_left_out("A", in_a, in_b);
    note_left_out("B", in_b, in_a);
    open_taps(training_, common_queries(in_a, in_b));
    if (a.validation_batches() > 0 && b.validation_batches() > 0)
      open_taps(validation_, common_queries(names_as_executed(a, a.variant_of_validation(1)),
                                            names_as_executed(b, b.variant_of_validation(1))));
  }

  void run(Sides<Run*> runs) {
    const Sides<int64_t> last{runs[0]->last_step(), runs[1]->last_step()};
    const int64_t first = std::max(runs[0]->first_step(), runs[1]->first_step());
    const int64_t shared = std::min(last[0], last[1]);
    if (first > shared)
      throw InputError("nothing was compared: A has steps {} to {}, and B has steps {} to {}", runs[0]->first_step(),
                       last[0], runs[1]->first_step(), last[1]);
    if (first > 1) log_note(fmt::format("comparing from step {}, where a fork starts", first));
    for (const size_t side : {0, 1})
      if (!runs.at(side)->seek(first - 1)) endings_.at(side).emplace_back(blame(*trainers_.at(side)));
    Progress progress("step", shared);
    for (int64_t step = first; step <= shared && !has_ended(); ++step) {
      train(step);
      if (!has_ended()) end_epoch(step);
      progress.update(step);
    }
    comparison_.add_endings(endings_[0], endings_[1], order_);
    if (!has_ended() && last[0] != last[1])
      comparison_.add_lengths(moment_of(last[0] > last[1] ? 0 : 1, shared + 1), last);
  }

 private:
  using Taps = Sides<std::optional<Tap>>;

  void open_taps(Taps& taps, const std::vector<Query>& queries) {
    for (const size_t side : {0, 1}) taps.at(side).emplace(*trainers_.at(side), queries);
  }
  bool has_ended() const { return !endings_[0].empty() || !endings_[1].empty(); }
  Moment moment_of(size_t side, int64_t step, int64_t batch = 0) const {
    return {batch > 0 ? Phase::validation : Phase::train, trainers_.at(side)->calendar().epoch_of(step), step, batch};
  }

  // `present` says which sides have this batch.
  void add_batch(const Taps& taps, Sides<bool> present, int64_t step, int64_t batch) {
    const size_t side = present[0] ? 0 : 1;
    const Moment moment = moment_of(side, step, batch);
    for (size_t i = 0; i < taps[0]->queries().size(); ++i) {
      const std::string& name = taps[0]->queries()[i].label;
      const auto reading = [&](const Tap& tap) { return Reading{{moment, name, tap.value(i, moment.phase)}}; };
      present[0] && present[1] ? comparison_.add_pair(reading(*taps[0]), reading(*taps[1]), order_++)
                               : comparison_.add_unpaired(side, moment, name, order_++);
    }
  }

  void add_means(const EpochMeans& a, const EpochMeans& b, Sides<bool> present, int64_t step) {
    const size_t side = present[0] ? 0 : 1;
    const Moment moment = moment_of(side, step);
    for (size_t i = 0; i < a.names().size(); ++i) {
      const std::string& name = a.names()[i];
      const size_t in_b = std::ranges::find(b.names(), name) - b.names().begin();
      if (in_b == b.names().size()) continue;
      const auto reading = [&](const float& value) { return Reading{{moment, name, {DType::float32, {}, &value, 1}}}; };
      present[0] && present[1] ? comparison_.add_pair(reading(a.value(i)), reading(b.value(in_b)), order_++)
                               : comparison_.add_unpaired(side, moment, name, order_++);
    }
  }

  // A step that is not finite is compared all the same: its first difference is likely to be the cause.
  void train(int64_t step) {
    check_interrupt();
    for (const size_t side : {0, 1}) {
      if (training_.at(side)->train()) continue;
      endings_.at(side).emplace_back(blame(*trainers_.at(side)));
      training_.at(side)->look();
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
      if (validation_[0] && !has_ended()) add_batch(validation_, present, step, batch);
    }
    if (!has_ended()) add_means(trainers_[0]->validation_means(), trainers_[1]->validation_means(), ends, step);
  }

  // Returns whether that side has such a batch.
  bool validate(size_t side, int64_t batch) {
    Trainer& trainer = *trainers_.at(side);
    if (batch > trainer.validation_batches()) return false;
    if (!(validation_.at(side) ? validation_.at(side)->validate(batch) : trainer.validate(batch)))
      endings_.at(side).emplace_back(blame(trainer, batch));
    return true;
  }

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
  Lockstep(a.trainer(), b.trainer(), comparison).run({&a, &b});
}

}  // namespace tapdbg
