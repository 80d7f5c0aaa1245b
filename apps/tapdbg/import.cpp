#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include "command.h"
#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

// Beside this program in a build folder, and under libexec once installed.
std::string find_importer() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  const std::filesystem::path installed = folder.parent_path() / "libexec/tapdbg/tapdbg-import";
  if (error) throw EnvironmentError("cannot tell where tapdbg is installed: /proc/self/exe: {}", error.message());
  return std::filesystem::exists(folder / "tapdbg-import", error) ? folder / "tapdbg-import" : installed;
}

class ImportCommand : public Command {
 public:
  About about() const override {
    return {"import",
            "Turn a saved Keras model into a config and its weights",
            {"tapdbg import model.keras -o imported",
             "tapdbg import model.h5 -o imported --data train.csv --target species",
             "tapdbg import model.keras -o imported --data x.npy --target y.npy",
             "tapdbg import model.keras -o imported --data photo=p.npy --data facts=f.npy --target y.npy",
             "tapdbg import model.keras -o imported --loss 'abs(y_pred - y_true) ** 1.5'"}};
  }

  std::vector<Flag> flags() override {
    return {
        {"MODEL", "", "A .keras or legacy .h5 file from model.save()", &model_, true},
        {"-o,--output", "DIR", "The folder for tapdbg.json and weights.safetensors", &folder_, true},
        {"--data", "FILE", "The training data: a table or an array; NAME=FILE for each of several inputs", &data_},
        {"--target", "COLUMN", "The column to predict, or the array of labels; NAME=COLUMN for several outputs",
         &targets_},
        {"--loss", "EXPR", "A loss to use in place of the file's; NAME=EXPR for one of several outputs", &losses_},
        quiet_flag(quiet_),
    };
  }

  ExitStatus run() override {
    std::vector<std::string> words{find_importer(), *model_, *folder_};
    for (const std::string& file : data_) words.push_back("--data=" + file);
    for (const std::string& target : targets_) words.push_back("--target=" + target);
    for (const std::string& loss : losses_) words.push_back("--loss=" + loss);
    if (quiet_) words.emplace_back("--quiet");
    std::vector<char*> pointers(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
    execv(pointers.front(), pointers.data());
    throw EnvironmentError("{}: cannot be run: {}; install tapdbg again", words.front(), std::strerror(errno));
  }

 private:
  std::optional<std::string> model_;
  std::optional<std::string> folder_;
  std::vector<std::string> data_;
  std::vector<std::string> targets_;
  std::vector<std::string> losses_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> import_command() { return std::make_unique<ImportCommand>(); }

}  // namespace tapdbg
