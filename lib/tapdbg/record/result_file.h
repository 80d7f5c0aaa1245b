#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "tapdbg/base/file.h"
#include "tapdbg/base/tensor.h"

namespace tapdbg {

// Tensors by key, in a file that only grows. It need not exist, and a last entry that was written in part is ignored.
class ResultFile {
 public:
  ResultFile(std::string path, uint64_t id);

  std::optional<Tensor> find(uint64_t key) const;
  void add(uint64_t key, const TensorView& result);
  const std::string& path() const { return path_; }
  bool is_cut_short() const { return input_ && input_->size() > end_; }

 private:
  struct Place {
    uint64_t offset;
    uint64_t size;
  };

  std::string path_;
  uint64_t id_;
  std::optional<InputFile> input_;
  std::optional<OutputFile> output_;
  std::unordered_map<uint64_t, Place> places_;
  uint64_t end_ = 0;  // Of the last whole entry.
};

}  // namespace tapdbg
