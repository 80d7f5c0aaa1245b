#include "tapdbg/graph/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/integers.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

// A node's operands a, b and c, its result y, and the gradient g that reaches it.
struct Point {
  Expr a, b, c, y, g;
};
using Derivative = Expr (*)(const Point&);

struct Rule {
  Map map;
  std::array<Derivative, 3> derivatives;  // Null for an operand that gets no gradient.
};

Expr gate(Expr condition, Expr a) { return apply(Map::gate, {condition, a}); }

Expr squared_radius(const Point& p) {
  const Expr first = square(p.a);
  return first + square(p.b);
}

// At a tie or a kink, these do as TensorFlow does. A function that is not listed passes no gradient.
// clang-format off
constexpr auto kRules = std::to_array<Rule>({
    {Map::copy, {[](const Point& p) { return p.g; }}},
    {Map::negate, {[](const Point& p) { return -p.g; }}},
    {Map::abs, {[](const Point& p) { return p.g * sign(p.a); }}},
    {Map::square, {[](const Point& p) { return p.g * (2 * p.a); }}},
    {Map::sqrt, {[](const Point& p) { return 0.5 * p.g / p.y; }}},
    {Map::exp, {[](const Point& p) { return p.g * p.y; }}},
    {Map::expm1, {[](const Point& p) { return p.g * (p.y + 1); }}},
    {Map::log, {[](const Point& p) { return p.g / p.a; }}},
    {Map::log1p, {[](const Point& p) { return p.g / (1 + p.a); }}},
    {Map::sin, {[](const Point& p) { return p.g * cos(p.a); }}},
    {Map::cos, {[](const Point& p) { return -(p.g * sin(p.a)); }}},
    {Map::tanh, {[](const Point& p) { return p.g * (1 - square(p.y)); }}},
    {Map::sigmoid, {[](const Point& p) { return p.g * (p.y * (1 - p.y)); }}},
    {Map::softplus, {[](const Point& p) { return p.g * sigmoid(p.a); }}},
    {Map::normal_cdf, {[](const Point& p) {
      return p.g * (exp(-0.5 * square(clip(p.a, -20, 20))) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2)); }}},
    {Map::erf, {[](const Point& p) { return p.g * (exp(-square(clip(p.a, -20, 20))) * (2 * std::numbers::inv_sqrtpi)); }}},
    {Map::erfinv, {[](const Point& p) { return p.g * (exp(square(p.y)) * (0.5 / std::numbers::inv_sqrtpi)); }}},
    {Map::relu, {[](const Point& p) { return gate(p.y, p.g); }}},
    {Map::add, {[](const Point& p) { return p.g; }, [](const Point& p) { return p.g; }}},
    {Map::subtract, {[](const Point& p) { return p.g; }, [](const Point& p) { return -p.g; }}},
    {Map::multiply, {[](const Point& p) { return p.g * p.b; }, [](const Point& p) { return p.g * p.a; }}},
    {Map::divide, {[](const Point& p) { return p.g / p.b; },
        [](const Point& p) { return -(p.g * (p.y / p.b)); }}},
    {Map::power, {[](const Point& p) { return p.g * (p.b * pow(p.a, p.b - 1)); },
        [](const Point& p) { return p.g * (p.y * log(where(p.a > 0, p.a, 1))); }}},
    {Map::modulo, {[](const Point& p) { return p.g; },
        [](const Point& p) { return -(p.g * floor(p.a / p.b)); }}},
    {Map::arctan2, {[](const Point& p) { return p.g * (p.b / squared_radius(p)); },
        [](const Point& p) { return -(p.g * (p.a / squared_radius(p))); }}},
    {Map::maximum, {[](const Point& p) { return where(p.a >= p.b, p.g, 0); },
        [](const Point& p) { return where(p.a >= p.b, 0, p.g); }}},
    {Map::minimum, {[](const Point& p) { return where(p.a <= p.b, p.g, 0); },
        [](const Point& p) { return where(p.a <= p.b, 0, p.g); }}},
    {Map::gate, {nullptr, [](const Point& p) { return gate(p.a, p.g); }}},
    {Map::select, {nullptr, [](const Point& p) { return where(p.a, p.g, 0); },
        [](const Point& p) { return where(p.a, 0, p.g); }}},
    {Map::lerp, {[](const Point& p) { return p.g * (1 - p.c); }, [](const Point& p) { return p.g * p.c; },
        [](const Point& p) { return p.g * (p.b - p.a); }}},
});
// clang-format on

Rule rule_for(Map map) {
  const auto* const rule = std::ranges::find(kRules, map, &Rule::map);
  return rule == kRules.end() ? Rule{map, {}} : *rule;
}

class Elementwise : public Op {
 public:
  explicit Elementwise(Map map) : rule_(rule_for(map)) {}

  std::string describe() const override { return std::string(facts_of(rule_.map).name); }
  Attributes attributes() const override { return {static_cast<int64_t>(rule_.map)}; }
  std::optional<Map> map() const override { return rule_.map; }
  bool passes_gradient(size_t input) const override { return rule_.derivatives.at(input) != nullptr; }

