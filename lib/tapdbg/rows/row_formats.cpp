#include "tapdbg/rows/row_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

class RowRecords final : public RowFormatter {
 public:
  explicit RowRecords(RowLayout layout) : layout_(std::move(layout)) {}

  void add(const Row& row, std::string& out) override {
    JsonLine columns;
    for (size_t i = 0; i < layout_.columns.size(); ++i) columns.add_if_present(layout_.columns[i], row.text.cells[i]);
    JsonLine values;
    std::optional<JsonLine> classes;
    for (size_t i = 0; i < row.values.size(); ++i) {
      const RowWatch& watch = layout_.watches[i];
      values.add_raw(watch.query.label, values_json(row.values[i].view()));
      if (const std::string* name = watch.class_of(row.values[i].view()))
        (classes ? *classes : classes.emplace()).add(watch.query.label, *name);
    }
    JsonLine record("row");
    record.add("row", row.position).add("source", source_json(row.text.source)).add("columns", columns);
    out += record.add("values", values).add_if_present("classes", classes).str();
  }

 private:
  RowLayout layout_;
};

// A spreadsheet computes a cell that starts with one of these, even in quotes. It takes a plain number for a number.
bool could_be_formula(std::string_view text) {
  text = trim(text);
  if (text.empty() || std::string_view("=+-@").find(text[0]) == std::string_view::npos) return false;
  std::string digits(text.substr(1));
  std::ranges::replace(digits, ',', '.');
  const bool is_signed =
      (text[0] == '+' || text[0] == '-') && !digits.empty() && (is_digit(digits[0]) || digits[0] == '.');
  return !is_signed || !parse_real(digits);
}

void append_cell(std::string_view text, std::string& out) {
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  out += quoted ? ",\"" : ",";
  if (could_be_formula(text)) out += '\'';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  if (quoted) out += '"';
}

// As an expression picks it from one sample's value: y_pred['cat'], layer1[3].
std::string element_name(const RowWatch& watch, int64_t element) {
  std::string name = watch.query.label;
  if (element_count(watch.shape) == 1) return name;
  const std::vector<int64_t> index = unravel(element, watch.shape);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const bool is_named = axis + 1 == index.size() && !watch.columns.empty();
    name += is_named ? fmt::format("['{}']", watch.columns[index[axis]]) : fmt::format("[{}]", index[axis]);
  }
  return name;
}

class RowCsv final : public RowFormatter {
 public:
  explicit RowCsv(RowLayout layout) : layout_(std::move(layout)) {}

  void add(const Row& row, std::string& out) override {
    if (!std::exchange(has_header_, true)) add_header(row, out);
    out += std::to_string(row.position);
    append_cell(row.text.source.file, out);
    if (row.text.source.line) out += fmt::format(",{}", *row.text.source.line);
    for (const std::optional<std::string>& cell : row.text.cells) append_cell(cell.value_or(""), out);
    for (size_t i = 0; i < row.values.size(); ++i) {
      const TensorView value = row.values[i].view();
      std::string numbers = values_json(value);
      std::erase_if(numbers, [](char c) { return c == '[' || c == ']' || c == '"'; });  // JSON quotes NaN.
      if (value.size > 0) out += ',' + numbers;
      const std::string* name = layout_.watches[i].class_of(value);
      if (!layout_.watches[i].class_names.empty()) append_cell(name != nullptr ? *name : "", out);
    }
    out += '\n';
  }

 private:
  void add_header(const Row& row, std::string& out) const {
    std::vector<std::string> names{"row", "file"};
    if (row.text.source.line) names.emplace_back("line");
    const size_t first_own = names.size();
    names.insert(names.end(), layout_.columns.begin(), layout_.columns.end());
    for (const RowWatch& watch : layout_.watches) {
      for (int64_t element = 0; element < element_count(watch.shape); ++element)
        names.push_back(element_name(watch, element));
      if (!watch.class_names.empty()) names.push_back(watch.query.label + ".class");
    }
    make_distinct(names, first_own, first_own + layout_.columns.size());
    std::string line;
    for (const std::string& name : names) append_cell(name, line);
    out += line.substr(1) + '\n';
  }

  RowLayout layout_;
  bool has_header_ = false;
};

}  // namespace

std::unique_ptr<RowFormatter> row_records(RowLayout layout) { return std::make_unique<RowRecords>(std::move(layout)); }
std::unique_ptr<RowFormatter> row_csv(RowLayout layout) { return std::make_unique<RowCsv>(std::move(layout)); }

}  // namespace tapdbg
