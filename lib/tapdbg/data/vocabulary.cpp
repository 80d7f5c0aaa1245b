#include "tapdbg/data/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

std::string usual_spelling(std::string_view cell, NumberStyle style) {
  constexpr double kExactIntegers = 0x1p53;
  if (std::string word = lower_case(cell); word == "true" || word == "false") return word;
  // Codes such as "1e5" and "007" are not numbers to whoever wrote them.
  const bool code = cell.find_first_of("eE") != std::string_view::npos ||
                    (cell.size() > 1 && cell[0] == '0' && cell[1] >= '0' && cell[1] <= '9');
  const auto value = code ? std::nullopt : parse_number(cell, style);
  return value && std::abs(*value) < kExactIntegers ? fmt::format("{}", *value + 0.0) : normalize_text(cell);
}

}  // namespace

Vocabulary Vocabulary::listed(const std::vector<std::string>& texts, const std::string& key) {
  if (texts.size() > kMaxCategories)
    throw InputError("{}: lists {} values, past the limit of {}", key, texts.size(), kMaxCategories);
  Vocabulary vocabulary;
  for (int32_t i = 0; i < std::ssize(texts); ++i)
    if (vocabulary.number_of(texts[i], {}) != i)
      throw InputError("{}: lists {} twice; keep one", key, quote_cell(texts[i]));
  vocabulary.closed_ = vocabulary.listed_ = true;
  return vocabulary;
}

std::optional<int32_t> Vocabulary::number_of(std::string_view cell, NumberStyle style) {
  // Comparing with a few texts is quicker than hashing.
  if (texts_.size() <= 8)
    if (const auto known = std::ranges::find(texts_, cell); known != texts_.end()) return known - texts_.begin();
  if (const auto known = numbers_.find(cell); known != numbers_.end()) return known->second;
  const std::string text = usual_spelling(cell, style);
  const auto known = numbers_.find(text);
  if (known == numbers_.end() && (closed_ || texts_.size() == kMaxCategories)) return std::nullopt;
  if (closed_) return known->second;
  const auto number = known != numbers_.end() ? known->second : static_cast<int32_t>(texts_.size());
  if (numbers_.emplace(text, number).second) texts_.push_back(text);
  numbers_.emplace(cell, number);
  return number;
}

std::vector<int32_t> Vocabulary::ranks() const {
  std::vector<double> values(texts_.size());
  for (size_t i = 0; i < texts_.size(); ++i) {
    if (parse_bare_number(texts_[i], '.', values[i]) && !std::isnan(values[i])) continue;
    std::ranges::fill(values, 0);
    break;
  }
  std::vector<int32_t> order(texts_.size());
  std::iota(order.begin(), order.end(), 0);
  if (listed_) return order;
  std::ranges::sort(order, {},
                    [&](int32_t number) { return std::pair(values[number], std::string_view(texts_[number])); });
  std::vector<int32_t> ranks(order.size());
  for (int32_t rank = 0; rank < std::ssize(order); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

std::vector<std::string> Vocabulary::sorted() const {
  std::vector<std::string> texts(texts_.size());
  const std::vector<int32_t> places = ranks();
  for (size_t i = 0; i < texts.size(); ++i) texts[places[i]] = texts_[i];
  return texts;
}

}  // namespace tapdbg
