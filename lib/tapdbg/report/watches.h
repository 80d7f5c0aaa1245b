#pragma once

#include "tapdbg/engine/trainer.h"
#include "tapdbg/watch/watch_options.h"

namespace tapdbg {

// Everything in a run that the page has a chart for.
WatchOptions report_watches(Trainer& trainer);

}  // namespace tapdbg
