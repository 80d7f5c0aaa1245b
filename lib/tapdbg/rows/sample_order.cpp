#include "tapdbg/rows/sample_order.h"

#include <algorithm>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {

SampleOrder::Facts SampleOrder::facts(Expr value) {
  while (facts_.size() <= value->id) facts_.push_back(trace(step_.graph[facts_.size()]));
  return facts_[value->id];
}

SampleOrder::Facts SampleOrder::trace(Expr node) {
  const int64_t batch = step_.variant.batch_size;
  const bool is_read = node == step_.rows || step_.field_of(node);
  if (!is_read && std::ranges::none_of(node->inputs, [this](Expr input) { return facts_[input->id].from_batch; }))
    return {};
  if (node.rank() == 0 || node.size() == 0 || node.size() % batch != 0) return {true};
  // A view that undoes a transpose has its memory first, and what it stands for last.
  for (size_t input = node->op->is_view() ? node->inputs.size() - 1 : 0; input < node->inputs.size(); ++input)
    if (const int64_t stride = stride_through(node, input)) return {true, stride};
  // A host function names every element as a source, and a lookup goes by values. Such keep the batch in front.
  const Op::Family family = node->op->family();
  const bool is_traced = node->op->is_view() || family == Op::Family::matrix_product ||
                         (family == Op::Family::sum && node->inputs.size() == 1);
  const auto is_batch_first = [&](Expr input) { return facts_[input->id].stride * batch == input.size(); };
  const bool stays_first = !is_traced && node.shape()[0] == batch && std::ranges::any_of(node->inputs, is_batch_first);
  return {true, is_read || stays_first ? node.size() / batch : 0};
}

// The stride that some elements bear out, each having all its sources in one sample.
int64_t SampleOrder::stride_through(Expr node, size_t input) {
  constexpr int64_t kMostFollowed = 32;
  constexpr int64_t kPrime = 2'654'435'761;
  const int64_t batch = step_.variant.batch_size;
  const Expr from = node->inputs[input];
  const int64_t from_stride = facts_[from->id].stride;
  if (from_stride == 0) return 0;
  if (from.size() == node.size() && (node->op->map() || (node->op->is_view() && node->inputs.size() == 1)))
    return from_stride;
  std::vector<std::pair<int64_t, int64_t>> samples;  // By element.
  for (int64_t i = 0; i < std::min(kMostFollowed, node.size()); ++i) {
    const int64_t element = i * kPrime % node.size();
    for (const int64_t source : sources(node, element, input)) {
      const int64_t sample = source / from_stride % batch;
      if (samples.empty() || samples.back().first != element) samples.emplace_back(element, sample);
      if (samples.back().second != sample) return 0;
    }
  }
  // The batch may be an axis, or any factor of one.
  std::vector<int64_t> strides;
  for (int64_t axis = 0; axis < node.rank(); ++axis) {
    const auto [outer, length, inner] = axis_view(node.shape(), axis);
    for (int64_t within = length % batch == 0 ? length / batch : 0; within > 0; --within)
      if (length / batch % within == 0) strides.push_back(within * inner);
  }
  const auto found = std::ranges::find_if(strides, [&](int64_t stride) {
    return std::ranges::all_of(samples, [&](const auto& one) { return one.first / stride % batch == one.second; });
  });
  return samples.empty() || found == strides.end() ? 0 : *found;
}

// No step has run, so a lookup is taken to pick its first entry, and a choice to take either side.
std::vector<int64_t> SampleOrder::sources(Expr node, int64_t element, size_t input) {
  if (node->op->map()) return {broadcast_source(node->inputs[input].shape(), node.shape(), element)};
  return node->op->sources(node, element, input, [this](Expr value) {
    zeros_.resize(std::max<size_t>(zeros_.size(), value.size()));
    return TensorView{DType::float32, value.shape(), zeros_.data(), value.size()};
  });
}

Shape SampleOrder::sample_shape(Expr value) {
  const int64_t batch = step_.variant.batch_size;
  const int64_t stride = facts(value).stride;
  Shape shape = value.shape();
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    const auto [outer, length, inner] = axis_view(shape, axis);
    if (stride % inner != 0 || length * inner % (stride * batch) != 0) continue;
    if ((shape[axis] /= batch) == 1) shape.erase(shape.begin() + axis);
    return shape;
  }
  return {value.size() / batch};
}

Expr SampleOrder::with_a_row_each(Expr value) {
  const int64_t batch = step_.variant.batch_size;
  const int64_t stride = facts(value).stride;
  const int64_t outer = value.size() / batch / stride;
  return reshape(outer == 1 ? value : moveaxis(reshape(value, {outer, batch, stride}), 1, 0), {batch, outer * stride});
}

}  // namespace tapdbg
