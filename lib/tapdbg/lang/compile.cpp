#include "tapdbg/lang/compile.h"

#include <limits>
#include <map>
#include <numbers>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/subscripts.h"

namespace tapdbg {
namespace {

Expr apply_operator(const std::string& symbol, Expr a, Expr b) {
  using Binary = Expr (*)(Expr, Expr);
  constexpr Binary kBoth = [](Expr p, Expr q) { return apply(Map::minimum, {to_bool(p), to_bool(q)}); };
  constexpr Binary kEither = [](Expr p, Expr q) { return apply(Map::maximum, {to_bool(p), to_bool(q)}); };
  // clang-format off
  static const std::map<std::string, Binary> operators{
      {"+", [](Expr p, Expr q) { return p + q; }},          {"-", [](Expr p, Expr q) { return p - q; }},
      {"*", [](Expr p, Expr q) { return p * q; }},          {"/", [](Expr p, Expr q) { return p / q; }},
      {"%", [](Expr p, Expr q) { return p % q; }},          {"//", [](Expr p, Expr q) { return floor(p / q); }},
      {"**", [](Expr p, Expr q) { return pow(p, q); }},     {"@", matmul},
      {"<", [](Expr p, Expr q) { return p < q; }},          {"<=", [](Expr p, Expr q) { return p <= q; }},
      {">", [](Expr p, Expr q) { return p > q; }},          {">=", [](Expr p, Expr q) { return p >= q; }},
      {"==", [](Expr p, Expr q) { return equal(p, q); }},   {"!=", [](Expr p, Expr q) { return not_equal(p, q); }},
      {"and", kBoth}, {"&", kBoth}, {"or", kEither}, {"|", kEither}};
  // clang-format on
  if (b) return operators.at(symbol)(a, b);
  return symbol == "-" ? -a : equal(a, 0);
}

class Compiler {
 public:
  Compiler(const Expression& expression, const Scope& scope, Graph& graph)
      : expression_(expression), scope_(scope), graph_(graph) {}

  Expr compile(const Syntax& syntax) {
    try {
      return compile_unmarked(syntax);
    } catch (const ExpressionError&) {
      throw;
    } catch (const InputError& error) {
      expression_.fail(syntax, error.what());
    }
  }

 private:
  using Kind = Syntax::Kind;

  Expr compile_unmarked(const Syntax& syntax) {
    // clang-format off
    switch (syntax.kind) {
      case Kind::number: return constant(graph_, syntax.number);
      case Kind::boolean: return to_bool(constant(graph_, syntax.number));
      case Kind::name: return look_up(syntax.text);
      case Kind::list: return list_tensor(graph_, compile_all(syntax.children));
      case Kind::call: return compile_call(syntax);
      case Kind::operation: return compile_operation(syntax);
      case Kind::index: return compile_index(syntax);
      default: throw InputError("expected a number or a tensor");
    }
    // clang-format on
  }

  std::vector<Expr> compile_all(const std::vector<Syntax>& items) {
    std::vector<Expr> values;
    values.reserve(items.size());
    for (const Syntax& item : items) values.push_back(compile(item));
    return values;
  }

  OriginScope origin_of(const Syntax& syntax, const std::string& op) const {
    return {graph_, op, expression_.excerpt(syntax.begin, syntax.end)};
  }

  Expr look_up(const std::string& name) const {
    if (const Expr value = scope_.find(name)) return value;
    if (name == "pi") return constant(graph_, std::numbers::pi);
    if (name == "inf" || name == "Infinity") return constant(graph_, std::numeric_limits<double>::infinity());
    if (name == "nan" || name == "NaN") return constant(graph_, std::numeric_limits<double>::quiet_NaN());
    if (scope_.find_function(name)) throw InputError("{0} is a function; call it, as in {0}(x)", name);
    throw InputError("unknown name '{}'; {}", name, scope_.suggestion(name));
  }

  Expr compile_operation(const Syntax& syntax) {
    const std::vector<Expr> operands = compile_all(syntax.children);
    const OriginScope origin = origin_of(syntax, syntax.text);
    return apply_operator(syntax.text, operands[0], operands.size() > 1 ? operands[1] : Expr());
  }

  Expr compile_index(const Syntax& syntax) {
    const auto unless_absent = [this](const Syntax& part) {
      return part.kind == Kind::none || part.kind == Kind::ellipsis ? Expr() : compile(part);
    };
    const Expr tensor = compile(syntax.children[0]);
    std::vector<Subscript> subscripts;
    for (const Syntax& part : std::span(syntax.children).subspan(1)) {
      Subscript& subscript = subscripts.emplace_back(Subscript{part.kind, {}});
      if (part.kind != Kind::slice) subscript.values[0] = unless_absent(part);
      for (size_t i = 0; part.kind == Kind::slice && i < part.children.size(); ++i)
        subscript.values.at(i) = unless_absent(part.children[i]);
    }
    const OriginScope origin = origin_of(syntax, "[]");
    return subscripted(tensor, subscripts);
  }

  Expr compile_call(const Syntax& syntax) {
    const Function* function = scope_.find_function(syntax.text);
    if (function == nullptr)
      throw InputError("unknown function '{0}' (a Python function needs --function {0}=FILE.py:{0}); {1}", syntax.text,
                       suggest(syntax.text, scope_.function_names()));
    std::vector<Call::Argument> arguments;
    for (const Syntax& child : syntax.children) {
      Call::Argument& argument = arguments.emplace_back(Call::Argument{&child, {}, {}});
      if (child.kind == Kind::list) {
        argument.items = compile_all(child.children);
      } else if (child.kind != Kind::text && child.kind != Kind::none) {
        argument.value = compile(child);
      }
    }
    const OriginScope origin = origin_of(syntax, syntax.text);
    return function->build(Call(graph_, expression_, syntax, *function, std::move(arguments)));
  }

  const Expression& expression_;
  const Scope& scope_;
  Graph& graph_;
};

}  // namespace

Expr compile(const Expression& expression, const Scope& scope, Graph& graph) {
  return Compiler(expression, scope, graph).compile(expression.root);
}

}  // namespace tapdbg
