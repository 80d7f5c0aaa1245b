#include "tapdbg/data/sources.h"

#include <algorithm>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/array_files.h"
#include "tapdbg/data/array_lookup.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/data/table_files.h"
#include "tapdbg/data/windows.h"
#include "tapdbg/formats/array_reader.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

// "Cat" and "cat" may be two classes, as in an alphabet, but are more often a slip.
void warn_of_lookalikes(const std::vector<std::string>& texts, const std::string& column, const std::string& file) {
  std::map<std::string, const std::string*> seen;
  for (const std::string& text : texts) {
    const std::string folded = fold_name(text);
    if (folded.size() < 3 || folded.find_first_of("0123456789") != std::string::npos) continue;
    if (const auto [earlier, fresh] = seen.emplace(folded, &text); !fresh)
      return log_warning(fmt::format("{}: column {} has both {} and {}, which count as different values", file,
                                     quote_cell(column), quote_cell(*earlier->second), quote_cell(text)));
  }
}

void add_columns(TableSchema& schema, const TableSchema::Group& group, Encoding& to) {
  Field field{group.field};
  FieldEncoding encoding;
  for (size_t element = 0; element < group.count; ++element) {
    auto& [position, vocabulary, missing_codes] = schema.columns[group.first + element];
    const std::string name = schema.layout.name_of(position);
    if (!vocabulary || field.id.kind != FieldKind::input) field.column_names.push_back(name);
    field.table_columns.push_back({name, position});
    if (!vocabulary) continue;
    vocabulary->close();
    const std::vector<std::string>& texts = field.table_columns.back().categories = vocabulary->sorted();
    if (texts.empty()) throw InputError("{}: column {} has no values; leave it out", schema.file, quote_cell(name));
    warn_of_lookalikes(texts, name, schema.file);
    if (field.id.kind == FieldKind::input) {
      encoding.categories.push_back({static_cast<int64_t>(element), vocabulary->ranks()});
      for (const std::string& text : texts) field.column_names.push_back(fmt::format("{}={}", name, text));
    } else {
      encoding.class_ids = vocabulary->ranks();
      field.class_names = texts;
    }
  }
  if (field.id.kind != FieldKind::weight) field.shape = {std::ssize(field.column_names)};
  to.add(std::move(field), std::move(encoding));
}

std::vector<FieldId> ids_of(std::span<const Field> fields) {
  std::vector<FieldId> ids(fields.size());
  std::ranges::transform(fields, ids.begin(), &Field::id);
  return ids;
}

// An archive may have sample weights for one split alone.
std::vector<FieldId> with_a_weight(std::vector<FieldId> ids) {
  if (ids.back().kind != FieldKind::weight) ids.push_back({FieldKind::weight});
  return ids;
}

std::span<const Field> up_to(std::span<const Field> fields, FieldKind last) {
  return fields.first(std::ranges::count_if(fields, [&](const Field& field) { return field.id.kind <= last; }));
}

std::string describe_samples(std::span<const Field> fields) {
  std::vector<std::string> parts;
  for (const Field& field : fields) parts.push_back(fmt::format("{} {}", field.id.name(), to_string(field.shape)));
  return join(parts, " and ");
}

// Both must have the same fields up to those of the kind `required`, and agree in any others that both have.
void require_same_samples(const Split& split, const Split& training, FieldKind required, const std::string& place) {
  const std::span<const Field> found = split.encoding.fields;
  const std::span<const Field> expected = training.encoding.fields;
  const auto same = [](const Field& a, const Field& b) { return a.id == b.id && a.shape == b.shape; };
  const auto agree_up_to = [&](FieldKind last) {
    const bool one_lacks_it = last > required && std::min(found.back().id.kind, expected.back().id.kind) < last;
    return one_lacks_it || std::ranges::equal(up_to(found, last), up_to(expected, last), same);
  };
  if (!agree_up_to(FieldKind::input) || !agree_up_to(FieldKind::target) || !agree_up_to(FieldKind::weight))
    throw InputError("{}: has samples of {}, and the training data of {}; expected the same", place,
                     describe_samples(found), describe_samples(expected));
}

}  // namespace

Split Sources::scan(std::shared_ptr<RowFiles> files, uint64_t memory, std::optional<ProbeUse> probe) const {
  const auto rows = std::make_shared<const Scan>(std::move(files), spec_.missing, memory, probe);
  const int64_t usable = std::count(rows->usable().begin(), rows->usable().end(), true);
  const size_t count = rows->files().file_count();
  const std::string name =
      shown_path(rows->files().paths()[0]) + (count > 1 ? fmt::format(" and {} more", count - 1) : "");
  if (rows->rows() == 0) throw InputError("{}: has no rows of data; expected one for each sample", name);
  if (usable == 0)
    throw InputError(
        R"({}: every row has a missing value, so "drop" leaves none; set data.missing to "mean", or leave )"
        "empty columns out of data.features",
        name);
  if (usable < rows->rows())
    log_note(fmt::format("{}: dropped {} of {} rows for missing values", name, rows->rows() - usable, rows->rows()));
  if (rows->stored() == nullptr)
    log_detail(fmt::format("{}: streaming {} rows, as they exceed data.memory", name, rows->rows()));
  return {.scan = rows,
          .chosen = rows->usable(),
          .seed = seed_,
          .window_bytes = std::min(spec_.memory / 2, kUnshuffledWindow)};
}

