#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

// An operation on each line of [outer, length, inner]. Its result has one element for each line, or `length`.
class AlongAxis : public Op {
 public:
  // `variant` tells apart the operations of one subclass.
  AlongAxis(std::string_view name, AxisView view, int64_t variant = 0) : name_(name), view_(view), variant_(variant) {}

  std::string describe() const override {
    return fmt::format("{} along the middle of [{}, {}, {}]", name_, view_.outer, view_.length, view_.inner);
  }
  Attributes attributes() const override { return {variant_, view_.outer, view_.length, view_.inner}; }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t, const Values&) const override {
    const int64_t outer = element / (node.size() / view_.outer);
    return strided_range(outer * view_.length * view_.inner + element % view_.inner, view_.length, view_.inner);
  }

 protected:
  const AxisView& view() const { return view_; }

  // Calls `visit` with each line's number and its first element.
  template <typename Visit>
  void for_each_line(const Visit& visit) const {
    for (int64_t outer = 0; outer < view_.outer; ++outer)
      for (int64_t inner = 0; inner < view_.inner; ++inner)
        visit(outer * view_.inner + inner, outer * view_.length * view_.inner + inner);
  }

 private:
  std::string_view name_;
  AxisView view_;
  int64_t variant_;
};

// Its result keeps the reduced axes, with size 1.
class Reduce : public AlongAxis {
 public:
  Reduce(Reduction reduction, AxisView view)
      : AlongAxis(std::array{"sum", "max", "min"}.at(static_cast<size_t>(reduction)), view,
                  static_cast<int64_t>(reduction)),
        reduction_(reduction) {}

  Family family() const override { return reduction_ == Reduction::sum ? Family::sum : Family::other; }

  void run(const Operands& operands) const override {
    const auto [outer, length, inner] = view();
    const auto reduce = active_kernels().reduce;
    if (outer == 1) return reduce(reduction_, operands.in(0), view(), operands.first, operands.last, operands.out());
    reduce(reduction_, operands.in(0) + operands.first * length * inner,
           {operands.last - operands.first, length, inner}, 0, inner, operands.out() + operands.first * inner);
  }
  Partition partition() const override {
    const auto [outer, length, inner] = view();
    const int64_t cycles = outer * length * inner / 4;
    return outer == 1 ? Partition{inner, kWidestVector, cycles} : Partition{outer, 1, cycles};
  }
  Rows rows() const override { return {view().outer}; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    const Expr a = node->inputs[0];
    // A sum in two steps needs only one broadcast.
    if (node->sums_by_axis && upstream->op->map() == Map::copy) upstream = upstream->inputs[0];
    if (reduction_ == Reduction::sum) return broadcast_to(upstream, a.shape());
    const Expr chosen = equal(a, node);  // Equals share the gradient.
    return where(chosen, upstream / sum_to(to_float(chosen), node.shape()), 0);
  }

 private:
  Reduction reduction_;
};

class CumulativeSum : public AlongAxis {
 public:
  CumulativeSum(AxisView view, bool backward)
      : AlongAxis(backward ? "cumsum_backward" : "cumsum", view, backward ? 1 : 0), backward_(backward) {}

  void run(const Operands& operands) const override {
    for_each_line([&](int64_t, int64_t first) {
      float total = 0;
      for (int64_t i = 0; i < view().length; ++i) {
        const int64_t element = first + (backward_ ? view().length - 1 - i : i) * view().inner;
        operands.out()[element] = total += operands.in(0)[element];
      }
    });
  }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    return node.graph().add(std::make_shared<CumulativeSum>(view(), !backward_), {upstream}, node.shape());
  }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    std::vector<int64_t> line = AlongAxis::sources(node, element, input, values);
    std::erase_if(line, [&](int64_t other) { return backward_ ? other < element : other > element; });
    return line;
  }

 private:
  bool backward_;
};