  Expr gradient(Expr node, Expr upstream, size_t input) const override {
    std::array<Expr, 3> operands;
    std::ranges::copy(node->inputs, operands.begin());
    const Shape& shape = operands.at(input).shape();
    // Summing first leaves less to negate.
    if (rule_.map == Map::subtract) upstream = sum_to(upstream, shape);
    return sum_to(rule_.derivatives.at(input)({operands[0], operands[1], operands[2], node, upstream}), shape);
  }

  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    return elementwise_sources(node, element, input, [&](Expr each, int64_t at) { return values(each).at(at); });
  }

 private:
  Rule rule_;
};

DType result_type(Map map, const std::vector<Expr>& operands) {
  const auto is_bool = [](Expr a) { return a.dtype() == DType::boolean; };
  const bool chooses = map == Map::copy || map == Map::maximum || map == Map::minimum || map == Map::select;
  const bool keeps_bools =
      chooses && std::all_of(operands.begin() + (map == Map::select ? 1 : 0), operands.end(), is_bool);
  return facts_of(map).gives_bool || keeps_bools ? DType::boolean : DType::float32;
}

Graph& graph_of(const std::vector<Operand>& operands) {
  return std::ranges::find_if(operands, [](const Operand& a) { return static_cast<bool>(a.expr()); })->expr().graph();
}

// Most nodes are element-wise, so they share their operations.
std::shared_ptr<const Op> shared_op(Map map) {
  thread_local std::map<Map, std::shared_ptr<const Op>> ops;
  std::shared_ptr<const Op>& op = ops[map];
  return op ? op : op = std::make_shared<Elementwise>(map);
}

Expr add_elementwise(Map map, std::vector<Expr> operands, Shape shape) {
  if (const Expr exact = apply_to_integers(map, operands, shape)) return exact;
  const DType dtype = result_type(map, operands);
  for (Expr& operand : operands)
    if (operand.dtype() == DType::int64) operand = to_float(operand);
  Graph& graph = operands[0].graph();
  return graph.add(shared_op(map), std::move(operands), std::move(shape), dtype);
}

// The operands go to the layout of a deferred transpose, and so does the result.
Expr apply_as_stored(const Layout& layout, Map map, std::vector<Expr> operands) {
  Shape shape;
  for (Expr& operand : operands) {
    if (operand.size() != 1) operand = layout.stored(operand);
    shape = broadcast_shapes(shape, operand.shape());
  }
  return layout.shown(add_elementwise(map, std::move(operands), std::move(shape)));
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size)
      throw InputError("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return shape;
}

Expr apply(Map map, const std::vector<Operand>& operands) {
  Graph& graph = graph_of(operands);
  std::vector<Expr> exprs;
  Shape shape;
  for (const Operand& operand : operands)
    shape = broadcast_shapes(shape, exprs.emplace_back(operand.in(graph)).shape());
  for (const Expr each : exprs)
    if (const auto deferred = Layout::of_deferred(each); deferred && each.shape() == shape)
      return apply_as_stored(*deferred, map, exprs);
  return add_elementwise(map, std::move(exprs), std::move(shape));
}

std::vector<int64_t> elementwise_sources(Expr node, int64_t element, size_t input,
                                         const std::function<double(Expr, int64_t)>& value) {
  const auto source = [&](size_t i) { return broadcast_source(node->inputs[i].shape(), node.shape(), element); };
  if (const auto map = node->op->map(); map == Map::select || map == Map::gate) {  // Only the value that was chosen.
    const double condition = value(node->inputs[0], source(0));
    const bool holds = map == Map::select ? condition != 0 : condition > 0 || !std::isfinite(value(node, element));
    if (input != (holds ? 1 : 2)) return {};
  }
  return {source(input)};
}

Expr broadcast_to(Expr a, const Shape& shape) {
  if (broadcast_shapes(a.shape(), shape) != shape)
    throw InputError("the shape {} does not broadcast to {}", to_string(a.shape()), to_string(shape));
  return a.size() == element_count(shape) ? reshape(a, shape) : add_elementwise(Map::copy, {a}, shape);
}

Expr to_bool(Expr a) { return a.dtype() == DType::boolean ? a : not_equal(a, 0); }

Expr pow(Operand base, Operand exponent) {
  Graph& graph = graph_of({base, exponent});
  const Expr a = to_float(base.in(graph));
  const Expr b = exponent.in(graph);
  // The common exponents stay on the vector kernels, and have derivatives of every order at 0.
  const double n = literal_of(b).value_or(0);
  if (n == 0.5) return sqrt(a);
  if (n == 1) return a * 1;
  if (n == 2) return square(a);
  if (n == 3) return square(a) * a;
  if (n == 4) return square(square(a));
  return apply(Map::power, {a, b});
}

}  // namespace tapdbg
