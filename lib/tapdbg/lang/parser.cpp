#include <algorithm>
#include <array>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/lang/prefixes.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/lang/tokens.h"

namespace tapdbg {
namespace {

using SyntaxKind = Syntax::Kind;

// Python's order, loosest first.
enum Precedence { kNone, kOr, kAnd, kNot, kComparison, kBitOr, kBitAnd, kSum, kProduct, kSign, kPower };

Precedence infix_precedence(const Token& token) {
  // clang-format off
  constexpr auto kOperators = std::to_array<std::pair<std::string_view, Precedence>>({
      {"or", kOr}, {"and", kAnd},
      {"<", kComparison}, {"<=", kComparison}, {">", kComparison}, {">=", kComparison}, {"==", kComparison},
      {"!=", kComparison}, {"is", kComparison},
      {"|", kBitOr}, {"&", kBitAnd}, {"+", kSum}, {"-", kSum},
      {"*", kProduct}, {"/", kProduct}, {"//", kProduct}, {"%", kProduct}, {"@", kProduct}, {"**", kPower}});
  // clang-format on
  for (const auto& [symbol, precedence] : kOperators)
    if (symbol == token.text) return precedence;
  return kNone;
}

// The methods of NumPy's arrays that mean the same as the function of their name.
bool is_method(std::string_view name) {
  constexpr std::array kMethods{"all",     "any",   "argmax",  "argmin", "argsort", "astype",   "clip",      "cumprod",
                                "cumsum",  "dot",   "flatten", "max",    "mean",    "min",      "prod",      "ravel",
                                "reshape", "round", "squeeze", "std",    "sum",     "swapaxes", "transpose", "var"};
  return std::ranges::find(kMethods, name) != kMethods.end();
}

bool is_keras_class(std::string_view text) {
  const std::optional<PrefixedName> prefixed = split_prefix(text);
  return prefixed && prefixed->library == "keras" && !prefixed->name.empty() && prefixed->name[0] >= 'A' &&
         prefixed->name[0] <= 'Z';
}

enum class Form : uint8_t { expression, assignment, dotted_assignment, either };

class Parser {
 public:
  explicit Parser(Expression& expression) : expression_(expression), tokens_(tokenize(expression)) {}

  void parse(Form form) {
    const bool bare_print = peek().text == "print" && tokens_[next_ + 1].text == "(";
    if (((form == Form::assignment || form == Form::dotted_assignment) && !bare_print) ||
        (form == Form::either && at_keyword())) {
      const size_t checked = form == Form::dotted_assignment ? peek().text.find('.') : std::string::npos;
      if (!at_keyword() || !is_identifier(peek().text.substr(0, checked)))
        unexpected("an assignment, as in name = expression");
      expression_.assigned = take().text;
      take();
    }
    expression_.root = parse_expression();
    if (peek().kind != Token::Kind::end)
      unexpected(peek().text == "=" ? "an operator; a comparison is written ==" : "an operator");
  }

 private:
  const Token& peek() const { return tokens_[next_]; }
  const Token& take() { return tokens_[next_++]; }
  bool accept(std::string_view symbol) { return peek().text == symbol && ++next_ > 0; }
  bool at_keyword() const { return peek().kind == Token::Kind::name && tokens_[next_ + 1].text == "="; }

  [[noreturn]] void unexpected(std::string_view expected) const {
    const std::string found = peek().kind == Token::Kind::end ? "the end" : fmt::format("'{}'", peek().text);
    expression_.fail(peek().begin, peek().begin + peek().text.size(),
                     fmt::format("found {}, expected {}", found, expected));
  }

  static Syntax leaf(SyntaxKind kind, const Token& token) {
    return {
        .kind = kind, .text = std::string(token.text), .begin = token.begin, .end = token.begin + token.text.size()};
  }

  void check_depth(int depth) const {
    if (depth > kMaxExpressionDepth)
      expression_.fail(peek().begin, peek().begin + 1,
                       fmt::format("nested more deeply than the limit of {} levels", kMaxExpressionDepth));
  }

  void adopt(Syntax& parent, Syntax child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    check_depth(parent.depth);
    parent.children.push_back(std::move(child));
  }

  Syntax operation(const Token& token, Syntax left, Syntax right) const {
    Syntax node = leaf(SyntaxKind::operation, token);
    adopt(node, std::move(left));
    adopt(node, std::move(right));
    return node;
  }

  Syntax parse_expression() {
    Syntax chosen = parse_above(kNone);
    if (peek().text != "if") return chosen;
    check_depth(++nesting_);
    Syntax node = leaf(SyntaxKind::conditional, take());
    adopt(node, std::move(chosen));
    adopt(node, parse_above(kNone));
    if (!accept("else")) unexpected("else");
    adopt(node, parse_expression());
    --nesting_;
    return node;
  }

