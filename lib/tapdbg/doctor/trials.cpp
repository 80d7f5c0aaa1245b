#include "tapdbg/doctor/trials.h"

#include <algorithm>
#include <iterator>
#include <thread>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/json.h"
#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

constexpr double kLeastBudget = 100e9;
constexpr double kMostBudget = 3000e9;
constexpr double kRunsInBudget = 30;
constexpr double kFewestRunsInBudget = 10;
constexpr double kShareForSearch = 0.7;
constexpr double kShareForOneTrial = 0.125;
constexpr double kMillion = 1e6;

// Products count their multiply-adds. Other operations count as many as would take about as long.
double work_of_step(Trainer& trainer) {
  constexpr double kPerOperation = 1000;
  constexpr double kPerElement = 4;
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
  double work = 0;
  for (size_t id = 0; id < step->graph.size(); ++id) {
    const Expr node = step->graph[id];
    if (node->inputs.empty() || node->op->is_view()) continue;
    const auto size = static_cast<double>(node.size());
    work += kPerOperation + kPerElement * size;
    work += node->op->multiply_adds();
  }
  return work;
}

// The seed and the `data` key, less the members named.
std::string data_text(const RunSpec& spec, std::initializer_list<std::string_view> ignored) {
  std::string text = std::to_string(spec.seed);
  for (const auto& [name, value] : spec.config.root().member("data")->members())
    if (std::ranges::count(ignored, name) == 0) text += name + json_of(value.json());
  return text;
}

// Hides the notes that loading data for a trial would print.
class NotesHidden {
 public:
  explicit NotesHidden(bool hidden) { set_verbosity(hidden ? Verbosity::quiet : before_); }
  NotesHidden(const NotesHidden&) = delete;
  NotesHidden& operator=(const NotesHidden&) = delete;
  ~NotesHidden() { set_verbosity(before_); }

 private:
  Verbosity before_ = verbosity();
};

void run_trial(Trial& trial, Trainer& trainer, const std::function<void()>& on_step) {
  std::vector<Trial*> views{&trial};
  for (Trial& other : trial.other_views) views.push_back(&other);
  std::vector<GradedOutput> outputs;
  outputs.reserve(views.size());
  for (const Trial* view : views) outputs.push_back({view->outline, *view->survey});
  try {
    std::vector<Vitals> vitals = train_and_observe(trainer, outputs, on_step);
    for (size_t i = 0; i < views.size(); ++i) views[i]->vitals = std::move(vitals[i]);
    trial.in_step = examine_step(trial, trainer);
  } catch (const InputError& error) {  // A shape that only the last batch of an epoch has, say.
    for (Trial* view : views) view->refusal = error;
  }
}

}  // namespace

std::vector<const Trial*> Trial::views() const {
  std::vector<const Trial*> all{this};
  for (const Trial& other : other_views) all.push_back(&other);
  return all;
}

