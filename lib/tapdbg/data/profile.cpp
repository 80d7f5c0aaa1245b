#include "tapdbg/data/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/data/paths.h"
#include "tapdbg/formats/csv_reader.h"

namespace tapdbg {
namespace {

class ColumnTally {
 public:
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
    profile_.least = std::min(profile_.least, value);
    profile_.greatest = std::max(profile_.greatest, value);
    profile_.whole = profile_.whole && value == std::trunc(value);
    profile_.counts_rows = profile_.counts_rows && (profile_.least == 0 || profile_.least == 1) &&
                           value == profile_.least + static_cast<double>(row);
  }

  ColumnProfile profile_;
  Vocabulary values_;
  int64_t words_for_nothing_ = 0;  // "None" is a gap among numbers, and a value among words.
  double finite_ = 0;
  double squares_ = 0;
};

}  // namespace

TableProfile profile_table(const TableFiles& files) {
  TableProfile table;
  std::vector<ColumnTally> tallies(files.schema()->columns.size());
  for (const TableFile& file : files.files()) {
    for (CsvReader reader(open_data_file(file.path), *file.layout); reader.next(); ++table.rows)
      for (size_t i = 0; i < tallies.size(); ++i) tallies[i].add(reader, file, (*file.positions)[i], table);
  }
  table.columns.resize(tallies.size());
  std::ranges::transform(tallies, table.columns.begin(), &ColumnTally::result);
  return table;
}

}  // namespace tapdbg
