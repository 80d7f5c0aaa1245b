#include "tapdbg/lang/syntax.h"

#include <algorithm>

namespace tapdbg {
namespace {

size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

void collect_names(const Syntax& syntax, std::vector<std::string>& names) {
  if (syntax.kind == Syntax::Kind::name && std::ranges::find(names, syntax.text) == names.end())
    names.push_back(syntax.text);
  for (const Syntax& child : syntax.children) collect_names(child, names);
}

}  // namespace

std::string Expression::excerpt(size_t begin, size_t end) const {
  constexpr size_t kContext = 70;
  const size_t first = begin > kContext ? begin - kContext : 0;
  const std::string before = (first > 0 ? "..." : "") + text.substr(first, begin - first);
  std::string line = before + text.substr(begin, kContext) + (begin + kContext < text.size() ? "..." : "");
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\t' || c == '\r'; }, ' ');
  const size_t carets = characters_in(text.substr(begin, std::min(end - begin, kContext)));
  return fmt::format("  {}\n  {}{}", line, std::string(characters_in(before), ' '),
                     std::string(std::max<size_t>(1, carets), '^'));
}

void Expression::fail(size_t begin, size_t end, std::string_view message) const {
  if (is_builtin) throw InputError("{}", message);
  throw ExpressionError("{}: {}\n{}", where, message, excerpt(begin, end));
}

std::vector<std::string> Expression::names() const {
  std::vector<std::string> found;
  collect_names(root, found);
  return found;
}

}  // namespace tapdbg
