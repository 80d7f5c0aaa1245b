#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/translate.h"

namespace tapdbg {

// With several inputs or outputs, each value of a list starts with NAME=.
struct ImportRequest {
  std::string model;
  std::string folder;
  std::vector<std::string> data;
  std::vector<std::string> targets;  // Columns, or the files of labels that go with arrays.
  std::vector<std::string> losses;
};

// The first half of an import, and the only one that calls the HDF5 library.
ModelTranslation read_model_file(const ImportRequest& request);

// Writes tapdbg.json and weights.safetensors into the folder if they compile with the data, and otherwise neither. It
// replaces no file.
void write_imported(const ImportRequest& request, ModelTranslation model);

}  // namespace tapdbg