  Syntax parse_above(int loosest) {
    check_depth(++nesting_);
    Syntax left = parse_prefixed();
    std::optional<Syntax> compared;  // In a < b < c, the b.
    for (Precedence precedence; (precedence = infix_precedence(peek())) > loosest;) {
      Token token = take();
      if (token.text == "is" && accept("not")) token.text = "is not";
      Syntax right = parse_above(precedence == kPower ? kProduct : precedence);
      std::optional<Syntax> middle = std::exchange(compared, std::nullopt);
      if (precedence == kComparison && infix_precedence(peek()) == kComparison) compared = repeated(right);
      if (middle) {
        left = operation({Token::Kind::symbol, "and", token.begin}, std::move(left),
                         operation(token, std::move(*middle), std::move(right)));
      } else {
        left = operation(token, std::move(left), std::move(right));
      }
    }
    --nesting_;
    return left;
  }

  // Chains within chains would double the tree at each level.
  Syntax repeated(const Syntax& middle) const {
    constexpr int kDeepestRepeated = 16;
    if (middle.depth > kDeepestRepeated)
      expression_.fail(middle, "too involved for a chain of comparisons; join two with `and`");
    return middle;
  }

  Syntax parse_prefixed() {
    const Token& token = peek();
    if (!accept("-") && !accept("+") && !accept("~") && !accept("not")) return parse_suffixes(parse_atom());
    Syntax operand = parse_above(token.text == "not" ? kNot : kSign);
    if (token.text == "+") return operand;
    if (token.text == "-" && operand.kind == SyntaxKind::number) {
      operand.number = -operand.number;
      return operand;
    }
    Syntax node = leaf(SyntaxKind::operation, token);
    adopt(node, std::move(operand));
    return node;
  }

  // Returns whether there was a comma.
  template <typename ParseItem>
  bool parse_items(Syntax& parent, std::string_view close, const ParseItem& parse_item) {
    bool comma = false;
    while (!accept(close)) {
      adopt(parent, parse_item());
      if (peek().text != close && !accept(",")) unexpected(fmt::format("',' or '{}'", close));
      comma = comma || tokens_[next_ - 1].text == ",";
    }
    return comma;
  }

  Syntax parse_suffixes(Syntax owner) {
    while (peek().text == "[" || peek().text == ".")
      owner = accept(".") ? parse_attributes(std::move(owner)) : parse_index(std::move(owner));
    return owner;
  }

  Syntax parse_index(Syntax tensor) {
    Syntax node = leaf(SyntaxKind::index, take());
    adopt(node, std::move(tensor));
    if (peek().text == "]") unexpected("an index or a slice");
    node.has_comma = parse_items(node, "]", [this] { return parse_subscript(); });
    node.end = tokens_[next_ - 1].begin + 1;
    return node;
  }

  // One token may hold several, as in (a @ b).T.shape.
  Syntax parse_attributes(Syntax owner) {
    if (peek().kind != Token::Kind::name) unexpected("an attribute or a method");
    for (Token rest = take();;) {
      const Token word{rest.kind, rest.text.substr(0, rest.text.find('.')), rest.begin};
      const bool last = word.text == rest.text;
      if (last && peek().text == "(") return parse_method(std::move(owner), word);
      Syntax node = leaf(SyntaxKind::attribute, word);
      adopt(node, std::move(owner));
      if (last) return node;
      owner = std::move(node);
      rest = {rest.kind, rest.text.substr(word.text.size() + 1), rest.begin + word.text.size() + 1};
    }
  }

  // a.sum(0) is np.sum(a, 0).
  Syntax parse_method(Syntax owner, const Token& name) {
    Syntax node = leaf(SyntaxKind::call, name);
    if (!is_method(name.text)) expression_.fail(node, "a tensor has no such method; call a function on it");
    node.text.insert(0, "np.");
    adopt(node, std::move(owner));
    Syntax arguments = leaf(SyntaxKind::list, take());
    parse_items(arguments, ")", [this] { return parse_argument(); });
    if ((name.text == "reshape" || name.text == "transpose") && arguments.children.size() > 1) {
      adopt(node, std::move(arguments));  // a.reshape(2, 3)
    } else {
      for (Syntax& argument : arguments.children) adopt(node, std::move(argument));
    }
    return node;
  }

  Syntax parse_subscript() {
    if (peek().text == "...") return leaf(SyntaxKind::ellipsis, take());
    Syntax slice = leaf(SyntaxKind::slice, peek());
    do {
      const bool omitted =
          peek().text == ":" || (!slice.children.empty() && (peek().text == "," || peek().text == "]"));
      adopt(slice, omitted ? Syntax{} : parse_expression());
    } while (slice.children.size() < 3 && accept(":"));
    if (slice.children.size() == 1) return std::move(slice.children[0]);
    slice.children.resize(3);
    return slice;
  }

