#pragma once

#include "tapdbg/data/split.h"

namespace tapdbg {

// Makes each sample of a split a window of consecutive rows of one file, with the target of a row at or after its end.
// Then `chosen` marks the first row of each window. A window that would take a dropped row is left out.
void make_windows(Split& split, const Window& window);

}  // namespace tapdbg
