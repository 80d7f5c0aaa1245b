#include "tapdbg/lang/formulas.h"

#include <algorithm>
#include <memory>

#include "tapdbg/base/text.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

// The lines of one definition, without comments.
using Definition = std::vector<std::string>;

std::vector<Definition> definitions_in(std::string_view text) {
  std::vector<Definition> definitions;
  int64_t open_brackets = 0;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const std::string_view code = trim(line.substr(0, line.find('#')));
    if (code.empty()) continue;
    if (line[0] != ' ') definitions.emplace_back();
    if (open_brackets == 0) definitions.back().emplace_back();
    definitions.back().back().append(code).push_back(' ');
    for (const char c : code) open_brackets += (c == '(' || c == '[' ? 1 : 0) - (c == ')' || c == ']' ? 1 : 0);
  }
  return definitions;
}

Expression parse_builtin(const std::string& text) {
  Expression expression = Expression::parse_either(text, "a built-in function");
  expression.is_builtin = true;
  return expression;
}

const std::string& parameter_name(const Syntax& parameter) {
  return parameter.keyword.empty() ? parameter.text : parameter.keyword;
}

// It is parsed only when it is called, since few ever are.
struct Formula {
  Value apply(const Call& call, const Scope& scope) const {
    Locals locals;
    const Expression parsed = parse_builtin(signature);
    for (const Syntax& parameter : parsed.root.children) {
      const std::string& name = parameter_name(parameter);
      if (call.is_none(name)) {
        locals[name] = {};
      } else if (call.has(name) || parameter.keyword.empty()) {
        locals[name] = call.value(name);
      } else {
        locals[name] = compile_line({.root = parameter, .is_builtin = true}, {}, scope, call.graph());
      }
    }
    Value result;
    for (const std::string& text : lines) {
      const Expression line = parse_builtin(text);
      result = compile_line(line, locals, scope, call.graph());
      if (!line.assigned.empty()) locals[line.assigned] = result;
    }
    return result;
  }

  std::string signature;
  Definition lines;
};

// From "name(a, b=(1, 2))".
std::vector<std::string> parameter_names(std::string_view signature) {
  std::vector<std::string> names;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < signature.size(); ++i) {
    const char c = signature[i];
    if (depth == 1 && (c == ',' || c == ')')) {
      const std::string_view parameter = trim(signature.substr(start, i - start));
      if (!parameter.empty()) names.emplace_back(parameter.substr(0, parameter.find('=')));
    }
    depth += (c == '(' || c == '[' ? 1 : 0) - (c == ')' || c == ']' ? 1 : 0);
    if (depth == 1 && (c == '(' || c == ',')) start = i + 1;
  }
  return names;
}

void define_formula(Scope& scope, Definition lines) {
  const size_t colon = lines[0].find("):") + 1;
  std::string signature = lines[0].substr(0, colon);
  lines[0].erase(0, colon + 1);
  if (trim(lines[0]).empty()) lines.erase(lines.begin());
  const auto formula = std::make_shared<const Formula>(Formula{std::move(signature), std::move(lines)});
  const auto apply = [formula, &scope](const Call& call) { return formula->apply(call, scope); };
  scope.define_function(formula->signature.substr(0, formula->signature.find('(')),
                        {parameter_names(formula->signature), apply});
}

std::vector<std::string> listed_names(std::string_view text) {
  std::vector<std::string> names(1);
  for (const char c : text) {
    if (c == ',') names.emplace_back();
    if (c != ',' && c != ' ') names.back() += c;
  }
  return names;
}

void define_aliases(Scope& scope, const Definition& lines) {
  std::string text;
  for (const std::string& line : lines) text += line;
  const size_t equals = text.find('=');
  for (const std::string& target : listed_names(text.substr(equals + 1))) {
    const Function* function = scope.find_function(target);
    if (function == nullptr) throw InputError("the built-in function {} is used before its definition", target);
    for (std::string alias : listed_names(text.substr(0, equals))) {
      if (alias.ends_with('*')) alias.replace(alias.size() - 1, 1, target);
      scope.define_function(alias, *function);
    }
  }
}

}  // namespace

void define_formulas(Scope& scope, std::span<const EmbeddedFile> files) {
  std::vector<Definition> aliases;
  for (const EmbeddedFile& file : files) {
    for (Definition& definition : definitions_in(file.content)) {
      if (definition[0].find("):") == std::string::npos) {
        aliases.push_back(std::move(definition));
      } else {
        define_formula(scope, std::move(definition));
      }
    }
  }
  for (const Definition& definition : aliases) define_aliases(scope, definition);
}

}  // namespace tapdbg
