#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

struct CaptureRequest {
  std::string script;
  std::vector<std::string> arguments;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  bool until_nonfinite = false;
};

inline bool is_script(std::string_view path) { return path.ends_with(".py"); }

// Runs the script, and writes tapdbg.json with its weights and data into `folder`, which is new or empty, or holds an
// earlier capture. On any failure the folder stays as it was. False if there was nothing to capture.
bool capture_script(const CaptureRequest& request, const std::string& folder);

// The config of a script's capture, in a folder that lasts as long as this process. A script is run only once.
std::string temporary_capture(const std::string& script);

}  // namespace tapdbg
