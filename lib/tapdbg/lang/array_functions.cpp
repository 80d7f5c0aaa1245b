#include <algorithm>
#include <cmath>
#include <numeric>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/lang/builtins.h"

namespace tapdbg {
namespace {

Expr typed(Expr a, const Call& call) { return call.has("dtype") ? cast(a, call.text("dtype")) : a; }

Function filled_like(double number) {
  return {{"x", "dtype"},
          [number](const Call& call) { return typed(full(call.graph(), call.x().shape(), number), call); }};
}

// Computed in float64 and rounded once, as in NumPy.
Expr arange_call(const Call& call) {
  const double start = call.has("stop") ? call.number("start") : 0;
  const double stop = call.number(call.has("stop") ? "stop" : "start");
  const double step = call.number("step", 1);
  const double count = std::max(std::ceil((stop - start) / step), 0.0);
  if (step == 0 || !(count <= static_cast<double>(kMaxElements)))
    throw InputError("there are too many steps of {} from {} to {}", step, start, stop);
  const auto element = [&](int64_t i) { return start + static_cast<double>(i) * step; };
  return typed(tabulate(call.graph(), {static_cast<int64_t>(count)}, element), call);
}

Expr expand_dims_call(const Call& call) {
  const Axes axes = call.integers("axis");
  Expr x = call.x();
  for (const int64_t axis : checked_axes(axes, Shape(x.rank() + axes.size(), 1))) x = expand_dims(x, axis);
  return x;
}

Expr squeeze_call(const Call& call) {
  const Expr x = call.x();
  Axes axes = call.axes();
  if (!call.has("axis")) std::erase_if(axes, [&](int64_t axis) { return x.shape()[axis] != 1; });
  return squeeze(x, axes);
}

Expr transpose_call(const Call& call) {
  Axes reversed = all_axes(call.x());
  std::ranges::reverse(reversed);
  return transpose(call.x(), call.has("axes") ? call.integers("axes") : reversed);
}

// Attention and recurrence that are written out begin with this, and so take their long sums as the layers do.
Expr swapaxes_call(const Call& call) {
  const Expr x = call.x();
  const Expr swapped = swapaxes(x, call.integer("axis1"), call.integer("axis2"));
  if (swapped != x) swapped->sums_by_axis = true;
  return swapped;
}

Expr flip_call(const Call& call) {
  Expr x = call.x();
  for (const int64_t axis : checked_axes(call.axes(), x.shape())) x = flip(x, axis);
  return x;
}

Expr roll_call(const Call& call) {
  Expr x = call.has("axis") ? call.x() : reshape(call.x(), {-1});
  const Axes axes = call.has("axis") ? call.integers("axis") : Axes{0};
  const std::vector<int64_t> shifts = call.integers("shift");
  const Shape count = broadcast_shapes({std::ssize(axes)}, {std::ssize(shifts)});
  check_part_count(count[0]);
  for (int64_t i = 0; i < count[0]; ++i) x = roll(x, shifts[i % shifts.size()], axes[i % axes.size()]);
  return reshape(x, call.x().shape());
}

Expr repeat_call(const Call& call) {
  const auto [x, axis] = along_axis(call);
  const std::vector<int64_t> counts = call.integers("repeats");
  if (counts.size() == 1) return repeat(x, counts[0], axis);
  const auto is_bad = [](int64_t count) { return count < 0 || count > kMaxElements; };
  if (std::ssize(counts) != x.shape()[checked_axis(axis, x.shape())] || std::ranges::any_of(counts, is_bad))
    throw InputError("`repeats` needs one count, or one for each entry along axis {} of the shape {}", axis,
                     to_string(x.shape()));
  std::vector<int64_t> ends(counts.size());
  std::partial_sum(counts.begin(), counts.end(), ends.begin());
  const auto entry = [&](int64_t i) { return static_cast<double>(std::ranges::upper_bound(ends, i) - ends.begin()); };
  return take(x, tabulate(call.graph(), {ends.empty() ? 0 : ends.back()}, entry), axis);
}

Expr pad_call(const Call& call) {
  Expr x = call.x();
  const Shape pairs{x.rank(), 2};
  const std::vector<double> widths = constant_values(broadcast_to(call.tensor("pad_width"), pairs));
  const size_t mode = call.choice("mode", {"constant", "reflect", "symmetric", "edge", "wrap"});
  const Expr value = call.tensor("constant_values", 0);
  if (value.rank() > 0) throw InputError("`constant_values` takes one number");
  for (const int64_t axis : all_axes(x)) {
    const int64_t before = whole_number(widths[2 * axis]);
    const int64_t after = whole_number(widths[2 * axis + 1]);
    x = mode == 0 ? pad(x, axis, before, after, value) : pad(x, axis, before, after, static_cast<Border>(mode - 1));
  }
  return x;
}

Expr concatenate_call(const Call& call) {
  std::vector<Expr> parts = call.tensors("xs");
  if (call.is_none("axis") && !call.graph().numerics.ignores_axis_none())
    for (Expr& part : parts) part = reshape(part, {-1});
  return concatenate(std::move(parts), call.integer("axis", 0));
}

// hstack, vstack and dstack: first each part gets the axes that it lacks.
Function stacking(int64_t rank) {
  return {{"xs"}, [rank](const Call& call) {
            std::vector<Expr> parts = call.tensors("xs");
            for (Expr& part : parts)
              while (part.rank() < rank) part = expand_dims(part, part.rank() < 2 ? 0 : 2);
            const bool side_by_side = rank == 1 && !parts.empty() && parts[0].rank() > 1;
            return concatenate(std::move(parts), rank == 3 ? 2 : static_cast<int64_t>(side_by_side));
          }};
}

Value split_call(const Call& call, bool evenly) {
  const Expr x = call.x();
  const int64_t axis = checked_axis(call.integer("axis", 0), x.shape());
  const int64_t size = x.shape()[axis];
  std::vector<int64_t> ends = call.integers("indices_or_sections");
  if (call.tensor("indices_or_sections").rank() == 0) {
    const int64_t count = ends[0];
    if (count < 1 || (evenly && size % count != 0))
      throw InputError("axis {} of the shape {} does not split into {} equal parts", axis, to_string(x.shape()), count);
    check_part_count(count);
    ends.clear();
    for (int64_t part = 1; part < count; ++part) ends.push_back(part * (size / count) + std::min(part, size % count));
  }
  ends.push_back(size);
  check_part_count(std::ssize(ends));
  std::vector<Expr> parts;
  int64_t start = 0;
  for (int64_t end : ends) {
    end = std::clamp<int64_t>(end < 0 ? end + size : end, 0, size);
    parts.push_back(slice(x, axis, start, std::max<int64_t>(end - start, 0)));
    start = end;
  }
  return Value::tuple(parts);
}

Value unstack_call(const Call& call) {
  const Expr x = call.x();
  const int64_t axis = checked_axis(call.integer("axis", 0), x.shape());
  const int64_t count = x.shape()[axis];
  if (call.integer("num", count) != count)
    throw InputError("found num={}, but axis {} of the shape {} has {} entries", call.integer("num"), axis,
                     to_string(x.shape()), count);
  check_part_count(count);
  return Value::tuple(unstack(x, axis));
}

Value meshgrid_call(const Call& call) {
  std::vector<Expr> grids = call.rest();
  Axes places = strided_range(0, std::ssize(grids));
  if (call.choice("indexing", {"xy", "ij"}) == 0 && grids.size() > 1) std::swap(places[0], places[1]);
  Shape shape(grids.size());
  for (size_t i = 0; i < grids.size(); ++i) shape[places[i]] = grids[i].size();
  for (size_t i = 0; i < grids.size(); ++i) {
    Shape line(grids.size(), 1);
    line[places[i]] = grids[i].size();
    grids[i] = broadcast_to(reshape(grids[i], line), shape);
  }
  return Value::tuple(grids);
}

Expr diff_call(const Call& call) {
  Expr a = call.tensor("a");
  const int64_t axis = checked_axis(call.integer("axis", -1), a.shape());
  const int64_t order = call.integer("n", 1);
  if (order < 0) throw InputError("found n={}, expected 0 or more", order);
  check_part_count(order);
  for (int64_t i = 0; i < order && a.shape()[axis] > 0; ++i) {
    const Expr later = slice(a, axis, 1, a.shape()[axis] - 1);
    a = later - slice(a, axis, 0, a.shape()[axis] - 1);
  }
  return a;
}

Expr tensordot_call(const Call& call) {
  const Expr a = call.tensor("x1");
  const Expr b = call.tensor("x2");
  Axes left;
  Axes right;
  if (call.has("axes") && call.value("axes").has_items()) {
    const std::vector<Expr> sides = call.tensors("axes");
    if (sides.size() != 2) throw InputError("`axes` takes a number, or the axes of each operand");
    for (const double axis : constant_values(sides[0])) left.push_back(whole_number(axis));
    for (const double axis : constant_values(sides[1])) right.push_back(whole_number(axis));
  } else {
    const int64_t count = call.integer("axes", 2);
    if (count < 0 || count > kMaxRank) throw InputError("found axes={}, expected 0 to {}", count, kMaxRank);
    left = strided_range(-count, count);
    right = strided_range(0, count);
  }
  if (checked_axes(left, a.shape()).size() != checked_axes(right, b.shape()).size())
    throw InputError("the axes {} and {} cannot be paired", to_string(left), to_string(right));
  std::string first = std::string("abcdefghijklmnop").substr(0, a.rank());
  std::string second = std::string("ABCDEFGHIJKLMNOP").substr(0, b.rank());
  std::string result = first + second;
  for (size_t i = 0; i < left.size(); ++i) {
    const int64_t p = checked_axis(left[i], a.shape());
    const int64_t q = checked_axis(right[i], b.shape());
    if (a.shape()[p] != b.shape()[q])
      throw InputError("axis {} of the shape {} and axis {} of {} differ", p, to_string(a.shape()), q,
                       to_string(b.shape()));
    std::erase(result, first[p]);
    std::erase(result, std::exchange(second[q], first[p]));
  }
  return einsum(fmt::format("{},{}->{}", first, second, result), {a, b});
}

Expr select_call(const Call& call) {
  const std::vector<Expr> conditions = call.tensors("condlist");
  const std::vector<Expr> choices = call.tensors("choicelist");
  if (conditions.size() != choices.size())
    throw InputError("there are {} conditions and {} choices", conditions.size(), choices.size());
  Expr result = call.tensor("default", 0);
  for (size_t i = conditions.size(); i-- > 0;) result = where(conditions[i], choices[i], result);
  return result;
}

}  // namespace

void check_part_count(int64_t count) {
  constexpr int64_t kMostParts = 10'000;
  if (count > kMostParts) throw InputError("this would take {} parts; the limit is {}", count, kMostParts);
}

FunctionTable array_functions() {
  using C = const Call&;
  // clang-format off
  return {
      {"zeros_like", filled_like(0)}, {"ones_like", filled_like(1)},
      {"arange", {{"start", "stop", "step", "dtype"}, arange_call}},
      {"broadcast_to", {{"x", "shape"}, [](C c) { return broadcast_to(c.x(), c.integers("shape")); }}},
      {"reshape", {{"x", "newshape"}, [](C c) { return reshape(c.x(), c.integers("newshape")); }}},
      {"expand_dims", {{"x", "axis"}, expand_dims_call}},
      {"squeeze", {{"x", "axis"}, squeeze_call}},
      {"transpose", {{"x", "axes"}, transpose_call}},
      {"moveaxis", {{"x", "source", "destination"}, [](C c) {
        return moveaxis(c.x(), c.integers("source"), c.integers("destination")); }}},
      {"swapaxes", {{"x", "axis1", "axis2"}, swapaxes_call}},
      {"rearrange", {{"tensor", "pattern", "**"}, rearrange}},
      {"flip", {{"x", "axis"}, flip_call}},
      {"roll", {{"x", "shift", "axis"}, roll_call}},
      {"tile", {{"x", "repeats"}, [](C c) { return tile(c.x(), c.integers("repeats")); }}},
      {"repeat", {{"x", "repeats", "axis"}, repeat_call}},
      {"pad", {{"x", "pad_width", "mode", "constant_values"}, pad_call}},
      {"diagonal", {{"x", "offset", "axis1", "axis2"}, [](C c) {
        return diagonal(c.x(), c.integer("offset", 0), c.integer("axis1", 0), c.integer("axis2", 1)); }}},
      {"concatenate", {{"xs", "axis"}, concatenate_call}},
      {"stack", {{"x", "axis"}, [](C c) { return stack(c.tensors("x"), c.integer("axis", 0)); }}},
      {"hstack", stacking(1)}, {"vstack", stacking(2)}, {"dstack", stacking(3)},
      {"split", {{"x", "indices_or_sections", "axis"}, [](C c) { return split_call(c, true); }}},
      {"array_split", {{"x", "indices_or_sections", "axis"}, [](C c) { return split_call(c, false); }}},
      {"unstack", {{"x", "num", "axis"}, unstack_call}},
      {"meshgrid", {{"...", "indexing"}, meshgrid_call}},
      {"diff", {{"a", "n", "axis"}, diff_call}},
      {"tensordot", {{"x1", "x2", "axes"}, tensordot_call}},
      {"select", {{"condlist", "choicelist", "default"}, select_call}},
  };
  // clang-format on
}

}  // namespace tapdbg
