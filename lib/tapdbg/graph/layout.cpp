#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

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

// Some elements of a tensor, each at most once, in some order.
struct Window {
  Window(int64_t start, const StridedLayout& elements)
      : offset(start), layout(coalesced(elements)), count(element_count(elements.shape)) {}

  int64_t position(int64_t element) const {
    int64_t position = offset;
    for (size_t axis = layout.shape.size(); axis-- > 0; element /= layout.shape[axis])
      position += element % layout.shape[axis] * layout.strides[axis];
    return position;
  }
  Attributes attributes() const {
    Attributes numbers = layout.shape;
    numbers.insert(numbers.end(), layout.strides.begin(), layout.strides.end());
    numbers.push_back(offset);
    return numbers;
  }
  std::string describe() const {
    return fmt::format("offset={} shape={} strides={}", offset, to_string(layout.shape), to_string(layout.strides));
  }

  int64_t offset;
  StridedLayout layout;
  int64_t count;
};

Expr read_window(Expr a, const Window& window, const Shape& shape);

// Puts values where a window would read them, among zeros.
class WriteWindow : public Op {
 public:
  WriteWindow(Window window, int64_t size) : window_(std::move(window)), size_(size) {}

  std::string describe() const override { return "write_window " + window_.describe(); }
  Attributes attributes() const override { return window_.attributes(); }
  void run(const Operands& operands) const override {
    std::fill_n(operands.out(), size_, 0.0F);
    const int64_t width = window_.layout.shape.back();
    for (int64_t row = 0; row < window_.count; row += width) {
      float* out = operands.out() + window_.position(row);
      for (int64_t i = 0; i < width; ++i) out[i * window_.layout.strides.back()] = operands.in(0)[row + i];
    }
  }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    return read_window(upstream, window_, node->inputs[0].shape());
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    for (int64_t i = 0; i < window_.count; ++i)
      if (window_.position(i) == element) return {i};
    return {};
  }

 private:
  Window window_;
  int64_t size_;
};

class ReadWindow : public Op {
 public:
  ReadWindow(Window window, DType dtype) : window_(std::move(window)), dtype_(dtype) {}

  std::string describe() const override { return "read_window " + window_.describe(); }
  Attributes attributes() const override { return window_.attributes(); }
  void run(const Operands& operands) const override {
    if (dtype_ != DType::int64)
      return active_kernels().copy_strided(operands.in(0) + window_.offset, window_.layout, 0, window_.count,
                                           operands.out());
    for (int64_t i = 0; i < window_.count; ++i)
      operands.out<int64_t>()[i] = operands.in<int64_t>(0)[window_.position(i)];
  }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    const Expr whole = node->inputs[0];
    return node.graph().add(std::make_shared<WriteWindow>(window_, whole.size()), {upstream}, whole.shape());
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    return {window_.position(element)};
  }

 private:
  Window window_;
  DType dtype_;
};

Expr read_window(Expr a, const Window& window, const Shape& shape) {
  return a.graph().add(std::make_shared<ReadWindow>(window, a.dtype()), {a}, shape, a.dtype());
}

class Concatenate : public Op {
 public:
  // `starts` has each part's place along the axis, and then the end of the last.
  Concatenate(int64_t axis, AxisView view, std::vector<int64_t> starts)
      : axis_(axis), view_(view), starts_(std::move(starts)) {}

  std::string describe() const override { return fmt::format("concatenate axis={}", axis_); }
  Attributes attributes() const override { return {axis_}; }
  void run(const Operands& operands) const override {
    float* out = operands.out();
    for (int64_t row = 0; row < view_.outer; ++row)
      for (size_t part = 0; part < operands.inputs.size(); ++part)
        out = std::copy_n(operands.in(part) + row * width(part), width(part), out);
  }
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
  return shape == a.shape() ? a : a.graph().add(std::make_shared<View>(true), {a}, std::move(shape), a.dtype());
}

Expr expand_dims(Expr a, int64_t axis) {
  Shape shape = a.shape();
  shape.push_back(1);
  std::rotate(shape.begin() + checked_axis(axis, shape), shape.end() - 1, shape.end());
  return reshape(a, shape);
}

Expr stop_gradient(Expr a) { return a.graph().add(std::make_shared<View>(false), {a}, a.shape(), a.dtype()); }

Expr transpose(Expr a, const Axes& order) {
  if (checked_axes(order, a.shape()) != all_axes(a))
    throw InputError("the axes {} are no order for the shape {}", to_string(order), to_string(a.shape()));
  const std::vector<int64_t> strides = strides_of(a.shape());
  StridedLayout layout;
  for (const int64_t axis : order) {
    layout.shape.push_back(a.shape()[checked_axis(axis, a.shape())]);
    layout.strides.push_back(strides[checked_axis(axis, a.shape())]);
  }
  return read_window(a, {0, layout}, layout.shape);
}

Expr slice(Expr a, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = checked_axis(axis, a.shape());
  if (count == a.shape()[axis] && step == 1) return a;
  StridedLayout layout{a.shape(), strides_of(a.shape())};
  layout.shape[axis] = count;
  const int64_t offset = element_count(layout.shape) == 0 ? 0 : start * layout.strides[axis];
  if (count > 1) layout.strides[axis] *= step;
  return read_window(a, {offset, layout}, layout.shape);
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
  shape[axis] = starts.back();
  return parts[0].graph().add(std::make_shared<Concatenate>(axis, axis_view(shape, axis), starts), parts, shape,
                              bools ? DType::boolean : DType::float32);
}

}  // namespace tapdbg
