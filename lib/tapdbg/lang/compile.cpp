#include "tapdbg/lang/compile.h"

#include <algorithm>
#include <optional>

#include "tapdbg/graph/time_steps.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/prefixes.h"
#include "tapdbg/lang/subscripts.h"

namespace tapdbg {
namespace {

Expr floor_quotient(Expr a, Expr b) {
  return a.graph().numerics.floors_rounded_quotient() ? floor(a / b) : apply(Map::floor_divide, {a, b});
}

Expr apply_operator(const std::string& symbol, Expr a, Expr b) {
  using Binary = Expr (*)(Expr, Expr);
  constexpr Binary kBoth = [](Expr p, Expr q) { return apply(Map::minimum, {to_bool(p), to_bool(q)}); };
  constexpr Binary kEither = [](Expr p, Expr q) { return apply(Map::maximum, {to_bool(p), to_bool(q)}); };
  // clang-format off
  static const std::map<std::string, Binary> operators{
      {"+", [](Expr p, Expr q) { return p + q; }},          {"-", [](Expr p, Expr q) { return p - q; }},
      {"*", [](Expr p, Expr q) { return p * q; }},          {"/", [](Expr p, Expr q) { return p / q; }},
      {"%", [](Expr p, Expr q) { return p % q; }},          {"//", floor_quotient},
      {"**", [](Expr p, Expr q) { return pow(p, q); }},     {"@", matmul},
      {"<", [](Expr p, Expr q) { return p < q; }},          {"<=", [](Expr p, Expr q) { return p <= q; }},
      {">", [](Expr p, Expr q) { return p > q; }},          {">=", [](Expr p, Expr q) { return p >= q; }},
      {"==", [](Expr p, Expr q) { return equal(p, q); }},   {"!=", [](Expr p, Expr q) { return not_equal(p, q); }},
      {"and", kBoth}, {"&", kBoth}, {"or", kEither}, {"|", kEither}};
  // clang-format on
  return operators.at(symbol)(a, b);
}

std::optional<Value> attribute_of(const Value& value, std::string_view name, Graph& graph) {
  if (const auto item = std::ranges::find(value.item_names, name); item != value.item_names.end())
    return value.items[item - value.item_names.begin()];
  const Expr a = value.as_tensor(graph);
  if (name == "shape") return Value::of_shape(graph, a.shape());
  if (name == "ndim") return constant(graph, static_cast<double>(a.rank()));
  if (name == "size") return constant(graph, static_cast<double>(a.size()));
  if (name == "dtype") return Value::of_text(std::string(to_string(a.dtype())));
  if (name != "T") return std::nullopt;
  const Axes axes = all_axes(a);
  const Expr reversed = permute(a, Axes(axes.rbegin(), axes.rend()));
  return a.rank() == 2 && a.dtype() == DType::float32 ? reused_matrix(reversed) : reversed;
}

class Compiler {
 public:
  Compiler(const Expression& expression, const Locals& locals, const Scope& scope, Graph& graph)
      : expression_(expression), locals_(locals), scope_(scope), graph_(graph) {}

  Value value(const Syntax& syntax) {
    return marking(syntax, [&] { return unmarked_value(syntax); });
  }
  Expr tensor(const Syntax& syntax) { return tensor(syntax, value(syntax)); }

 private:
  using Kind = Syntax::Kind;

  // Gives an error the place of `syntax`, unless it has one.
  template <typename Work>
  auto marking(const Syntax& syntax, const Work& work) -> decltype(work()) {
    try {
      return work();
    } catch (const ExpressionError&) {
      throw;
    } catch (const InputError& error) {
      expression_.fail(syntax, error.what());
    }
  }

  Expr tensor(const Syntax& syntax, const Value& compiled) {
    return marking(syntax, [&] { return compiled.as_tensor(graph_); });
  }

  // Where a list is no argument, it is stacked at once.
  Value operand(const Syntax& syntax) {
    Value compiled = value(syntax);
    if (compiled.kind == Value::Kind::list) compiled.stack_items(graph_);
    return compiled;
  }

