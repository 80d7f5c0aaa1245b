#include "tapdbg/doctor/rewrite.h"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/outline.h"
#include "tapdbg/lang/prefixes.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {
namespace {

// Writes a parsed expression out again, with patterns in the place of some operations.
class ExpressionPrinter {
 public:
  std::map<const Syntax*, std::string_view> patterns;

  std::string text(const Syntax& syntax) const {
    return patterns.contains(&syntax) ? filled(patterns.at(&syntax), syntax) : as_written(syntax);
  }

 private:
  using Kind = Syntax::Kind;

  std::string filled(std::string_view pattern, const Syntax& replaced) const {
    std::string result;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        result += pattern[i];
        continue;
      }
      const bool stands_alone = (i == 0 || pattern[i - 1] == '(') && (i + 2 == pattern.size() || pattern[i + 2] != ' ');
      const char which = pattern[++i];
      if (which == 'o') {
        result += replaced.text;
      } else if (pattern.substr(i + 1).starts_with("...")) {
        result += items(std::span(replaced.children).subspan(which - '0'));
        i += 3;
      } else {
        const std::string part = which == '$' ? as_written(replaced) : text(replaced.children[which - '0']);
        result += stands_alone ? part : enclosed(part);
      }
    }
    return result;
  }

  std::string as_written(const Syntax& syntax) const {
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
    if (patterns.contains(&syntax)) return enclosed(text(syntax));
    return is_atom(syntax) ? text(syntax) : "(" + text(syntax) + ")";
  }

  static std::string enclosed(const std::string& part) {
    return is_atom(Expression::parse(part, "").root) ? part : "(" + part + ")";
  }

  std::string items(std::span<const Syntax> list) const {
    std::vector<std::string> texts;
    for (const Syntax& item : list) texts.push_back((item.keyword.empty() ? "" : item.keyword + "=") + text(item));
    return join(texts);
  }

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
  if (origin.excerpt.empty()) return nullptr;
  if (!syntax.children.empty() && expression.excerpt(syntax.begin, syntax.end) == origin.excerpt) return &syntax;
  for (const Syntax& child : syntax.children)
    if (const Syntax* found = find_operation(expression, child, origin)) return found;
  return nullptr;
}

// An operation may be in two of them: one of training, and one of `test_step`.
std::vector<WrittenExpression> written_expressions(const Config& config) {
  std::vector<WrittenExpression> all;
  for (const char* key : {"step", "loss", "model", "models", "test_step", "data.preprocess"})
    if (const std::optional<Setting> setting = setting_at(config, key)) collect_expressions(*setting, key, all);
  return all;
}

bool has_operands_of(std::string_view pattern, const Syntax& operation) {
  for (size_t at = pattern.find('$'); at != std::string_view::npos; at = pattern.find('$', at + 2))
    if (const char which = pattern[at + 1];
        which != 'o' && which != '$' && which - '0' >= std::ssize(operation.children))
      return false;
  return true;
}

}  // namespace

Remedy rewrite_operations(const Config& config, const std::vector<OperationEdit>& edits) {
  Remedy remedy;
  for (const auto& [key, whole] : edits.empty() ? std::vector<WrittenExpression>() : written_expressions(config)) {
    ExpressionPrinter printer;
    for (const auto& [origin, pattern] : edits)
      if (const Syntax* found = find_operation(whole, whole.root, origin);
          found != nullptr && has_operands_of(pattern, *found))
        printer.patterns[found] = pattern;
    if (printer.patterns.empty()) continue;
    remedy.push_back(fmt::format("{}={}{}{}", key, whole.assigned.empty() ? "" : whole.assigned + " = ",
                                 printer.text(whole.root), whole.code ? "  # " + whole.code->place() : ""));
  }
  return remedy;
}

std::optional<std::string> key_of_node(const Config& config, Expr node) {
  for (const auto& [key, whole] : written_expressions(config))
    if (find_operation(whole, whole.root, *node->origin) != nullptr) return key;
  return std::nullopt;
}

std::optional<std::string> text_of_node(const Config& config, Expr node) {
  for (const auto& [key, whole] : written_expressions(config))
    if (const Syntax* found = find_operation(whole, whole.root, *node->origin)) return ExpressionPrinter().text(*found);
  return std::nullopt;
}

}  // namespace tapdbg
