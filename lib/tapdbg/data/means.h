#pragma once

#include "tapdbg/data/split.h"

namespace tapdbg {

// Makes the split's encoding fill each gap with the mean of that element over the split's own rows.
void fit_means(Split& split);

}  // namespace tapdbg