std::optional<double> Trial::mean_over_outputs(
    const std::function<std::optional<double>(const Trial&)>& measure) const {
  std::vector<const Trial*> outputs = views();
  outputs.resize(std::min(outputs.size(), spec.step.output_keys().size()));
  double sum = 0;
  int count = 0;
  for (const Trial* output : outputs) {
    const std::optional<double> value = measure(*output);
    sum += value.value_or(0);
    count += value ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

std::optional<double> Trial::skill() const {
  return mean_over_outputs(
      [](const Trial& view) { return view.grade() ? std::optional(view.grade()->skill()) : std::nullopt; });
}

TrialRunner::TrialRunner(EngineOptions options, std::optional<double> budget)
    : options_(std::move(options)), budget_(budget) {
  options_.warn = false;
}

const Data& TrialRunner::data_for(const RunSpec& spec) {
  const std::string key = data_text(spec, {"labels", "normalize", "preprocess", "shuffle"});
  if (!data_.contains(key)) {
    const NotesHidden hidden(!data_.empty());
    data_.emplace(key, std::make_unique<Data>(*spec.data, spec.seed));
  }
  return *data_.at(key);
}

// If the files load once gaps are let through, the gaps were the trouble. Any other error comes again.
const Data& TrialRunner::data_with_missing_values(const RunSpec& spec, std::optional<InputError>& refusal) {
  try {
    return data_for(spec);
  } catch (const InputError& error) {
    refusal = error;
    return data_for(RunSpec(spec.config.with("data.missing=keep")));
  }
}

// Makes the trial, and its trainer unless `train` would refuse the config.
std::unique_ptr<Trainer> TrialRunner::examine(const RunSpec& spec, int threads, std::unique_ptr<Trial>& trial) {
  EngineOptions options = options_;
  options.threads = threads;
  std::optional<InputError> refusal;
  const Data& data = data_with_missing_values(spec, refusal);
  const bool has_missing_values = refusal.has_value();
  std::unique_ptr<Trainer> trainer;
  try {
    if (!refusal) trainer = std::make_unique<Trainer>(spec, options, &data);
  } catch (const InputError& error) {
    refusal = error;
  }
  std::vector<Trial> views;
  std::vector<Outline> outlines = Outline::of(spec, data);
  if (trainer && outlines[0].scripted) outlines[0].look_at_script(*trainer);
  std::string labels;
  for (const Outline& outline : outlines) labels += std::to_string(static_cast<int>(outline.labels));
  for (const Outline& outline : outlines) {
    auto& survey = surveys_[fmt::format("{} {} {} {}", data_text(spec, {}), labels, outline.x, outline.y_true)];
    const auto known = goals_.find(outline.y_true);
    if (!survey)
      survey = std::make_shared<DataSurvey>(spec, outlines, outline, data, options,
                                            known == goals_.end() ? std::nullopt : std::optional(known->second));
    goals_[outline.y_true] = survey->goal;
    views.push_back({spec, outline, survey, refusal, has_missing_values});
  }
  trial = std::make_unique<Trial>(std::move(views[0]));
  std::move(views.begin() + 1, views.end(), std::back_inserter(trial->other_views));
  return trainer;
}

void TrialRunner::settle_budget(double step_work, int64_t steps_before, int64_t last_step) {
  const int64_t steps = last_step - steps_before;
  const double run_work = step_work * static_cast<double>(steps);
  if (!budget_) budget_ = std::clamp(kRunsInBudget * run_work, kLeastBudget, kMostBudget);
  progress_.emplace("doctor", static_cast<int64_t>(*budget_ / kMillion));
  if (run_work * kFewestRunsInBudget <= *budget_) return;
  const int64_t covered = std::max<int64_t>(1, static_cast<int64_t>(*budget_ / kFewestRunsInBudget / step_work));
  options_.max_steps = steps_before + covered;
  log_warning(fmt::format("the budget covers the first {} of {} steps; --budget {:.0f} would cover them all", covered,
                          steps, std::ceil(run_work * kFewestRunsInBudget / 1e9)));
}

const Trial* TrialRunner::prepare(const Config& config, int threads, double share, std::vector<Job>& jobs) {
  const std::string key = json_of(config.root().json());
  if (const auto known = trials_.find(key); known != trials_.end()) return known->second.get();
  RunSpec spec(config);
  if (spec.data->batches) spec.batch_size = Calendar(*spec.data->batches).rows_in(spec.data->batches->first_step);
  std::unique_ptr<Trial> trial;
  if (std::unique_ptr<Trainer> trainer = examine(spec, threads, trial)) {
    const double step_work = work_of_step(*trainer);
    const bool first = !progress_;
    if (first) settle_budget(step_work, trainer->steps_done(), trainer->last_step());
    if (trainer->options().max_steps != options_.max_steps) trainer = examine(spec, threads, trial);
    const double work = step_work * static_cast<double>(trainer->last_step() - trainer->steps_done());
    if (!first && work > *budget_ * kShareForOneTrial) return nullptr;
    if (!first && granted_ + work > *budget_ * share) {
      ran_out_ = true;
      return nullptr;
    }
    granted_ += work;
    jobs.push_back({trial.get(), std::move(trainer), step_work});
  }
  return (trials_[key] = std::move(trial)).get();
}

void TrialRunner::work_on(std::vector<Job>& jobs) {
  std::ranges::stable_sort(jobs, std::greater(), [](const Job& job) {
    return job.step_work * static_cast<double>(job.trainer->last_step());
  });
  if (progress_) progress_->set_note(counted(count(), "trial"));
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(jobs.size());
  const auto work = [&](bool draws) {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      Trial& trial = *jobs[i].trial;
      try {
        run_trial(trial, *jobs[i].trainer, [&] {
          const int64_t done = work_done_ += static_cast<int64_t>(jobs[i].step_work);
          if (draws) progress_->update(done / static_cast<int64_t>(kMillion));
        });
      } catch (...) {
        failures[i] = std::current_exception();
      }
      jobs[i].trainer.reset();
    }
  };
  {
    // There is one child for host functions, and it answers one call at a time.
    const size_t workers = options_.host ? 1 : std::min<size_t>(options_.threads, jobs.size());
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < workers; ++i) helpers.emplace_back(work, false);
    work(true);
  }
  for (const std::exception_ptr& failure : failures)
    if (failure) std::rethrow_exception(failure);
}

std::vector<std::string> TrialRunner::load(const Config& config) {
  const RunSpec spec(config);
  if (!spec.data || !spec.step.trains()) Trainer(spec, options_).require_trainable();
  std::optional<InputError> refusal;
  std::vector<std::string> files = data_with_missing_values(spec, refusal).files();
  for (const WeightsFile& file : spec.weights) files.push_back(file.path);
  return files;
}

const Trial& TrialRunner::run_first(const Config& config) {
  load(config);
  std::vector<Job> jobs;
  const Trial* trial = prepare(config, options_.threads, 1, jobs);
  work_on(jobs);
  return *trial;
}

std::vector<const Trial*> TrialRunner::run(const Config& config, const std::vector<Remedy>& remedies, Purpose purpose) {
  const double share = purpose == Purpose::search ? kShareForSearch : 1;
  const int threads = std::max(1, options_.threads / std::max(1, static_cast<int>(remedies.size())));
  std::vector<Job> jobs;
  std::vector<const Trial*> results;
  for (const Remedy& remedy : remedies) {
    try {
      results.push_back(prepare(with_remedy(config, remedy), threads, share, jobs));
    } catch (const InputError& error) {
      log_detail(fmt::format("a remedy does not apply: {}", error.what()));
      results.push_back(nullptr);
    }
  }
  work_on(jobs);
  return results;
}

}  // namespace tapdbg
