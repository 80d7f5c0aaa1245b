#include "tapdbg/nn/variables.h"

#include <algorithm>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/base/text.h"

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

Variables::Variables(std::vector<std::pair<std::string, Tensor>> tensors, std::string source)
    : unused_(std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())),
      source_(std::move(source)) {}

const Variables::Variable& Variables::declare(const Declaration& declaration) {
  const auto& [name, alias, shape, role, initial, dtype] = declaration;
  if (const auto known = positions_.find(name); known != positions_.end()) {
    const Variable& variable = variables_[known->second];
    if (variable.shape != shape)
      throw InputError("{} has the shape {}, but this input needs {}", name, to_string(variable.shape),
                       to_string(shape));
    return variable;
  }
  auto given = unused_.extract(unused_.contains(name) ? name : alias);
  // Training holds a gradient for each weight, and a copy of everything with which to undo a step.
  bytes_wanted_ += element_count(shape) * element_size(dtype) * ((given ? 1 : 2) + (role == Role::weight ? 1 : 0));
  require_memory(bytes_wanted_, "the model, up to " + name + ",");
  if (given && given.mapped().shape() != shape)
    throw InputError("{}: {} has the shape {}, expected {}", source_, given.key(), to_string(given.mapped().shape()),
                     to_string(shape));
  if (!given && role == Role::weight && !source_.empty())
    throw InputError("{}: has no tensor {}; expected one of shape {}", source_, name, to_string(shape));
  const auto tensor = std::make_shared<Tensor>();
  if (given) {
    *tensor = converted(std::move(given.mapped()), dtype);
  } else {
    uninitialized_.emplace_back(tensor.get(), declaration);
  }
  if (role != Role::state) weight_names_.insert(weight_names_.end(), {name, alias});
  positions_[name] = variables_.size();
  return variables_.emplace_back(Variable{name, role, tensor, static_cast<bool>(given), shape});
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

void Variables::check_all_used() {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : unused_) names.push_back(name);
  std::ranges::sort(names);
  std::erase(weight_names_, "");
  for (const std::string& name : names) {
    const bool is_slot = std::ranges::find(weight_names_, name.substr(0, name.rfind('.'))) != weight_names_.end();
    if ((!is_slot || name.find('.') == std::string::npos) && name.find("optimizer.") == std::string::npos)
      throw InputError("{}: the model has no weight {}; {}", source_, name, suggest(name, weight_names_));
  }
  if (!names.empty())
    log_warning(fmt::format("{}: this optimizer does not use {} of the file's tensors, such as {}", source_,
                            names.size(), names[0]));
  unused_.clear();
}

}  // namespace tapdbg
