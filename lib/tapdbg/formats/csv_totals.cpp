#include "tapdbg/formats/csv_totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_cell.h"

namespace tapdbg {

void TotalsFinder::add(int64_t line, std::span<const std::string_view> cells, std::span<const float> numbers) {
  ++rows_;
  last_line_ = line;
  columns_.resize(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    Column& column = columns_[i];
    column.sum += column.last;
    column.largest = std::max(column.largest, std::abs(column.last));
    column.last = std::isnan(numbers[i]) ? 0 : numbers[i];
  }
  const auto label = std::ranges::find_if(cells, [](std::string_view cell) { return !cell.empty(); });
  if (label != cells.end() && label->front() > '9') note_word(line, trim_cell(*label));
}

void TotalsFinder::note_word(int64_t line, std::string_view cell) {
  constexpr std::array<std::string_view, 4> kTotals{"total", "totals", "subtotal", "sub-total"};
  constexpr std::array<std::string_view, 6> kStatistics{"sum", "average", "avg", "mean", "median", "all"};
  if (cell.size() > 40) return;
  const std::string word = lower_case(cell.substr(0, cell.find(':')));
  WordUse* use = &totals_;
  if (std::ranges::find(kTotals, word) == kTotals.end() && !word.ends_with(" total")) {
    const auto* const known = std::ranges::find(kStatistics, word);
    if (known == kStatistics.end()) return;
    statistics_.resize(kStatistics.size());
    use = &statistics_[known - kStatistics.begin()];
  }
  if (use->count++ == 0) *use = {std::string(cell), line, 1};
}

bool TotalsFinder::last_row_has_sums() const {
  constexpr double kRounding = 2e-3;
  const auto filled = std::ranges::count_if(columns_, [](const Column& column) { return column.last != 0; });
  const auto sums = std::ranges::count_if(columns_, [](const Column& column) {
    return std::abs(column.last) > column.largest && std::abs(column.sum / column.last - 1) < kRounding;
  });
  // In a few small numbers, one may be the sum of the others by chance.
  return 2 * sums >= filled && sums >= (rows_ > 10 ? 1 : 2) && rows_ > 3;
}

void TotalsFinder::warn(const std::string& file) const {
  constexpr int64_t kFooterLines = 8;
  const auto say = [&](int64_t line, const std::string& evidence) {
    log_warning(fmt::format("{}:{}: this row {}, and is used as a sample; if it sums up other rows, remove it", file,
                            line, evidence));
  };
  const auto say_word = [&](const WordUse& use) {
    say(use.first_line, "is labelled " + quote_cell(use.word) +
                            (use.count > 1 ? fmt::format(" (the first of {} such rows)", use.count) : ""));
  };
  if (totals_.count > 0) return say_word(totals_);
  if (last_row_has_sums()) return say(last_line_, "holds the sums of the rows above it");
  // "average" may be a category, but then it comes more than once.
  for (const WordUse& use : statistics_)
    if (use.count == 1 && rows_ > kFooterLines && use.first_line > last_line_ - kFooterLines) return say_word(use);
}

}  // namespace tapdbg