  Syntax parse_argument() {
    const std::string_view keyword = at_keyword() ? take().text : "";
    if (!keyword.empty()) take();
    Syntax argument = parse_expression();
    argument.keyword = keyword;
    return argument;
  }

  Syntax parse_number() {
    Syntax node = leaf(SyntaxKind::number, take());
    std::string digits = node.text;
    std::erase(digits, '_');
    const std::optional<double> number = parse_real(digits);
    if (!number) expression_.fail(node, fmt::format("'{}' is not a number", node.text));
    node.number = *number;
    return node;
  }

  Syntax parse_word() {
    Syntax node = leaf(SyntaxKind::name, take());
    if (node.text == "None") {
      node.kind = SyntaxKind::none;
    } else if (node.text == "True" || node.text == "true" || node.text == "False" || node.text == "false") {
      node.kind = SyntaxKind::boolean;
      node.number = node.text.size() == 4 ? 1 : 0;
    } else if (peek().text == "(") {
      const size_t dot = node.text.rfind('.');
      if (dot != std::string::npos && is_method(node.text.substr(dot + 1)) && !split_prefix(node.text)) {
        const Token method{Token::Kind::name, tokens_[next_ - 1].text.substr(dot + 1), node.begin + dot + 1};
        node.text.resize(dot);
        node.end = node.begin + dot;
        return parse_method(std::move(node), method);
      }
      take();
      node.kind = SyntaxKind::call;
      parse_items(node, ")", [this] { return parse_argument(); });
      if (is_keras_class(node.text)) parse_object_call(node);
    }
    return node;
  }

  // keras.losses.Huber(delta=2)(a, b) is one call, of keras.losses.Huber(a, b, delta=2).
  void parse_object_call(Syntax& call) {
    std::vector<Syntax> options = std::exchange(call.children, {});
    if (!accept("(")) unexpected("a call of the object, as in (y_true, y_pred)");
    parse_items(call, ")", [this] { return parse_argument(); });
    if (call.children.size() != 2) expression_.fail(call, "expected a call with two arguments, y_true and y_pred");
    for (Syntax& option : options) {
      if (option.keyword.empty()) expression_.fail(option, "give this option by its name");
      adopt(call, std::move(option));
    }
  }

  Syntax parse_atom() {
    if (peek().kind == Token::Kind::number) return parse_number();
    if (peek().kind == Token::Kind::name) return parse_word();
    if (peek().kind == Token::Kind::text) {
      Syntax node = leaf(SyntaxKind::text, take());
      node.text = node.text.substr(1, node.text.size() - 2);
      return node;
    }
    if (peek().text != "(" && peek().text != "[") unexpected("a number, a name or a bracket");
    Syntax list = leaf(SyntaxKind::list, take());
    const bool round = list.text == "(";
    const bool comma = parse_items(list, round ? ")" : "]", [this] { return parse_expression(); });
    if (round && !comma && list.children.size() == 1) return std::move(list.children[0]);
    return list;
  }

  Expression& expression_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

// The comment goes, so that it is not shown again in every excerpt.
void take_code_comment(Expression& expression) {
  const size_t mark = expression.text.rfind(" # ");
  if (mark == std::string::npos) return;
  const std::string_view before = std::string_view(expression.text).substr(0, mark);
  if (std::ranges::count(before, '"') % 2 != 0 || std::ranges::count(before, '\'') % 2 != 0) return;
  expression.code = Code::parse(std::string_view(expression.text).substr(mark + 3));
  if (!expression.code) return;
  expression.text.erase(expression.text.find_last_not_of(' ', mark) + 1);
  expression.where += fmt::format(" ({})", expression.code->place());
}

Expression parse_text(std::string text, std::string where, Form form) {
  if (text.size() > kMaxExpressionLength)
    throw InputError("{}: is longer than the limit of {} characters", where, kMaxExpressionLength);
  Expression expression{std::move(text), std::move(where)};
  take_code_comment(expression);
  Parser(expression).parse(form);
  return expression;
}

}  // namespace

Expression Expression::parse(std::string text, std::string where) {
  return parse_text(std::move(text), std::move(where), Form::expression);
}

Expression Expression::parse_assignment(std::string text, std::string where, bool dotted) {
  return parse_text(std::move(text), std::move(where), dotted ? Form::dotted_assignment : Form::assignment);
}

Expression Expression::parse_either(std::string text, std::string where) {
  return parse_text(std::move(text), std::move(where), Form::either);
}

}  // namespace tapdbg
