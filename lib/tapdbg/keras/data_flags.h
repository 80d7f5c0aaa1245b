#pragma once

#include "tapdbg/keras/import.h"

namespace tapdbg {

// A config's `data`, from --data and --target; null without them.
Json data_entry(const ImportRequest& request, const ModelTranslation& model);

}  // namespace tapdbg
