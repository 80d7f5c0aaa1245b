#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/data/table_files.h"
#include "tapdbg/formats/csv_reader.h"

namespace tapdbg {
namespace {

// Of every cell of a row. The row names that pandas and R write have no header, and are often the only ids.
std::vector<std::string> cell_names(const CsvLayout& layout) {
  std::vector<std::string> names(layout.index_columns, "index");
  for (size_t column = 0; column < layout.columns; ++column) names.push_back(layout.name_of(column));
  make_distinct(names, layout.index_columns, names.size());
  return names;
}

class TableSources final : public SourceReader {
 public:
  TableSources(const std::vector<TableFile>& files, std::span<const int64_t> starts) : files_(files), starts_(starts) {
    for (size_t i = 0; i < files.size(); ++i) {
      if (i > 0 && files[i].layout == files[i - 1].layout) continue;
      for (const std::string& name : cell_names(*files[i].layout))
        if (positions_.try_emplace(name, columns_.size()).second) columns_.push_back(name);
    }
  }

  std::vector<std::string> columns() const override { return columns_; }

  SourceRow read(int64_t row) override {
    if (!reader_ || row >= starts_[file_ + 1]) open(std::ranges::upper_bound(starts_, row) - starts_.begin() - 1);
    for (; next_ <= row; ++next_) {
      check_interrupt();
      reader_->next();
    }
    SourceRow found{{reader_->name(), reader_->line()}, std::vector<std::optional<std::string>>(columns_.size())};
    for (size_t i = 0; i < places_.size(); ++i) found.cells[places_[i]] = trim_cell(reader_->cells_with_row_name()[i]);
    return found;
  }

 private:
  void open(size_t file) {
    const TableFile& table = files_[file_ = file];
    reader_.emplace(table.content.open(), *table.layout);
    next_ = starts_[file];
    places_.clear();
    for (const std::string& name : cell_names(*table.layout)) places_.push_back(positions_.at(name));
  }

  const std::vector<TableFile>& files_;
  std::span<const int64_t> starts_;
  std::vector<std::string> columns_;
  std::map<std::string, size_t> positions_;

  size_t file_ = 0;
  std::optional<CsvReader> reader_;
  int64_t next_ = 0;
  std::vector<size_t> places_;  // Of the open file's cells, among the columns.
};

}  // namespace

void make_distinct(std::vector<std::string>& names, size_t first_own, size_t last_own) {
  std::set<std::string> taken;
  std::vector<bool> keeps(names.size());
  for (size_t i = first_own; i < last_own; ++i) keeps[i] = taken.insert(names[i]).second;
  std::map<std::string, int64_t> repeats;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string stem = names[i];
    while (!keeps[i] && !taken.insert(names[i]).second) names[i] = fmt::format("{}.{}", stem, ++repeats[stem]);
  }
}

std::unique_ptr<SourceReader> TableFiles::open_sources(std::span<const int64_t> starts) const {
  return std::make_unique<TableSources>(files_, starts);
}

}  // namespace tapdbg
