#include "watched_run.h"

#include "tapdbg/terminal/loss_curve.h"
#include "tapdbg/terminal/progress.h"

namespace tapdbg {

OutputOptions outputs_for(OutputOptions asked, const Watcher& watcher, std::vector<std::string> inputs,
                          const std::optional<std::string>& debug_arguments) {
  asked.inputs = std::move(inputs);
  for (std::string& file : watcher.inputs()) asked.inputs.push_back(std::move(file));
  if (debug_arguments)
    asked.debug_command = [arguments = *debug_arguments](int64_t step) {
      return fmt::format("tapdbg debug{} --ex 'goto {}'", arguments, step);
    };
  return asked;
}

std::optional<Stop> watch_with_progress(Trainer& trainer, Watcher& watcher, Sink& sink, int64_t last,
                                        const std::function<void()>& on_step) {
  const std::string loss_name = trainer.spec().step.loss_names().front();
  LossCurve curve(loss_name, trainer.steps_done() + 1);
  const auto add_loss = [&] { curve.add(watcher.latest_means()[0].at(0)); };
  std::optional<Stop> stop;
  try {
    Progress progress("step", last);
    const auto show_step = [&] {
      if (on_step) on_step();
      const int64_t step = trainer.steps_done();
      add_loss();
      if (trainer.calendar().ends_epoch(step))
        progress.set_note(fmt::format("epoch {}  {} {:.4g}", trainer.calendar().epoch_of(step), loss_name,
                                      trainer.epoch_means().value(0)));
      progress.update(step);
    };
    stop = watcher.run(sink, last, LossCurve::shown() ? show_step : on_step);
    if (stop && std::holds_alternative<FailedCheck>(*stop) && LossCurve::shown()) add_loss();  // That step was taken.
  } catch (...) {
    sink.flush();
    throw;
  }
  sink.flush();
  if (!sink.closed()) curve.print();
  return stop;
}

}  // namespace tapdbg
