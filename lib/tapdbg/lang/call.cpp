#include "tapdbg/lang/call.h"

#include <algorithm>
#include <cctype>

#include "tapdbg/base/text.h"

namespace tapdbg {

Call::Call(Graph& graph, const Expression& expression, const Syntax& syntax, const Function& function,
           std::vector<Argument> arguments)
    : graph_(graph), expression_(expression), syntax_(syntax) {
  for (Argument& argument : arguments) {
    argument.parameter = parameter_for(*argument.syntax, function);
    arguments_.push_back(std::move(argument));
  }
  // Lists are stacked here, so that the order in which a function asks for its arguments cannot matter.
  for (size_t i = arguments_.size(); i-- > 0;) arguments_[i].value.stack_items(graph);
}

std::string Call::parameter_for(const Syntax& argument, const Function& function) const {
  const std::vector<std::string>& parameters = function.parameters;
  const auto position = [&](std::string_view name) -> size_t {
    return std::ranges::find(parameters, name) - parameters.begin();
  };
  const auto signature = [&] { return fmt::format("{}({})", syntax_.text, join(parameters)); };
  const std::string& keyword = argument.keyword;
  if (keyword.empty()) {
    if (!arguments_.empty() && !arguments_.back().syntax->keyword.empty())
      expression_.fail(argument, "an argument without a name cannot follow one that has a name");
    const size_t index = std::min(arguments_.size(), position("..."));
    if (index >= position("**")) expression_.fail(argument, "too many arguments for " + signature());
    return parameters[index];
  }
  // TensorFlow's functions all take a `name`, which changes nothing.
  const bool is_label = keyword == "name" && argument.kind == Syntax::Kind::text && syntax_.text.starts_with("tf.");
  if (std::min(position(keyword), position("**")) == parameters.size() && !is_label)
    expression_.fail(argument, fmt::format("there is no '{}' in {}", keyword, signature()));
  if (has(keyword)) expression_.fail(argument, fmt::format("'{}' is given twice", keyword));
  return keyword;
}

bool Call::is_none(std::string_view name) const {
  return !has(name) && std::ranges::count(arguments_, name, &Argument::parameter) > 0;
}

const Call::Argument* Call::find(std::string_view name) const {
  for (const Argument& argument : arguments_)
    if (argument.parameter == name && argument.value.kind != Value::Kind::none) return &argument;
  return nullptr;
}

const Call::Argument& Call::require(std::string_view name) const {
  const Argument* argument = find(name);
  if (argument == nullptr) expression_.fail(syntax_, fmt::format("{} needs its argument '{}'", syntax_.text, name));
  return *argument;
}

Expr Call::tensor_of(const Argument& argument) const {
  if (!argument.value.tensor && !argument.value.has_items())
    expression_.fail(*argument.syntax, "expected a number or a tensor");
  return argument.value.as_tensor(graph_);
}

Expr Call::tensor(std::string_view name) const { return tensor_of(require(name)); }
Expr Call::tensor(std::string_view name, double fallback) const {
  return has(name) ? tensor(name) : constant(graph_, fallback);
}

std::vector<Expr> Call::tensors(std::string_view name) const {
  const Argument& argument = require(name);
  if (!argument.value.has_items()) expression_.fail(*argument.syntax, "expected a list, as in [a, b]");
  std::vector<Expr> values;
  values.reserve(argument.value.items.size());
  for (const Value& item : argument.value.items) values.push_back(item.as_tensor(graph_));
  return values;
}

std::vector<Expr> Call::rest() const {
  std::vector<Expr> values;
  for (const Argument& argument : arguments_)
    if (argument.parameter == "...") values.push_back(tensor_of(argument));
  return values;
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Expr given = tensor(name);
  if (given.rank() != 0) expression_.fail(*require(name).syntax, fmt::format("'{}' takes one number", name));
  return constant_values(given)[0];
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : whole_number(number(name));
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> values;
  for (const Expr item : value(name).has_items() ? tensors(name) : std::vector{tensor(name)})
    for (const double element : constant_values(item)) values.push_back(whole_number(element));
  return values;
}

bool Call::flag(std::string_view name, bool fallback) const { return number(name, fallback ? 1 : 0) != 0; }

std::string Call::text(std::string_view name) const {
  const Argument& argument = require(name);
  if (argument.value.kind != Value::Kind::text) expression_.fail(*argument.syntax, "expected text in quotes");
  return argument.value.text;
}

size_t Call::choice(std::string_view name, const std::vector<std::string>& choices) const {
  if (!has(name)) return 0;
  std::string given = text(name);
  for (char& c : given) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const size_t position = std::ranges::find(choices, given) - choices.begin();
  if (position == choices.size())
    expression_.fail(*require(name).syntax, fmt::format("found '{:.40}', expected one of {}", given, join(choices)));
  return position;
}

std::string Call::json(std::string_view name) const {
  const Argument& argument = require(name);
  if (argument.value.kind == Value::Kind::text) return '"' + argument.value.text + '"';
  const Expr given = tensor(name);
  if (given.rank() == 0)
    return given.dtype() == DType::boolean ? fmt::format("{}", flag(name)) : fmt::format("{}", number(name));
  std::vector<std::string> numbers;
  for (const double element : constant_values(given)) numbers.push_back(fmt::format("{}", element));
  return '[' + join(numbers) + ']';
}

}  // namespace tapdbg
