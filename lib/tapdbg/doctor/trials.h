#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/base/error.h"
#include "tapdbg/doctor/hypothesis.h"
#include "tapdbg/doctor/vitals.h"
#include "tapdbg/terminal/progress.h"

namespace tapdbg {

// All that is known of one config, with one of its inputs and one of its outputs in view: what the rules judge.
struct Trial {
  RunSpec spec;
  Outline outline;
  std::shared_ptr<const DataSurvey> survey;
  std::optional<InputError> refusal;  // What `train` says instead of starting. Then there are no vitals.
  bool refused_for_missing_values = false;
  Vitals vitals;
  Hypotheses in_step;              // What an examination of its step found. Only the first view has them.
  std::vector<Trial> other_views;  // The same run, with each further input and output in view.

  bool broken() const { return refusal || vitals.nonfinite; }
  // This view's. On the validation rows, if there are any.
  const std::optional<Grade>& grade() const { return vitals.validation ? vitals.validation : vitals.train; }
  std::vector<const Trial*> views() const;
  // The mean over the outputs that have such a grade. Nothing if none has.
  std::optional<double> mean_over_outputs(const std::function<std::optional<double>(const Trial&)>& measure) const;
  std::optional<double> skill() const;
};

// Trains configs side by side, each once. Work is counted from their graphs, in multiply-adds, and granted before any
// of them starts; so what is tried depends on neither the clock nor the threads.
class TrialRunner {
 public:
  // The search must leave some of the budget for checking its result.
  enum class Purpose : uint8_t { search, check };

  // Without a budget, it follows from the first config that trains.
  TrialRunner(EngineOptions options, std::optional<double> budget);

  // Reads the user's own config and its data, and returns the files that took. What is not valid is an InputError.
  std::vector<std::string> load(const Config& config);
  const Trial& run_first(const Config& config);
  // Null for each that is not valid, or that the budget has no room for.
  std::vector<const Trial*> run(const Config& config, const std::vector<Remedy>& remedies, Purpose purpose);

  int64_t count() const { return std::ssize(trials_); }
  bool ran_out() const { return ran_out_; }
  double budget() const { return budget_.value_or(0); }

 private:
  struct Job {
    Trial* trial;
    std::unique_ptr<Trainer> trainer;
    double step_work;
  };

  const Data& data_for(const RunSpec& spec);
  const Data& data_with_missing_values(const RunSpec& spec, std::optional<InputError>& refusal);
  // Adds to `jobs` if there is training to do.
  const Trial* prepare(const Config& config, int threads, double share, std::vector<Job>& jobs);
  std::unique_ptr<Trainer> examine(const RunSpec& spec, int threads, std::unique_ptr<Trial>& trial);
  void settle_budget(double step_work, int64_t steps_before, int64_t last_step);
  void work_on(std::vector<Job>& jobs);

  EngineOptions options_;
  std::optional<double> budget_;
  double granted_ = 0;
  std::atomic<int64_t> work_done_ = 0;
  bool ran_out_ = false;
  std::map<std::string, Goal> goals_;  // By target. The first trial settles them.
  std::optional<Progress> progress_;
  std::map<std::string, std::unique_ptr<Data>> data_;
  std::map<std::string, std::shared_ptr<const DataSurvey>> surveys_;
  std::map<std::string, std::unique_ptr<Trial>> trials_;
};

}  // namespace tapdbg
