#include <algorithm>

#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/model.h"

namespace tapdbg {
namespace {

// [batch, time, ...] as [batch * time, ...].
Expr folded_into_batch(Expr a) {
  Shape shape(a.shape().begin() + 1, a.shape().end());
  shape[0] *= a.shape()[0];
  return reshape(a, shape);
}

// All time steps go through the layer at once, as so many more samples.
LayerFunction read_time_distributed(Options& options) {
  const Layer layer = read_layer(options.required("layer", inner_layer_schema(), R"({"type":"dense","units":1})"));
  if (!layer.inputs.empty()) throw InputError("{}: `input` belongs to the layer around it", layer.key);
  return [=](LayerCall& call) {
    const auto [x, mask] = call.only_input();
    if (x.rank() < 3 || x.shape()[1] == 0)
      throw InputError("needs an input of the shape [batch, time, ...] with three axes or more, not {}",
                       to_string(x.shape()));
    const int64_t steps = x.shape()[1];
    Masked each(folded_into_batch(x));
    if (mask) {
      Shape leading = x.shape();
      leading.resize(std::clamp<int64_t>(mask.rank(), 2, x.rank()));
      const Expr spread = spread_mask(mask, x);
      each.mask = folded_into_batch(broadcast_to(
          reshape(spread, Shape(spread.shape().begin(), spread.shape().begin() + std::ssize(leading))), leading));
    }
    const Expr y = call.call_part("", layer, {each}, steps).value;
    if (y.rank() == 0 || y.shape()[0] != each.value.shape()[0])
      throw InputError("its layer must keep the first axis of {}, but gives {}", to_string(each.value.shape()),
                       to_string(y.shape()));
    Shape shape = y.shape();
    shape[0] = steps;
    shape.insert(shape.begin(), x.shape()[0]);
    return Masked(reshape(y, shape), mask);
  };
}

LayerFunction read_inner_model(Options& options) {
  Model model = read_model("", options.required("layers", layer_list_schema(), R"([{"type":"dense","units":1}])"));
  if (const std::string output = options.text("output", ""); !output.empty()) model.outputs = {output};
  return [model](LayerCall& call) { return call.call_model(model); };
}

}  // namespace

LayerKinds wrapper_layers() {
  return {
      {{"time_distributed"}, any_layer<read_time_distributed>},
      {{"model", "sequential"}, any_layer<read_inner_model>},
  };
}

}  // namespace tapdbg
