#pragma once

#include <string>

#include "tapdbg/report/report.h"

namespace tapdbg {

class Run;

// Replays a run that was just opened from the recording at `path`.
Report report_of_recording(Run& run, const std::string& path);

// Of a file of JSON lines, or "-". An unfinished last line is left out with a warning: the run may still be going.
Report report_of_stream(const std::string& path);

}  // namespace tapdbg
