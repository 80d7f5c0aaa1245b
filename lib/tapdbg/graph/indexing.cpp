#include <algorithm>
#include <cmath>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

// Picks `count` entries along the middle axis of a table. Indices are [count], or else one for each element picked.
struct Lookup {
  AxisView table;
  int64_t count;
  bool per_element;

  int64_t index_element(int64_t element) const { return per_element ? element : element / table.inner % count; }

  // The entry that an index names, or -1.
  int64_t entry(float index) const {
    const auto length = static_cast<float>(table.length);
    if (!(index >= -length && index < length)) return -1;
    const auto whole = static_cast<int64_t>(index);
    return whole < 0 ? whole + table.length : whole;
  }

  // Calls `visit(element picked, element of the table or a negative number, length of the run)` for the picked entries
  // [first, last), which are numbered through all outer rows.
  template <typename Visit>
  void for_each_run(const float* indices, int64_t first, int64_t last, const Visit& visit) const {
    if (count == 1 && table.inner == 1) return for_one_of_each_row(indices, first, last, visit);
    const int64_t runs = per_element ? table.inner : 1;
    for (int64_t outer = count == 0 ? 0 : first / count; outer * count < last; ++outer) {
      for (int64_t i = std::max<int64_t>(0, first - outer * count); i < std::min(count, last - outer * count); ++i) {
        const int64_t element = (outer * count + i) * table.inner;
        for (int64_t run = 0; run < runs; ++run) {
          const int64_t found = entry(indices[per_element ? element + run : i]);
          visit(element + run, found < 0 ? -1 : (outer * table.length + found) * table.inner + run,
                per_element ? 1 : table.inner);
        }
      }
    }
  }

  // As a label picks its class.
  template <typename Visit>
  void for_one_of_each_row(const float* indices, int64_t first, int64_t last, const Visit& visit) const {
    for (int64_t row = first; row < last; ++row) {
      const int64_t found = entry(indices[per_element ? row : 0]);
      visit(row, found < 0 ? -1 : row * table.length + found, 1);
    }
  }

  // Those of the outer rows that hold the elements [first, last) of the table.
  template <typename Visit>
  void for_each_run_into(const float* indices, int64_t first, int64_t last, const Visit& visit) const {
    if (first == last) return;
    const int64_t row = table.length * table.inner;
    for_each_run(indices, first / row * count, ((last - 1) / row + 1) * count, visit);
  }

  int64_t cycles() const { return table.outer * count * (per_element ? 4 * table.inner : 4 + table.inner / 4); }

  Attributes attributes() const { return {table.outer, table.length, table.inner, count, per_element ? 1 : 0}; }
  std::string describe() const {
    return fmt::format("{}{} of [{}, {}, {}]", count, per_element ? " each" : "", table.outer, table.length,
                       table.inner);
  }
};

Expr gather(Expr table, Expr indices, const Lookup& lookup, Shape shape);

// Adds values into the places that a lookup would read, in order.
class ScatterAdd : public Op {
 public:
  explicit ScatterAdd(const Lookup& lookup) : lookup_(lookup) {}

  std::string describe() const override { return "scatter_add " + lookup_.describe(); }
  Attributes attributes() const override { return lookup_.attributes(); }
  Family family() const override { return Family::sum; }
  void run(const Operands& operands) const override {
    // Threads split the table, so that each entry gets its values in order.
    const int64_t first = operands.first * lookup_.table.inner;
    const int64_t last = operands.last * lookup_.table.inner;
    std::fill(operands.out() + first, operands.out() + last, 0.0F);
    lookup_.for_each_run_into(operands.in(1), first, last, [&](int64_t from, int64_t to, int64_t length) {
      if (to < first || to >= last) return;
      float* const out = operands.out() + to;
      const float* const in = operands.in(0) + from;
      const int64_t whole_vectors = length - length % kWidestVector;
      if (whole_vectors > 0) add_(out, in, nullptr, out, whole_vectors);
      for (int64_t i = whole_vectors; i < length; ++i) out[i] += in[i];
    });
  }
  Partition partition() const override {
    const int64_t entries = lookup_.table.outer * lookup_.table.length;
    return {entries, 1, lookup_.cycles() + entries * lookup_.table.inner / 8};
  }
  bool passes_gradient(size_t input) const override { return input == 0; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    return gather(upstream, node->inputs[1], lookup_, node->inputs[0].shape());
  }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    std::vector<int64_t> found;
    const float* indices = values(node->inputs[1]).floats().data();
    lookup_.for_each_run_into(indices, element, element + 1, [&](int64_t from, int64_t to, int64_t length) {
      if (input == 0 && to >= 0 && element >= to && element < to + length) found.push_back(from + element - to);
    });
    return found;
  }

 private:
  Lookup lookup_;
  MapKernel add_ = active_kernels().map(Map::add, 0);
};

class Gather : public Op {
 public:
  Gather(const Lookup& lookup, DType dtype) : lookup_(lookup), dtype_(dtype) {}