bool sorts_before(float a, float b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

class ArgMax : public AlongAxis {
 public:
  explicit ArgMax(AxisView view) : AlongAxis("argmax", view) {}

  void run(const Operands& operands) const override {
    for_each_line([&](int64_t line, int64_t first) {
      const float* in = operands.in(0) + first;
      int64_t best = 0;
      for (int64_t i = 1; i < view().length; ++i)
        best = sorts_before(in[best * view().inner], in[i * view().inner]) ? i : best;
      operands.out()[line] = static_cast<float>(best);
    });
  }
};

class ArgSort : public AlongAxis {
 public:
  explicit ArgSort(AxisView view) : AlongAxis("argsort", view) {}

  void run(const Operands& operands) const override {
    order_.resize(view().length);
    for_each_line([&](int64_t, int64_t first) {
      for (int64_t i = 0; i < view().length; ++i) order_[i] = {operands.in(0)[first + i * view().inner], i};
      // stable_sort would allocate.
      std::ranges::sort(order_, [](const auto& a, const auto& b) {
        return sorts_before(a.first, b.first) || (!sorts_before(b.first, a.first) && a.second < b.second);
      });
      for (int64_t i = 0; i < view().length; ++i)
        operands.out()[first + i * view().inner] = static_cast<float>(order_[i].second);
    });
  }

 private:
  mutable std::vector<std::pair<float, int64_t>> order_;
};

Shape without_axes(Shape shape, const Axes& sorted_axes) {
  for (size_t i = sorted_axes.size(); i-- > 0;) shape.erase(shape.begin() + sorted_axes[i]);
  return shape;
}

void require_elements(Expr a, int64_t axis) {
  if (a.shape()[axis] == 0) throw InputError("axis {} of the shape {} is empty", axis, to_string(a.shape()));
}

}  // namespace

Expr reduce(Reduction reduction, Expr a, const Axes& axes, bool keepdims) {
  const Axes sorted = checked_axes(axes, a.shape());
  if (const auto deferred = Layout::of_deferred(a)) {
    Axes stored_axes = sorted;
    for (int64_t& axis : stored_axes) axis = deferred->axis(axis);
    a = deferred->shown(reduce(reduction, deferred->stored(a), stored_axes, true));
    return keepdims ? a : reshape(a, without_axes(a.shape(), sorted));
  }
  const DType dtype = a.dtype() == DType::boolean && reduction != Reduction::sum ? DType::boolean : DType::float32;
  if (dtype != a.dtype()) a = to_float(a);
  // Neighbouring axes go together, the last ones first.
  for (size_t end = sorted.size(); end > 0;) {
    Shape shape = a.shape();
    AxisView view = axis_view(shape, sorted[end - 1]);
    view.length = 1;
    // Threads share the sum along one axis by the axes before it, which they cannot do once those are merged.
    const bool stands_alone = reduction == Reduction::sum && a->sums_by_axis && end == sorted.size() && view.inner > 1;
    do {
      if (reduction != Reduction::sum) require_elements(a, sorted[end - 1]);
      view.length *= std::exchange(shape[sorted[--end]], 1);
    } while (!stands_alone && end > 0 && sorted[end - 1] + 1 == sorted[end]);
    view.outer = axis_view(shape, sorted[end]).outer;
    if (view.length != 1) a = a.graph().add(std::make_shared<Reduce>(reduction, view), {a}, shape, dtype);
  }
  return keepdims ? a : reshape(a, without_axes(a.shape(), sorted));
}

Expr mean(Expr a, const Axes& axes, bool keepdims) {
  double count = 1;
  for (const int64_t axis : checked_axes(axes, a.shape())) count *= static_cast<double>(a.shape()[axis]);
  return count == 1 ? sum(a, axes, keepdims) : sum(a, axes, keepdims) / count;
}

Expr variance(Expr a, const Axes& axes, bool keepdims) { return mean(square(a - mean(a, axes, true)), axes, keepdims); }

Expr logsumexp(Expr a, const Axes& axes, bool keepdims) {
  const Expr largest = stop_gradient(to_float(reduce(Reduction::max, a, axes, true)));
  const Expr shift = where(is_finite(largest), largest, 0);
  const Expr result = log(sum(exp(a - shift), axes, true)) + shift;
  return keepdims ? result : reshape(result, without_axes(a.shape(), checked_axes(axes, a.shape())));
}

Expr sum_to(Expr a, const Shape& shape) {
  const int64_t added = a.rank() - std::ssize(shape);
  Axes axes;
  for (int64_t axis = 0; axis < a.rank(); ++axis)
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  return a.shape() == shape ? a : reshape(sum(a, axes, true), shape);
}

Expr cumsum(Expr a, int64_t axis) {
  const AxisView view = axis_view(a.shape(), checked_axis(axis, a.shape()));
  return a.graph().add(std::make_shared<CumulativeSum>(view, false), {to_float(a)}, a.shape());
}

Expr argmax(Expr a, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  require_elements(a, axis);
  return a.graph().add(std::make_shared<ArgMax>(axis_view(a.shape(), axis)), {to_float(a)},
                       without_axes(a.shape(), {axis}));
}

Expr argsort(Expr a, int64_t axis) {
  const AxisView view = axis_view(a.shape(), checked_axis(axis, a.shape()));
  return a.graph().add(std::make_shared<ArgSort>(view), {to_float(a)}, a.shape());
}

}  // namespace tapdbg
