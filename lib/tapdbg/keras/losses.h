#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/network.h"

namespace tapdbg {

// Keras chooses among the crossentropies by the shapes, once it has data. A config has no such loss.
inline constexpr std::string_view kAnyCrossentropy = "crossentropy";

// What an argument of compile() has for each output: the objects, names or numbers, less each None.
std::vector<std::vector<Json>> by_output(const Json& given, const std::vector<ModelEnd>& outputs);

// A config's key has the value itself for a model's only output, and otherwise an object by output.
void set_for_end(Json& config, const std::string& key, const std::vector<ModelEnd>& outputs, size_t output, Json value);

// The config's name for one of Keras's losses; empty if there is none.
std::string loss_type(const std::string& kind);

// Adds `loss` and `loss_weights` to the config. `replacements` are the values of --loss.
void translate_losses(KerasObject& compile, const std::vector<ModelEnd>& outputs,
                      const std::vector<std::string>& replacements, Json& config, Remarks& remarks);

// Adds `metrics` and `weighted_metrics`. They have no part in training, so one that tapdbg lacks is left out with a
// warning.
void translate_metrics(KerasObject& compile, const std::vector<ModelEnd>& outputs, Json& config, Remarks& remarks);

// Reads a flag's value as NAME=VALUE if it starts with the name of one of `ends`: its position, and the rest.
std::optional<std::pair<size_t, std::string>> named_value(const std::string& text, const std::vector<ModelEnd>& ends);

}  // namespace tapdbg
