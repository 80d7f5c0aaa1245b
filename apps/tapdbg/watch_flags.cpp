#include "watch_flags.h"

#include <algorithm>

namespace tapdbg {

void OutputFlags::add_to(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {
                   {"--show", "PARTS", "Any of stats,values,hist,image (default: stats,values)", &show},
                   format_flag(options.format),
                   {"--out", "FILE", "Write JSON lines to a file, gzipped if it ends in .gz", &options.out},
                   {"--npy", "DIR", "Write each tensor to DIR/PHASE/NAME/STEP.npy", &options.npy},
                   {"--tensorboard", "DIR", "Write TensorBoard event files", &options.tensorboard},
               });
}

std::optional<Show> OutputFlags::parts() const {
  return show ? std::optional(parse_show(*show, "--show")) : std::nullopt;
}

void WatchFlags::add_to(std::vector<Flag>& flags) {
  flags.insert(flags.end(), {
                                {"--watch", "W", "A name, an expression, label=EXPR or a pattern", &watches},
                                {"--every", "step|N|epoch", "Which steps emit (default: all)", &every},
                                {"--steps", "A:B", "Emit from step A to step B; either end may be open", &steps},
                                {"--when", "EXPR", "Emit only at steps where this holds", &when},
                                {"--phase", "train|validation", "Which batches emit (default: train)", &phases},
                                probe_flag("After each epoch, watch train, validation or a file", probe),
                                {"--break", "EXPR", "Stop at the first step where any element holds", &breaks},
                                {"--assert", "EXPR", "Fail unless every element holds when the run ends", &asserts},
                                nonfinite_flag(on_nonfinite),
                            });
  output.add_to(flags);
}

WatchOptions WatchFlags::watch_options() const {
  WatchOptions options{.show = output.parts(),
                       .when = when,
                       .probe = probe,
                       .breaks = breaks,
                       .asserts = asserts,
                       .must_finish = output.has_file(),
                       .sink_needs = needs_of(output.options)};
  for (const std::string& text : watches) options.watches.push_back({text});
  if (every) options.every = Cadence::parse(*every, "--every");
  if (steps) options.steps = StepRange::parse(*steps);
  options.train = phases.empty() ? !probe : std::ranges::count(phases, "train") > 0;
  options.validation = std::ranges::count(phases, "validation") > 0;
  return options;
}

}  // namespace tapdbg