  Value unmarked_value(const Syntax& syntax) {
    // clang-format off
    switch (syntax.kind) {
      case Kind::number: return constant(graph_, syntax.number);
      case Kind::boolean: return to_bool(constant(graph_, syntax.number));
      case Kind::text: return Value::of_text(syntax.text);
      case Kind::none: return {};
      case Kind::name: return look_up(syntax.text);
      case Kind::list: return compile_list(syntax);
      case Kind::call: return compile_call(syntax);
      case Kind::operation: return compile_operation(syntax);
      case Kind::conditional: return compile_conditional(syntax);
      case Kind::attribute: return compile_attribute(syntax);
      case Kind::index: return compile_index(syntax);
      default: throw InputError("expected a number or a tensor");
    }
    // clang-format on
  }

  // The nodes of a formula belong to the call that the user wrote.
  OriginScope origin_of(const Syntax& syntax, const std::string& op) const {
    if (expression_.is_builtin) return {graph_, graph_.origin().op, graph_.origin().excerpt};
    return {graph_, op, expression_.excerpt(syntax.begin, syntax.end)};
  }

  std::optional<Value> find(const std::string& name) const {
    if (const auto local = locals_.find(name); local != locals_.end()) return local->second;
    if (const Expr named = scope_.find(name)) return named;
    if (std::optional<Value> known = named_constant(graph_, name)) return known;
    const size_t dot = name.rfind('.');
    if (dot == std::string::npos || std::ranges::count(name, '.') > kMaxExpressionDepth) return std::nullopt;
    const std::optional<Value> owner = find(name.substr(0, dot));
    return owner ? attribute_of(*owner, std::string_view(name).substr(dot + 1), graph_) : std::nullopt;
  }

  Value look_up(const std::string& name) const {
    if (std::optional<Value> found = find(name)) return std::move(*found);
    const bool is_function = resolve_function(scope_, name) != nullptr;
    throw InputError("unknown name '{:.200}'{}; {}", name,
                     is_function ? fmt::format(" ({0} is a function; call it, as in {0}(x))", name) : "",
                     scope_.suggestion(name));
  }

  Value compile_attribute(const Syntax& syntax) {
    const Value owner = operand(syntax.children[0]);
    const OriginScope origin = origin_of(syntax, syntax.text);
    if (std::optional<Value> found = attribute_of(owner, syntax.text, graph_)) return std::move(*found);
    throw InputError("a tensor has no attribute '{:.200}'; it has shape, ndim, size, dtype and T", syntax.text);
  }

  Value compile_list(const Syntax& syntax) {
    Value list;
    list.kind = Value::Kind::list;
    for (const Syntax& child : syntax.children) list.items.emplace_back(value(child)).stack_items(graph_);
    return list;
  }

  Expr truth(bool holds) { return to_bool(constant(graph_, holds ? 1 : 0)); }

  Value compile_operation(const Syntax& syntax) {
    const std::string& symbol = syntax.text;
    Value a = operand(syntax.children[0]);
    if (syntax.children.size() == 1) {
      const Expr only = tensor(syntax.children[0], a);
      const OriginScope origin = origin_of(syntax, symbol);
      return symbol == "-" ? -only : equal(only, 0);
    }
    const Value b = operand(syntax.children[1]);
    const auto either_is = [&](Value::Kind kind) { return a.kind == kind || b.kind == kind; };
    if (symbol == "is" || symbol == "is not") {
      if (b.kind != Value::Kind::none) throw InputError("`is` compares with None only; use ==");
      return truth((a.kind == b.kind) == (symbol == "is"));
    }
    if (either_is(Value::Kind::text) && (symbol == "==" || symbol == "!="))
      return truth((a.kind == b.kind && a.text == b.text) == (symbol == "=="));
    if (symbol == "+" && either_is(Value::Kind::tuple) && a.has_items() && b.has_items()) {
      Value joined = Value::tuple({});
      joined.items = std::move(a.items);
      joined.items.insert(joined.items.end(), b.items.begin(), b.items.end());
      return joined;
    }
    const Expr left = tensor(syntax.children[0], a);
    const Expr right = tensor(syntax.children[1], b);
    const OriginScope origin = origin_of(syntax, symbol);
    return apply_operator(symbol, left, right);
  }

  // If the condition is known, the other branch is not compiled, and need not make sense.
  Value compile_conditional(const Syntax& syntax) {
    const Expr condition = tensor(syntax.children[1]);
    if (condition.size() != 1)
      throw InputError("`if` takes one truth value, not the shape {}; use where(condition, a, b)",
                       to_string(condition.shape()));
    if (is_known(condition)) return value(syntax.children[constant_values(condition)[0] != 0 ? 0 : 2]);
    const Expr chosen = tensor(syntax.children[0]);
    const Expr otherwise = tensor(syntax.children[2]);
    const OriginScope origin = origin_of(syntax, "if");
    return where(reshape(condition, {}), chosen, otherwise);
  }

