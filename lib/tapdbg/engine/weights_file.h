#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tapdbg/data/data.h"
#include "tapdbg/engine/run_spec.h"
#include "tapdbg/formats/safetensors.h"
#include "tapdbg/nn/variables.h"

// Weights mean nothing without the encoding of the data that they were trained on. So a weights file has the columns,
// the order of their categories and the normalization in its metadata, and data that is used with it follows those.
namespace tapdbg {

// The contents of a weights file. `data` may be null.
std::string encode_weights(const RunSpec& spec, const Data* data, const Variables& variables);

// What a weights file says of its data.
struct TrainedEncoding {
  // The config under which the data has the file's order of columns and categories, unless it has that already. As a
  // config it lasts in recordings and forks, which do not read the file. Refuses data that cannot be encoded so.
  std::optional<Config> matching_config(const RunSpec& spec, const Data& data, bool warn) const;
  // Replaces the normalization that was fitted to the data.
  void restore_normalization(const RunSpec& spec, const Data& data, const Variables& variables, bool warn) const;

  std::string path;
  Metadata metadata;
};

}  // namespace tapdbg
