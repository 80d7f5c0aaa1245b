#include <algorithm>
#include <string>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

using Inputs = std::vector<Masked>;

// As in Keras, an input of fewer axes gets new ones after the batch axis, and then its mask no longer fits it. Other
// masks come back ready to broadcast.
Inputs aligned(const Inputs& inputs) {
  const int64_t rank = std::ranges::max(inputs, {}, [](const Masked& each) { return each.value.rank(); }).value.rank();
  const auto fits = [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; };
  Inputs result;
  for (const auto& [value, mask] : inputs) {
    Shape shape = value.shape();
    if (!shape.empty()) shape.insert(shape.begin() + 1, rank - value.rank(), 1);
    for (size_t i = 0; i < result.size() && !shape.empty(); ++i)
      if (result[i].value.rank() > 0 && !std::ranges::equal(shape, result[i].value.shape(), fits))
        throw InputError("its inputs have the shapes {} and {}, whose sizes must agree or be 1",
                         to_string(inputs[i].value.shape()), to_string(value.shape()));
    const Expr spread = mask && value.rank() == rank ? spread_mask(mask, value) : Expr();
    result.emplace_back(reshape(value, shape), spread);
  }
  return result;
}

// A step counts if it does in any input, and every step of an input without a mask counts.
Expr either_mask(const Inputs& inputs) {
  if (!std::ranges::all_of(inputs, [](const Masked& each) { return static_cast<bool>(each.mask); })) return {};
  Expr mask;
  for (const Masked& each : inputs) mask = mask ? maximum(mask, each.mask) : each.mask;
  return mask;
}

Expr sum_of_inputs(const Inputs& inputs) {
  Expr total;
  for (const Masked& each : inputs) total = total ? total + each.value : each.value;
  return total;
}

Expr mean_of_inputs(const Inputs& inputs) { return sum_of_inputs(inputs) / static_cast<double>(inputs.size()); }
Expr difference_of_inputs(const Inputs& inputs) { return inputs[0].value - inputs[1].value; }

// An input is left out where it is masked.
Expr product_of_inputs(const Inputs& inputs) {
  Expr product;
  for (const auto& [value, mask] : inputs) {
    const Expr factor = mask ? where(mask, value, 1) : value;
    product = product ? product * factor : factor;
  }
  const Expr any = either_mask(inputs);
  return any ? where(any, product, 0) : product;
}

// Here too.
template <Map kChoice>
Expr extreme_of_inputs(const Inputs& inputs) {
  Masked best = inputs[0];
  for (const auto& [value, mask] : std::span(inputs).subspan(1)) {
    const Expr rival = mask ? where(mask, value, best.value) : value;
    const Expr holder = best.mask ? where(best.mask, best.value, rival) : best.value;
    best.mask = either_mask({best, {value, mask}});
    best.value = apply(kChoice, {holder, rival});
  }
  return best.value;
}

template <Expr (*kMerge)(const Inputs&), size_t kLeast = 1, size_t kMost = LayerCall::kAnyNumber>
LayerFunction read_merge(Options&) {
  return [](LayerCall& call) {
    const Inputs& inputs = call.counted_inputs(kLeast, kMost);
    const Expr merged = kMerge(aligned(inputs));
    return Masked(merged, either_mask(inputs));
  };
}

// Each mask is spread over its input, the masks are joined like the inputs, and a step counts if any feature does.
Expr concatenated_mask(const Inputs& inputs, int64_t axis) {
  if (std::ranges::none_of(inputs, [](const Masked& each) { return static_cast<bool>(each.mask); })) return {};
  std::vector<Expr> masks;
  for (const auto& [value, mask] : inputs) {
    Shape shape = value.shape();
    shape.back() = 1;
    const Expr kept = mask ? reduce(Reduction::max, spread_mask(mask, value), {-1}, true) : constant(value.graph(), 1);
    masks.push_back(broadcast_to(kept, shape));
  }
  return to_bool(reduce(Reduction::max, concatenate(masks, axis), {-1}));
}

LayerFunction read_concatenate(Options& options) {
  return [axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](LayerCall& call) {
    std::vector<Expr> values;
    for (const Masked& each : call.counted_inputs(1, LayerCall::kAnyNumber)) values.push_back(each.value);
    const Expr joined = concatenate(values, axis);
    return Masked(joined, concatenated_mask(call.inputs(), axis));
  };
}

// For each sample, sums the products along one axis of each input.
LayerFunction read_dot(Options& options) {
  const Setting setting = options.required("axes", R"({"type":["integer","array"],"items":{"type":"integer"}})", "-1");
  Axes axes;
  for (const Setting& axis : setting.one_or_more()) axes.push_back(axis.integer(-kMaxRank, kMaxRank));
  if (axes.empty() || axes.size() > 2) setting.reject("an axis, or a list of one for each input");
  const bool normalize = options.flag("normalize", false);
  return [=](LayerCall& call) {
    const Inputs& inputs = call.counted_inputs(2, 2);
    std::vector<Expr> operands;
    std::vector<std::string> terms;
    std::string result = "a";
    Shape lengths;
    for (const auto& [value, mask] : inputs) {
      const bool is_first = operands.empty();
      const int64_t axis = checked_axis(is_first ? axes.front() : axes.back(), value.shape());
      if (axis == 0) throw InputError("axis 0 of {} is the batch; choose another", to_string(value.shape()));
      std::string& term = terms.emplace_back("a");
      for (int64_t i = 1; i < value.rank(); ++i)
        term += i == axis ? 'z' : result.append(1, static_cast<char>((is_first ? 'a' : 'A') + i)).back();
      lengths.push_back(value.shape()[axis]);
      operands.push_back(normalize ? unit_length(value, {axis}, 1e-7) : value);
    }
    if (lengths[0] != lengths[1])
      throw InputError("its inputs have the shapes {} and {}, but the axes {} need one size",
                       to_string(operands[0].shape()), to_string(operands[1].shape()), to_string(axes));
    const Expr product = einsum(fmt::format("{},{}->{}", terms[0], terms[1], result), operands);
    return product.rank() == 1 ? expand_dims(product, 1) : product;
  };
}

// A merge of the layer before with nothing would do nothing. At the start of an inner model it may get several inputs.
template <LayerFunction (*kRead)(Options&)>
Layer merge_layer(Options& options) {
  Layer layer = any_layer<kRead>(options);
  if (!layer.inputs.empty()) return layer;
  layer.apply = [merge = layer.apply](LayerCall& call) {
    if (call.inputs().size() < 2)
      throw InputError(R"(has nothing to merge; list its inputs, as in "input": ["layer1", "layer2"])");
    return merge(call);
  };
  return layer;
}

}  // namespace

LayerKinds merge_layers() {
  return {
      {{"add"}, merge_layer<read_merge<sum_of_inputs>>},
      {{"subtract"}, any_layer<read_merge<difference_of_inputs, 2, 2>>},
      {{"multiply"}, merge_layer<read_merge<product_of_inputs>>},
      {{"average"}, merge_layer<read_merge<mean_of_inputs>>},
      {{"maximum"}, merge_layer<read_merge<extreme_of_inputs<Map::maximum>>>},
      {{"minimum"}, merge_layer<read_merge<extreme_of_inputs<Map::minimum>>>},
      {{"concatenate"}, merge_layer<read_concatenate>},
      {{"dot"}, any_layer<read_dot>},
  };
}

}  // namespace tapdbg
