#include <algorithm>
#include <numeric>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/rows/row_formats.h"
#include "tapdbg/terminal/array_text.h"

namespace tapdbg {
namespace {

std::string brief_element(const TensorView& value, int64_t i, int digits) {
  if (value.dtype == DType::boolean) return value.at(i) != 0 ? "True" : "False";
  return value.dtype == DType::int64 ? std::to_string(value.integers()[i]) : brief_number(value.at(i), digits);
}

// It takes the widths of its columns from a page of rows at a time.
class RowTable final : public RowFormatter {
 public:
  RowTable(RowLayout layout, Screen screen) : layout_(std::move(layout)), screen_(screen) {}

  void add(const Row& row, std::string& out) override {
    constexpr size_t kRowsInPage = 1000;
    if (page_.empty()) {
      std::vector<std::string>& header = page_.emplace_back(std::vector<std::string>{"row", "source"});
      for (const std::string& name : layout_.columns) header.push_back(cell_text(name));
      for (const RowWatch& watch : layout_.watches) header.push_back(screen_.safe(watch.query.label));
    }
    const Source& source = row.text.source;
    const std::string file = screen_.safe(source.file.substr(source.file.rfind('/') + 1));
    std::vector<std::string>& line = page_.emplace_back(std::vector<std::string>{
        std::to_string(row.position), source.line ? fmt::format("{}:{}", file, *source.line) : file});
    for (const std::optional<std::string>& cell : row.text.cells) line.push_back(cell_text(cell.value_or("")));
    for (size_t i = 0; i < row.values.size(); ++i)
      line.push_back(screen_.safe(brief_value(layout_.watches[i], row.values[i].view())));
    if (page_.size() > kRowsInPage) finish(out);
  }

  void finish(std::string& out) override {
    if (page_.empty()) return;
    std::vector<int> widths(page_[0].size());
    for (const std::vector<std::string>& line : page_)
      for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], display_width(line[i]));
    const size_t hidden = hide_columns(widths);
    for (const std::vector<std::string>& line : page_) {
      std::string text;
      for (size_t i = 0; i < widths.size(); ++i)
        if (widths[i] >= 0) text += line[i] + std::string(widths[i] - display_width(line[i]) + kGap, ' ');
      text.erase(text.find_last_not_of(' ') + 1);
      out += (&line == page_.data() ? screen_.paint(Tint::bold, text) : text) + '\n';
    }
    if (hidden > 0)
      out += screen_.paint(Tint::faint, fmt::format("{} left out to fit; --format csv has all",
                                                    counted(static_cast<int64_t>(hidden), "column"))) +
             '\n';
    page_.clear();
  }

 private:
  static constexpr int kGap = 2;

  std::string cell_text(std::string_view cell) const {
    constexpr int kWidestCell = 32;
    return screen_.terminal ? screen_.shorten(screen_.safe(cell), kWidestCell) : screen_.safe(cell);
  }

  // Marks the last of the file's columns with a negative width, until the rest fit. The first, which is often an id,
  // is the last to go.
  size_t hide_columns(std::vector<int>& widths) const {
    int total = std::accumulate(widths.begin(), widths.end(), kGap * static_cast<int>(widths.size() - 1));
    size_t hidden = 0;
    for (; screen_.terminal && total > screen_.width && hidden < layout_.columns.size(); ++hidden)
      total -= std::exchange(widths[1 + layout_.columns.size() - hidden], -1) + kGap;
    return hidden;
  }

  RowLayout layout_;
  Screen screen_;
  std::vector<std::vector<std::string>> page_;  // The header, and then rows.
};

}  // namespace

std::string brief_value(const RowWatch& watch, const TensorView& value) {
  constexpr int64_t kMostShown = 4;
  if (const std::string* name = watch.class_of(value)) {
    if (!watch.is_score || watch.query.label.starts_with("y_true")) return *name;
    const double best = *std::ranges::max_element(value.floats());
    return fmt::format("{} ({:.3g})", *name, value.size == 1 ? std::max(best, 1 - best) : best);
  }
  if (value.size == 1) return brief_element(value, 0, 4);
  if (value.size > kMostShown && value.shape.size() == 1 && value.dtype == DType::float32) {
    const auto highest = std::ranges::max_element(value.floats());
    return fmt::format("max {} at {}", brief_number(*highest), highest - value.floats().begin());
  }
  double sum = 0;
  std::vector<std::string> numbers;
  for (int64_t i = 0; i < value.size; ++i) {
    sum += value.at(i);
    if (value.size <= kMostShown) numbers.push_back(brief_element(value, i, 3));
  }
  if (value.size <= kMostShown) return "[" + join(numbers, " ") + "]";
  return fmt::format("mean {:.4g} of {}", sum / static_cast<double>(value.size), to_string(value.shape));
}

std::unique_ptr<RowFormatter> row_table(RowLayout layout, Screen screen) {
  return std::make_unique<RowTable>(std::move(layout), screen);
}

}  // namespace tapdbg
