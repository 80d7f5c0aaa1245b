#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/data/data_spec.h"
#include "tapdbg/data/vocabulary.h"
#include "tapdbg/formats/csv_layout.h"

namespace tapdbg {

// The decimal mark of a file, going by the cells of some columns.
NumberStyle number_style(const CsvSurvey& survey, const std::vector<size_t>& columns, std::optional<char> decimal);

// Which columns make a row, as the config and the first training file settle it.
struct TableSchema {
  struct Column {
    size_t position = 0;  // In the first file.
    std::optional<Vocabulary> vocabulary;
    std::vector<float> missing_codes;
  };

  // The columns of one field.
  struct Group {
    FieldId field;
    size_t first = 0;
    size_t count = 0;
  };

  TableSchema(const DataSpec& spec, const CsvSurvey& first, std::string first_file);

  // Where another file has the columns. It may lack the sample weights. Rows for a probe may
  // come without the targets too, and with columns to spare.
  std::vector<size_t> positions_in(const CsvLayout& other, const std::string& other_file, bool for_probe) const;

  std::string file;
  CsvLayout layout;
  std::vector<Column> columns;  // The features, then the targets, then the sample weights.
  std::vector<Group> groups;
  size_t features = 0;
  size_t targets = 0;
  bool takes_every_column = false;
};

}  // namespace tapdbg
