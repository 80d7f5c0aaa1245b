#include "tapdbg/doctor/rewrite.h"

#include <fmt/core.h>
#include <algorithm>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/outline.h"
#include "tapdbg/lang/prefixes.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {
namespace {

// Writes a parsed expression out again, with one part of it replaced.
class ExpressionPrinter {
 public:
  explicit ExpressionPrinter(const Syntax* replaced = nullptr, std::string replacement = "")
      : replaced_(replaced), replacement_(std::move(replacement)) {}

  std::string text(const Syntax& syntax) const {
    if (&syntax == replaced_) return replacement_;
    const std::vector<Syntax>& parts = syntax.children;
    // clang-format off
    switch (syntax.kind) {
      case Kind::number: return fmt::format("{}", syntax.number);
      case Kind::text: return fmt::format("{0}{1}{0}", syntax.text.find('\'') == std::string::npos ? '\'' : '"', syntax.text);
      case Kind::none: return "None";
      case Kind::list: return syntax.text == "(" ? "(" + items(parts) + (parts.size() == 1 ? ",)" : ")") : "[" + items(parts) + "]";
      case Kind::call: return call(syntax);
      case Kind::operation: return operation(syntax);
      case Kind::conditional: return fmt::format("{} if {} else {}", operand(parts[0]), operand(parts[1]), operand(parts[2]));
      case Kind::attribute: return fmt::format("({}).{}", text(parts[0]), syntax.text);
      case Kind::index: return fmt::format("{}[{}{}]", operand(parts[0]), items(std::span(parts).subspan(1)), syntax.has_comma && parts.size() == 2 ? "," : "");
      case Kind::slice: return bound(parts[0]) + ":" + bound(parts[1]) + (parts[2].kind == Kind::none ? "" : ":" + bound(parts[2]));
      default: return syntax.text;
    }
    // clang-format on
  }

  std::string operand(const Syntax& syntax) const {
    const bool is_bare = &syntax == replaced_ ? is_atom(Expression::parse(replacement_, "").root) : is_atom(syntax);
    return is_bare ? text(syntax) : "(" + text(syntax) + ")";
  }

  std::string items(std::span<const Syntax> list) const {
    std::vector<std::string> texts;
    for (const Syntax& item : list) texts.push_back((item.keyword.empty() ? "" : item.keyword + "=") + text(item));
    return join(texts);
  }

 private:
  using Kind = Syntax::Kind;

  static bool is_atom(const Syntax& syntax) {
    return syntax.kind != Kind::operation && syntax.kind != Kind::conditional && syntax.number >= 0;
  }

  std::string bound(const Syntax& syntax) const { return syntax.kind == Kind::none ? "" : text(syntax); }

  std::string operation(const Syntax& syntax) const {
    const std::string last = operand(syntax.children.back());
    if (syntax.children.size() == 2) return fmt::format("{} {} {}", operand(syntax.children[0]), syntax.text, last);
    return syntax.text + (syntax.text == "not" ? " " : "") + last;
  }

  // The parser has made one call of a Keras loss's class and its object.
  std::string call(const Syntax& syntax) const {
    const std::span<const Syntax> parts = syntax.children;
    const std::optional<PrefixedName> prefixed = split_prefix(syntax.text);
    const bool is_class = prefixed && prefixed->library == "keras" && prefixed->name != lower_case(prefixed->name);
    if (!is_class) return fmt::format("{}({})", syntax.text, items(parts));
    return fmt::format("{}({})({})", syntax.text, items(parts.subspan(2)), items(parts.first(2)));
  }

