#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/rows/row_list.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {

// What every row of a list has.
struct RowLayout {
  std::vector<std::string> columns;
  std::span<const RowWatch> watches;
};

// Turns rows into the text of one format.
class RowFormatter {
 public:
  virtual ~RowFormatter() = default;
  virtual void add(const Row& row, std::string& out) = 0;
  virtual void finish(std::string& /*out*/) {}
};

std::unique_ptr<RowFormatter> row_records(RowLayout layout);
std::unique_ptr<RowFormatter> row_csv(RowLayout layout);
std::unique_ptr<RowFormatter> row_table(RowLayout layout, Screen screen);

// For people: a few digits of a few elements, after the class that they name.
std::string brief_value(const RowWatch& watch, const TensorView& value);

}  // namespace tapdbg
