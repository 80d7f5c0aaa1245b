#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// How the work of an operation can be divided among threads. Undivided work is done by the thread that runs the plan.
struct Cut {
  int64_t pieces = 1;
  int64_t grain = 1;   // A thread's pieces start at a multiple of this.
  int64_t cycles = 0;  // Rough, and used only to choose the number of threads.
};

// The memory of one operation's inputs and result, and the pieces to compute.
struct Operands {
  std::span<const void* const> inputs;
  void* result;
  int64_t first;
  int64_t last;
  Reclaimer* reclaimer = nullptr;  // Only for a matrix product.

  template <typename T = float>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T = float>
  T* out() const {
    return static_cast<T*>(result);
  }
};

// The values of a step that has been run with all of them kept.
using Values = std::function<TensorView(Expr)>;

// A primitive operation: how to compute it, differentiate it and trace an element of it. Everything else is composed.
class Op {
 public:
  virtual ~Op() = default;

  // Its name and attributes. Nodes that agree in this, their inputs and their shape are computed once.
  virtual std::string describe() const = 0;

  // An operation is one of four kinds. A plan reads a tensor that is stored elsewhere,
  virtual Tensor* storage() const { return nullptr; }
  // or takes the first input's memory as it is,
  virtual bool is_view() const { return false; }
  // or fuses an element-wise function with its neighbours,
  virtual std::optional<Map> map() const { return std::nullopt; }
  // or calls this.
  virtual void run(const Operands&) const {}
  virtual Cut cut() const { return {}; }

  // For those who make more of a few operations than a plan needs to: `why`, the doctor, an embedding's gradient.
  enum class Family : uint8_t { other, matrix_product, sum, lookup, random_draw };
  virtual Family family() const { return Family::other; }

  // False if the result may change from step to step while the inputs do not.
  virtual bool is_constant() const { return true; }

  // Whether a gradient can reach an input.
  virtual bool passes_gradient(size_t /*input*/) const { return false; }
  // The gradient for that input, as ordinary nodes, so that it can be watched and differentiated again.
  virtual Expr gradient(Expr /*node*/, Expr /*upstream*/, size_t /*input*/) const { return {}; }

  // The elements of one input that an element of the result is computed from.
  virtual std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const = 0;
};

// `count` elements, `stride` apart.
std::vector<int64_t> element_run(int64_t first, int64_t count, int64_t stride = 1);

// The element of `from` that broadcasting puts at `element` of `to`.
int64_t broadcast_source(const Shape& from, const Shape& to, int64_t element);

// The strides that read `from` as if it had been broadcast to `to`.
std::vector<int64_t> broadcast_strides(const Shape& from, const Shape& to);

// The same walk in as few axes as the kernel takes.
Walk simplified(const Walk& walk);

Lines lines_along(const Shape& shape, int64_t axis);

}  // namespace tapdbg
