#include "tapdbg/lang/call.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {

Expr list_tensor(Graph& graph, const std::vector<Expr>& items) {
  if (!std::ranges::all_of(items, [](Expr item) { return literal_of(item).has_value(); })) return stack(items, 0);
  Tensor numbers(Shape{std::ssize(items)});
  std::ranges::transform(items, numbers.floats().begin(),
                         [](Expr item) { return static_cast<float>(*literal_of(item)); });
  return constant(graph, std::move(numbers));
}

std::vector<double> constant_values(Expr a) {
  if (const auto number = literal_of(a)) return {*number};
  if (!is_constant(a)) throw InputError("this must be known before the run: it may use numbers and batch_size only");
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

Call::Call(Graph& graph, const Expression& expression, const Syntax& syntax, const Function& function,
           std::vector<Argument> arguments)
    : graph_(graph), expression_(expression), syntax_(syntax) {
  const std::vector<std::string>& parameters = function.parameters;
  const std::string signature = fmt::format("{}({})", syntax.text, join(parameters));
  bool after_keyword = false;
  for (Argument& argument : arguments) {
    const Syntax& at = *argument.syntax;
    std::string name = at.keyword;
    if (name.empty()) {
      if (after_keyword) expression.fail(at, "an argument without a name cannot follow one that has a name");
      if (arguments_.size() >= parameters.size() && parameters.back() != "...")
        expression.fail(at, "too many arguments for " + signature);
      name = parameters[std::min(arguments_.size(), parameters.size() - 1)];
    } else {
      after_keyword = true;
      if (std::ranges::find(parameters, name) == parameters.end())
        expression.fail(at, fmt::format("there is no '{}' in {}", name, signature));
      if (has(name)) expression.fail(at, fmt::format("'{}' is given twice", name));
    }
    arguments_.emplace_back(std::move(name), std::move(argument));
  }
  // Lists are stacked here, so that the order in which a function asks for its arguments cannot matter.
  for (auto entry = arguments_.rbegin(); entry != arguments_.rend(); ++entry) {
    Argument& argument = entry->second;
    const auto fits = [&](Expr item) {
      return item && item.rank() < kMaxRank && item.shape() == argument.items[0].shape();
    };
    const int64_t count = std::ssize(argument.items);
    if (count > 0 && std::ranges::all_of(argument.items, fits) && argument.items[0].size() <= kMaxElements / count)
      argument.value = list_tensor(graph, argument.items);
  }
}

bool Call::is_none(std::string_view name) const {
  return !has(name) && std::ranges::count(arguments_, name, [](const auto& entry) { return entry.first; }) > 0;
}

const Call::Argument* Call::find(std::string_view name) const {
  for (const auto& [parameter, argument] : arguments_)
    if (parameter == name && argument.syntax->kind != Syntax::Kind::none) return &argument;
  return nullptr;
}

const Call::Argument& Call::require(std::string_view name) const {
  const Argument* argument = find(name);
  if (argument == nullptr) expression_.fail(syntax_, fmt::format("{} needs its argument '{}'", syntax_.text, name));
  return *argument;
}

Expr Call::tensor_of(const Argument& argument) const {
  if (!argument.value && argument.syntax->kind == Syntax::Kind::list) return list_tensor(graph_, argument.items);
  if (!argument.value) expression_.fail(*argument.syntax, "expected a number or a tensor");
  return argument.value;
}

Expr Call::tensor(std::string_view name) const { return tensor_of(require(name)); }
Expr Call::tensor(std::string_view name, double fallback) const {
  return has(name) ? tensor(name) : constant(graph_, fallback);
}

std::vector<Expr> Call::tensors(std::string_view name) const {
  const Argument& argument = require(name);
  if (argument.syntax->kind != Syntax::Kind::list) expression_.fail(*argument.syntax, "expected a list, as in [a, b]");
  return argument.items;
}

std::vector<Expr> Call::rest() const {
  std::vector<Expr> values;
  for (const auto& [parameter, argument] : arguments_)
    if (parameter == "...") values.push_back(tensor_of(argument));
  return values;
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Expr value = tensor(name);
  if (value.rank() != 0) expression_.fail(*require(name).syntax, fmt::format("'{}' takes one number", name));
  return constant_values(value)[0];
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : whole_number(number(name));
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  const Argument& argument = require(name);
  std::vector<int64_t> values;
  for (const Expr item : argument.syntax->kind == Syntax::Kind::list ? argument.items : std::vector{tensor(name)})
    for (const double value : constant_values(item)) values.push_back(whole_number(value));
  return values;
}

bool Call::flag(std::string_view name, bool fallback) const { return number(name, fallback ? 1 : 0) != 0; }

std::string Call::text(std::string_view name) const {
  const Syntax& syntax = *require(name).syntax;
  if (syntax.kind != Syntax::Kind::text) expression_.fail(syntax, "expected text in quotes");
  return syntax.text;
}

std::string Call::json(std::string_view name) const {
  const Syntax& syntax = *require(name).syntax;
  if (syntax.kind == Syntax::Kind::text) return '"' + syntax.text + '"';
  return syntax.kind == Syntax::Kind::boolean ? fmt::format("{}", flag(name)) : fmt::format("{}", number(name));
}

}  // namespace tapdbg
