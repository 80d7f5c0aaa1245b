#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/slice_range.h"
#include "tapdbg/graph/strided_copy.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

class View : public Op {
 public:
  explicit View(bool differentiable) : differentiable_(differentiable) {}

  std::string describe() const override { return differentiable_ ? "reshape" : "stop_gradient"; }
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return true; }
  bool passes_gradient(size_t) const override { return differentiable_; }
  Expr gradient(Expr node, Expr upstream, size_t) const override { return reshape(upstream, node->inputs[0].shape()); }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override { return {element}; }

 private:
  bool differentiable_;
};

// `count` entries of an axis, from `start`, `step` apart.
struct Stretch {
  int64_t axis;
  int64_t start;
  int64_t count;
  int64_t step;
};

// Puts values where a slice would read them, among zeros.
class PlaceSlice : public Op {
 public:
  PlaceSlice(AxisView view, const Stretch& stretch) : view_(view), stretch_(stretch) {}

  std::string describe() const override {
    return fmt::format("place_slice axis={} start={} step={}", stretch_.axis, stretch_.start, stretch_.step);
  }
  Attributes attributes() const override { return {stretch_.axis, stretch_.start, stretch_.step}; }
  void run(const Operands& operands) const override {
    const int64_t length = view_.length;
    const int64_t inner = view_.inner;
    std::fill(operands.out() + operands.first * inner, operands.out() + operands.last * inner, 0.0F);
    for (int64_t row = length == 0 ? 0 : operands.first / length; row * length < operands.last; ++row) {
      const int64_t start = row * length + stretch_.start;
      const bool is_one_run = stretch_.step == 1 && start >= operands.first && start + stretch_.count <= operands.last;
      const int64_t run = is_one_run ? stretch_.count : 1;
      for (int64_t i = 0; i < stretch_.count; i += run) {
        const int64_t entry = start + i * stretch_.step;
        if (entry >= operands.first && entry < operands.last)
          std::copy_n(operands.in(0) + (row * stretch_.count + i) * inner, run * inner, operands.out() + entry * inner);
      }
    }
  }
  Partition partition() const override {
    return {view_.outer * view_.length, 1, view_.outer * view_.length * view_.inner / 4};
  }
  Rows rows() const override { return {view_.outer}; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t) const override {
    return slice(upstream, stretch_.axis, stretch_.start, stretch_.count, stretch_.step);
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    const int64_t distance = element / view_.inner % view_.length - stretch_.start;
    const int64_t i = distance / stretch_.step;
    if (distance % stretch_.step != 0 || i < 0 || i >= stretch_.count) return {};
    return {(element / view_.inner / view_.length * stretch_.count + i) * view_.inner + element % view_.inner};
  }

 private:
  AxisView view_;
  Stretch stretch_;
};

class Slice : public StridedCopy {
 public:
  Slice(int64_t offset, const StridedLayout& layout, Expr from, const Stretch& stretch)
      : StridedCopy("slice", offset, layout, from), stretch_(stretch) {}

  const Stretch& stretch() const { return stretch_; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    const Shape& whole = node->inputs[0].shape();
    return node.graph().add(std::make_shared<PlaceSlice>(axis_view(whole, stretch_.axis), stretch_), {upstream}, whole);
  }

 private:
  Stretch stretch_;
};

class Concatenate : public Op {
 public:
  // `starts` has each part's place along the axis, and then the end of the last.
  Concatenate(int64_t axis, AxisView view, std::vector<int64_t> starts)
      : axis_(axis), view_(view), starts_(std::move(starts)) {}

  std::string describe() const override { return fmt::format("concatenate axis={}", axis_); }
  Attributes attributes() const override { return {axis_}; }
  void run(const Operands& operands) const override {
    if (operands.first == operands.last) return;
    int64_t row = operands.first / view_.length;
    size_t part = std::ranges::upper_bound(starts_, operands.first % view_.length) - starts_.begin() - 1;
    for (int64_t entry = operands.first; entry < operands.last;) {
      const int64_t skipped = entry - row * view_.length - starts_[part];
      const int64_t count = std::min(starts_[part + 1] - starts_[part] - skipped, operands.last - entry);
      std::copy_n(operands.in(part) + row * width(part) + skipped * view_.inner, count * view_.inner,
                  operands.out() + entry * view_.inner);
      entry += count;
      if (++part < operands.inputs.size()) continue;
      part = 0;
      ++row;
    }
  }
  Partition partition() const override {
    return {view_.outer * view_.length, 1, view_.outer * view_.length * view_.inner / 4};
  }
  Rows rows() const override { return {view_.outer}; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t input) const override {
    return slice(upstream, axis_, starts_[input], starts_[input + 1] - starts_[input]);
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t input, const Values&) const override {
    const int64_t row_size = view_.length * view_.inner;
    const int64_t within = element % row_size - starts_[input] * view_.inner;
    if (within < 0 || within >= width(input)) return {};
    return {element / row_size * width(input) + within};
  }

