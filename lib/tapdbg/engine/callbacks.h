#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/callback_spec.h"
#include "tapdbg/engine/epoch_means.h"
#include "tapdbg/nn/metrics.h"

namespace tapdbg {

// What a callback may follow.
struct EpochResults {
  // One number of them.
  struct One {
    const std::string& name() const { return means->names()[position]; }
    float value() const { return means->value(position); }

    const EpochMeans* means;
    size_t position;
    bool needs_validation;
    std::optional<bool> higher_is_better;  // Nothing for a metric of the user's own.
  };
  // Errors start with `key`.
  One find(const std::string& name, const std::string& key) const;

  const EpochMeans& training;
  const EpochMeans& validation;
  const std::vector<Metric>& metrics;
};

// Makes the step's learning rates follow the callback. Call it before the step is built.
void lower_learning_rates(const PlateauSpec& spec, StepGraph& step);

// EarlyStopping and ReduceLROnPlateau. All that they remember is in variables, so checkpoints hold it.
class Callbacks {
 public:
  // The model's variables must have been declared.
  Callbacks(const CallbackSpecs& specs, const EpochResults& results, Variables& variables);
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
  ~Callbacks();

  bool need_validation() const;
  bool may_stop() const;

  // Acts on the results of the epoch that ended with `step`, and says what it did.
  std::vector<std::string> end_epoch(int64_t epoch, int64_t step);
  // Whether training is over, given that end_epoch() was last called with `step`.
  bool stop_after(int64_t step) const;
  // Overwrites the weights with the best epoch's, if a callback has kept them. Returns that epoch's last step.
  std::optional<int64_t> restore_best_weights();

 private:
  class Monitor;
  class EarlyStopping;
  class Plateau;

  std::vector<EarlyStopping> stoppings_;
  std::unique_ptr<Plateau> plateau_;
};

}  // namespace tapdbg
