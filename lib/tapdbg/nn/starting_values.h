#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

class Options;

struct WeightsFile {
  std::string path;
  std::string model;                // The one of `models` that it is for; or empty, for all.
  bool partial = false;             // What does not fit is left out, and is no error.
  std::vector<std::string> except;  // The weights that start afresh.
};

// Reads a config's key `weights`, given the names of its `models`.
std::vector<WeightsFile> read_weights_files(Options& config, const std::vector<std::string>& models);

// The tensors of weights files, or of a checkpoint, until variables have claimed them.
class StartingValues {
 public:
  void add(WeightsFile file, std::vector<std::pair<std::string, Tensor>> tensors);

  // How much a variable depends on the file.
  enum class Need : uint8_t {
    required,
    optional,  // A weight that can be fitted to the data.
    state,     // An optimizer's. It comes only from a file for the whole run.
  };
  // A variable's starting value, if a file has one under either of its names.
  std::optional<Tensor> claim(const std::string& name, const std::string& alias, const Shape& shape, Need need);

  // Once every variable has claimed its own: refuses a file that has tensors for none, and returns warnings about what
  // was left out. Without `has_optimizer`, nobody expects an optimizer's tensors to be used.
  std::vector<std::string> finish(bool has_optimizer);

 private:
  struct Source {
    WeightsFile file;
    std::map<std::string, Tensor> unclaimed;
    std::vector<std::string> weight_names;  // As the file would spell them.
    int64_t loaded = 0;
    bool names_its_model = false;     // Its names start with the model's, so it may hold other models too.
    std::vector<std::string> missed;  // Weights that it lacks, or has in another shape.
  };

  static std::optional<Tensor> claim_from(Source& source, const std::string& name, const std::string& alias,
                                          const Shape& shape, Need need);
  static void finish(const Source& source, bool has_optimizer, std::vector<std::string>& warnings);

  std::vector<Source> sources_;
};

}  // namespace tapdbg
