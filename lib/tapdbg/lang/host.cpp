#include "tapdbg/lang/host.h"

#include <algorithm>

#include "tapdbg/graph/op.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

class HostOp : public Op {
 public:
  HostOp(Host& host, std::string function, std::optional<size_t> gradient_for, std::vector<Expr> inputs, Shape shape)
      : host_(host),
        function_(std::move(function)),
        gradient_for_(gradient_for),
        inputs_(std::move(inputs)),
        shape_(std::move(shape)) {}

  std::string describe() const override {
    return gradient_for_ ? fmt::format("host {}_grad for input {}", function_, *gradient_for_) : "host " + function_;
  }
  Attributes attributes() const override {
    Attributes numbers(function_.begin(), function_.end());
    numbers.push_back(gradient_for_ ? static_cast<int64_t>(*gradient_for_) : -1);
    for (const Expr input : inputs_) numbers.push_back(static_cast<int64_t>(input.dtype()));  // Python sees the types.
    return numbers;
  }
  bool is_constant() const override { return false; }

  void run(const Operands& operands) const override {
    std::vector<TensorView> views;
    views.reserve(inputs_.size());
    for (const Expr input : inputs_)
      views.push_back({input.dtype(), input.shape(), operands.inputs[views.size()], input.size()});
    Tensor result = host_.call({function_, views, gradient_for_});
    if (result.shape() != shape_)
      throw EnvironmentError("the host function {}{} returned the shape {}, expected {}", function_,
                             gradient_for_ ? "_grad" : "", to_string(result.shape()), to_string(shape_));
    flush_subnormals(result.floats());
    std::ranges::copy(result.floats(), operands.out());
  }

  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t input) const override {
    if (gradient_for_)
      throw InputError("the host function {0} can be differentiated only once; use stop_gradient({0}(...))", function_);
    if (!host_.has_gradient(function_))
      throw InputError(
          "a gradient must pass through the host function {0}; define {0}_grad(*inputs, upstream) beside it (with its "
          "Python name), or use stop_gradient({0}(...))",
          function_);
    std::vector<Expr> inputs = inputs_;
    inputs.push_back(upstream);
    const Shape& shape = inputs_[input].shape();
    return node.graph().add(std::make_shared<HostOp>(host_, function_, input, inputs, shape), inputs, shape);
  }

  // Nothing is known of the function, so the guess is that it works sample by sample if its shapes allow.
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values&) const override {
    const Expr from = inputs_[input];
    if (node.rank() == 0 || from.rank() == 0 || from.shape()[0] != shape_[0]) return strided_range(0, from.size());
    const int64_t width = from.size() / shape_[0];
    return strided_range(element / (node.size() / shape_[0]) * width, width);
  }

 private:
  Host& host_;
  std::string function_;
  std::optional<size_t> gradient_for_;
  std::vector<Expr> inputs_;
  Shape shape_;
};

// Floats lie in (0, 1) and differ, so that a logarithm, a division by a spread or a use as an index all work.
Tensor made_up_input(Expr like) {
  Tensor tensor(like.shape(), like.dtype());
  if (like.dtype() != DType::float32) return tensor;
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.floats()[i] = static_cast<float>((i % 1021) * (i % 1021) * 389 % 1021 + 1) / 1024;
  return tensor;
}

Expr call_host(Host& host, const std::string& function, const Call& call) {
  const std::vector<Expr> inputs = call.rest();
  std::vector<Tensor> samples;
  std::vector<TensorView> views;
  samples.reserve(inputs.size());
  views.reserve(inputs.size());
  for (const Expr input : inputs) {
    // A constant may decide the shape of the result, so it goes as it is.
    views.push_back(samples.emplace_back(is_constant(input) ? evaluate(input) : made_up_input(input)).view());
  }
  const Shape shape = host.result_shape({function, views, std::nullopt});
  return call.graph().add(std::make_shared<HostOp>(host, function, std::nullopt, inputs, shape), inputs, shape);
}

}  // namespace

void define_host_functions(Host& host, Scope& scope) {
  for (const std::string& name : host.functions())
    scope.define_function(name, {{"..."}, [&host, name](const Call& call) { return call_host(host, name, call); }});
}

}  // namespace tapdbg
