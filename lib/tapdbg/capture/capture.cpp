#include "tapdbg/capture/capture.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <span>
#include <utility>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/host/child.h"
#include "tapdbg/host/python_host.h"

namespace tapdbg {

std::span<const EmbeddedFile> capture_files();

namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 4> kCapturedFiles{"tapdbg.json", "weights.safetensors", "steps.npz", "data.npz"};

// The script's own folder takes the place of the package's on Python's path, as if the script had been run.
constexpr const char* kStartRunner = R"(import sys
sys.path[:] = [sys.argv[1]] + [folder for folder in sys.path if folder]
from tapdbg_capture.runner import main
del sys.path[0]
main(sys.argv[2:]))";

class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent) : path_(parent / ".tapdbg-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw EnvironmentError("{}: cannot be written: {}", parent.string(), std::strerror(errno));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

// The nearest folder at or above `folder` that exists.
fs::path require_room_for_capture(const std::string& folder) {
  if (folder.empty()) throw InputError("-o: found an empty name, expected a folder");
  std::error_code error;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  if (!fs::is_directory(existing, error)) throw InputError("{} is a file; name a folder", existing.string());
  if (access(existing.c_str(), W_OK | X_OK) != 0) throw InputError("{} cannot be written", existing.string());
  const bool was_captured = fs::exists(fs::path(folder) / kCapturedFiles[0], error);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(".tapdbg-") && (!was_captured || std::ranges::count(kCapturedFiles, name) == 0))
      throw InputError("{} holds {}; name a new or empty folder, or that of an earlier capture", folder, name);
  }
  return existing;
}

std::vector<std::string> runner_command(const CaptureRequest& request, const fs::path& package, const fs::path& draft) {
  std::vector<std::string> command{python_program(), "-B", "-u", "-c", kStartRunner, package, "--channel=3"};
  command.push_back("--tapdbg=" + fs::read_symlink("/proc/self/exe").string());
  command.push_back("--folder=" + draft.string());
  if (request.first_step) command.push_back(fmt::format("--first={}", *request.first_step));
  if (request.last_step) command.push_back(fmt::format("--last={}", *request.last_step));
  if (request.until_nonfinite) command.emplace_back("--until-nonfinite");
  command.insert(command.end(), {"--", request.script});
  command.insert(command.end(), request.arguments.begin(), request.arguments.end());
  return command;
}

// channel.py describes the format.
std::pair<char, std::string> receive_message(Child& child, const std::string& script) {
  std::array<char, 1 + sizeof(uint32_t)> header{};
  try {
    child.receive(std::as_writable_bytes(std::span(header)));
    uint32_t length = 0;
    std::memcpy(&length, &header[1], sizeof length);
    std::string text(length, '\0');
    child.receive(std::as_writable_bytes(std::span(text)));
    return {header[0], std::move(text)};
  } catch (const EnvironmentError& error) {
    throw EnvironmentError("{} needs a Python of 3.9 or later, which TAPDBG_PYTHON can name; {} {}", script,
                           python_program(), error.what());
  }
}

bool run_script(const CaptureRequest& request, const fs::path& draft) {
  const TemporaryFolder package(fs::temp_directory_path());
  for (const EmbeddedFile& file : capture_files()) {
    const fs::path path = package.path() / file.name;
    make_folder(path.parent_path());
    publish_file(path, file.content);
  }
  Child child(runner_command(request, package.path(), draft));
  for (;;) {
    const auto [kind, text] = receive_message(child, request.script);
    if (kind == 'N') log_note(text);
    if (kind == 'W') log_warning(text);
    if (kind == '2') throw InputError("{}", text);
    if (kind == '3') throw EnvironmentError("{}", text);
    if (kind == 'D' || kind == 'E') return kind == 'D';
  }
}

}  // namespace

bool capture_script(const CaptureRequest& request, const std::string& folder) {
  std::error_code error;
  if (access(request.script.c_str(), R_OK) != 0)
    throw InputError("{}: cannot be read: {}", request.script, std::strerror(errno));
  if (fs::is_directory(request.script, error)) throw InputError("{}: is a folder, expected a script", request.script);
  const TemporaryFolder draft(require_room_for_capture(folder));
  if (!run_script(request, draft.path())) return false;
  // The config goes first and comes last, so that it never stands beside another capture's files.
  require_room_for_capture(folder);
  make_folder(folder);
  for (const std::string_view name : kCapturedFiles) fs::remove(fs::path(folder) / name);
  std::vector<fs::path> files{fs::directory_iterator(draft.path()), fs::directory_iterator()};
  std::partition(files.begin(), files.end(), [](const fs::path& file) { return file.filename() != kCapturedFiles[0]; });
  for (const fs::path& file : files) fs::rename(file, folder / file.filename());
  return true;
}

std::string temporary_capture(const std::string& script) {
  static std::map<std::string, TemporaryFolder> folders;
  const auto [entry, is_new] = folders.try_emplace(script, fs::temp_directory_path());
  const fs::path folder = entry->second.path();
  if (is_new) capture_script({.script = script}, folder);
  return folder / kCapturedFiles[0];
}

}  // namespace tapdbg
