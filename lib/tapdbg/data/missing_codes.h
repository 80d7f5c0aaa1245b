#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// Many tables write a number that no measurement could give, such as -999, where a value is missing.
namespace tapdbg {

struct ColumnSample {
  std::string name;
  std::vector<float> values;
};

struct FoundCode {
  size_t column = 0;
  float code = 0;
  int64_t count = 0;
  float least = 0;  // Of the column's other values.
  float greatest = 0;
};

// The codes that stand far outside the other values of their column.
std::vector<FoundCode> find_missing_codes(std::span<const ColumnSample> columns);

// The JSON for data.missing_codes: a list, if no column has such a number as a value of its own, or else by column.
std::string missing_codes_json(std::span<const FoundCode> found, std::span<const ColumnSample> columns);

}  // namespace tapdbg
