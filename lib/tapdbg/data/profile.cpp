#include "tapdbg/data/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_reader.h"

namespace tapdbg {
namespace {

// As 2021-03-07, 7/3/21 18:00, 2021-03, 18:45 and 7 March do.
bool looks_like_date(std::string_view cell) {
  constexpr std::array kMonths{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"};
  const std::string text = lower_case(cell);
  int numbers = 0;
  int letters = 0;
  bool has_year = false;
  for (size_t i = 0; i < text.size(); ++i) {
    letters += text[i] >= 'a' && text[i] <= 'z' ? 1 : 0;
    if (!is_digit(text[i]) || (i > 0 && is_digit(text[i - 1]))) continue;
    const std::string digits = text.substr(i, text.find_first_not_of("0123456789", i) - i);
    has_year = has_year || (digits.size() == 4 && digits >= "1800" && digits < "2200");
    ++numbers;
  }
  const auto is_named = [&](const char* month) { return text.find(month) != std::string::npos; };
  if (numbers > 0 && letters <= 21 && std::ranges::any_of(kMonths, is_named))
    return numbers > 1 || has_year || letters == 3;
  return letters <= 5 && (numbers >= 3 || (numbers == 2 && (has_year || text.find(':') != std::string::npos)));
}

class ColumnTally {
 public:
  explicit ColumnTally(std::vector<float> missing_codes) : missing_codes_(std::move(missing_codes)) {}

  void add(const CsvReader& reader, const TableFile& file, size_t column, TableProfile& table) {
    const std::string_view cell = trim_cell(reader.cells()[column]);
    if (is_missing_text(cell)) return;
    auto value = parse_number(cell, file.style);
    // Where nothing shows the decimal mark, a file separated by commas is taken to use points.
    if (!value && (!file.style.either_mark || file.layout->separator == ',')) {
      value = parse_number(cell, {.decimal = file.style.decimal, .grouped = true});
      if (value) table.decimal = file.style.decimal;
    }
    if (!value && file.style.either_mark)
      value = parse_number(cell, {.decimal = ','});  // `train` will ask which it is.
    if (value && std::ranges::count(missing_codes_, static_cast<float>(*value)) > 0) return;
    if (!value && looks_like_date(cell)) ++profile_.dates;
    if (profile_.different < ColumnProfile::kMostCounted)
      profile_.different = std::max<int64_t>(profile_.different, values_.number_of(cell, file.style).value_or(0) + 1);
    if (value && std::isnan(*value)) {
      ++words_for_nothing_;
    } else if (value) {
      add_number(*value, table.rows);
    } else if (profile_.texts++ == 0) {
      profile_.first_text = fmt::format("{}: found {}", reader.place(column), quote_cell(cell));
    }
  }

  ColumnProfile result() const {
    ColumnProfile profile = profile_;
    if (profile.texts > profile.numbers) profile.texts += words_for_nothing_;
    profile.deviation = std::sqrt(squares_ / std::max(finite_, 1.0));
    return profile;
  }

 private:
  void add_number(double value, int64_t row) {
    ++profile_.numbers;
    if (std::abs(value) > std::numeric_limits<float>::max()) {
      profile_.has_infinity = true;
      return;
    }
    const double step = value - profile_.mean;  // Welford's way, which a large offset does not upset.
    profile_.mean += step / ++finite_;
    squares_ += step * (value - profile_.mean);
    add_to_sample(static_cast<float>(value));
    profile_.least = std::min(profile_.least, value);
    profile_.greatest = std::max(profile_.greatest, value);
    profile_.whole = profile_.whole && value == std::trunc(value);
    profile_.counts_rows = profile_.counts_rows && (profile_.least == 0 || profile_.least == 1) &&
                           value == profile_.least + static_cast<double>(row);
  }

  // When the sample is full, every other value goes, and half as many come.
  void add_to_sample(float value) {
    constexpr size_t kMostSampled = 8192;
    std::vector<float>& sample = profile_.sample;
    if ((profile_.numbers - 1) % stride_ != 0) return;
    sample.push_back(value);
    if (sample.size() < kMostSampled) return;
    for (size_t i = 0; 2 * i < kMostSampled; ++i) sample[i] = sample[2 * i];
    sample.resize(kMostSampled / 2);
    stride_ *= 2;
  }

  std::vector<float> missing_codes_;
  int64_t stride_ = 1;
  ColumnProfile profile_;
  Vocabulary values_;
  int64_t words_for_nothing_ = 0;  // "None" is a gap among numbers, and a value among words.
  double finite_ = 0;
  double squares_ = 0;
};

}  // namespace

TableProfile profile_table(const TableFiles& files) {
  TableProfile table;
  std::vector<ColumnTally> tallies;
  for (const TableSchema::Column& column : files.schema()->columns) tallies.emplace_back(column.missing_codes);
  for (const TableFile& file : files.files()) {
    for (CsvReader reader(file.content.open(), *file.layout); reader.next(); ++table.rows)
      for (size_t i = 0; i < tallies.size(); ++i) tallies[i].add(reader, file, (*file.positions)[i], table);
  }
  table.columns.resize(tallies.size());
  std::ranges::transform(tallies, table.columns.begin(), &ColumnTally::result);
  return table;
}

}  // namespace tapdbg