  const Syntax* replaced_;
  std::string replacement_;
};

struct WrittenExpression {
  std::string key;
  Expression expression;
};

void collect_expressions(const Setting& setting, const std::string& key, std::vector<WrittenExpression>& found) {
  if (setting.is_object()) {
    for (const auto& [name, member] : setting.members())
      if (name != "code") collect_expressions(member, fmt::format("{}.{}", key, name), found);
  } else if (setting.is_list()) {
    const bool of_layers =
        key == "model" || key.ends_with(".layers") || (key.starts_with("models.") && std::ranges::count(key, '.') == 1);
    const std::vector<Setting> items = setting.items();
    for (size_t i = 0; i < items.size(); ++i)
      collect_expressions(items[i], of_layers ? fmt::format("{}.layer{}", key, i + 1) : fmt::format("{}.{}", key, i),
                          found);
  } else if (setting.is_text()) {
    for (const bool assigns : {true, false}) {
      try {
        const std::string text = setting.text();
        found.push_back({key, assigns ? Expression::parse_assignment(text, key, true) : Expression::parse(text, key)});
        return;
      } catch (const InputError&) {  // Not every text is an expression.
      }
    }
  }
}

const Syntax* find_operation(const Expression& expression, const Syntax& syntax, const Origin& origin) {
  if (!syntax.children.empty() && expression.excerpt(syntax.begin, syntax.end) == origin.excerpt) return &syntax;
  for (const Syntax& child : syntax.children)
    if (const Syntax* found = find_operation(expression, child, origin)) return found;
  return nullptr;
}

// Calls `visit` with each expression that has the node's operation: one of training, and perhaps one of `test_step`.
template <typename Visit>
void for_each_writing(const Config& config, const Origin& origin, const Visit& visit) {
  if (origin.excerpt.empty()) return;
  std::vector<WrittenExpression> all;
  for (const char* key : {"step", "loss", "model", "models", "test_step", "data.preprocess"})
    if (const std::optional<Setting> setting = setting_at(config, key)) collect_expressions(*setting, key, all);
  for (const auto& [key, expression] : all)
    if (const Syntax* found = find_operation(expression, expression.root, origin)) visit(key, expression, *found);
}

std::optional<std::string> filled_pattern(std::string_view pattern, const Syntax& operation) {
  const ExpressionPrinter printer;
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      text += pattern[i];
      continue;
    }
    const bool stands_alone = (i == 0 || pattern[i - 1] == '(') && (i + 2 == pattern.size() || pattern[i + 2] != ' ');
    const char which = pattern[++i];
    if (which == 'o') {
      text += operation.text;
      continue;
    }
    if (which != '$' && which - '0' >= std::ssize(operation.children)) return std::nullopt;
    if (pattern.substr(i + 1).starts_with("...")) {
      text += printer.items(std::span(operation.children).subspan(which - '0'));
      i += 3;
      continue;
    }
    const Syntax& part = which == '$' ? operation : operation.children[which - '0'];
    text += stands_alone ? printer.text(part) : printer.operand(part);
  }
  return text;
}

}  // namespace

Remedy rewrite_operation(const Config& config, const Origin& origin, std::string_view pattern) {
  Remedy remedy;
  for_each_writing(config, origin, [&](const std::string& key, const Expression& whole, const Syntax& operation) {
    const std::optional<std::string> replacement = filled_pattern(pattern, operation);
    if (!replacement) return;
    remedy.push_back(fmt::format("{}={}{}{}", key, whole.assigned.empty() ? "" : whole.assigned + " = ",
                                 ExpressionPrinter(&operation, *replacement).text(whole.root),
                                 whole.code ? "  # " + whole.code->place() : ""));
  });
  return remedy;
}

std::optional<std::string> key_of_node(const Config& config, Expr node) {
  std::optional<std::string> first;
  for_each_writing(config, *node->origin,
                   [&](const std::string& key, const Expression&, const Syntax&) { first = first.value_or(key); });
  return first;
}

std::optional<std::string> text_of_node(const Config& config, Expr node) {
  std::optional<std::string> text;
  for_each_writing(config, *node->origin, [&](const std::string&, const Expression&, const Syntax& operation) {
    text = ExpressionPrinter().text(operation);
  });
  return text;
}

}  // namespace tapdbg
