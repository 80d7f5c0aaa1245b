#include <unistd.h>

#include <utility>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/rows/row_formats.h"
#include "tapdbg/sinks/outputs.h"

namespace tapdbg {
namespace {

class RowsCommand : public Command {
 public:
  About about() const override {
    return {"rows",
            "Show samples with their cells, predictions and losses",
            {"tapdbg rows run --by loss.per_sample --top 10",
             "tapdbg rows run --at best:val_loss --probe new.csv --format csv > predictions.csv",
             "tapdbg rows run --probe validation --watch 'sure=max(y_pred, axis=-1)' --by=-sure --top 5"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        config_argument("CONFIG|RUN", path_),
        probe_flag("Which rows: train (default), validation or a file", probe_),
        {"--watch", "W", "A value for each row (default: y_true, y_pred, loss.per_sample)", &watches_},
        {"--by", "EXPR", "Sort by this, largest first", &by_},
        {"--top", "N", "Show only the first N rows", &top_},
        {"--at", "STEP", "Use the weights that this step left: 40, end, epoch:4 or best:val_loss", &at_},
        {"--format", "text|jsonl|csv", "For standard output (default: text on a terminal)", &format_}};
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    if (top_ && *top_ < 1) throw InputError("--top: found {}, expected a number from 1", *top_);
    const std::string path = RunFlags::config_path(path_);
    const std::unique_ptr<Run> run = open_run(path, run_, run_.engine_options());
    Trainer& trainer = run->trainer();
    if (trainer.spec().step.is_empty() || trainer.data() == nullptr) trainer.require_trainable();
    const ProbeRows rows(probe_.value_or("train"), trainer.data(), ProbeUse::predict);
    RowValues values(trainer, rows, watches_);
    if (by_) values.rank_by(*by_);
    choose_weights(*run, path);

    const std::unique_ptr<RowFormatter> formatter =
        open_formatter({rows.rows->open_sources()->columns(), values.watches()});
    OutputFile output = OutputFile::standard_output();
    std::string text;
    const RowVisitor write = [&](const Row& row) {
      constexpr size_t kBlock = 1 << 16;
      formatter->add(row, text);
      return text.size() < kBlock || output.write(std::exchange(text, ""));
    };
    if (by_) {
      for (const Row& row : ranked_rows(values, rows, top_))
        if (!write(row)) break;
    } else {
      list_rows(values, rows, top_, write);
    }
    formatter->finish(text);
    output.write(text);
    output.flush();
    return ExitStatus::done;
  }

 private:
  // Random weights say nothing about a row, and a script's are its first. Another config's are a trained model.
  void choose_weights(Run& run, const std::string& path) const {
    const RunSpec& spec = run.trainer().spec();
    if (at_ || run.recording() != nullptr) {
      take_weights_at(run, at_.value_or("end"));
      return;
    }
    if (!spec.step.trains()) return;
    if (!spec.weights.empty() && !is_script(path) && !spec.data->batches)
      return log_note("taking the config's weights as they are; --at end trains it first");
    log_note(fmt::format("training first, up to step {}; a recording of the run saves that", run.last_step()));
    run.keep_no_states();
    take_weights_at(run, "end");
  }

  std::unique_ptr<RowFormatter> open_formatter(RowLayout layout) const {
    if (format_ == "csv") return row_csv(std::move(layout));
    return wants_text(format_) ? row_table(std::move(layout), Screen::of(STDOUT_FILENO))
                               : row_records(std::move(layout));
  }

  std::optional<std::string> path_;
  std::optional<std::string> probe_;
  std::vector<std::string> watches_;
  std::optional<std::string> by_;
  std::optional<int64_t> top_;
  std::optional<std::string> at_;
  std::optional<std::string> format_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> rows_command() { return std::make_unique<RowsCommand>(); }

}  // namespace tapdbg
