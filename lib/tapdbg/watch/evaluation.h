#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

using Lets = std::map<std::string, Tensor>;

// Reads each NAME=EXPR or NAME=@FILE.npy. An expression may use the names before it.
Lets read_lets(const std::vector<std::string>& assignments, Host* host);

// Whether the expressions need nothing but the lets.
bool are_self_contained(const std::vector<std::string>& expressions, const Lets& lets);

// Writes the values of watches, in inference mode and with the trainer's weights as they are now. Whatever depends on
// a batch needs `lets` that stand in for it, or a `probe`.
void evaluate_watches(Trainer& trainer, const std::vector<std::string>& watches, const Lets& lets,
                      const std::optional<std::string>& probe, Show show, Sink& sink);

}  // namespace tapdbg