  Subscript compile_subscript(const Syntax& part) {
    const auto unless_none = [this](const Syntax& bound) {
      const Value compiled = value(bound);
      return compiled.kind == Value::Kind::none ? Expr() : tensor(bound, compiled);
    };
    if (part.kind == Kind::ellipsis) return {Subscript::Kind::ellipsis, {}};
    if (part.kind == Kind::slice) {
      Subscript slice{Subscript::Kind::slice, {}};
      std::ranges::transform(part.children, slice.values.begin(), unless_none);
      return slice;
    }
    const Expr index = unless_none(part);
    return {index ? Subscript::Kind::index : Subscript::Kind::new_axis, {index}};
  }

  static bool names_columns(const Syntax& part) {
    return part.kind == Kind::text ||
           (part.kind == Kind::list && !part.children.empty() && part.children[0].kind == Kind::text);
  }

  Expr compile_columns(const Syntax& table, const Value& compiled, const Syntax& part) {
    const Name* name = table.kind == Kind::name && !locals_.contains(table.text) ? scope_.facts(table.text) : nullptr;
    const Shape& shape = tensor(table, compiled).shape();
    if (name == nullptr || !name->columns || shape.empty() || shape.back() != std::ssize(*name->columns))
      throw InputError(
          "only a table's inputs, targets and predictions have named columns, and only until data.preprocess "
          "rearranges them; give a position, as in [..., 0]");
    return marking(part, [&] { return column_index(value(part), *name->columns, graph_); });
  }

  Value compile_index(const Syntax& syntax) {
    const Value owner = operand(syntax.children[0]);
    std::span<const Syntax> parts = std::span(syntax.children).subspan(1);
    // a[(0, 1)] is a[0, 1].
    if (!syntax.has_comma && parts[0].kind == Kind::list && parts[0].text == "(" &&
        !graph_.numerics.indexes_each_axis_alone())
      parts = parts[0].children;
    std::vector<Subscript> subscripts;
    const bool by_name = !parts.empty() && names_columns(parts.back());
    for (const Syntax& part : parts.first(parts.size() - (by_name ? 1 : 0)))
      subscripts.push_back(compile_subscript(part));
    if (by_name) {
      if (std::ranges::count(subscripts, Subscript::Kind::ellipsis, &Subscript::kind) == 0 &&
          std::ssize(subscripts) + 1 != owner.as_tensor(graph_).rank())
        subscripts.push_back({Subscript::Kind::ellipsis, {}});
      subscripts.push_back({Subscript::Kind::index, {compile_columns(syntax.children[0], owner, parts.back())}});
    }
    const OriginScope origin = origin_of(syntax, "[]");
    return subscripted(owner, subscripts, graph_);
  }

  Value compile_call(const Syntax& syntax) {
    const std::string& text = syntax.text;
    const Function* function = resolve_function(scope_, text);
    const std::string name = text.substr(text.rfind('.') + 1);
    if (function == nullptr)
      throw InputError(
          "unknown function '{0:.200}' (a Python function needs --function {1:.200}=FILE.py:{1:.200}); {2}", text, name,
          suggest_function(scope_, text));
    std::vector<Call::Argument> arguments;
    arguments.reserve(syntax.children.size());
    for (const Syntax& child : syntax.children) arguments.push_back({&child, value(child), ""});
    const OriginScope origin = origin_of(syntax, name);
    return function->build(Call(graph_, expression_, syntax, *function, std::move(arguments)));
  }

  const Expression& expression_;
  const Locals& locals_;
  const Scope& scope_;
  Graph& graph_;
};

}  // namespace

Expr compile(const Expression& expression, const Scope& scope, Graph& graph) {
  const Locals none;
  const OriginScope line(graph, expression.code);
  return Compiler(expression, none, scope, graph).tensor(expression.root);
}

Value compile_line(const Expression& expression, const Locals& locals, const Scope& scope, Graph& graph) {
  return Compiler(expression, locals, scope, graph).value(expression.root);
}

}  // namespace tapdbg
