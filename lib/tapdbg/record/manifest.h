#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/config/config.h"
#include "tapdbg/data/data.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// Raise it when the files change. Numerics has the version of the arithmetic.
inline constexpr int64_t kFormatVersion = 1;

enum class Ending : uint8_t {
  open,         // It is being written, or its writer was killed.
  interrupted,  // By a signal or an error.
  stopped,      // By a break.
  nonfinite,    // In the step after the last recorded one, or in that step's validation.
  finished,
};

// What recording.json says.
struct Manifest {
  Config config;
  uint64_t id = 0;     // Seeds the checksums, so that a file of another recording does not pass.
  std::string origin;  // Where the folder was when the config's paths were written.
  std::vector<Fingerprint> data;
  std::vector<std::string> functions;
  int64_t first_step = 1;
  std::optional<int64_t> max_steps;
  bool stop_on_nonfinite = true;
  Ending ending = Ending::open;
  int64_t last_step = 0;                    // While the ending is open, the file of steps knows better.
  std::optional<FailedCheck> failed_check;  // The break or the assertion that it ended with.
};

std::string encode_manifest(const Manifest& manifest);
// Refuses a later version, and then damage.
Manifest decode_manifest(std::string_view text, const std::string& file);

}  // namespace tapdbg
