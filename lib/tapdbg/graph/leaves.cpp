#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include <fmt/core.h>
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

class Leaf : public Op {
 public:
  Leaf(std::shared_ptr<Tensor> tensor, bool constant, std::optional<double> literal)
      : tensor_(std::move(tensor)), constant_(constant), literal_(literal) {}

  std::string describe() const override {
    if (literal_) return fmt::format("{} {}", to_string(tensor_->dtype()), *literal_);
    return fmt::format("tensor {}", tensor_->data());
  }
  Attributes attributes() const override {
    if (literal_) return {1, std::bit_cast<int64_t>(*literal_)};
    return {0, std::bit_cast<int64_t>(tensor_->data())};
  }
  Tensor* storage() const override { return tensor_.get(); }
  bool is_constant() const override { return constant_; }
  std::vector<int64_t> sources(Expr, int64_t, size_t, const Values&) const override { return {}; }
  std::optional<double> literal() const { return literal_; }

 private:
  std::shared_ptr<Tensor> tensor_;
  bool constant_;
  std::optional<double> literal_;
};

Expr add_constant(Graph& graph, const std::shared_ptr<Tensor>& tensor, std::optional<double> literal) {
  if (tensor->dtype() == DType::float32) flush_subnormals(tensor->floats());
  return graph.add(std::make_shared<Leaf>(tensor, true, literal), {}, tensor->shape(), tensor->dtype());
}

// Its input is the graph's draw counter.
class Uniform : public Op {
 public:
  Uniform(RandomStream stream, int64_t count) : stream_(stream), count_(count) {}

  std::string describe() const override {
    return fmt::format("uniform stream={:08x}{:08x}", stream_.key()[3], stream_.key()[2]);
  }
  Attributes attributes() const override { return {stream_.key().begin(), stream_.key().end()}; }
  Family family() const override { return Family::random_draw; }
  void run(const Operands& operands) const override {
    active_kernels().uniform(stream_, *operands.in<int64_t>(0), operands.first, operands.last - operands.first,
                             operands.out() + operands.first);
  }
  Partition partition() const override { return {count_, kDrawsPerBlock, count_ * 2}; }
  std::vector<int64_t> sources(Expr, int64_t, size_t, const Values&) const override { return {}; }

 private:
  RandomStream stream_;
  int64_t count_;
};

}  // namespace

// Every layer and every weight's update repeats the same few numbers, so recent ones share their memory.
Expr constant(Graph& graph, double number) {
  constexpr size_t kRecent = 251;
  thread_local std::array<std::shared_ptr<const Leaf>, kRecent> recent;
  const auto bits = std::bit_cast<uint64_t>(number);
  std::shared_ptr<const Leaf>& leaf = recent.at(bits % kRecent);
  if (!leaf || std::bit_cast<uint64_t>(leaf->literal().value_or(0)) != bits) {
    const auto tensor = std::make_shared<Tensor>();
    tensor->floats()[0] = static_cast<float>(number);
    flush_subnormals(tensor->floats());
    leaf = std::make_shared<Leaf>(tensor, true, number);
  }
  return graph.add(leaf, {}, {});
}

Expr integer_constant(Graph& graph, int64_t number) {
  const auto tensor = std::make_shared<Tensor>(Shape{}, DType::int64);
  tensor->integers()[0] = number;
  return add_constant(graph, tensor, static_cast<double>(number));
}

Expr constant(Graph& graph, Tensor tensor) {
  return add_constant(graph, std::make_shared<Tensor>(std::move(tensor)), std::nullopt);
}

Expr full(Graph& graph, const Shape& shape, double number) { return broadcast_to(constant(graph, number), shape); }

Expr input(Graph& graph, const std::shared_ptr<Tensor>& tensor) {
  return input(graph, tensor, tensor->shape(), tensor->dtype());
}

Expr input(Graph& graph, const std::shared_ptr<Tensor>& tensor, const Shape& shape, DType dtype) {
  return graph.add(std::make_shared<Leaf>(tensor, false, std::nullopt), {}, shape, dtype);
}

std::optional<double> literal_of(Expr a) {
  const auto* leaf = dynamic_cast<const Leaf*>(a->op.get());
  return leaf ? leaf->literal() : std::nullopt;
}

Expr uniform(Graph& graph, const Shape& shape) {
  return graph.add(std::make_shared<Uniform>(graph.next_stream(), element_count(shape)),
                   {input(graph, graph.draw_counter())}, shape);
}

Expr normal(Graph& graph, const Shape& shape) {
  // Box and Muller's transform. The draws are named so that their order does not rest on the compiler.
  const Expr radius = sqrt(-2 * log(1 - uniform(graph, shape)));
  const Expr angle = 2 * std::numbers::pi * uniform(graph, shape);
  return radius * cos(angle);
}

}  // namespace tapdbg
