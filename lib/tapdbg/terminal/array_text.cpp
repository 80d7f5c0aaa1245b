#include "tapdbg/terminal/array_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <vector>

namespace tapdbg {
namespace {

constexpr int64_t kElidedAbove = 1000;
constexpr int64_t kEdgeItems = 3;

// Calls `visit` with each position shown along an axis, and with -1 for the gap.
template <typename Visit>
void for_each_shown(int64_t size, bool elided, const Visit& visit) {
  for (int64_t i = 0; i < size; ++i) {
    const bool gap = elided && i == kEdgeItems && size > 2 * kEdgeItems;
    visit(gap ? -1 : i);
    if (gap) i = size - kEdgeItems - 1;
  }
}

void collect_shown(std::span<const int64_t> shape, bool elided, int64_t outer, std::vector<int64_t>& elements) {
  if (shape.empty()) {
    elements.push_back(outer);
    return;
  }
  for_each_shown(shape[0], elided, [&](int64_t i) {
    if (i >= 0) collect_shown(shape.subspan(1), elided, outer * shape[0] + i, elements);
  });
}

// The text of an element in two parts, so that a column can line up where they meet.
struct Word {
  std::string left;
  std::string right;
};

// Digits after the point in the shortest text for `value`, but `most` at most, not counting zeros at the end.
int decimals_needed(float value, std::chars_format format, int most) {
  std::array<char, 96> text;
  const auto decimals_in = [&](std::to_chars_result written) {
    std::string_view digits(text.data(), written.ptr);
    digits = digits.substr(0, digits.find('e'));
    const size_t point = digits.find('.');
    return point == std::string_view::npos ? 0 : static_cast<int>(digits.find_last_not_of('0') - point);
  };
  const int shortest = decimals_in(std::to_chars(text.begin(), text.end(), value, format));
  return shortest <= most ? shortest : decimals_in(std::to_chars(text.begin(), text.end(), value, format, most));
}

bool wants_exponents(std::span<const float> values, bool brief) {
  float least = std::numeric_limits<float>::infinity();
  float greatest = 0;
  for (const float value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    greatest = std::max(greatest, std::abs(value));
  }
  if (greatest == 0) return false;
  if (brief) return greatest >= 1e5F || greatest < 1e-2F;
  return greatest >= 1e8F || least < 1e-4F || greatest / least > 1e3F;
}

std::vector<Word> float_words(std::span<const float> values, bool brief) {
  const bool exponents = wants_exponents(values, brief);
  int most = 8;
  if (brief) most = exponents ? 3 : 4;
  int common = 0;
  for (const float value : values)
    if (exponents && std::isfinite(value))
      common = std::max(common, decimals_needed(value, std::chars_format::scientific, most));

  std::vector<Word> words;
  words.reserve(values.size());
  for (const float value : values) {
    if (!std::isfinite(value)) {
      words.push_back({std::isnan(value) ? "nan" : fmt::format("{}", value), ""});
      continue;
    }
    int decimals = exponents ? common : decimals_needed(value, std::chars_format::fixed, most);
    if (!exponents && decimals == 0 && value != std::floor(value)) decimals = most;  // "0." is kept for a true zero.
    std::array<char, 96> digits;
    const auto format = exponents ? std::chars_format::scientific : std::chars_format::fixed;
    const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value, format, decimals).ptr);
    const size_t point = std::min(text.find_first_of(".e"), text.size());
    words.push_back({text.substr(0, point), (decimals == 0 ? "." : "") + text.substr(point)});
  }
  return words;
}

Word whole_word(const TensorView& tensor, int64_t element, const ArrayStyle& style, const Screen& screen) {
  constexpr int kLongestClassName = 24;
  const double value = tensor.at(element);
  if (tensor.dtype == DType::boolean) return {value != 0 ? " True" : "False", ""};
  Word word{tensor.dtype == DType::int64 ? std::to_string(tensor.integers()[element]) : fmt::format("{:g}", value), ""};
  if (value >= 0 && value < static_cast<double>(style.class_names.size()) && value == std::floor(value)) {
    const std::string name = screen.safe(style.class_names[static_cast<size_t>(value)]);
    word.right = ":" + screen.shorten(name, std::min(kLongestClassName, screen.width / 3));
  }
  return word;
}

