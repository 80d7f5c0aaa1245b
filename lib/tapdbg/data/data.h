#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/data/data_spec.h"
#include "tapdbg/data/dataset.h"
#include "tapdbg/data/fingerprint.h"

namespace tapdbg {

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
  // The values of `per_step`, with a sample for each listed batch. Null without any.
  Dataset* per_step() const;
  // Rows of another file (a table, an array of features, or an .npz), encoded as the training rows were.
  std::unique_ptr<Dataset> open_like_train(const std::string& path, ProbeUse use = ProbeUse::watch) const;

  // Those of both splits: the inputs, then the targets, then the sample weights.
  const std::vector<Field>& fields() const;
  const Field* field(std::string_view name) const;  // Null if there is none.
  std::vector<std::string> files() const;
  std::vector<Fingerprint> fingerprints() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace tapdbg
