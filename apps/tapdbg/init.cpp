#include <filesystem>

#include "command.h"
#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/starter.h"

namespace tapdbg {
namespace {

constexpr std::string_view kConfigName = "tapdbg.json";

bool path_exists(std::string_view path) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error));
}

// An example's files are those that its config mentions, by their own name or by their folder's.
void write_example(std::string_view config) {
  std::vector<EmbeddedFile> missing;
  for (const EmbeddedFile& file : example_files()) {
    const size_t slash = file.name.find('/');
    if (file.name.ends_with(".json") ||
        config.find(file.name.substr(0, slash == std::string_view::npos ? slash : slash + 1)) == std::string_view::npos)
      continue;
    if (!path_exists(file.name)) {
      missing.push_back(file);
    } else if (std::filesystem::file_size(file.name) != file.content.size() ||
               read_file(std::string(file.name), file.content.size()) != file.content) {
      throw InputError("{}: exists, and is not the example's; move it, or use an empty folder", file.name);
    }
  }
  for (const auto& [name, content] : missing) {
    std::filesystem::create_directories(std::filesystem::absolute(name).parent_path());
    replace_file(std::string(name), content);
  }
  replace_file(std::string(kConfigName), config);
}

class InitCommand : public Command {
 public:
  About about() const override {
    return {"init",
            "Write a working tapdbg.json, for an example or for your table",
            {"tapdbg init", "tapdbg init gan", "tapdbg init data.csv --target species"}};
  }

  std::vector<Flag> flags() override {
    return {
        {"EXAMPLE|DATA", "", "A table, or an example of the recipes, such as iris, gan, text or convolution", &source_},
        {"--target", "COLUMN", "The table's column to predict", &target_},
        quiet_flag(quiet_)};
  }

  ExitStatus run() override {
    if (quiet_) set_verbosity(Verbosity::quiet);
    if (path_exists(kConfigName))
      throw InputError("{}: exists, and init never overwrites one; move it, or use another folder", kConfigName);
    const std::string source = source_.value_or("iris");
    if (target_) {
      if (!source_) throw InputError("--target: needs a table, as in tapdbg init data.csv --target {}", *target_);
      replace_file(std::string(kConfigName), starter_config(source, *target_));
    } else if (const auto config = embedded_content(fmt::format("{}{}.json", kExampleFolder, source))) {
      write_example(*config);
    } else if (path_exists(source)) {
      throw InputError("{0}: say which column to predict, as in tapdbg init {0} --target COLUMN", source);
    } else {
      throw InputError("'{}' is neither a file nor an example; {}", source, suggest(source, example_names()));
    }
    log_note(fmt::format("wrote {}; try tapdbg train, or tapdbg list", kConfigName));
    return ExitStatus::done;
  }

 private:
  std::optional<std::string> source_;
  std::optional<std::string> target_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> init_command() { return std::make_unique<InitCommand>(); }

}  // namespace tapdbg
