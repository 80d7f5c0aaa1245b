#include "tapdbg/lang/tokens.h"

#include <algorithm>
#include <array>

#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_operator(std::string_view word) { return word == "and" || word == "or" || word == "not"; }
char at(std::string_view text, size_t i) { return i < text.size() ? text[i] : '\0'; }

// Dots join the parts of one name: layer2.kernel.grad, or tower.0.weight.
size_t name_length(std::string_view text) {
  const auto is_word_part = [&](size_t i) { return is_letter(at(text, i)) || is_digit(at(text, i)); };
  size_t n = 1;
  while (is_word_part(n) || (at(text, n) == '.' && is_word_part(n + 1))) ++n;
  return n;
}

// Takes letters too, so that "2x" is one bad number.
size_t number_length(std::string_view text) {
  size_t n = 1;
  const auto is_exponent_sign = [&] {
    return (at(text, n) == '-' || at(text, n) == '+') && (text[n - 1] | 0x20) == 'e';
  };
  while (is_digit(at(text, n)) || is_letter(at(text, n)) || at(text, n) == '.' || is_exponent_sign()) ++n;
  return n;
}

Token next_token(const Expression& expression, size_t begin) {
  const std::string_view rest = std::string_view(expression.text).substr(begin);
  if (is_letter(rest[0])) {
    const std::string_view word = rest.substr(0, name_length(rest));
    return {is_word_operator(word) ? Token::Kind::symbol : Token::Kind::name, word, begin};
  }
  if (is_digit(rest[0]) || (rest[0] == '.' && is_digit(at(rest, 1))))
    return {Token::Kind::number, rest.substr(0, number_length(rest)), begin};
  if (rest[0] == '"' || rest[0] == '\'') {
    const size_t close = rest.find(rest[0], 1);
    if (close == std::string_view::npos) expression.fail(begin, begin + 1, "this quote is never closed");
    return {Token::Kind::text, rest.substr(0, close + 1), begin};
  }
  for (const std::string_view symbol : {"...", "**", "//", "<=", ">=", "==", "!="})
    if (rest.starts_with(symbol)) return {Token::Kind::symbol, symbol, begin};
  if (std::string_view("+-*/%@<>=()[],:&|~.").find(rest[0]) == std::string_view::npos) {
    const size_t length = std::max<size_t>(1, utf8_length(rest));
    expression.fail(
        begin, begin + length,
        fmt::format("unexpected '{}'{}", rest.substr(0, length), rest[0] == '^' ? "; a power is written **" : ""));
  }
  return {Token::Kind::symbol, rest.substr(0, 1), begin};
}

}  // namespace

std::vector<Token> tokenize(const Expression& expression) {
  std::vector<Token> tokens;
  const std::string& text = expression.text;
  for (size_t begin = 0; (begin = text.find_first_not_of(" \t\r\n", begin)) != std::string::npos;) {
    const bool is_comment = text[begin] == '#';
    begin =
        is_comment ? text.find('\n', begin) : begin + tokens.emplace_back(next_token(expression, begin)).text.size();
  }
  tokens.push_back({Token::Kind::end, "", expression.text.size()});
  return tokens;
}

bool is_dotted_name(std::string_view text) {
  return is_identifier(text.substr(0, text.find('.'))) && name_length(text) == text.size();
}

bool is_identifier(std::string_view text) {
  constexpr std::array kLiterals{"None", "True", "False", "true", "false"};
  return is_letter(at(text, 0)) && std::ranges::all_of(text, [](char c) { return is_letter(c) || is_digit(c); }) &&
         !is_word_operator(text) && std::ranges::find(kLiterals, text) == kLiterals.end();
}

}  // namespace tapdbg