  std::string describe() const override { return "gather " + lookup_.describe(); }
  Attributes attributes() const override { return lookup_.attributes(); }
  Family family() const override { return Family::lookup; }
  void run(const Operands& operands) const override {
    if (dtype_ == DType::int64) return copy<int64_t>(operands, -1);
    copy<float>(operands, dtype_ == DType::boolean ? 0 : std::numeric_limits<float>::quiet_NaN());
  }
  Partition partition() const override { return {lookup_.table.outer * lookup_.count, 1, lookup_.cycles()}; }
  Rows rows() const override { return {lookup_.table.outer * lookup_.count, 0b11}; }
  bool passes_gradient(size_t input) const override { return input == 0; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    return node.graph().add(std::make_shared<ScatterAdd>(lookup_), {upstream, node->inputs[1]},
                            node->inputs[0].shape());
  }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    const int64_t index = lookup_.index_element(element);
    if (input == 1) return {index};
    const int64_t entry = lookup_.entry(values(node->inputs[1]).floats()[index]);
    if (entry < 0) return {};
    const auto [outer, length, inner] = lookup_.table;
    return {(element / (lookup_.count * inner) * length + entry) * inner + element % inner};
  }

 private:
  template <typename T>
  void copy(const Operands& operands, T out_of_range) const {
    lookup_.for_each_run(operands.in(1), operands.first, operands.last, [&](int64_t to, int64_t from, int64_t length) {
      if (from < 0) {
        std::fill_n(operands.out<T>() + to, length, out_of_range);
      } else if (length == 1) {
        operands.out<T>()[to] = operands.in<T>(0)[from];
      } else {
        std::copy_n(operands.in<T>(0) + from, length, operands.out<T>() + to);
      }
    });
  }

  Lookup lookup_;
  DType dtype_;
};

void check_indexable(int64_t length) {
  constexpr int64_t kLongest = 1 << 24;  // Indices are float32.
  if (length < 0 || length > kLongest)
    throw InputError("an axis of {} entries cannot be indexed; the limit is {}", length, kLongest);
}

Expr gather(Expr table, Expr indices, const Lookup& lookup, Shape shape) {
  check_indexable(lookup.table.length);
  return table.graph().add(std::make_shared<Gather>(lookup, table.dtype()), {table, to_float(indices)},
                           std::move(shape), table.dtype());
}

}  // namespace

Expr take(Expr a, Expr indices, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  Shape shape = a.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  if (const auto deferred = Layout::of_deferred(a)) {
    const Expr list = reshape(indices, {indices.size()});
    return reshape(deferred->shown(take(deferred->stored(a), list, deferred->axis(axis))), shape);
  }
  return gather(a, indices, {axis_view(a.shape(), axis), indices.size(), false}, shape);
}

Expr take_along_axis(Expr a, Expr indices, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  Shape table = a.shape();
  Shape picked = indices.shape();
  bool fits = a.rank() == indices.rank();
  for (int64_t other = 0; fits && other < a.rank(); ++other) {
    if (other == axis) continue;
    fits = table[other] == picked[other] || table[other] == 1 || picked[other] == 1;
    table[other] = picked[other] = table[other] == 1 ? picked[other] : table[other];
  }
  if (!fits)
    throw InputError("indices of shape {} do not fit the shape {} along axis {}", to_string(indices.shape()),
                     to_string(a.shape()), axis);
  const Expr whole = broadcast_to(a, table);
  return gather(whole, broadcast_to(indices, picked), {axis_view(table, axis), picked[axis], true}, picked);
}

Expr scatter_add(Expr values, Expr indices, int64_t length) {
  if (values.rank() < indices.rank() ||
      !std::ranges::equal(indices.shape(), std::span(values.shape()).first(indices.rank())))
    throw InputError("the shape {} of the values must start with the shape {} of the indices",
                     to_string(values.shape()), to_string(indices.shape()));
  check_indexable(length);
  Shape shape(values.shape().begin() + indices.rank(), values.shape().end());
  shape.insert(shape.begin(), length);
  // A spare last entry takes what is out of range, so that its gradient is 0 and not NaN.
  const auto size = static_cast<double>(length);
  const Expr inside = indices >= 0;
  const Expr entries = where(minimum(inside, indices < size), indices, size);
  ++shape[0];
  const Lookup lookup{axis_view(shape, 0), indices.size(), false};
  return slice(values.graph().add(std::make_shared<ScatterAdd>(lookup), {to_float(values), entries}, shape), 0, 0,
               length);
}

Expr one_hot(Expr ids, int64_t classes) {
  Tensor numbers(Shape{classes});
  for (int64_t i = 0; i < classes; ++i) numbers.floats()[i] = static_cast<float>(i);
  const Expr column = expand_dims(floor(ids), -1);
  return to_float(equal(column, constant(ids.graph(), std::move(numbers))));
}

}  // namespace tapdbg
