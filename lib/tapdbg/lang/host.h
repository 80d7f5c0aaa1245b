#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/base/tensor.h"
#include "tapdbg/lang/scope.h"

namespace tapdbg {

struct HostCall {
  std::string_view function;
  std::span<const TensorView> inputs;  // For a gradient, the upstream gradient comes last.
  std::optional<size_t> gradient_for;  // The input whose gradient is wanted, in place of the function's value.
};

// Pure functions that run outside the graph: in Python, or from a recording. A failure is an EnvironmentError.
class Host {
 public:
  virtual ~Host() = default;

  virtual std::vector<std::string> functions() const = 0;
  virtual bool has_gradient(const std::string& function) = 0;
  // The shape of the result for inputs like these, whose values are made up.
  virtual Shape result_shape(const HostCall& call) = 0;
  virtual Tensor call(const HostCall& call) = 0;  // A float32 tensor.
};

// Makes the host's functions callable. It must outlive the graphs that use them.
void define_host_functions(Host& host, Scope& scope);

}  // namespace tapdbg
