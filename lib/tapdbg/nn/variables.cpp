#include "tapdbg/nn/variables.h"

#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/machine.h"

namespace tapdbg {
namespace {

Tensor converted(Tensor tensor, DType dtype) {
  if (tensor.dtype() == DType::float32) flush_subnormals(tensor.floats());
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(tensor.shape(), dtype);
  for (int64_t i = 0; i < result.size(); ++i) {
    const double value = tensor.view().at(i);
    if (dtype == DType::int64) {
      result.integers()[i] = value >= 0 && value < 0x1p62 ? static_cast<int64_t>(value) : 0;
    } else {
      result.floats()[i] = static_cast<float>(value);
    }
  }
  return result;
}

}  // namespace

const Variables::Variable& Variables::declare(const Declaration& declaration) {
  const auto& [name, alias, shape, role, initial, dtype] = declaration;
  if (const auto known = positions_.find(name); known != positions_.end()) {
    const Variable& variable = variables_[known->second];
    if (variable.shape != shape)
      throw InputError("{} has the shape {}, but this input needs {}", name, to_string(variable.shape),
                       to_string(shape));
    return variable;
  }
  using Need = StartingValues::Need;
  const Need of_weight = role == Role::fitted ? Need::optional : Need::required;
  std::optional<Tensor> given =
      starting_values_.claim(name, alias, shape, role == Role::state ? Need::state : of_weight);
  // Training holds a gradient for each weight, and a copy of everything with which to undo a step.
  const uint64_t before = bytes_wanted_;
  bytes_wanted_ += element_count(shape) * element_size(dtype) * ((given ? 1 : 2) + (role == Role::weight ? 1 : 0));
  // Asking the system takes longer than declaring a small variable, so it is asked once a mebibyte.
  if (bytes_wanted_ >> 20 > before >> 20) require_memory(bytes_wanted_, "the model, up to " + name + ",");
  const auto tensor = std::make_shared<Tensor>();
  if (given) {
    *tensor = converted(std::move(*given), dtype);
  } else {
    uninitialized_.emplace_back(tensor.get(), declaration);
  }
  positions_[name] = variables_.size();
  return variables_.emplace_back(Variable{name, role, tensor, given.has_value(), shape});
}

void Variables::initialize() {
  bytes_wanted_ = 0;
  for (const auto& [tensor, declaration] : std::exchange(uninitialized_, {})) {
    check_interrupt();
    try {
      *tensor = declaration.initial ? declaration.initial() : Tensor(declaration.shape, declaration.dtype);
    } catch (const InputError& error) {
      throw InputError("{}: {}", declaration.name, error.what());
    }
  }
}

}  // namespace tapdbg
