#include "tapdbg/engine/labels.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_reader.h"

namespace tapdbg {
namespace {

std::string place_of(const Source& source, int64_t row) {
  return source.line ? place_in_table(source.file, *source.line, source.column.value_or(""))
                     : fmt::format("{}: row {}", source.file, row);
}

// A misspelt label is one class too many. The id out of range is then the last class's, and not the misspelt one's.
std::string classes_line(std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  if (names.empty()) return "";
  return fmt::format("\n  the classes are '{}'{}", join(names.first(std::min(names.size(), kMostShown)), "', '"),
                     names.size() > kMostShown ? ", ..." : "");
}

void find_bad_label(const LabelRule& rule, size_t field, Dataset& rows) {
  const std::vector<std::string>& class_names = rows.fields()[field].class_names;
  const auto most = static_cast<float>(rule.classes == 0 ? 1 : rule.classes - 1);
  std::vector<float> labels(element_count(rows.fields()[field].shape));
  std::vector<float*> buffers(field + 1);
  buffers[field] = labels.data();
  for (int64_t sample = 0, row = 0; sample < rows.size(); ++sample) {
    rows.read({}, sample, 1, {buffers, &row});
    for (const float& label : labels) {
      if (!std::isfinite(label) || label == rule.ignored || (label >= 0 && label <= most && label == std::floor(label)))
        continue;
      const std::string found = class_names.empty()
                                    ? fmt::format("{}", label)
                                    : fmt::format("'{}' (class {})", class_names.at(static_cast<size_t>(label)), label);
      const Cell cell{field, &label - labels.data()};
      const std::string place = place_of(rows.locate(row, cell), rows.row_of(row, cell));
      if (rule.classes == 0)
        throw InputError(ErrorKind::label,
                         "{}: found the label {}, but binary_crossentropy takes 0 to 1; for more classes use "
                         "sparse_categorical_crossentropy and a unit for each",
                         place, found);
      throw InputError(
          ErrorKind::label,
          "{}: found the label {}, but the output layer has {}, so it takes the class ids 0 to {}; change the "
          "labels, its units or the loss{}",
          place, found, counted(rule.classes, "unit"), most, classes_line(class_names));
    }
  }
}

}  // namespace

void check_labels(const StepGraph& step, const Data& data) {
  for (const LabelRule& rule : step.label_rules) {
    // Labels that preprocessing has changed are not checked here: a bad one gives a NaN, which is traced to its row.
    const std::optional<size_t> field = step.field_of(rule.labels);
    if (!field) continue;
    const ValueRange& range = data.fields()[*field].range;
    if (rule.classes == 0 && !range.whole_numbers) continue;  // Soft targets.
    if (range.whole_numbers && range.min >= 0 && range.max < static_cast<float>(rule.classes == 0 ? 2 : rule.classes))
      continue;
    find_bad_label(rule, *field, data.train());
    if (data.validation() != nullptr) find_bad_label(rule, *field, *data.validation());
  }
}

}  // namespace tapdbg
