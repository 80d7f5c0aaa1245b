#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "tapdbg/base/shape.h"
#include "tapdbg/base/text.h"

namespace tapdbg {

inline constexpr size_t kMostFields = 512;

// In the order in which a sample's fields are listed. The last kind belongs to a whole step, not to a sample.
enum class FieldKind : uint8_t { input, target, weight, per_step };

// Which part of a sample a field is.
struct FieldId {
  FieldKind kind = FieldKind::input;
  std::string key;  // Empty for the only one of its kind.

  // As expressions spell it: its kind, and then the key after a dot.
  std::string name() const {
    constexpr std::array kStems{"x", "y_true", "sample_weight", "per_step"};
    return dotted(kStems.at(static_cast<size_t>(kind)), key);
  }
  bool operator==(const FieldId&) const = default;
};

// What a field holds, missing values aside. It lets a model be checked without another pass over the rows.
struct ValueRange {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();
  bool whole_numbers = true;

  void add(float value) {
    if (!std::isnan(value)) add({value, value, std::isfinite(value) && value == std::trunc(value)});
  }
  void add(const ValueRange& other) {
    *this = {std::min(min, other.min), std::max(max, other.max), whole_numbers && other.whole_numbers};
  }
};

// A column of a table, as the file has it.
struct TableColumn {
  std::string name;
  size_t position = 0;                  // In the first file.
  std::vector<std::string> categories;  // In the order of their one-hot columns or class ids. Empty for numbers.
};

// A part of every sample, and so one tensor of a batch.
struct Field {
  FieldId id;
  Shape shape;                            // Of one sample. A table's is [columns]; an array's is as it is stored.
  std::vector<std::string> column_names;  // By element of a row; empty for arrays.
  std::vector<std::string> class_names;   // By class id; empty unless the field is a target of text.
  ValueRange range;                       // Not taken for inputs.
  std::vector<TableColumn> table_columns;
};

}  // namespace tapdbg
