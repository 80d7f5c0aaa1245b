#include "tapdbg/diff/comparison.h"

#include <algorithm>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

// What two runs must agree on to have ended alike. The data's path is left out, since a golden file may be moved.
struct Ending {
  explicit Ending(const Stop& stop) {
    if (const auto* blame = std::get_if<NonFinite>(&stop)) {
      moment = blame->moment;
      name = blame->name;
      what = fmt::format("nonfinite: {} at {}, in the {} pass", blame->op, to_string(blame->index),
                         to_string(blame->pass));
    } else {
      const auto& check = std::get<FailedCheck>(stop);
      moment = check.moment;
      name = check.expression;
      what = check.kind == FailedCheck::Kind::breakpoint ? "break" : "assert";
    }
  }

  bool is_beside(const Ending& other) const {
    return moment.step == other.moment.step && moment.batch == other.moment.batch && name == other.name;
  }

  Moment moment;
  std::string name;
  std::string what;
};

Mismatch seen_from(size_t side, std::string_view reason, const std::string& own, const std::string& other) {
  return {reason, side == 0 ? own : other, side == 0 ? other : own};
}

}  // namespace

NameSummary& Comparison::summary_of(std::string_view name) {
  if (const auto known = positions_.find(name); known != positions_.end()) return names_[known->second];
  positions_.emplace(name, names_.size());
  return names_.emplace_back(NameSummary{std::string(name), tolerances_.of(name)});
}

void Comparison::add_divergence(Divergence divergence) {
  std::optional<Divergence>& first = summary_of(divergence.name).first;
  if (!first || divergence.precedes(*first)) first = std::move(divergence);
}

void Comparison::add_pair(const Reading& a, const Reading& b, int64_t order) {
  NameSummary& summary = summary_of(a.event.name);
  ++summary.compared;
  if (std::optional<Mismatch> mismatch = find_mismatch(a, b, summary.allowed, summary.least)) {
    ++summary.differing;
    add_divergence({a.event.moment, order, summary.name, std::move(*mismatch)});
  }
}

void Comparison::add_unpaired(size_t side, const Moment& moment, std::string_view name, int64_t order) {
  if (!rules_.includes(name)) return;
  NameSummary& summary = summary_of(name);
  ++summary.only_in.at(side);
  summary.least.rule_out();
  add_divergence({moment, order, summary.name, seen_from(side, "missing", R"("present")", "null")});
}

void Comparison::add_mismatch(Divergence divergence) {
  if (!rules_.includes(divergence.name)) return;
  NameSummary& summary = summary_of(divergence.name);
  ++summary.compared;
  ++summary.differing;
  summary.least.rule_out();
  add_divergence(std::move(divergence));
}

void Comparison::add_ending(size_t side, const Stop& stop, std::span<const Stop> others, int64_t order) {
  has_ending_ = true;
  const Ending ending(stop);
  NameSummary& summary = summary_of(ending.name);
  const auto partner = std::ranges::find_if(others, [&](const Stop& other) { return ending.is_beside(Ending(other)); });
  std::string other = "null";
  if (partner == others.end()) {
    ++summary.only_in.at(side);
  } else {
    if (side == 1) return;  // The pair was counted from A.
    ++summary.compared;
    if (Ending(*partner).what == ending.what)
      return log_warning(
          fmt::format("both runs fail at step {}, on {} ({})", ending.moment.step, ending.name, ending.what));
    ++summary.differing;
    other = json_string(Ending(*partner).what);
  }
  summary.least.rule_out();
  const bool undoes_step = std::holds_alternative<NonFinite>(stop) && ending.moment.phase == Phase::train;
  add_divergence({ending.moment, undoes_step ? order : std::numeric_limits<int64_t>::max(), ending.name,
                  seen_from(side, "ending", json_string(ending.what), other)});
}

void Comparison::add_endings(std::span<const Stop> a, std::span<const Stop> b, int64_t order) {
  for (const Stop& stop : a) add_ending(0, stop, b, order);
  for (const Stop& stop : b) add_ending(1, stop, a, order);
}

void Comparison::add_lengths(const Moment& moment, Sides<int64_t> last_steps) {
  NameSummary& summary = summary_of("step");
  summary.only_in.at(last_steps[0] > last_steps[1] ? 0 : 1) += std::abs(last_steps[0] - last_steps[1]);
  summary.least.rule_out();
  add_divergence({moment, 0, summary.name, {"length", std::to_string(last_steps[0]), std::to_string(last_steps[1])}});
}

void Comparison::finish() const {
  std::vector<std::string> all;
  Sides<std::vector<std::string>> unpaired;
  bool any_compared = has_ending_;
  for (const NameSummary& summary : names_) {
    constexpr size_t kMostNamed = 4;
    all.push_back(summary.name);
    any_compared = any_compared || summary.compared > 0;
    for (const size_t side : {0, 1})
      if (summary.only_in.at(side) > 0 && unpaired.at(side).size() < kMostNamed)
        unpaired.at(side).push_back(fmt::format("{} ({})", summary.name, summary.only_in.at(side)));
  }
  const auto held = [&](size_t side) {
    return unpaired.at(side).empty() ? "no records" : "records such as " + join(unpaired.at(side));
  };
  if (!any_compared)
    throw InputError("nothing was compared: A has {}, and B has {}; a pair needs the same phase, step, batch and name",
                     held(0), held(1));
  for (const std::string& pattern : tolerances_.unused_patterns(all))
    log_warning(fmt::format("the tolerance for '{}' fits no name; {}", pattern, suggest(pattern, all)));
}

const Divergence* Comparison::first_divergence() const {
  const Divergence* first = nullptr;
  for (const NameSummary& summary : names_)
    if (summary.first && (first == nullptr || summary.first->precedes(*first))) first = &*summary.first;
  return first;
}

LeastTolerance Comparison::least_tolerance() const {
  LeastTolerance least;
  for (const NameSummary& summary : names_) least.cover(summary.least);
  return least;
}

}  // namespace tapdbg
