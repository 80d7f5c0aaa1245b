#include "tapdbg/data/array_files.h"

#include <algorithm>
#include <cstring>

#include "tapdbg/base/error.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/formats/array_reader.h"

namespace tapdbg {
namespace {

// Copies a stretch of a series into one part of each row, opening its files as they are reached.
class SeriesReader {
 public:
  SeriesReader(const ArraySeries& series, bool as_bytes)
      : series_(series), as_bytes_(as_bytes), width_(element_count(series.sample_shape)) {}

  void read(int64_t first, int64_t count, float* out, int64_t stride) {
    const int64_t row_bytes = width_ * (as_bytes_ ? 1 : 4);
    while (count > 0) {
      const int64_t taken = std::min({count, seek(first), 1 + kBlockBytes / row_bytes});
      block_.resize((taken * row_bytes + 3) / 4);
      char* bytes = reinterpret_cast<char*>(block_.data());
      if (as_bytes_) {
        reader_->read_stored({bytes, static_cast<size_t>(taken * row_bytes)});
      } else {
        reader_->read(block_);
      }
      for (int64_t i = 0; i < taken; ++i, out += stride) std::memcpy(out, bytes + i * row_bytes, row_bytes);
      next_ = first += taken;
      count -= taken;
    }
  }

 private:
  static constexpr int64_t kBlockBytes = 256 << 10;

  // Returns how many rows the file has from there on.
  int64_t seek(int64_t row) {
    const size_t file = series_.file_of(row);
    if (!reader_ || file != file_) {
      reader_.emplace(series_.files[file].open());
      file_ = file;
      next_ = series_.starts[file];
    }
    reader_->skip((row - next_) * width_);
    return series_.starts[file + 1] - row;
  }

  const ArraySeries& series_;
  bool as_bytes_;
  int64_t width_;
  std::optional<ArrayReader> reader_;
  size_t file_ = 0;
  int64_t next_ = 0;
  std::vector<float> block_;
};

class ArrayCursor final : public RowCursor {
 public:
  ArrayCursor(const std::vector<ArraySeries>& series, RowFormat format, size_t file)
      : format_(std::move(format)), row_(series[0].starts[file]), end_(series[0].starts[file + 1]) {
    for (size_t i = 0; i < series.size(); ++i) readers_.emplace_back(series[i], format_.fields[i].is_bytes);
  }

  int64_t read(float* rows, int64_t count) override {
    count = std::min(count, end_ - row_);
    for (size_t i = 0; i < readers_.size(); ++i)
      readers_[i].read(row_, count, rows + format_.fields[i].offset, format_.stride);
    skip(count);
    return count;
  }

  void skip(int64_t count) override { row_ += count; }

 private:
  std::vector<SeriesReader> readers_;
  RowFormat format_;
  int64_t row_;
  int64_t end_;
};

class ArraySources final : public SourceReader {
 public:
  explicit ArraySources(const ArraySeries& series) : series_(series) {
    for (const DataFile& file : series.files) shown_.push_back(shown_path(file.path()));
  }
  std::vector<std::string> columns() const override { return {}; }
  SourceRow read(int64_t row) override { return {{shown_[series_.file_of(row)]}}; }

 private:
  const ArraySeries& series_;
  std::vector<std::string> shown_;
};

}  // namespace

ArraySeries::ArraySeries(const ArraySpec& spec) : field(spec.field) {
  for (const std::string& path : spec.paths) {
    const ArrayHeader header = ArrayReader(files.emplace_back(path).open()).header();
    const Shape sample(header.shape.begin() + (header.shape.empty() ? 0 : 1), header.shape.end());
    if (header.shape.empty() || element_count(sample) == 0)
      throw InputError("{}: has the shape {}; expected samples along the first axis, each with some values",
                       shown_path(path), to_string(header.shape));
    if (starts.size() > 1 && sample != sample_shape)
      throw InputError("{}: its samples have the shape {}, and those of {} have {}; expected the same",
                       shown_path(path), to_string(sample), name_of(0), to_string(sample_shape));
    sample_shape = sample;
    all_bytes = all_bytes && header.type == kUint8;
    starts.push_back(rows() + header.shape[0]);
  }
}

size_t ArraySeries::file_of(int64_t row) const { return std::ranges::upper_bound(starts, row) - starts.begin() - 1; }

std::string ArraySeries::name_of(size_t file) const { return shown_path(files[file].path()); }

ArrayFiles::ArrayFiles(const std::vector<ArraySpec>& arrays) : series_(arrays.begin(), arrays.end()) {
  const auto named = [](const ArraySeries& series) {
    return series.name_of(0) + (series.files.size() > 1 ? " and the files after it" : "");
  };
  for (const ArraySeries& series : series_) {
    if (series.rows() == series_[0].rows()) continue;
    const bool is_target = series.field.kind == FieldKind::target;
    throw InputError("{} has {} samples ({}) and {} has {} ({}); expected {} for each sample", series_[0].field.name(),
                     series_[0].rows(), named(series_[0]),
                     is_target && series.field.key.empty() ? "y" : series.field.name(), series.rows(), named(series),
                     is_target ? "a target" : "one");
  }
}

std::vector<Field> ArrayFiles::fields() const {
  std::vector<Field> all;
  for (const ArraySeries& series : series_) {
    // A single number for each sample counts as one feature.
    const bool is_one_feature = series.field.kind == FieldKind::input && series.sample_shape.empty();
    all.push_back({series.field, is_one_feature ? Shape{1} : series.sample_shape});
  }
  return all;
}

RowFormat ArrayFiles::format() const {
  RowFormat format;
  for (const ArraySeries& series : series_)
    format.add(series.field.kind, element_count(series.sample_shape),
               series.field.kind == FieldKind::input && series.all_bytes);
  return format;
}

std::unique_ptr<RowCursor> ArrayFiles::open(size_t file) {
  return std::make_unique<ArrayCursor>(series_, format(), file);
}

Source ArrayFiles::locate(size_t file, int64_t row, std::optional<Cell> cell) const {
  const ArraySeries& series = series_[cell ? cell->field : 0];
  Source source{series.name_of(series.file_of(series_[0].starts[file] + row))};
  if (cell) source.column = std::to_string(cell->element);
  return source;
}

std::unique_ptr<SourceReader> ArrayFiles::open_sources(std::span<const int64_t>) const {
  return std::make_unique<ArraySources>(series_[0]);
}

std::string ArrayFiles::place(size_t file, int64_t row, Cell cell) const {
  const ArraySeries& series = series_[cell.field];
  const int64_t position = series_[0].starts[file] + row;
  const size_t holder = series.file_of(position);
  Index index = unravel(cell.element, series.sample_shape);
  index.insert(index.begin(), position - series.starts[holder]);
  return fmt::format("{}: element {}", series.name_of(holder), to_string(index));
}

std::vector<std::string> ArrayFiles::paths() const {
  std::vector<std::string> all;
  for (const ArraySeries& series : series_)
    for (const DataFile& file : series.files) all.push_back(file_of(file.path()));
  return all;
}

}  // namespace tapdbg
