#include "tapdbg/data/data.h"

#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/data/array_files.h"
#include "tapdbg/data/means.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/data/split.h"
#include "tapdbg/data/table_files.h"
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

// All that is read once, and then shared by the copies of a Data.
class LoadedData {
 public:
  LoadedData(DataSpec spec, uint64_t seed) : spec_(std::move(spec)), seed_(seed) {
    Split training = spec_.train.tables.empty() ? scan_training_arrays() : scan_training_tables();
    std::optional<Split> held;
    if (spec_.hold_out) {
      held = Split{training.scan, hold_out_rows(training.chosen, *spec_.hold_out, seed)};
    } else if (spec_.validation) {
      held = scan_validation(*spec_.validation, training);
      if (held->encoding.x_shape != training.encoding.x_shape || held->encoding.y_shape != training.encoding.y_shape)
        throw InputError("{}: has samples of {}, and the training data of {}; expected the same", spec_.validation->key,
                         describe_shapes(held->encoding), describe_shapes(training.encoding));
    }
    summarize_targets(*training.scan, held ? *held->scan : *training.scan);
    for (const auto* split : {&training, held ? &*held : &training}) refuse_invented_labels(*split->scan);
    training.window_bytes = spec_.memory / 2;
    if (spec_.missing == Missing::mean) fit_means(training);
    if (held) validation = finish(std::move(*held), training.encoding);
    train = std::make_shared<const Split>(std::move(training));
  }

  std::shared_ptr<const Split> like_train(const std::string& pattern) const {
    const std::vector<std::string> paths = expand_globs({&pattern, 1}, "the rows to probe");
    ByteStream first = open_data_file(paths[0]);
    Encoding encoding = train->encoding;
    std::shared_ptr<RowFiles> files;
    if (is_array(first)) {  // It holds features as the model takes them, one-hot columns and all.
      const auto arrays = std::make_shared<ArrayFiles>(paths, std::vector<std::string>());
      encoding = {.x_shape = arrays->x_shape(), .x_means = encoding.x_means};
      files = arrays;
    } else {
      files = std::make_shared<TableFiles>(paths, spec_, schema_, /*lenient=*/true);
      const int64_t features = files->format().features;
      if (!schema_ && features != element_count(encoding.x_shape)) encoding.x_shape = {features};
      if (files->format().targets == 0) encoding.y_shape.reset();
    }
    if (encoding.x_shape != train->encoding.x_shape)
      throw InputError("{}: has samples of shape {}, and the training data of {}; expected the same", first.name(),
                       to_string(encoding.x_shape), to_string(train->encoding.x_shape));
    Split split = scan_all(std::move(files), spec_.memory / 2);
    refuse_invented_labels(*split.scan);
    return finish(std::move(split), std::move(encoding));
  }

  std::shared_ptr<const Split> train;
  std::shared_ptr<const Split> validation;
  std::vector<std::string> class_names;
  std::vector<std::string> feature_names;
  TargetSummary targets;

 private:
  static std::string describe_shapes(const Encoding& encoding) {
    return fmt::format("x {} and {}", to_string(encoding.x_shape),
                       encoding.y_shape ? "y " + to_string(*encoding.y_shape) : "no y");
  }

  Split scan_all(std::shared_ptr<RowFiles> files, uint64_t memory) const {
    const auto scan = std::make_shared<const Scan>(std::move(files), spec_.missing, memory);
    const int64_t usable = std::count(scan->usable().begin(), scan->usable().end(), true);
    const size_t count = scan->files().file_count();
    const std::string name =
        shown_path(scan->files().paths()[0]) + (count > 1 ? fmt::format(" and {} more", count - 1) : "");
    if (scan->rows() == 0) throw InputError("{}: has no rows of data; expected one for each sample", name);
    if (usable == 0)
      throw InputError(
          R"({}: every row has a missing value, so "drop" leaves none; set data.missing to "mean", or leave )"
          "empty columns out of data.features",
          name);
    if (usable < scan->rows())
      log_note(fmt::format("{}: dropped {} of {} rows for missing values", name, scan->rows() - usable, scan->rows()));
    if (scan->stored() == nullptr)
      log_detail(fmt::format("{}: streaming {} rows, as they exceed data.memory", name, scan->rows()));
    return {.scan = scan, .chosen = scan->usable(), .seed = seed_};
  }

  Split scan_arrays(const FileSpec& spec, uint64_t memory) const {
    const auto files =
        std::make_shared<ArrayFiles>(expand_globs(spec.x, spec.key + ".x"), expand_globs(spec.y, spec.key + ".y"));
    Split split = scan_all(files, memory);
    split.encoding = {.x_shape = files->x_shape(), .y_shape = files->y_shape()};
    return split;
  }

  Split scan_training_arrays() const {
    for (const auto* columns : {&spec_.target, &spec_.features, &spec_.categorical})
      if (!columns->empty())
        throw InputError(R"({}: names a column, and arrays have none; give the target as "y", and pick features with )"
                         R"(data.preprocess, as in "x = x[:, :3]")",
                         columns->front().key);
    return scan_arrays(spec_.train, spec_.memory);
  }

