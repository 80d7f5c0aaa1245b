#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/base/tensor.h"
#include "tapdbg/nn/starting_values.h"

namespace tapdbg {

// Every tensor that outlasts a step. All the graphs of a run share one set.
class Variables {
 public:
  enum class Role : uint8_t {
    weight,  // A weights file has it.
    fitted,  // A weight that is fitted to the data unless the weights file has it.
    state,   // An optimizer's slot, or other bookkeeping. A weights file may have it.
  };

  struct Declaration {
    std::string name;
    std::string alias;  // Another name that a weights file may use.
    Shape shape;
    Role role = Role::state;
    std::function<Tensor()> initial;  // Zeros if empty. Called by initialize().
    DType dtype = DType::float32;
  };

  struct Variable {
    std::string name;
    Role role;
    std::shared_ptr<Tensor> tensor;
    bool given;  // By the weights file.
    Shape shape;
  };

  Variables() = default;
  explicit Variables(StartingValues starting_values) : starting_values_(std::move(starting_values)) {}

  // Makes the variable the first time, and finds it after that. Its tensor is not usable until initialize().
  const Variable& declare(const Declaration& declaration);
  // Gives new variables their memory and values. It comes last, so that a model that cannot fit costs nothing.
  void initialize();
  // Once all are declared: see StartingValues::finish.
  std::vector<std::string> finish_loading(bool has_optimizer) { return starting_values_.finish(has_optimizer); }

  bool lacks_values(const std::string& name) const { return !variables_[positions_.at(name)].given; }
  const std::vector<Variable>& all() const { return variables_; }

 private:
  std::vector<Variable> variables_;
  std::unordered_map<std::string, size_t> positions_;
  StartingValues starting_values_;
  std::vector<std::pair<Tensor*, Declaration>> uninitialized_;
  uint64_t bytes_wanted_ = 0;
};

}  // namespace tapdbg
