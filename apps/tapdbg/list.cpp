#include <algorithm>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/text.h"
#include "tapdbg/json/json_line.h"
#include "tapdbg/terminal/name_list.h"
#include "tapdbg/watch/listing.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

class ListCommand : public Command {
 public:
  About about() const override {
    return {"list",
            "Show every name that can be watched",
            {"tapdbg list", "tapdbg list config.json --match 'layer*.kernel.grad'", "tapdbg list --graph"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{config_argument("CONFIG|RUN", config_),
                            {"--match", "PATTERN", "Only names that fit; * stops at a dot, ** does not", &pattern_},
                            {"--graph", "", "Show the compiled plan of a step, a line for each kernel", &graph_},
                            format_flag(format_)};
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    const std::unique_ptr<Run> run = open_run(RunFlags::config_path(config_), run_, run_.engine_options());
    Trainer& trainer = run->trainer();
    if (trainer.spec().step.is_empty()) trainer.require_trainable();
    write_standard_output(graph_ ? plan_text(trainer) : names_text(trainer));
    return ExitStatus::done;
  }

 private:
  std::string names_text(Trainer& trainer) const {
    const std::vector<ListedName> names = list_names(trainer, pattern_);
    return wants_text(format_) ? name_table(names) : name_records(names);
  }

  std::string plan_text(Trainer& trainer) const {
    trainer.require_trainable();
    const Program program = trainer.compile(trainer.build({Phase::train, trainer.first_variant().batch_size}), {});
    const bool for_people = wants_text(format_);
    std::string text;
    for (const auto& [result, operations, shared] : program.plan.describe()) {
      const Origin& origin = *result->origin;
      text += for_people ? fmt::format("{:8}  {:20}  {:12}  {:6}  {}\n", to_string(origin.pass), origin.name,
                                       to_string(result.shape()), shared ? "shared" : "", join(operations))
                         : JsonLine("kernel")
                               .add("pass", to_string(origin.pass))
                               .add("name", origin.name)
                               .add("shape", result.shape())
                               .add("ops", operations)
                               .add("shared", shared)
                               .str();
    }
    return text;
  }

  std::optional<std::string> config_;
  std::optional<std::string> pattern_;
  std::optional<std::string> format_;
  bool graph_ = false;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> list_command() { return std::make_unique<ListCommand>(); }

}  // namespace tapdbg
