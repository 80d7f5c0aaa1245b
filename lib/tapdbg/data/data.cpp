#include "tapdbg/data/data.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/data/means.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/data/sources.h"

namespace tapdbg {
namespace {

// All that is read once, and then shared by the copies of a Data.
class LoadedData {
 public:
  LoadedData(const DataSpec& spec, uint64_t seed) : sources_(spec, seed) {
    Split training = sources_.scan_training();
    std::optional<Split> held;
    if (spec.hold_out) {
      held = Split{training.scan, hold_out_rows(training.chosen, *spec.hold_out, seed), training.encoding, seed,
                   std::min(training.window_bytes, kUnshuffledWindow)};
      if (spec.window && !spec.hold_out->last && spec.window->stride < spec.window->length + spec.window->horizon)
        log_warning(R"(data.validation: windows that are drawn at random share rows with the training windows, so )"
                    R"(validation will look too good; hold out the end, as in {"last": 0.2})");
    } else if (spec.validation) {
      held = sources_.scan_validation(training);
    }
    const Split& other = held ? *held : training;
    fields = (other.encoding.fields.size() > training.encoding.fields.size() ? other : training).encoding.fields;
    // A vocabulary's numbers are its class ids in another order, so the range is the same.
    for (const Scan* scan : {training.scan.get(), other.scan.get()})
      for (size_t i = 0; i < scan->ranges().size(); ++i) fields[i].range.add(scan->ranges()[i]);
    for (Field& field : fields)
      if (field.range.min > field.range.max) field.range = {0, 0};
    spec.labels.require_keys_among(keys_of(FieldKind::target));
    spec.normalize.require_keys_among(keys_of(FieldKind::input));
    refuse_invented_labels(*training.scan);
    if (spec.missing == Missing::mean) fit_means(training);
    train = std::make_shared<const Split>(std::move(training));
    if (held) validation = filled_like_train(std::move(*held));
    if (!spec.per_step.empty()) per_step = std::make_shared<const Split>(sources_.scan_per_step());
    if (spec.batches) check_batches(*spec.batches);
  }

  std::shared_ptr<const Split> like_train(const std::string& pattern, ProbeUse use) const {
    return filled_like_train(sources_.scan_to_probe(pattern, *train, use));
  }

  std::shared_ptr<const Split> train;
  std::shared_ptr<const Split> validation;
  std::shared_ptr<const Split> per_step;
  std::vector<Field> fields;

 private:
  void check_batches(const Batches& batches) const {
    int64_t steps = 0;
    int64_t rows = 0;
    for (const std::vector<int64_t>& epoch : batches.sizes) {
      steps += std::ssize(epoch);
      rows = std::accumulate(epoch.begin(), epoch.end(), rows);
    }
    const auto size_of = [](const Split& split) { return std::count(split.chosen.begin(), split.chosen.end(), true); };
    if (rows != size_of(*train))
      throw InputError("data.batches: lists {} rows, and data.train has {}; expected the same", rows, size_of(*train));
    if (per_step && steps != size_of(*per_step))
      throw InputError("data.per_step: has values for {} steps, and data.batches lists {}; expected the same",
                       size_of(*per_step), steps);
  }

  std::vector<std::string> keys_of(FieldKind kind) const {
    std::vector<std::string> keys;
    for (const Field& field : fields)
      if (field.id.kind == kind && !field.id.key.empty()) keys.push_back(field.id.key);
    return keys;
  }

  std::shared_ptr<const Split> filled_like_train(Split split) const {
    refuse_invented_labels(*split.scan);
    for (size_t i = 0; i < std::min(split.encoding.fields.size(), train->encoding.fields.size()); ++i) {
      if (split.scan->keeps_gaps_in(split.encoding.fields[i].id.kind)) continue;
      FieldEncoding& encoding = split.encoding.encodings[i];
      const std::vector<float>& means = train->encoding.encodings[i].means;
      // A stored row may be a whole window already.
      for (int64_t element = 0; element < encoding.width && !means.empty(); ++element)
        encoding.means.push_back(means[element % means.size()]);
    }
    return std::make_shared<const Split>(std::move(split));
  }

  // Whole numbers may be class ids, and the mean of those means nothing.
  void refuse_invented_labels(const Scan& scan) const {
    for (const auto& [field, place] : scan.missing_targets()) {
      const std::optional<LabelForm> form = sources_.spec().labels.of(fields[field].id.key);
      if (!fields[field].class_names.empty() || (form && form != LabelForm::values))
        throw InputError(
            R"({}: the target is missing, and a class cannot be filled in with a mean; set data.missing to "drop")",
            place);
      if (fields[field].range.whole_numbers && !form)
        throw InputError(R"({}: the target is missing, and the others are whole numbers; if they are amounts, set )"
                         R"(data.labels to "values" to fill in their mean, or else set data.missing to "drop")",
                         place);
    }
  }

  Sources sources_;
};

}  // namespace

struct Data::Contents {
  explicit Contents(std::shared_ptr<const LoadedData> shared)
      : loaded(std::move(shared)),
        train(open_split(loaded->train)),
        validation(loaded->validation ? open_split(loaded->validation) : nullptr),
        per_step(loaded->per_step ? open_split(loaded->per_step) : nullptr) {}

  std::shared_ptr<const LoadedData> loaded;
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;
  std::unique_ptr<Dataset> per_step;
};

Data::Data(const DataSpec& spec, uint64_t seed)
    : contents_(std::make_unique<Contents>(std::make_shared<const LoadedData>(spec, seed))) {}
Data::Data(const Data& other) : contents_(std::make_unique<Contents>(other.contents_->loaded)) {}
Data::~Data() = default;

Dataset& Data::train() const { return *contents_->train; }
Dataset* Data::validation() const { return contents_->validation.get(); }
Dataset* Data::per_step() const { return contents_->per_step.get(); }

std::unique_ptr<Dataset> Data::open_like_train(const std::string& path, ProbeUse use) const {
  return open_split(contents_->loaded->like_train(path, use));
}

const std::vector<Field>& Data::fields() const { return contents_->loaded->fields; }

const Field* Data::field(std::string_view name) const {
  const auto found = std::ranges::find(fields(), name, [](const Field& one) { return one.id.name(); });
  return found == fields().end() ? nullptr : &*found;
}

std::vector<std::string> Data::files() const {
  std::vector<std::string> paths;
  std::set<std::string> seen;
  for (const auto& split : {contents_->loaded->train, contents_->loaded->validation, contents_->loaded->per_step})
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
