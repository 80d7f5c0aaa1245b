#include "tapdbg/graph/transposes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/strided_copy.h"

namespace tapdbg {
namespace {

// The entries of a list, in an order.
std::vector<int64_t> in_order(const std::vector<int64_t>& list, const Axes& order) {
  std::vector<int64_t> entries(order.size());
  std::ranges::transform(order, entries.begin(), [&](int64_t axis) { return list[axis]; });
  return entries;
}

Axes inverse_order(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

// False if only axes of size 1 move.
bool moves_elements(const Shape& shape, Axes order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return !std::ranges::is_sorted(order);
}

// Where the last axis moves, the elements go as a stack of matrices, each in strips that threads share.
class Transpose : public StridedCopy {
 public:
  Transpose(Expr a, Axes order, bool deferred)
      : StridedCopy("transpose", 0, {in_order(a.shape(), order), in_order(strides_of(a.shape()), order)}, a),
        order_(std::move(order)),
        deferred_(deferred),
        across_(std::ranges::find(layout().strides, 1) - layout().strides.begin()) {
    if (a.dtype() == DType::int64 || a.size() == 0 || across_ + 1 >= layout().shape.size()) return;
    strips_ = Shape(layout().shape.begin(), layout().shape.end() - 1);
    strips_[across_] = (strips_[across_] + kStrip - 1) / kStrip;
    result_strides_ = strides_of(layout().shape);
  }

  const Axes& order() const { return order_; }
  bool is_deferred() const { return deferred_; }

  void run(const Operands& operands) const override {
    if (strips_.empty()) return StridedCopy::run(operands);
    const auto& [shape, strides] = layout();
    for (int64_t strip = operands.first; strip < operands.last; ++strip) {
      Transposition part{operands.in(0), strides.back(), operands.out(), result_strides_[across_], shape.back()};
      int64_t rest = strip;
      for (size_t axis = strips_.size(); axis-- > 0; rest /= strips_[axis]) {
        const int64_t entry = rest % strips_[axis] * (axis == across_ ? kStrip : 1);
        part.in += entry * strides[axis];
        part.out += entry * result_strides_[axis];
        if (axis == across_) part.columns = std::min(kStrip, shape[axis] - entry);
      }
      active_kernels().transpose(part);
    }
  }
  Partition partition() const override {
    if (strips_.empty()) return StridedCopy::partition();
    return {element_count(strips_), 1, element_count(layout().shape) / 2};
  }
  Expr gradient(Expr, Expr upstream, size_t) const override { return transpose(upstream, inverse_order(order_)); }

 private:
  static constexpr int64_t kStrip = 64;

  Axes order_;
  bool deferred_;
  size_t across_;  // The axis of the layout that was the last.
  Shape strips_;   // How many there are along each axis of the layout but the last.
  std::vector<int64_t> result_strides_;
};

// A view of a transpose's operand, which is its first input. It is differentiated and traced through the second, which
// is the transposed value or a name for it.
class Untranspose : public Op {
 public:
  explicit Untranspose(const Transpose& undone) : undone_(undone) {}

  std::string describe() const override { return "untranspose"; }
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return true; }
  bool passes_gradient(size_t input) const override { return input == 1; }
  Expr gradient(Expr, Expr upstream, size_t) const override {
    return undone_.is_deferred() ? deferred_transpose(upstream, undone_.order()) : permute(upstream, undone_.order());
  }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values&) const override {
    if (input == 0) return {};
    const Index index = in_order(unravel(element, node.shape()), undone_.order());
    return {std::inner_product(index.begin(), index.end(), strides_of(node->inputs[1].shape()).begin(), int64_t{0})};
  }

 private:
  const Transpose& undone_;
};

// Behind the views that keep its shape, such as an alias.
Expr behind_names(Expr a) {
  while (a->op->is_view() && a->inputs[0].shape() == a.shape()) a = a->inputs[0];
  return a;
}

const Transpose* as_transpose(Expr a) { return dynamic_cast<const Transpose*>(behind_names(a)->op.get()); }

Expr add_transpose(Expr a, const Axes& order, bool deferred) {
  return a.graph().add(std::make_shared<Transpose>(a, order, deferred), {a}, in_order(a.shape(), order), a.dtype());
}

Expr rearranged(Expr a, Axes order, bool deferred) {
  if (const Transpose* earlier = as_transpose(a)) {
    const Expr operand = behind_names(a)->inputs[0];
    a = a.graph().add(std::make_shared<Untranspose>(*earlier), {operand, a}, operand.shape(), a.dtype());
    order = in_order(earlier->order(), order);
  }
  return moves_elements(a.shape(), order) ? add_transpose(a, order, deferred) : reshape(a, in_order(a.shape(), order));
}

Axes checked_order(Expr a, Axes order) {
  if (checked_axes(order, a.shape()) != all_axes(a))
    throw InputError("the axes {} are no order for the shape {}", to_string(order), to_string(a.shape()));
  for (int64_t& axis : order) axis = checked_axis(axis, a.shape());
  return order;
}

}  // namespace

Expr permute(Expr a, const Axes& order) {
  return rearranged(a, checked_order(a, order), Layout::of_deferred(a).has_value());
}

// It is a node of its own even if nothing moves, since that decides the order in which a gradient's parts are summed.
Expr transpose(Expr a, const Axes& order) {
  const Expr result = permute(a, order);
  return result == a ? add_transpose(a, all_axes(a), false) : result;
}

Expr deferred_transpose(Expr a, const Axes& order) { return rearranged(a, checked_order(a, order), true); }

std::optional<Layout> Layout::of_transposed(Expr a) {
  const Transpose* found = as_transpose(a);
  return found != nullptr ? std::optional(Layout(found->order())) : std::nullopt;
}

std::optional<Layout> Layout::of_deferred(Expr a) {
  const Transpose* found = as_transpose(a);
  return found != nullptr && found->is_deferred() ? std::optional(Layout(found->order())) : std::nullopt;
}

Expr Layout::stored(Expr a) const {
  Shape shape = a.shape();
  shape.insert(shape.begin(), order_.size() - shape.size(), 1);
  return rearranged(reshape(a, shape), inverse_order(order_), false);
}

Expr reshape_deferred(Expr a, const Shape& shape) {
  const std::optional<Layout> layout = Layout::of_deferred(a);
  if (!layout || a.size() == 0) return {};
  // Neighbouring axes that are stored as neighbours make a run. Each new axis must lie within one.
  const Shape stored_shape = in_order(a.shape(), inverse_order(layout->order()));
  const StridedLayout runs = coalesced({a.shape(), in_order(strides_of(stored_shape), layout->order())});
  std::multimap<int64_t, int64_t, std::greater<>> axes_by_stride;
  size_t run = 0;
  int64_t left = runs.shape[0];
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (left == 1 && shape[axis] > 1) left = runs.shape[++run];
    if (left % shape[axis] != 0) return {};
    axes_by_stride.emplace(runs.strides[run], axis);
    left /= shape[axis];
  }
  Axes stored_axes;
  for (const auto& [stride, axis] : axes_by_stride) stored_axes.push_back(axis);
  return deferred_transpose(reshape(layout->stored(a), in_order(shape, stored_axes)), inverse_order(stored_axes));
}

}  // namespace tapdbg
