#include "tapdbg/lang/value.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

Expr stacked_items(Graph& graph, const std::vector<Value>& items) {
  std::vector<Expr> parts;
  parts.reserve(items.size());
  for (const Value& item : items) parts.push_back(item.as_tensor(graph));
  if (!std::ranges::all_of(parts, [](Expr part) { return literal_of(part).has_value(); })) return stack(parts, 0);
  return tabulate(graph, {std::ssize(parts)}, [&](int64_t i) { return *literal_of(parts[i]); });
}

}  // namespace

Value Value::of_text(std::string content) {
  Value value;
  value.kind = Kind::text;
  value.text = std::move(content);
  return value;
}

Value Value::tuple(const std::vector<Expr>& parts, std::vector<std::string> names) {
  Value value;
  value.kind = Kind::tuple;
  value.items.assign(parts.begin(), parts.end());
  value.item_names = std::move(names);
  return value;
}

Value Value::of_shape(Graph& graph, const Shape& shape) {
  std::vector<Expr> sizes;
  for (const int64_t size : shape) sizes.push_back(constant(graph, static_cast<double>(size)));
  return tuple(sizes);
}

void Value::stack_items(Graph& graph) {
  if (tensor || items.empty()) return;
  const Expr first = items[0].tensor;
  const auto fits = [&](const Value& item) { return item.tensor && item.tensor.shape() == first.shape(); };
  if (std::ranges::all_of(items, fits) && first.rank() < kMaxRank && first.size() <= kMaxElements / std::ssize(items))
    tensor = stacked_items(graph, items);
}

Expr Value::as_tensor(Graph& graph) const {
  if (tensor) return tensor;
  if (!has_items()) throw InputError("expected a number or a tensor");
  const auto differs = [&](const Value& item) {
    return item.tensor && items[0].tensor && item.tensor.shape() != items[0].tensor.shape();
  };
  if (kind == Kind::tuple && std::ranges::any_of(items, differs))
    throw InputError("this has {} results; choose one, as in [0]", items.size());
  return stacked_items(graph, items);
}

bool is_known(Expr a) { return literal_of(a) || is_constant(a); }

std::vector<double> constant_values(Expr a) {
  if (const auto number = literal_of(a)) return {*number};
  if (!is_constant(a))
    throw InputError("this must be known before the run: it may use numbers, shapes and batch_size only");
  const Tensor tensor = evaluate(a);
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.view().at(i);
  return values;
}

int64_t whole_number(double value) {
  if (value != std::floor(value) || std::abs(value) > 0x1p53)
    throw InputError("found {}, expected a whole number", value);
  return static_cast<int64_t>(value);
}

}  // namespace tapdbg
