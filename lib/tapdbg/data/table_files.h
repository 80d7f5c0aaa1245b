#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/data/data_file.h"
#include "tapdbg/data/row_files.h"
#include "tapdbg/data/table_schema.h"

namespace tapdbg {

// One file's own way of writing the schema's columns.
struct TableFile {
  DataFile content;
  std::shared_ptr<const CsvLayout> layout;
  NumberStyle style;
  std::shared_ptr<const std::vector<size_t>> positions;  // For each element of a row.
  bool opened = false;                                   // Only the first reading warns.
};

// Rows from CSV and TSV files. Reading them fills the schema's vocabularies, until those are closed.
class TableFiles final : public RowFiles {
 public:
  // Without a schema, the first file settles it. For what a probe may lack, see TableSchema::positions_in.
  TableFiles(const std::vector<std::string>& paths, const DataSpec& spec, std::shared_ptr<TableSchema> schema,
             std::optional<ProbeUse> probe = {});

  const std::shared_ptr<TableSchema>& schema() const { return schema_; }
  const std::vector<TableFile>& files() const { return files_; }

  RowFormat format() const override;
  size_t file_count() const override { return files_.size(); }
  std::unique_ptr<RowCursor> open(size_t file) override;
  Source locate(size_t file, int64_t row, std::optional<Cell> cell) const override;
  std::unique_ptr<SourceReader> open_sources(std::span<const int64_t> starts) const override;
  std::string place(size_t file, int64_t row, Cell cell) const override;
  std::vector<std::string> paths() const override;

 private:
  std::shared_ptr<TableSchema> schema_;
  std::vector<TableFile> files_;
  size_t required_ = 0;  // A gap in the first so many elements of a row drops it.
  Unknown unknown_;
};

}  // namespace tapdbg