Split Sources::scan_arrays(const std::vector<ArraySpec>& arrays, uint64_t memory, std::optional<ProbeUse> probe) const {
  const auto files = std::make_shared<ArrayFiles>(arrays);
  Split split = scan(files, memory, probe);
  for (Field& field : files->fields()) split.encoding.add(std::move(field));
  return split;
}

Split Sources::scan_tables(const std::vector<std::string>& paths, uint64_t memory,
                           std::optional<ProbeUse> probe) const {
  const auto files = std::make_shared<TableFiles>(paths, spec_, schema_, probe);
  Split split = scan(files, memory, probe);
  split.encoding = table_encoding_;
  split.encoding.keep_first(files->format().fields.size());
  return split;
}

Split Sources::scan_training() {
  const std::vector<FieldId> plain{{FieldKind::input}, {FieldKind::target}, {FieldKind::weight}};
  Split split;
  if (const std::vector<ArraySpec> arrays = find_arrays(spec_.train, SplitUse::train, plain); !arrays.empty()) {
    if (!spec_.columns.empty() || !spec_.categorical.empty())
      throw InputError(R"({}: names a column, and arrays have none; give the target as "y", and pick features with )"
                       R"(data.preprocess, as in "x = x[:, :3]")",
                       (spec_.columns.empty() ? spec_.categorical : spec_.columns.back().columns).front().key);
    if (!spec_.categories.empty())
      throw InputError("{}: names a column, and arrays have none; leave it out", spec_.categories[0].key);
    split = scan_arrays(arrays, spec_.memory);
  } else {
    const auto files = std::make_shared<TableFiles>(expand_globs(spec_.train.files, spec_.train.key), spec_, nullptr);
    split = scan(files, spec_.memory);
    schema_ = files->schema();
    for (const TableSchema::Group& group : schema_->groups) add_columns(*schema_, group, table_encoding_);
    split.encoding = table_encoding_;
  }
  if (split.encoding.fields.size() > kMostFields)
    throw InputError("data: has {} inputs, targets and sample weights, past the limit of {}",
                     split.encoding.fields.size(), kMostFields);
  if (spec_.window) make_windows(split, *spec_.window);
  split.window_bytes = spec_.memory / 2;
  return split;
}

Split Sources::scan_validation(const Split& training) const {
  const FileSpec& files = *spec_.validation;
  const std::vector<FieldId> order = with_a_weight(ids_of(training.encoding.fields));
  std::vector<ArraySpec> arrays = find_arrays(files, SplitUse::validation, order);
  if (arrays.empty() != (schema_ != nullptr))
    throw InputError("{}: names {}, and data.train does not; expected the same kind of files", files.key,
                     arrays.empty() ? "tables" : "arrays");
  std::ranges::stable_sort(arrays, {}, [&](const ArraySpec& array) {
    return std::pair(array.field.kind, std::ranges::find(order, array.field) - order.begin());
  });
  const Scan& held = *training.scan;
  const uint64_t memory =
      held.stored() != nullptr ? spec_.memory - held.rows() * bytes_per_row(held.files().format()) : spec_.memory / 2;
  Split split = schema_ ? scan_tables(expand_globs(files.files, files.key), memory) : scan_arrays(arrays, memory);
  if (spec_.window) make_windows(split, *spec_.window);
  require_same_samples(split, training, FieldKind::target, files.key);
  return split;
}

Split Sources::scan_per_step() const {
  if (spec_.per_step.size() > kMostFields)
    throw InputError("data.per_step: has {} values, past the limit of {}", spec_.per_step.size(), kMostFields);
  return scan_arrays(find_arrays({"data.per_step", {}, spec_.per_step}, SplitUse::train, {}), spec_.memory / 2);
}

Split Sources::scan_to_probe(const std::string& pattern, const Split& training, ProbeUse use) const {
  const bool streams = use == ProbeUse::predict && !spec_.window;
  const uint64_t memory = streams ? std::min(spec_.memory / 2, kUnshuffledWindow) : spec_.memory / 2;
  const std::string key = "the rows to probe";
  const std::vector<Field>& fields = training.encoding.fields;
  const std::vector<std::string> paths = expand_globs({&pattern, 1}, key);
  std::vector<ArraySpec> arrays = find_arrays({key, paths}, SplitUse::probe, ids_of(fields));
  if (ByteStream first = open_data_file(paths[0]); is_array(first)) arrays = {{fields[0].id, key, paths}};
  Split split;
  if (!arrays.empty()) {  // They hold features as the model takes them, one-hot columns and all.
    split = scan_arrays(arrays, memory, use);
    for (size_t i = 0; i < std::min(fields.size(), arrays.size()); ++i) {
      Shape& shape = split.encoding.fields[i].shape;
      if (shape.empty() && element_count(fields[i].shape) == 1) shape = fields[i].shape;
    }
  } else if (schema_) {
    split = scan_tables(paths, memory, use);
  } else {  // A table stands in for arrays, and all its columns are the input.
    split = scan(std::make_shared<TableFiles>(paths, spec_, nullptr, use), memory, use);
    const int64_t width = split.scan->files().format().fields[0].width;
    const Shape row(fields[0].shape.begin() + (spec_.window ? 1 : 0), fields[0].shape.end());
    split.encoding.add({fields[0].id, width == element_count(row) ? row : Shape{width}});
  }
  if (spec_.window && split.encoding.fields[0].shape != fields[0].shape) make_windows(split, *spec_.window);
  require_same_samples(split, training, FieldKind::input, shown_path(paths[0]));
  return split;
}

}  // namespace tapdbg
