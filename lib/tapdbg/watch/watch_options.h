#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/setting.h"
#include "tapdbg/engine/calendar.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// Which steps emit: the multiples of a number, or the last of each epoch.
struct Cadence {
  int64_t steps = 1;  // 0 for each epoch.

  static Cadence parse(std::string_view text, std::string_view where);
  bool includes(int64_t step, const Calendar& calendar) const {
    return steps == 0 ? calendar.ends_epoch(step) : steps == 1 || step % steps == 0;
  }
};

struct StepRange {
  int64_t first = 1;
  int64_t last = std::numeric_limits<int64_t>::max();

  static StepRange parse(std::string_view text);
  bool includes(int64_t step) const { return step >= first && step <= last; }
};

Show parse_show(std::string_view text, std::string_view where);

// A name, an expression, label=EXPR or a pattern.
struct WatchRequest {
  std::string text;
  std::string where = "--watch";
  std::optional<Cadence> every;
  std::optional<Show> show;
  std::string label;  // Any text. If there is one, `text` is an expression.
};

// One entry of a config's `watch` list.
WatchRequest read_watch(const Setting& setting);
std::string watch_schema();

// The watching flags.
struct WatchOptions {
  std::vector<WatchRequest> watches;  // Empty for the config's.
  std::optional<Cadence> every;       // These two overrule a watch's own.
  std::optional<Show> show;
  StepRange steps;
  std::optional<std::string> when;
  bool train = true;  // Which batches emit.
  bool validation = false;
  std::optional<std::string> probe;
  std::vector<std::string> breaks;
  std::vector<std::string> asserts;
  int64_t first_new_step = 1;  // Those before it are run again only for their history: none emits or breaks.
  bool prints = true;          // Whether each print() of the step is a watch.
  bool must_finish = false;    // Carry on even if nobody is reading, as a run with a check does.
  SinkNeeds sink_needs = SinkNeeds::values;
  bool whole_steps = false;  // An interrupt waits for the end of a validation, where a recording can resume.
};

}  // namespace tapdbg
