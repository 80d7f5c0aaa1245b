#include "tapdbg/capture/capture.h"

#include <cstdlib>
#include <memory>

#include "command.h"
#include "run_flags.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// torchrun starts one tapdbg for each rank.
std::string folder_of_this_rank(const std::string& folder) {
  const char* rank = std::getenv("RANK");
  const char* ranks = std::getenv("WORLD_SIZE");
  if (rank == nullptr || ranks == nullptr || !parse_count(rank) || parse_count(ranks) < 2) return folder;
  return fmt::format("{}/rank{}", folder, rank);
}

class CaptureCommand : public Command {
 public:
  About about() const override {
    return {"capture",
            "Turn a Keras, TensorFlow or PyTorch script into a config",
            {"tapdbg capture train.py -o captured", "tapdbg capture train.py -o dump --until nonfinite",
             "tapdbg capture train.py -o later --steps 5000:5010 -- --lr 0.1"}};
  }

  std::vector<Flag> flags() override {
    return {
        {"SCRIPT", "", "A Python file that trains; TAPDBG_PYTHON names its Python", &script_, true},
        {"ARGUMENTS", "", "For the script, after --", &arguments_},
        {"-o,--output", "DIR", "The folder for tapdbg.json, the weights and the data", &folder_, true},
        {"--steps", "A:B", "Keep the state before step A, and the steps up to B", &steps_},
        {"--until", "nonfinite", "Keep the first step that is not finite, and a few before it", &until_},
        quiet_flag(quiet_),
    };
  }

  ExitStatus run() override {
    if (quiet_) set_verbosity(Verbosity::quiet);
    if (until_ && *until_ != "nonfinite") throw InputError("--until: found '{}', expected nonfinite", *until_);
    if (until_ && steps_) throw InputError("give --steps or --until, not both");
    CaptureRequest request{.script = *script_, .arguments = arguments_, .until_nonfinite = until_.has_value()};
    if (steps_) read_steps(request);
    const std::string folder = folder_of_this_rank(*folder_);
    if (capture_script(request, folder))
      log_note(fmt::format("wrote {0}; try tapdbg debug {0}", shell_quoted(folder + "/tapdbg.json")));
    return ExitStatus::done;
  }

 private:
  void read_steps(CaptureRequest& request) const {
    const size_t colon = steps_->find(':');
    const std::string first = steps_->substr(0, colon);
    const std::string last = colon == std::string::npos ? first : steps_->substr(colon + 1);
    request.first_step = first.empty() && colon != std::string::npos ? 1 : parse_count(first);
    if (!last.empty()) request.last_step = parse_count(last);
    if (request.first_step < 1 || (!last.empty() && request.last_step < request.first_step))
      throw InputError("--steps: found '{}', expected A:B with 1 <= A <= B, as in 100:110", *steps_);
  }

  std::optional<std::string> script_;
  std::vector<std::string> arguments_;
  std::optional<std::string> folder_;
  std::optional<std::string> steps_;
  std::optional<std::string> until_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> capture_command() { return std::make_unique<CaptureCommand>(); }

}  // namespace tapdbg
