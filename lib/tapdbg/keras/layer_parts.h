#pragma once

#include <string>
#include <string_view>

#include "tapdbg/keras/object.h"

// The objects that a layer's options hold. Each function takes the option out of `layer`.
namespace tapdbg {

Json take_activation(KerasObject& layer, const std::string& option);
// What a layer such as ReLU applies; null for any other layer.
Json activation_of_layer(KerasObject& layer);

void pass_regularizer(KerasObject& layer, Json& entry, const std::string& option);
void pass_constraint(KerasObject& layer, Json& entry, const std::string& option);
void pass_initializer(KerasObject& layer, Json& entry, const std::string& option, std::string_view usual);

// Keras 2 makes a list of a single axis.
Json take_axis(KerasObject& layer, const Json& fallback);

// Refuses any other dtype.
void require_float32(KerasObject& object);

}  // namespace tapdbg
