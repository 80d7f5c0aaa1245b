#include "tapdbg/rows/row_formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/json/number_text.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

void append_element(const TensorView& value, int64_t i, std::string& out) {
  std::array<char, kNumberRoom> text;
  if (value.dtype == DType::boolean) {
    out += value.at(i) != 0 ? "true" : "false";
  } else if (value.dtype == DType::int64) {
    out.append(text.data(), write_integer(text.data(), value.integers()[i]));
  } else {
    out.append(text.data(), write_float(text.data(), value.floats()[i]));
  }
}

// As nested lists, from the element `next` on.
void append_nested(const TensorView& value, size_t axis, int64_t& next, std::string& out) {
  if (axis == value.shape.size()) return append_element(value, next++, out);
  out += '[';
  for (int64_t i = 0; i < value.shape[axis]; ++i) {
    if (i > 0) out += ',';
    append_nested(value, axis + 1, next, out);
  }
  out += ']';
}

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
      std::string text;
      int64_t next = 0;
      append_nested(row.values[i].view(), 0, next, text);
      values.add_raw(watch.query.label, text);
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
      for (int64_t element = 0; element < value.size; ++element) {
        out += ',';
        const size_t start = out.size();
        append_element(value, element, out);
        if (out.back() == '"') out.erase(start, 1).pop_back();  // JSON has NaN and the infinities as strings.
      }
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
      const std::string& label = watch.query.label;
      const int64_t size = element_count(watch.shape);
      for (int64_t element = 0; element < size; ++element)
        names.push_back(size == 1 ? label
                                  : fmt::format("{}[{}]", label, fmt::join(unravel(element, watch.shape), "][")));
      if (!watch.class_names.empty()) names.push_back(label + ".class");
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
