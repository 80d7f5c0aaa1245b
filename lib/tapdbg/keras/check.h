#pragma once

#include "tapdbg/keras/import.h"

namespace tapdbg {

// Compiles the config's step as `train` would, with its weights and data, and throws if that fails. First it puts a
// real loss in the place of each kAnyCrossentropy.
void check_imported(const ImportRequest& request, ModelTranslation& model, Json& config);

}  // namespace tapdbg
