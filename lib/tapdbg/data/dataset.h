#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/data/field.h"

namespace tapdbg {

class ThreadPool;

// Where a value came from.
struct Source {
  std::string file;
  std::optional<int64_t> line;        // From 1; text files only.
  std::optional<std::string> column;  // The header's name, else the position from 0.
};

// A row as its file has it.
struct SourceRow {
  Source source;
  std::vector<std::optional<std::string>> cells;  // By SourceReader::columns(). Nothing where this file lacks one.
};

// Reads rows again for their text. It goes forward through the files once, and holds one row.
class SourceReader {
 public:
  virtual ~SourceReader() = default;
  // Of all the files, unused columns too, each under a name of its own. Arrays have none.
  virtual std::vector<std::string> columns() const = 0;
  // Each row must come after the one before.
  virtual SourceRow read(int64_t row) = 0;
};

// Numbers a repeated column name as pandas does: a, a.1, a.2. The user's own, [first_own, last_own), choose first.
void make_distinct(std::vector<std::string>& names, size_t first_own, size_t last_own);

// One element of one field of a sample.
struct Cell {
  size_t field = 0;
  int64_t element = 0;
};

// The order of one pass over the rows. A shuffled one depends on the seed and the epoch alone.
struct Order {
  bool shuffled = false;
  int64_t epoch = 0;
};

// What a file is probed for. Rows to watch are read again and again, as the training rows are. Rows to predict are read
// once, and data.missing applies only to their inputs: a missing target or sample weight stays NaN.
enum class ProbeUse { watch, predict };

// Where read() puts a batch. A part that is not wanted is null, or lies past the end of `fields`.
struct BatchBuffers {
  std::span<float* const> fields;
  int64_t* rows = nullptr;     // Each sample's position in its files, from 0, counting rows that were dropped.
  ThreadPool* pool = nullptr;  // May share the copying.
};

// The samples of one split, as numbers, before any preprocessing. One thread reads it at a time.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // The first so many of Data::fields(): a split may lack the sample weights, and rows to probe the targets too.
  virtual std::span<const Field> fields() const = 0;

  // Copies samples [first, first + count) of a pass. Any position may be asked for; reading on from the last one is
  // quickest, and allocates nothing when the data is in memory.
  virtual void read(Order order, int64_t first, int64_t count, const BatchBuffers& out) = 0;

  // `row` is a value that read() gave in `rows`. The column is filled in if a cell is given. May read files again.
  virtual Source locate(int64_t row, std::optional<Cell> cell) const = 0;
  // For many such rows. It must not outlive the dataset.
  virtual std::unique_ptr<SourceReader> open_sources() const = 0;
  // The row that holds a cell of that sample. It is a later one if the sample is a window of several rows.
  virtual int64_t row_of(int64_t row, Cell cell) const = 0;
};

}  // namespace tapdbg