  Split scan_training_tables() {
    const auto files =
        std::make_shared<TableFiles>(expand_globs(spec_.train.tables, spec_.train.key), spec_, nullptr, false);
    Split split = scan_all(files, spec_.memory);
    schema_ = files->schema();
    for (size_t element = 0; element < schema_->columns.size(); ++element) describe_column(element, split.encoding);
    split.encoding.x_shape = {std::ssize(feature_names)};
    if (files->format().targets > 0) split.encoding.y_shape = Shape{files->format().targets};
    return split;
  }

  void describe_column(size_t element, Encoding& encoding) {
    auto& [position, vocabulary] = schema_->columns[element];
    const std::string name = schema_->layout.name_of(position);
    const bool feature = element < schema_->features;
    if (!vocabulary) {
      if (feature) feature_names.push_back(name);
      return;
    }
    vocabulary->close();
    const std::vector<std::string> texts = vocabulary->sorted();
    if (texts.empty()) throw InputError("{}: column {} has no values; leave it out", schema_->file, quote_cell(name));
    warn_of_lookalikes(texts, name, schema_->file);
    if (feature) {
      encoding.categories.push_back({static_cast<int64_t>(element), vocabulary->ranks()});
      for (const std::string& text : texts) feature_names.push_back(fmt::format("{}={}", name, text));
    } else {
      encoding.class_ids = vocabulary->ranks();
      class_names = texts;
    }
  }

  Split scan_validation(const FileSpec& spec, const Split& training) const {
    if (spec.tables.empty() != spec_.train.tables.empty())
      throw InputError("{}: names {}, and data.train does not; expected the same kind of files", spec.key,
                       spec.tables.empty() ? "arrays" : "tables");
    const Scan& scan = *training.scan;
    const uint64_t memory =
        scan.stored() != nullptr ? spec_.memory - scan.rows() * bytes_per_row(scan.files().format()) : spec_.memory / 2;
    if (spec.tables.empty()) return scan_arrays(spec, memory);
    Split split =
        scan_all(std::make_shared<TableFiles>(expand_globs(spec.tables, spec.key), spec_, schema_, false), memory);
    split.encoding = training.encoding;
    return split;
  }

  std::shared_ptr<const Split> finish(Split split, Encoding encoding) const {
    split.encoding = std::move(encoding);
    split.seed = seed_;
    split.window_bytes = std::min(spec_.memory / 2, kUnshuffledWindow);
    return std::make_shared<const Split>(std::move(split));
  }

  // A vocabulary's numbers are its class ids in another order, so the range is the same.
  void summarize_targets(const Scan& a, const Scan& b) {
    targets = {std::min(a.least_target, b.least_target), std::max(a.greatest_target, b.greatest_target),
               a.whole_targets && b.whole_targets};
    if (targets.min > targets.max) targets = {};
  }

  // Whole numbers may be class ids, and the mean of those means nothing.
  void refuse_invented_labels(const Scan& scan) const {
    if (!scan.missing_target) return;
    const bool classes = !class_names.empty() || (spec_.labels && spec_.labels != LabelForm::values);
    if (classes || (targets.whole_numbers && !spec_.labels))
      throw InputError(
          R"({}: the target is missing, and a class cannot be filled in with a mean; set data.missing to "drop"{})",
          *scan.missing_target, classes ? "" : R"(, or data.labels to "values" if the targets are amounts)");
  }

  DataSpec spec_;
  uint64_t seed_;
  std::shared_ptr<TableSchema> schema_;
};

}  // namespace

struct Data::Contents {
  explicit Contents(std::shared_ptr<const LoadedData> shared)
      : loaded(std::move(shared)),
        train(open_split(loaded->train)),
        validation(loaded->validation ? open_split(loaded->validation) : nullptr) {}

  std::shared_ptr<const LoadedData> loaded;
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;
};

Data::Data(const DataSpec& spec, uint64_t seed)
    : contents_(std::make_unique<Contents>(std::make_shared<const LoadedData>(spec, seed))) {}
Data::Data(const Data& other) : contents_(std::make_unique<Contents>(other.contents_->loaded)) {}
Data::~Data() = default;

Dataset& Data::train() const { return *contents_->train; }
Dataset* Data::validation() const { return contents_->validation.get(); }

std::unique_ptr<Dataset> Data::open_like_train(const std::string& path) const {
  return open_split(contents_->loaded->like_train(path));
}

const std::vector<std::string>& Data::class_names() const { return contents_->loaded->class_names; }
const std::vector<std::string>& Data::feature_names() const { return contents_->loaded->feature_names; }
const TargetSummary& Data::targets() const { return contents_->loaded->targets; }

std::vector<std::string> Data::files() const {
  std::vector<std::string> paths;
  std::set<std::string> seen;
  for (const auto& split : {contents_->loaded->train, contents_->loaded->validation})
    for (const std::string& path : split ? split->scan->files().paths() : std::vector<std::string>())
      if (seen.insert(path).second) paths.push_back(path);
  return paths;
}

std::vector<Fingerprint> Data::fingerprints() const {
  const std::vector<std::string> paths = files();
  std::vector<Fingerprint> all(paths.size());
  std::ranges::transform(paths, all.begin(), fingerprint_of);
  return all;
}

}  // namespace tapdbg