 private:
  int64_t width(size_t part) const { return (starts_[part + 1] - starts_[part]) * view_.inner; }

  int64_t axis_;
  AxisView view_;
  std::vector<int64_t> starts_;
};

Expr joined(const std::vector<Expr>& parts, int64_t axis, const std::vector<int64_t>& starts, bool bools) {
  Shape shape = parts[0].shape();
  shape[axis] = starts.back();
  return parts[0].graph().add(std::make_shared<Concatenate>(axis, axis_view(shape, axis), starts), parts, shape,
                              bools ? DType::boolean : DType::float32);
}

}  // namespace

int64_t checked_axis(int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) throw InputError("there is no axis {} in the shape {}", axis, to_string(shape));
  return axis < 0 ? axis + rank : axis;
}

Axes checked_axes(Axes axes, const Shape& shape) {
  for (int64_t& axis : axes) axis = checked_axis(axis, shape);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) throw InputError("the axes {} repeat one", to_string(axes));
  return axes;
}

Axes all_axes(Expr a) { return strided_range(0, a.rank()); }

Expr reshape(Expr a, Shape shape) {
  const Shape asked = shape;
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    *unknown = a.size() / std::max<int64_t>(1, element_count(shape));
  }
  if (element_count(shape) != a.size())
    throw InputError("the shape {} cannot become {}", to_string(a.shape()), to_string(asked));
  if (shape == a.shape()) return a;
  if (const Expr deferred = reshape_deferred(a, shape)) return deferred;
  return a.graph().add(std::make_shared<View>(true), {a}, std::move(shape), a.dtype());
}

Expr expand_dims(Expr a, int64_t axis) {
  Shape shape = a.shape();
  shape.push_back(1);
  std::rotate(shape.begin() + checked_axis(axis, shape), shape.end() - 1, shape.end());
  return reshape(a, shape);
}

Expr stop_gradient(Expr a) { return a.graph().add(std::make_shared<View>(false), {a}, a.shape(), a.dtype()); }

Expr slice(Expr a, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = checked_axis(axis, a.shape());
  if (count == a.shape()[axis] && step == 1) return a;
  if (const auto deferred = Layout::of_deferred(a))
    return deferred->shown(slice(deferred->stored(a), deferred->axis(axis), start, count, step));
  StridedLayout layout{a.shape(), strides_of(a.shape())};
  layout.shape[axis] = count;
  const int64_t offset = element_count(layout.shape) == 0 ? 0 : start * layout.strides[axis];
  if (count > 1) layout.strides[axis] *= step;
  return a.graph().add(std::make_shared<Slice>(offset, layout, a, Stretch{axis, start, count, step}), {a}, layout.shape,
                       a.dtype());
}

std::optional<SliceRange> range_of_slice(Expr node) {
  const auto* op = dynamic_cast<const Slice*>(node->op.get());
  if (op == nullptr || op->stretch().step != 1 || node.size() == 0) return std::nullopt;
  return SliceRange{op->stretch().axis, op->stretch().start, op->stretch().count};
}

Expr concatenate(std::vector<Expr> parts, int64_t axis) {
  if (parts.empty()) throw InputError("there is nothing to join");
  const bool bools = std::ranges::all_of(parts, [](Expr part) { return part.dtype() == DType::boolean; });
  Shape shape = parts[0].shape();
  axis = checked_axis(axis, shape);
  std::vector<int64_t> starts{0};
  for (Expr& part : parts) {
    if (part.rank() == std::ssize(shape)) shape[axis] = part.shape()[axis];
    if (part.shape() != shape)
      throw InputError("the shapes {} and {} cannot be joined along axis {}", to_string(parts[0].shape()),
                       to_string(part.shape()), axis);
    starts.push_back(starts.back() + shape[axis]);
    part = to_float(part);
  }
  for (const Expr part : parts) {
    const auto deferred = Layout::of_deferred(part);
    if (!deferred) continue;
    for (Expr& each : parts) each = deferred->stored(each);
    return deferred->shown(joined(parts, deferred->axis(axis), starts, bools));
  }
  return joined(parts, axis, starts, bools);
}

}  // namespace tapdbg
