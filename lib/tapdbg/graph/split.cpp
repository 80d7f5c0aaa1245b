#include "tapdbg/graph/split.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/slice_range.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

// A view that only its sections read.
class Split : public Op {
 public:
  explicit Split(int64_t axis) : axis_(axis) {}

  int64_t axis() const { return axis_; }
  std::string describe() const override { return "split"; }
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return true; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t) const override { return upstream; }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override { return {element}; }

 private:
  int64_t axis_;
};

// `count` entries of the middle axis, from `start`.
class Section : public Op {
 public:
  Section(AxisView view, int64_t start, int64_t count) : view_(view), start_(start), count_(count) {}

  int64_t start() const { return start_; }
  std::string describe() const override {
    return fmt::format("section {}:{} of [{}, {}, {}]", start_, start_ + count_, view_.outer, view_.length,
                       view_.inner);
  }
  Attributes attributes() const override { return {view_.outer, view_.length, view_.inner, start_, count_}; }
  void run(const Operands& operands) const override {
    if (view_.outer == 1) {
      std::copy_n(operands.in(0) + first_of(0) + operands.first, operands.last - operands.first,
                  operands.out() + operands.first);
      return;
    }
    for (int64_t row = operands.first; row < operands.last; ++row)
      std::copy_n(operands.in(0) + first_of(row), width(), operands.out() + row * width());
  }
  Partition partition() const override {
    return {rows().count, view_.outer == 1 ? kLineFloats : 1, view_.outer * width() / 4};
  }
  Rows rows() const override { return view_.outer == 1 ? Rows{width(), 0b1} : Rows{view_.outer}; }
  bool passes_gradient(size_t) const override { return true; }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    return {first_of(element / width()) + element % width()};
  }

 private:
  int64_t width() const { return count_ * view_.inner; }
  int64_t first_of(int64_t row) const { return (row * view_.length + start_) * view_.inner; }

  AxisView view_;
  int64_t start_;
  int64_t count_;
};

const Section& section_of(const SliceGradient& part) { return dynamic_cast<const Section&>(*part.slice->op); }

}  // namespace

std::vector<Expr> split(Expr a, std::span<const int64_t> sizes, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  const AxisView view = axis_view(a.shape(), axis);
  if (std::ranges::any_of(sizes, [&](int64_t size) { return size < 0 || size > view.length; }) ||
      std::reduce(sizes.begin(), sizes.end()) != view.length)
    throw InputError("axis {} of the shape {} cannot be split into the sizes {}", axis, to_string(a.shape()),
                     to_string(sizes));
  if (const auto deferred = Layout::of_deferred(a)) {
    std::vector<Expr> parts = split(deferred->stored(a), sizes, deferred->axis(axis));
    for (Expr& part : parts) part = deferred->shown(part);
    return parts;
  }
  Graph& graph = a.graph();
  const bool has_gradient = a.dtype() == DType::float32;
  const Expr whole = has_gradient ? graph.add(std::make_shared<Split>(axis), {a}, a.shape()) : a;
  std::vector<Expr> slices;
  Shape shape = a.shape();
  int64_t start = 0;
  for (const int64_t size : sizes) {
    shape[axis] = size;
    slices.push_back(has_gradient ? graph.add(std::make_shared<Section>(view, start, size), {whole}, shape)
                                  : slice(a, axis, start, size));
    start += size;
  }
  return slices;
}

std::vector<Expr> unstack(Expr a, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  Shape shape = a.shape();
  if (static_cast<size_t>(shape[axis]) > Graph::kMaxNodes)
    throw InputError("axis {} of the shape {} is too long to take apart; the limit is {}", axis, to_string(shape),
                     Graph::kMaxNodes);
  std::vector<Expr> slices = split(a, std::vector<int64_t>(shape[axis], 1), axis);
  shape.erase(shape.begin() + axis);
  for (Expr& entry : slices) entry = reshape(entry, shape);
  return slices;
}

Entries::Entries(Expr a) : whole_(a.graph().add(std::make_shared<Split>(0), {a}, a.shape())) {}

Expr Entries::take(int64_t index) const {
  Shape shape = whole_.shape();
  shape[0] = 1;
  const Expr entry =
      whole_.graph().add(std::make_shared<Section>(axis_view(whole_.shape(), 0), index, 1), {whole_}, shape);
  return reshape(entry, {shape.begin() + 1, shape.end()});
}

bool is_split(Expr node) { return dynamic_cast<const Split*>(node->op.get()) != nullptr; }

Expr among_zeros(const Shape& shape, int64_t axis, std::vector<std::pair<int64_t, Expr>> parts) {
  std::ranges::stable_sort(parts, {}, &std::pair<int64_t, Expr>::first);
  std::vector<Expr> all;
  int64_t filled = 0;
  const auto add_zeros_up_to = [&](int64_t end) {
    if (end == filled) return;
    Shape gap = shape;
    gap[axis] = end - filled;
    all.push_back(full(parts[0].second.graph(), gap, 0));
  };
  for (const auto& [start, part] : parts) {
    add_zeros_up_to(start);
    all.push_back(part);
    filled = start + part.shape()[axis];
  }
  add_zeros_up_to(shape[axis]);
  return concatenate(all, axis);
}

Expr join_gradients(Expr split, std::span<const SliceGradient> gradients) {
  std::vector<SliceGradient> in_order(gradients.begin(), gradients.end());
  std::ranges::sort(in_order, {}, [](const SliceGradient& part) { return part.slice->id; });
  std::vector<std::pair<int64_t, Expr>> parts;
  parts.reserve(in_order.size());
  for (const SliceGradient& part : in_order) parts.emplace_back(section_of(part).start(), part.gradient);
  return among_zeros(split.shape(), dynamic_cast<const Split&>(*split->op).axis(), std::move(parts));
}

}  // namespace tapdbg
