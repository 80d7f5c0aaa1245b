#include "tapdbg/record/named_step.h"

#include <cmath>
#include <optional>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

int64_t end_of_epoch(Run& run, int64_t epoch, const std::string& where) {
  const Calendar& calendar = run.trainer().calendar();
  const int64_t first = calendar.epoch_of(run.first_step());
  if (epoch >= first && epoch <= run.trainer().spec().epochs) {
    const int64_t end = calendar.last_step_of(epoch);
    if (run.last_step_up_to(end) == end) return end;
  }
  const int64_t last = calendar.epoch_of(run.last_step() + 1) - 1;
  if (last < first) throw InputError("{}: this run finishes no epoch; name a step", where);
  throw InputError("{}: found epoch {}, expected one from {} to {}", where, epoch, first, last);
}

// The first of equals. No means are recorded, so it runs the epochs again.
int64_t end_of_best_epoch(Run& run, const std::string& name, std::optional<bool> highest, const std::string& where) {
  Trainer& trainer = run.trainer();
  const Calendar& calendar = trainer.calendar();
  const EpochResults::One result =
      EpochResults{trainer.epoch_means(), trainer.validation_means(), trainer.spec().step.metrics}.find(name, where);
  if (!highest) highest = result.higher_is_better;
  if (!highest)
    throw InputError("{}: cannot tell whether a higher {} is better; say max:{} or min:{}", where, name, name, name);
  std::optional<int64_t> best;
  float best_value = 0;
  for (int64_t epoch = calendar.epoch_of(run.first_step());; ++epoch) {
    const int64_t end = calendar.last_step_of(epoch);
    if (run.last_step_up_to(end) < end || !run.seek(end)) break;
    for (int64_t batch = 1; result.needs_validation && batch <= trainer.validation_batches(); ++batch) {
      check_interrupt();
      trainer.validate(batch);
    }
    const float value = result.value();
    if (!std::isfinite(value) || (best && (*highest ? value <= best_value : value >= best_value))) continue;
    best = end;
    best_value = value;
  }
  if (!best) throw InputError("{}: no epoch of this run ends with a finite {}; name a step", where, result.name());
  log_note(fmt::format("{} is {} after epoch {} (step {}): {:.4g}", result.name(), *highest ? "highest" : "lowest",
                       calendar.epoch_of(*best), *best, best_value));
  return *best;
}

}  // namespace

int64_t find_step(Run& run, const std::string& text, const std::string& where) {
  if (const std::optional<int64_t> number = parse_integer(text)) return *number;
  run.trainer().require_trainable();
  if (text == "end") return run.last_step_up_to(run.last_step());
  const size_t colon = text.find(':');
  const std::string kind = text.substr(0, colon);
  const std::string rest(colon == std::string::npos ? "" : trim(std::string_view(text).substr(colon + 1)));
  if (const std::optional<int64_t> epoch = parse_count(rest); epoch && kind == "epoch")
    return end_of_epoch(run, *epoch, where);
  if (!rest.empty() && kind == "best") return end_of_best_epoch(run, rest, std::nullopt, where);
  if (!rest.empty() && (kind == "min" || kind == "max")) return end_of_best_epoch(run, rest, kind == "max", where);
  throw InputError("{}: found '{}', expected a step as a whole number, or end, epoch:4 or best:val_loss", where, text);
}

}  // namespace tapdbg
