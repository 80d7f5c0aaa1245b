#pragma once

#include <vector>

#include "tapdbg/config/config.h"
#include "tapdbg/diff/comparison.h"

namespace tapdbg {

// The keys at which two configs differ as they are written. Lines of Python do not count.
std::vector<ChangedSetting> changed_settings(const Config& a, const Config& b);

}  // namespace tapdbg