// The elements that are shown, in order, all of one width.
std::vector<std::string> aligned_words(const TensorView& tensor, std::span<const int64_t> elements,
                                       const ArrayStyle& style, const Screen& screen) {
  const bool floats = tensor.dtype == DType::float32 && style.class_names.empty();
  std::vector<float> values;
  std::vector<Word> words;
  for (const int64_t element : elements) {
    if (floats) values.push_back(tensor.floats()[element]);
    if (!floats) words.push_back(whole_word(tensor, element, style, screen));
  }
  if (floats) words = float_words(values, style.brief);

  const auto finite = [&](size_t i) { return std::isfinite(tensor.at(elements[i])); };
  int right = 0;
  for (const Word& word : words) right = std::max(right, display_width(word.right));
  int width = 0;
  for (size_t i = 0; i < words.size(); ++i)
    width = std::max(width, static_cast<int>(words[i].left.size()) + (finite(i) ? right : 0));

  std::vector<std::string> aligned;
  aligned.reserve(words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const int after = finite(i) ? right - display_width(words[i].right) : 0;
    std::string text = words[i].left + words[i].right;
    const std::string before(width - after - display_width(text), ' ');
    if (!finite(i)) text = screen.paint(Tint::red, text);
    if (floats && values[i] == 0) text = screen.paint(Tint::faint, text);
    aligned.push_back(before + text.append(after, ' '));
  }
  return aligned;
}

class ArrayWriter {
 public:
  ArrayWriter(std::vector<std::string> words, bool elided, int indent, int width)
      : words_(std::move(words)), elided_(elided), width_(width), text_(indent, ' ') {}

  // `column` is where the list's bracket stands.
  void write_list(std::span<const int64_t> shape, int column) {
    text_ += '[';
    int used = column + 1;
    for_each_shown(shape[0], elided_, [&](int64_t i) {
      if (shape.size() == 1) {
        write_word(i < 0 ? "..." : words_[next_++], column + 1, used);
        return;
      }
      if (i != 0) text_.append(shape.size() - 1, '\n').append(column + 1, ' ');
      if (i < 0) text_ += "...";
      if (i >= 0) write_list(shape.subspan(1), column + 1);
    });
    text_ += ']';
  }

  std::string take() { return std::move(text_); }

 private:
  void write_word(std::string_view word, int margin, int& used) {
    if (used > margin && used + 1 + display_width(word) > width_) {
      text_.resize(text_.find_last_not_of(' ') + 1);
      text_.append("\n").append(margin, ' ');
      used = margin;
    } else if (used > margin) {
      text_ += ' ';
      ++used;
    }
    text_ += word;
    used += display_width(word);
  }

  std::vector<std::string> words_;
  size_t next_ = 0;
  bool elided_;
  int width_;  // Less the closing brackets.
  std::string text_;
};

}  // namespace

std::string brief_number(double value, int digits) {
  const size_t columns = digits + 4;
  if (std::abs(value) < 1e6 && (value == std::floor(value) || std::abs(value) >= std::pow(10, digits - 1)))
    return std::to_string(std::llround(value));
  std::string text = fmt::format("{:.{}g}", value, digits);
  if (digits == 2 && (text.starts_with("0.") || text.starts_with("-0."))) text.erase(text.find('0'), 1);
  for (int decimals = digits - 1; decimals >= digits - 2 && text.size() > columns; --decimals) {
    text = fmt::format("{:.{}e}", value, decimals);
    const size_t mark = text.find('e');
    text = fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
  }
  return text;
}

std::string array_text(const TensorView& tensor, const ArrayStyle& style, const Screen& screen) {
  const std::string indent(style.indent, ' ');
  if (tensor.size == 0) return indent + "[]";
  const bool elided = style.elided && tensor.size > kElidedAbove;
  std::vector<int64_t> elements;
  collect_shown(tensor.shape, elided, 0, elements);
  std::vector<std::string> words = aligned_words(tensor, elements, style, screen);
  if (tensor.shape.empty()) return indent + words[0];
  ArrayWriter writer(std::move(words), elided, style.indent, screen.width - static_cast<int>(tensor.shape.size()));
  writer.write_list(tensor.shape, style.indent);
  return writer.take();
}

}  // namespace tapdbg
