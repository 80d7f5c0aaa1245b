#include "tapdbg/report/sources.h"

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/record/recording.h"
#include "tapdbg/record/run.h"
#include "tapdbg/report/hardest_rows.h"
#include "tapdbg/report/watches.h"
#include "tapdbg/stream/stream_reader.h"
#include "tapdbg/terminal/progress.h"
#include "tapdbg/watch/watcher.h"

namespace tapdbg {
namespace {

const TensorEvent* next_whole_record(StreamReader& reader, Report& report) {
  try {
    return reader.next();
  } catch (const InputError&) {
    if (!reader.cut_short() || report.empty()) throw;
    log_warning(fmt::format("{}: the last line is unfinished, and is left out", reader.place()));
    report.add_note("The last line of the stream is unfinished: the run was killed, or had not ended yet.");
    return nullptr;
  }
}

// Training may have skipped a host function that inference needs, and then the recording lacks its results.
void add_hardest_rows(Trainer& trainer, Report& report) {
  const int64_t step = trainer.restore_best_weights().value_or(trainer.steps_done());
  try {
    for (const std::string split : {"validation", "train"}) {
      if (split == "validation" && trainer.validation_batches() == 0) continue;
      if (std::optional<JsonLine> rows = hardest_rows(trainer, split, step)) report.add_hardest_rows(std::move(*rows));
    }
  } catch (const InputError& error) {
    report.add_note(fmt::format("The hardest rows are left out: {}", error.what()));
  }
}

}  // namespace

Report report_of_recording(Run& run, const std::string& path) {
  if (run.last_step() < run.first_step())
    throw InputError("{0}: has no steps yet; tapdbg train --resume {0} carries on", path);
  run.keep_no_states();
  Trainer& trainer = run.trainer();
  WatchOptions options = report_watches(trainer);
  options.first_new_step = run.first_step();
  Watcher watcher(trainer, std::move(options));
  Report report(path, path, trainer.build(trainer.first_variant())->names.names());
  Progress progress("step", run.last_step());
  // A non-finite step happens again. A check was a flag of the live run, so the recording has kept its failure.
  const bool stopped = watcher.run(report, run.last_step(), [&] { progress.update(trainer.steps_done()); }).has_value();
  const std::optional<FailedCheck>& failed = run.recording()->manifest.failed_check;
  if (failed) report.write(Stop(*failed));
  if (run.first_step() > 1) report.add_note(fmt::format("This is a fork, from step {} on.", run.first_step()));
  if (!stopped && !failed && run.last_step() < trainer.last_step())
    report.add_note(fmt::format("The recording ends at step {} of {}: the run was interrupted, or had not ended yet.",
                                run.last_step(), trainer.last_step()));
  report.set_config(run.config().text_for("."));
  add_hardest_rows(trainer, report);
  return report;
}

Report report_of_stream(const std::string& path) {
  StreamReader reader(path);
  Report report(reader.name(), std::nullopt);
  while (const TensorEvent* event = next_whole_record(reader, report)) {
    try {
      report.write(*event);
    } catch (const InputError& error) {
      throw InputError("{}: {}", reader.place(), error.what());
    }
  }
  for (const Stop& stop : reader.stops()) report.write(stop);
  if (report.empty())
    throw InputError("{}: found no records with stats or values; expected the output of `tapdbg train`", reader.name());
  return report;
}

}  // namespace tapdbg
