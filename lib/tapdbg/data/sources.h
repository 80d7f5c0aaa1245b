#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tapdbg/data/split.h"
#include "tapdbg/data/table_schema.h"

namespace tapdbg {

// Scans the files of a data spec into splits. The training files come first: they settle how the others are read.
class Sources {
 public:
  Sources(DataSpec spec, uint64_t seed) : spec_(std::move(spec)), seed_(seed) {}

  const DataSpec& spec() const { return spec_; }
  Split scan_training();
  Split scan_validation(const Split& training) const;
  Split scan_per_step() const;
  // A table, an array of the only input, or an .npz file. It may lack the targets.
  Split scan_to_probe(const std::string& pattern, const Split& training, ProbeUse use) const;

 private:
  Split scan(std::shared_ptr<RowFiles> files, uint64_t memory, std::optional<ProbeUse> probe = {}) const;
  Split scan_arrays(const std::vector<ArraySpec>& arrays, uint64_t memory, std::optional<ProbeUse> probe = {}) const;
  Split scan_tables(const std::vector<std::string>& paths, uint64_t memory, std::optional<ProbeUse> probe = {}) const;

  DataSpec spec_;
  uint64_t seed_;
  std::shared_ptr<TableSchema> schema_;  // Null for arrays.
  Encoding table_encoding_;
};

}  // namespace tapdbg
