#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// How the work of an operation is divided among threads: each runs a range of its pieces.
struct Partition {
  int64_t pieces = 1;
  int64_t grain = 1;        // Every range starts at a multiple of this.
  int64_t cycles = 0;       // A rough cost of all the pieces, used only to choose the number of threads.
  bool prefetches = false;  // A plan gives it a Prefetcher even outside a sweep.
};

// Says that an operation works row by row: its pieces and its result are `count` equal rows, and each needs only the
// same row of the inputs, when those are cut likewise. A plan may then take a few rows through several operations.
struct Rows {
  int64_t count = 1;
  uint64_t whole_inputs = 0;  // Bit i says that any row may need all of input i.
  int64_t fewest = 1;         // At once, for the operation to run at its full speed.

  bool needs_whole(size_t input) const { return input < 64 && (whole_inputs >> input & 1) != 0; }
};

// The memory of one operation's inputs and result, and the range [first, last) of pieces to compute.
struct Operands {
  std::span<const void* const> inputs;
  void* result;
  int64_t first;
  int64_t last;
  Prefetcher* prefetcher = nullptr;  // An operation with multiply-adds advances it as it does them.

  template <typename T = float>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T = float>
  T* out() const {
    return static_cast<T*>(result);
  }
};

// Gives the value of any node of a step that has run.
using Values = std::function<TensorView(Expr)>;

// The parameters of an operation, such as its axis or strides, as numbers.
using Attributes = std::vector<int64_t>;

// A primitive operation: how to compute it, differentiate it and trace an element of it. Everything else is composed.
class Op {
 public:
  virtual ~Op() = default;

  // For people: the text that `list --plan` shows.
  virtual std::string describe() const = 0;
  // Everything that affects the result, apart from the class, the inputs, and the shapes and type of the node. A plan
  // computes nodes that agree in all of these only once.
  virtual Attributes attributes() const = 0;

  // A subclass overrides one of the next four.
  // A leaf: the tensor that holds its value.
  virtual Tensor* storage() const { return nullptr; }
  // A view: its result is the memory of its first input, and a plan needs no other.
  virtual bool is_view() const { return false; }
  // An element-wise function, which a plan may fuse with its neighbours.
  virtual std::optional<Map> map() const { return std::nullopt; }
  // Any other operation computes its result here.
  virtual void run(const Operands&) const {}

  // By default one thread does all the work.
  virtual Partition partition() const { return {}; }
  virtual Rows rows() const { return {}; }

  // Lets `why`, the doctor and the optimizer recognize the few operations that they treat specially.
  enum class Family : uint8_t { other, matrix_product, sum, lookup, random_draw };
  virtual Family family() const { return Family::other; }
  // Of a matrix product or a convolution.
  virtual double multiply_adds() const { return 0; }

  // False if the result may change from step to step while the inputs do not.
  virtual bool is_constant() const { return true; }

  // Whether a gradient can reach an input.
  virtual bool passes_gradient(size_t /*input*/) const { return false; }
  // The gradient for that input, as ordinary nodes, so that it can be watched and differentiated again.
  virtual Expr gradient(Expr /*node*/, Expr /*upstream*/, size_t /*input*/) const { return {}; }

  // The elements of one input that an element of the result is computed from.
  virtual std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const = 0;
};

// first, first + stride, first + 2 * stride, and so on.
std::vector<int64_t> strided_range(int64_t first, int64_t count, int64_t stride = 1);

// The element of `from` that broadcasting puts at `element` of `to`.
int64_t broadcast_source(const Shape& from, const Shape& to, int64_t element);

// The strides that read `from` as if it had been broadcast to `to`.
std::vector<int64_t> broadcast_strides(const Shape& from, const Shape& to);

// The same elements in the same order, with neighbouring axes merged where possible. Two axes at least remain.
StridedLayout coalesced(const StridedLayout& layout);

// A shape as [the axes before `axis`, `axis`, the axes after it].
AxisView axis_view(const Shape& shape, int64_t axis);

}  // namespace tapdbg
