#include <algorithm>
#include <bit>

#include "tapdbg/lang/builtins.h"
#include "tapdbg/lang/subscripts.h"

// The functions that read or write at positions which may be tensors.
namespace tapdbg {
namespace {

Expr one_hot_call(const Call& call) {
  const Expr encoded = one_hot(call.x(), call.integer("num_classes"));
  const int64_t axis = checked_axis(call.integer("axis", -1), encoded.shape());
  Axes order = all_axes(encoded);
  std::rotate(order.begin() + axis, order.end() - 1, order.end());
  const Expr moved = axis == encoded.rank() - 1 ? encoded : transpose(encoded, order);
  return call.has("dtype") ? cast(moved, call.text("dtype")) : moved;
}

// The last axis of "indices" has an index for each of the first axes of "shape".
Expr flat_position_call(const Call& call) {
  const Expr indices = call.tensor("indices");
  Shape shape = call.integers("shape");
  const int64_t depth = indices.rank() == 0 ? 0 : indices.shape().back();
  if (depth < 1 || depth > std::ssize(shape))
    throw InputError("indices of the shape {} do not fit the shape {}", to_string(indices.shape()), to_string(shape));
  shape.resize(depth);
  std::vector<Expr> columns;
  columns.reserve(depth);
  for (int64_t axis = 0; axis < depth; ++axis) columns.push_back(entry_at(indices, -1, axis));
  return flat_position(columns, shape);
}

// A binary search, in which all values take each step together.
Expr searchsorted_call(const Call& call) {
  const Expr sorted = call.tensor("sorted_sequence");
  const Expr values = call.tensor("values");
  if (sorted.rank() != 1)
    throw InputError("the sorted sequence has the shape {}, expected one axis", to_string(sorted.shape()));
  const bool right = call.choice("side", {"left", "right"}) == 1;
  const auto size = static_cast<double>(sorted.size());
  const Expr missing = not_equal(values, values);  // A NaN goes last.
  Expr count = full(call.graph(), values.shape(), 0);
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(sorted.size())); step > 0; step /= 2) {
    const Expr more = minimum(count + static_cast<double>(step), size);
    const Expr entry = take(sorted, more - 1, 0);
    const Expr before = right ? entry <= values : entry < values;
    const Expr before_missing = right ? missing : equal(entry, entry);
    count = where(where(missing, before_missing, before), more, count);
  }
  return count;
}

// Where a box starts along each axis. A start that is known must keep the box inside; another is moved to do so.
std::vector<Expr> box_starts(const Call& call, const Shape& whole, Shape& box) {
  const Expr given = call.tensor("start_indices");
  if (given.shape() != Shape{std::ssize(whole)} || box.size() != whole.size())
    throw InputError("a slice of the shape {} needs {} starts and sizes", to_string(whole), whole.size());
  std::vector<Expr> starts;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const Value& listed = call.value("start_indices");
    const Expr start = listed.has_items() ? listed.items[axis].tensor : entry_at(given, 0, static_cast<int64_t>(axis));
    const int64_t known = is_known(start) ? whole_number(constant_values(start)[0]) : 0;
    if (box[axis] == -1 && is_known(start)) box[axis] = whole[axis] - known;
    if (known < 0 || box[axis] < 0 || known + box[axis] > whole[axis])
      throw InputError("{} entries from {} do not fit along axis {} of the shape {}", box[axis], known, axis,
                       to_string(whole));
    starts.push_back(is_known(start) ? constant(call.graph(), static_cast<double>(known))
                                     : clip(trunc(start), 0, static_cast<double>(whole[axis] - box[axis])));
  }
  return starts;
}

Expr slice_call(const Call& call) {
  Expr x = call.tensor("inputs");
  Shape box = call.integers("shape");
  const std::vector<Expr> starts = box_starts(call, x.shape(), box);
  for (const int64_t axis : all_axes(x)) {
    const std::optional<double> known = literal_of(starts[axis]);
    x = known ? slice(x, axis, whole_number(*known), box[axis])
              : take(x, starts[axis] + arange(call.graph(), box[axis]), axis);
  }
  return x;
}

