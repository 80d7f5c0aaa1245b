#pragma once

#include <optional>
#include <string>

namespace tapdbg {

struct ImportRequest {
  std::string model;
  std::string folder;
  std::optional<std::string> data;
  std::optional<std::string> target;  // A column, or the file of labels that goes with an array.
};

// Writes tapdbg.json and weights.safetensors into the folder, or neither. It replaces no file.
void import_model(const ImportRequest& request);

}  // namespace tapdbg
