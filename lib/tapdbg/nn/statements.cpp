#include "tapdbg/nn/statements.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/nn/model.h"

namespace tapdbg {
namespace {

constexpr std::string_view kNamesSchema = R"({"type":["string","array"],"items":{"type":"string"}})";

std::vector<std::string> texts_of(const Setting& setting) {
  std::vector<std::string> texts;
  for (const Setting& item : setting.one_or_more()) texts.push_back(item.text());
  return texts;
}

Minimize read_minimize(Options& options) {
  Minimize minimize{options.key(), options.text("minimize", std::nullopt)};
  minimize.models = texts_of(options.required("model", kNamesSchema, R"("critic")"));
  minimize.optimizer = optimizers().read(options, "optimizer", "rmsprop");
  minimize.every = options.integer("every", 1, 1);
  return minimize;
}

// The option `name`, which stands on the statement's line unless it has a comment of its own.
Expression read_value(const Setting& setting, const std::optional<Code>& code) {
  Expression value =
      Expression::parse(setting.is_number() ? fmt::format("{}", setting.number()) : setting.text(), setting.key());
  if (!value.code) value.code = code;
  return value;
}

Expression read_value(Options& options) {
  const std::optional<Code> code = read_code(options);
  const auto value = options.optional("value", R"({"type":["string","number"]})");
  return value ? read_value(*value, code) : Expression();
}

Statement read_named_value(Options& options) {
  const std::string name = options.text("name", std::nullopt);
  const bool is_output = options.optional_choice("role", {"activation", "value"}) == "activation";
  Expression value = read_value(options);
  value.assigned = name;
  return is_output ? Statement(ModuleOutput{value}) : value;
}

Change read_change(Options& options) {
  std::string variable = options.text("assign", std::nullopt);
  return {std::move(variable), read_value(options)};
}

Backward read_backward(Options& options) {
  Backward backward{options.key(), options.text("backward", std::nullopt), {"**"}};
  if (const auto weights = options.optional("weights", kNamesSchema)) backward.weights = texts_of(*weights);
  backward.accumulate = options.flag("accumulate", false);
  backward.code = read_code(options);
  return backward;
}

Optimize read_optimize(Options& options) {
  Optimize optimize{options.key(), texts_of(options.required("optimize", kNamesSchema, R"("**")"))};
  optimize.name = options.text("optimizer", "");
  optimize.code = read_code(options);
  if (const auto given = options.optional("gradients", R"({"type":"object","additionalProperties":{"type":"string"}})"))
    for (const auto& [weight, value] : given->members())
      optimize.gradients.emplace_back(weight, read_value(value, optimize.code));
  if (const auto scale = options.optional("scale", R"({"type":["string","number"]})"))
    optimize.scale = read_value(*scale, optimize.code);
  return optimize;
}

const Optimizer& find_optimizer(const Optimize& statement, const StatementContext& context) {
  if (const auto found = context.optimizers.find(statement.name); found != context.optimizers.end())
    return found->second;
  if (statement.name.empty())
    throw InputError(R"({}: needs the config's `optimizer`; add it, as in "optimizer": "adam")", statement.key);
  std::vector<std::string> known;
  for (const auto& [name, optimizer] : context.optimizers)
    if (!name.empty()) known.push_back(name);
  throw InputError("{}: `optimizers` has no '{}'; {}", statement.key, statement.name, suggest(statement.name, known));
}

template <typename Read>
auto read_whole(const Setting& item, Read read) {
  Options options(item);
  auto statement = read(options);
  options.finish();
  return statement;
}

Statement read_statement(const Setting& item, const Setting& list, const StatementContext& context) {
  if (item.is_text()) return Expression::parse_assignment(item.text(), item.key(), /*dotted=*/true);
  if (!item.is_object()) item.reject(R"(an assignment in quotes, or {"minimize": ...})");
  if (item.has("backward")) return read_whole(item, read_backward);
  if (item.has("optimize")) {
    Optimize optimize = read_whole(item, read_optimize);
    optimize.optimizer = find_optimizer(optimize, context);
    return optimize;
  }
  if (item.has("type")) {
    Layer layer = read_layer(item);
    if (layer.inputs.empty() || !is_dotted_name(layer.name))
      throw InputError("{}: a layer in a step needs a `name` and an `input`", item.key());
    return layer;
  }
  if (item.has("assign") && item.has("value")) return read_whole(item, read_change);
  if (item.has("value")) {
    const std::optional<Setting> name = item.member("name");
    if (name && !is_dotted_name(name->text())) name->reject("a name of letters, digits, underscores and dots");
    return read_whole(item, read_named_value);
  }
  if (item.has("assign") || item.has("name")) item.reject("a statement with a `value`");
  const std::optional<Setting> loss = item.member("minimize");
  const Setting named = loss ? item.with_key(list.key_of(loss->text())) : item;
  Minimize minimize = read_whole(named, read_minimize);
  for (const std::string& model : minimize.models)
    if (std::ranges::count(context.models, model) == 0)
      throw InputError("{}: unknown model '{}'; {}", named.key_of("model"), model, suggest(model, context.models));
  return minimize;
}

}  // namespace

std::vector<Statement> read_statements(const Setting& list, const StatementContext& context) {
  std::vector<Statement> statements;
  for (const Setting& item : list.items()) statements.push_back(read_statement(item, list, context));
  return statements;
}

std::string statement_schema() {
  return fmt::format(R"({{"anyOf":[{{"type":"string"}},{},{},{},{},{},{{"allOf":[{}],"required":["type","name"]}}]}})",
                     Options::describe(read_minimize), Options::describe(read_backward),
                     Options::describe(read_optimize), Options::describe(read_change),
                     Options::describe(read_named_value), layers().reference());
}

}  // namespace tapdbg
