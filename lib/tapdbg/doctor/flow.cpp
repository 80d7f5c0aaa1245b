#include "tapdbg/doctor/flow.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tapdbg/doctor/experiment.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

bool is_shifted(const Tensor& input, const Tensor& target, const Shift& shift) {
  const auto [outer, length, inner] = axis_view(input.shape(), shift.axis);
  std::map<double, int64_t> counts;
  int64_t compared = 0;
  for (int64_t i = 0; i < target.size(); ++i) {
    const int64_t entry = i / inner % shift.targets + shift.shift;
    const double value = target.view().at(i);
    if (entry >= length) continue;
    const double seen = input.view().at((i / inner / shift.targets * length + entry) * inner + i % inner);
    if (value != seen && (value >= 0 || value != std::floor(value))) return false;  // Ids below 0 are ignored ones.
    if (value != seen) continue;
    ++counts[value];
    ++compared;
  }
  // Values that hardly vary agree by chance.
  constexpr int64_t kFewestCompared = 8;
  constexpr int64_t kFewestUnusual = 6;
  return compared >= kFewestCompared &&
         std::ranges::none_of(counts, [&](const auto& each) { return compared - each.second < kFewestUnusual; });
}

}  // namespace

void take_next_entries(Tensor& tensor, int64_t axis, const std::function<bool(int64_t)>& chosen) {
  const Tensor before = tensor;
  const auto [outer, length, inner] = axis_view(tensor.shape(), axis);
  for (int64_t block = 0; block < outer; ++block)
    for (int64_t entry = 0; entry < length; ++entry)
      if (chosen(entry))
        std::ranges::copy(before.view().floats().subspan((block * length + (entry + 1) % length) * inner, inner),
                          tensor.floats().begin() + (block * length + entry) * inner);
}

std::vector<Expr> fed_nodes(const Anatomy& anatomy) {
  std::vector<Expr> nodes = anatomy.nodes;
  std::erase_if(nodes, [&](Expr node) { return !anatomy.is_fed(node); });
  return nodes;
}

Expr start_of_chain(Expr node, const std::function<bool(Expr)>& holds) {
  for (;;) {
    const auto earlier = std::ranges::find_if(node->inputs, holds);
    if (earlier == node->inputs.end()) return node;
    node = *earlier;
  }
}

std::optional<int64_t> axis_that_holds(const Shape& shape, int64_t count, const std::function<bool(int64_t)>& fits) {
  int64_t stride = element_count(shape);
  for (int64_t axis = 0; axis < std::ssize(shape) && stride > 0; ++axis) {
    stride /= shape[axis];
    for (int64_t each = 1; each * count <= shape[axis]; ++each)
      if (shape[axis] % (each * count) == 0 && fits(stride * each)) return axis;
  }
  return std::nullopt;
}

namespace {

// The data that the targets may have been cut from.
std::vector<Expr> possible_sequences(const Anatomy& anatomy) {
  std::vector<Expr> found;
  for (const Expr node : anatomy.nodes)
    if (anatomy.is_data(node) && node.rank() > 1 && node.dtype() == DType::float32 && anatomy.precedes_product(node))
      found.push_back(node);
  return found;
}

}  // namespace

std::optional<Shift> find_shift(const Examination& exam, const LossComparison& comparison) {
  std::vector<Expr> wanted = possible_sequences(exam.anatomy);
  wanted.insert(wanted.begin(), comparison.target);
  const Experiment values(exam.trainer.pool(), wanted, wanted);
  for (size_t i = wanted.size(); i-- > 1;) {
    for (int64_t axis = wanted[i].rank(); axis-- > 0;) {
      const int64_t length = wanted[i].shape()[axis];
      const int64_t others = wanted[i].size() / std::max<int64_t>(length, 1);
      if (length < 2 || others == 0 || comparison.target.size() % others != 0) continue;
      const int64_t targets = comparison.target.size() / others;
      // A table's column that copies the target is a matter of its data.
      const bool ends_window = targets == 1 && (exam.trial.outline.scripted || wanted[i].rank() > 2);
      if (targets > length || (targets < length - 1 && !ends_window)) continue;
      for (const int64_t shift : {ends_window ? length - 1 : 1, int64_t{0}})
        if ((shift > 0 || targets == length) &&
            is_shifted(values.original(i), values.original(0), {{}, axis, shift, targets}))
          return Shift{wanted[i], axis, shift, targets};
    }
  }
  return std::nullopt;
}

}  // namespace tapdbg
