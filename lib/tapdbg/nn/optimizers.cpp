#include "tapdbg/nn/optimizers.h"

#include <algorithm>
#include <iterator>

#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

OptimizerKinds all_optimizer_kinds() {
  OptimizerKinds kinds = keras_optimizers();
  std::ranges::copy(torch_optimizers(), std::back_inserter(kinds));
  return kinds;
}

}  // namespace

Expr UpdateContext::decayed_weight() const { return decay ? weight - weight * decay : weight; }

void Optimizer::clip_gradients(std::vector<WeightGradient>& gradients) const {
  const auto shrinking = [](Expr squares, double most) { return most / maximum(sqrt(squares), most); };
  Expr global_scale;
  if (global_clipnorm > 0) {
    Expr squares;
    for (const WeightGradient& gradient : gradients)
      squares = squares ? squares + gradient.squared_norm() : gradient.squared_norm();
    global_scale = shrinking(squares, global_clipnorm);
  }
  for (WeightGradient& gradient : gradients) {
    if (global_scale) gradient = WeightGradient(gradient.whole() * global_scale);
    if (clipnorm > 0)
      gradient.change([scale = shrinking(gradient.squared_norm(), clipnorm)](Expr part) { return part * scale; });
    if (clipvalue > 0) gradient.change([&](Expr part) { return clip(part, -clipvalue, clipvalue); });
  }
}

Expression read_learning_rate(Options& options, double fallback) {
  const auto rate = options.optional("learning_rate", R"({"anyOf":[{"type":"number","minimum":0},{"type":"string"}]})");
  const bool is_text = rate && rate->is_text();
  return Expression::parse(is_text ? rate->text() : fmt::format("{}", rate ? rate->number(kNonNegative) : fallback),
                           options.key_of("learning_rate"));
}

const Catalog<Optimizer>& optimizers() {
  static const Catalog<Optimizer> catalog("optimizer", all_optimizer_kinds());
  return catalog;
}

}  // namespace tapdbg