Expr slice_update_call(const Call& call) {
  const Expr x = call.tensor("inputs");
  Expr updates = call.tensor("updates");
  Shape box = updates.shape();
  const std::vector<Expr> starts = box_starts(call, x.shape(), box);
  if (updates.size() == 0) return x;
  Expr inside = constant(call.graph(), 1);
  for (const int64_t axis : all_axes(x)) {
    const Expr offset = arange(call.graph(), x.shape()[axis]) - starts[axis];
    const Expr nearest = clip(offset, 0, static_cast<double>(box[axis] - 1));
    updates = take(updates, nearest, axis);
    const Expr so_far = expand_dims(inside, -1);
    inside = so_far * equal(offset, nearest);
  }
  return where(inside, updates, x);
}

// One of the entries that a coordinate lies between, or the nearest.
struct Neighbour {
  Expr position;
  Expr weight;
  Expr inside;
};

Expr map_coordinates_call(const Call& call) {
  const Expr x = to_float(call.tensor("inputs"));
  const Expr coordinates = call.tensor("coordinates");
  const int64_t order = call.integer("order");
  constexpr int64_t kMostAxes = 8;
  if (order != 0 && order != 1) throw InputError("found order={}, expected 0 or 1", order);
  if (x.size() == 0 || x.rank() < 1 || x.rank() > kMostAxes || coordinates.rank() < 1 ||
      coordinates.shape()[0] != x.rank())
    throw InputError("coordinates of the shape {} do not fit the shape {}, which may have 1 to {} axes",
                     to_string(coordinates.shape()), to_string(x.shape()), kMostAxes);
  const size_t mode = call.choice("fill_mode", {"constant", "nearest", "wrap", "mirror", "reflect"});
  const Border border =
      std::array{Border::edge, Border::edge, Border::wrap, Border::reflect, Border::symmetric}.at(mode);
  const Expr one = constant(call.graph(), 1);
  std::vector<Neighbour> corners{{constant(call.graph(), 0), one, one}};
  for (const int64_t axis : all_axes(x)) {
    const Expr coordinate = entry_at(coordinates, 0, axis);
    const Expr low = order == 0 ? round(coordinate) : floor(coordinate);
    const Expr share = coordinate - low;
    std::vector<Neighbour> more;
    for (int64_t side = 0; side <= order; ++side) {
      const Expr wanted = low + static_cast<double>(side);
      const Expr entry = within_border(wanted, x.shape()[axis], border);
      const Expr inside = mode == 0 ? equal(wanted, entry) : one;
      const Expr linear = side == 0 ? 1 - share : share;
      for (const Neighbour& corner : corners)
        more.push_back({corner.position * static_cast<double>(x.shape()[axis]) + entry,
                        order == 0 ? one : corner.weight * linear, corner.inside * inside});
    }
    corners = std::move(more);
  }
  const Expr fill = call.tensor("fill_value", 0);
  const Expr elements = reshape(x, {-1});
  Expr total;
  for (const Neighbour& corner : corners) {
    const Expr part = corner.weight * where(corner.inside, take(elements, corner.position, 0), fill);
    total = total ? total + part : part;
  }
  return total;
}

}  // namespace

FunctionTable lookup_functions() {
  using C = const Call&;
  // clang-format off
  return {
      {"take", {{"x", "indices", "axis"}, [](C c) {
        const auto [x, axis] = along_axis(c);
        return take(x, c.tensor("indices"), axis); }}},
      {"take_along_axis", {{"x", "indices", "axis"}, [](C c) {
        const auto [x, axis] = along_axis(c);
        return take_along_axis(x, c.tensor("indices"), axis); }}},
      {"one_hot", {{"x", "num_classes", "axis", "dtype", "sparse"}, one_hot_call}},
      {"searchsorted", {{"sorted_sequence", "values", "side"}, searchsorted_call}},
      {"slice", {{"inputs", "start_indices", "shape"}, slice_call}},
      {"slice_update", {{"inputs", "start_indices", "updates"}, slice_update_call}},
      {"map_coordinates", {{"inputs", "coordinates", "order", "fill_mode", "fill_value"}, map_coordinates_call}},
      {"_flat_position", {{"indices", "shape"}, flat_position_call}},
      {"_scatter_add", {{"x", "indices", "length"}, [](C c) {
        return scatter_add(c.x(), c.tensor("indices"), c.integer("length")); }}},
  };
  // clang-format on
}

}  // namespace tapdbg
