#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/arguments.h"

namespace tapdbg {

// A function of keras.ops, or in Keras 2 of TensorFlow, that a model applies to its tensors.
struct KerasOperation {
  std::string function;                // As expressions name it.
  std::vector<CallArgument> keywords;  // Those that the file keeps in its config, and not with each call.
  bool gives_list = false;
};

// Whether an item of a model's `layers` is one.
bool is_operation(const KerasObject& object);
KerasOperation translate_operation(KerasObject& object);

// The expression for one call. Refuses, through `object`, an argument that the function lacks.
std::string operation_expression(const KerasOperation& operation, const CallArgument& call, const KerasObject& object);

}  // namespace tapdbg
