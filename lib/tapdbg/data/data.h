#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tapdbg/data/data_spec.h"
#include "tapdbg/data/dataset.h"
#include "tapdbg/data/file_guard.h"

namespace tapdbg {

// What the targets of both splits hold, missing values aside. It lets a model be checked without another pass.
struct TargetSummary {
  float min = 0;
  float max = 0;
  bool whole_numbers = true;
};

// Everything that a config's `data` key names, loaded or ready to stream.
class Data {
 public:
  // `seed` decides the validation split and the shuffled orders.
  Data(const DataSpec& spec, uint64_t seed);
  // Shares the loaded rows but not the reading position, so that each copy can serve another thread.
  Data(const Data& other);
  Data& operator=(const Data&) = delete;
  ~Data();

  Dataset& train() const;
  Dataset* validation() const;  // Null without one.
  // Rows of another file (a table, or an array of features), encoded as the training rows were. It may lack the target.
  std::unique_ptr<Dataset> open_like_train(const std::string& path) const;

  const std::vector<std::string>& class_names() const;    // By class id; empty unless the labels are text.
  const std::vector<std::string>& feature_names() const;  // By element of x; empty for arrays.
  const TargetSummary& targets() const;
  std::vector<std::string> files() const;
  std::vector<Fingerprint> fingerprints() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace tapdbg
