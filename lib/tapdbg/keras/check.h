#pragma once

#include "tapdbg/keras/import.h"

namespace tapdbg {

// Compiles the config's step as `train` would, with its weights and data, and throws if that fails. It also settles
// what only the shapes can: which loss kAnyCrossentropy is, and whether a loss keeps a sigmoid's logits.
void check_imported(const ImportRequest& request, ModelTranslation& model, Json& config);

}  // namespace tapdbg
