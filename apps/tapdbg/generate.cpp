#include "command.h"
#include "commands.h"
#include "completion.h"
#include "man_page.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/engine/run_spec.h"
#include "tapdbg/watch/watch_options.h"

namespace tapdbg {
namespace {

class GenerateCommand : public Command {
 public:
  About about() const override {
    return {"generate",
            "Print the config's JSON Schema, the man page, or a shell's completions",
            {"tapdbg generate schema > tapdbg.schema.json", "tapdbg generate man | man -l -",
             "tapdbg generate completions -- train --watch layer2."}};
  }

  std::vector<Flag> flags() override {
    return {{"schema|man|completions", "", "What to print", &what_, true},
            {"WORD", "", "For completions: a command line, up to the word being typed", &words_}};
  }

  ExitStatus run() override {
    write_standard_output(text());
    return ExitStatus::done;
  }

 private:
  std::string text() const {
    if (what_ == "completions") return completions(all_commands(), words_);
    if (!words_.empty()) throw InputError("unexpected argument '{}'; see tapdbg generate --help", words_[0]);
    if (what_ == "schema") return config_schema(watch_schema()) + "\n";
    return man_page(all_commands());
  }

  std::optional<std::string> what_;
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<GenerateCommand>(); }

}  // namespace tapdbg
