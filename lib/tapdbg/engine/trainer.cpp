#include "tapdbg/engine/trainer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "tapdbg/base/log.h"
#include "tapdbg/engine/adaptation.h"
#include "tapdbg/engine/broadcasts.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/engine/labels.h"
#include "tapdbg/engine/weights_file.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/build_step.h"

namespace tapdbg {
namespace {

// Weights change in place, so undoing a step means running again from a copy at most this old.
constexpr int64_t kStepsPerSnapshot = 64;

std::shared_ptr<Tensor> make_counter() { return std::make_shared<Tensor>(Shape{}, DType::int64); }

// Training draws by the step alone. The other phases set the top bit, and add the batch; a probe's is 0.
uint64_t inference_draws(int64_t step, int64_t batch) {
  return uint64_t{1} << 63 | (static_cast<uint64_t>(step) << 24 ^ batch);
}

// Only a file that is for the whole run says how to encode its data.
StartingValues starting_values(const RunSpec& spec, const State* start, TrainedEncoding& encoding) {
  StartingValues values;
  if (start != nullptr) {
    values.add({"the checkpoint"}, start->variables);
  } else {
    for (const WeightsFile& file : spec.weights) {
      const bool is_whole = !file.partial && file.model.empty();
      values.add(file, read_safetensors(encoding.path = file.path, is_whole ? &encoding.metadata : nullptr));
    }
  }
  return values;
}

}  // namespace

Trainer::Trainer(RunSpec spec, EngineOptions options, const Data* loaded, const State* start)
    : spec_(std::move(spec)),
      options_(std::move(options)),
      pool_(options_.threads),
      calendar_{spec_.batch_size, spec_.batch_size},
      step_counter_(make_counter()),
      epoch_counter_(make_counter()),
      draw_counter_(make_counter()) {
  active_kernels();  // Refuses a bad TAPDBG_ISA before anything blames the config for it.
  TrainedEncoding encoding;
  variables_ = Variables(starting_values(spec_, start, encoding));
  if (spec_.data) {
    data_ = loaded ? std::make_unique<Data>(*loaded) : std::make_unique<Data>(*spec_.data, spec_.seed);
    if (std::optional<Config> matching = encoding.matching_config(spec_, *data_, options_.warn)) {
      spec_ = RunSpec(std::move(*matching));
      data_.reset();
      data_ = std::make_unique<Data>(*spec_.data, spec_.seed);
    }
    calendar_ =
        spec_.data->batches ? Calendar(*spec_.data->batches) : Calendar(data_->train().size(), spec_.batch_size);
    steps_done_ = calendar_.first_step() - 1;
    validation_calendar_ = {data_->validation() ? data_->validation()->size() : 0, spec_.batch_size};
  }
  for (const Minimize* minimize : spec_.step.all<Minimize>()) cadences_.push_back(minimize->every);

  const std::unique_ptr<StepGraph> first =
      data_ ? build(first_variant()) : build({Phase::probe, batch_size_of(options_.overrides)}, options_.overrides);
  if (data_ && spec_.step.trains())
    callbacks_.emplace(spec_.callbacks, EpochResults{epoch_means_, validation_means_, spec_.step.metrics}, variables_);
  warnings_ = variables_.finish_loading(data_ && spec_.step.trains());
  warnings_.insert(warnings_.end(), first->warnings.begin(), first->warnings.end());
  for (const BatchBroadcast& broadcast : find_batch_broadcasts(*first)) warnings_.push_back(broadcast.warning());
  if (!first->carried.empty() && spec_.data && spec_.data->shuffle)
    warnings_.push_back(
        first->carried[0].place +
        R"(: is stateful, but the rows are shuffled, so it carries states between unrelated rows; set "shuffle": false in data)");
  if (options_.warn) std::ranges::for_each(warnings_, log_warning);
  if (!data_) return;
  require_whole_batches(*first, calendar_, "training");
  require_whole_batches(*first, validation_calendar_, "validation");
  check_labels(*first, *data_);
  if (start != nullptr) return;
  adapt_to_rows(
      *first, data_->train(),
      [this](int64_t size) {
        return build({Phase::probe, size});
      },
      pool_);
  encoding.restore_normalization(spec_, *data_, variables_, options_.warn);
}

void Trainer::require_trainable() const {
  if (spec_.step.is_empty())
    throw InputError(R"(model: is missing; add it, as in "model": [{{"type": "dense", "units": 1}}])");
  if (!data_)
    throw InputError(R"(data: is missing; add it, as in "data": {{"train": "train.csv", "target": "label"}})");
  if (spec_.step.trains()) return;
  if (spec_.step.models.empty())
    throw InputError(R"(step: trains nothing; add statements such as {{"backward": "loss"}} and {{"optimize": "**"}})");
  if (spec_.step.models[0].name.empty())
    throw InputError(R"(loss: is missing; add it, as in "loss": "mean_squared_error")");
  throw InputError(R"(step: trains nothing; add a statement such as {{"minimize": "loss", "model": "{}"}})",
                   spec_.step.models[0].name);
}

int64_t Trainer::last_step() const {
  const int64_t planned = calendar_.last_step_of(spec_.epochs);
  return std::min({planned, options_.max_steps.value_or(planned), early_stop_.value_or(planned)});
}

StepVariant Trainer::variant_of_step(int64_t step) const {
  StepVariant variant{Phase::train, calendar_.rows_in(step)};
  for (size_t i = 0; i < cadences_.size(); ++i)
    if (cadences_[i] > 1 && step % cadences_[i] != 0) variant.skipped |= uint64_t{1} << i;
  return variant;
}

std::unique_ptr<StepGraph> Trainer::build(StepVariant variant, std::map<std::string, Tensor> overrides) {
  auto step = std::make_unique<StepGraph>(variables_, variant, spec_.seed, draw_counter_);
  step->graph.numerics = spec_.config.numerics();
  step->overrides = std::move(overrides);
  if (options_.host) define_host_functions(*options_.host, step->names);
  step->define({"step"}, input(step->graph, step_counter_));
  step->define({"epoch"}, input(step->graph, epoch_counter_));
  step->define({"batch_size"}, integer_constant(step->graph, variant.batch_size));
  if (spec_.callbacks.plateau) lower_learning_rates(*spec_.callbacks.plateau, *step);
  add_inputs(spec_, data_.get(), *step);
  build_step(spec_.step, *step);
  if (step->overrides.empty()) {
    epoch_means_.define_in(*step, calendar_.most_rows_in_epoch(), options_.host.get());
    if (validation_batches() > 0) validation_means_.define_in(*step, validation_calendar_.rows(), options_.host.get());
  }
  for (const auto& [name, value] : step->overrides)
    if (!step->names.knows(name)) step->define({name}, {});
  variables_.initialize();
  return step;
}

Program Trainer::compile(std::unique_ptr<StepGraph> step, std::vector<Expr> outputs,
                         std::vector<Measurement> measured) const {
  const size_t wanted = outputs.size();
  for (const Expr part : EpochMeans::parts_of(*step)) outputs.push_back(part);
  Plan plan({.outputs = std::move(outputs),
             .updates = step->updates,
             .checked = options_.stop_on_nonfinite ? step->checked : std::vector<Expr>(),
             .fused = !options_.eager,
             .measured = std::move(measured),
             .workspace = workspace_});
  return {std::move(step), std::move(plan), wanted};
}

Program Trainer::compile_dry_run(std::unique_ptr<StepGraph> step, std::vector<Expr> outputs,
                                 std::vector<Measurement> measured) const {
  const size_t wanted = outputs.size();
  Plan plan({.outputs = std::move(outputs),
             .fused = !options_.eager,
             .measured = std::move(measured),
             .workspace = workspace_});
  return {std::move(step), std::move(plan), wanted};
}

Program& Trainer::unwatched_program(StepVariant variant) {
  for (const std::unique_ptr<Program>& program : unwatched_programs_)
    if (program->step->variant == variant) return *program;
  return *unwatched_programs_.emplace_back(std::make_unique<Program>(compile(build(variant), {})));
}

bool Trainer::run(Program& program, int64_t step, uint64_t draw_counter) {
  // After a step its own values are still at hand; before the first, those of the first.
  if (!program.step->per_step.empty())
    read_per_step(*program.step, *data_->per_step(), calendar_.position_of(std::max(step, calendar_.first_step())));
  step_counter_->integers()[0] = step;
  epoch_counter_->integers()[0] = calendar_.epoch_of(step);
  draw_counter_->integers()[0] = static_cast<int64_t>(draw_counter);
  try {
    return program.plan.run(pool_);
  } catch (const EnvironmentError& error) {
    throw EnvironmentError("step {}: {}", step, error.what());
  }
}

bool Trainer::run_next_step(Program& program) {
  const int64_t step = steps_done_ + 1;
  fill_carried_states(program,
                      step > calendar_.first_step() && calendar_.starts_epoch(step) ? validation_batches() : 0);
  read_batch(*program.step, data_->train(), {spec_.data->shuffle, calendar_.epoch_of(step)}, calendar_.first_row(step),
             program.plan.is_parallel() ? &pool_ : nullptr);
  return run(program, step, step);
}

bool Trainer::run_on_validation(Program& program, int64_t batch) {
  fill_carried_states(program, batch - 1);
  read_batch(*program.step, *data_->validation(), {}, validation_calendar_.first_row(batch));
  return run(program, steps_done_, inference_draws(steps_done_, batch));
}

void Trainer::fill_carried_states(const Program& program, int64_t validated_batches) {
  carried_states_.fill(*program.step, validated_batches, [this](int64_t batch) {
    if (!carrying_program_) {
      std::unique_ptr<StepGraph> step = build(variant_of_validation(1));
      std::vector<Expr> ends;
      for (const CarriedState& state : step->carried) ends.push_back(state.end);
      carrying_program_ = std::make_unique<Program>(compile_dry_run(std::move(step), std::move(ends)));
    }
    run_on_validation(*carrying_program_, batch);
    return std::vector<Tensor>(carrying_program_->outputs().begin(), carrying_program_->outputs().end());
  });
}

void Trainer::count_step(const Program& program) {
  carried_states_.forget();
  if (calendar_.starts_epoch(++steps_done_)) epoch_means_.restart();
  epoch_means_.add(program.epoch_parts(), program.step->variant.batch_size);
  validated_ = false;
  notes_.clear();
  if (!calendar_.ends_epoch(steps_done_)) return;
  epoch_means_.finish(calendar_.rows_in_epoch(calendar_.epoch_of(steps_done_)), pool_);
  run_callbacks();
}

// They are part of an epoch's last step, and so is the validation that they need. They act even if it is not finite,
// so that the state does not depend on whether that stops the run.
void Trainer::run_callbacks() {
  if (!callbacks_) return;
  if (callbacks_->need_validation()) {
    bool finite = true;
    for (int64_t batch = 1; batch <= validation_batches(); ++batch)
      finite = run_validation_batch(unwatched_program(variant_of_validation(batch)), batch) && finite;
    validated_ = finite;
  }
  notes_ = callbacks_->end_epoch(calendar_.epoch_of(steps_done_), steps_done_);
  note_early_stop();
}

void Trainer::note_early_stop() {
  if (!early_stop_ && callbacks_ && callbacks_->stop_after(steps_done_)) early_stop_ = steps_done_;
}

std::vector<std::string> Trainer::take_notes() {
  if (steps_done_ <= noted_step_) return {};
  noted_step_ = steps_done_;
  return std::exchange(notes_, {});
}

bool Trainer::train(Program& program) {
  if (!snapshot_ || steps_done_ >= snapshot_->steps_done + kStepsPerSnapshot)
    save(snapshot_ ? *snapshot_ : snapshot_.emplace());
  try {
    if (!run_next_step(program)) {
      const int64_t last_good = steps_done_;
      load(*snapshot_);
      while (steps_done_ < last_good) {
        Program& again = unwatched_program(variant_of_step(steps_done_ + 1));
        run_next_step(again);
        count_step(again);
      }
      return false;
    }
    count_step(program);
  } catch (...) {
    load(*snapshot_);
    throw;
  }
  if (after_step) after_step(program);
  return true;
}

bool Trainer::run_validation_batch(Program& program, int64_t batch) {
  const bool finite = run_on_validation(program, batch);
  if (validated_) return finite;
  if (batch == 1) validation_means_.restart();
  validation_means_.add(program.epoch_parts(), program.step->variant.batch_size);
  if (batch == validation_batches()) validation_means_.finish(validation_calendar_.rows(), pool_);
  return finite;
}

bool Trainer::validate(Program& program, int64_t batch) {
  return (validated_ && program.wanted == 0) || run_validation_batch(program, batch);
}

void Trainer::dry_run(Program& program, int64_t batch) {
  if (program.step->variant.phase == Phase::train) {
    run_next_step(program);
  } else {
    run_on_validation(program, batch);
  }
}

void Trainer::dry_run_on(Program& program, Dataset* rows, int64_t first) {
  fill_carried_states(program, 0);
  if (rows != nullptr) read_batch(*program.step, *rows, {}, first);
  run(program, steps_done_, inference_draws(steps_done_, 0));
}

void Trainer::save(State& state) const {
  state.steps_done = steps_done_;
  epoch_means_.save(state.epoch_sums);
  state.variables.resize(variables_.all().size());
  for (size_t i = 0; i < state.variables.size(); ++i) {
    state.variables[i].first = variables_.all()[i].name;
    state.variables[i].second = *variables_.all()[i].tensor;
  }
}

void Trainer::load(const State& state) {
  std::unordered_map<std::string_view, const Tensor*> saved;
  for (const auto& [name, tensor] : state.variables) saved[name] = &tensor;
  std::vector<std::pair<Tensor*, const Tensor*>> copies;
  for (const Variables::Variable& variable : variables_.all()) {
    const auto found = saved.find(variable.name);
    if (found == saved.end()) continue;
    if (found->second->shape() != variable.tensor->shape() || found->second->dtype() != variable.tensor->dtype())
      throw InputError("{} has the shape {} so far, and cannot carry on as {}", variable.name,
                       to_string(found->second->shape()), to_string(variable.tensor->shape()));
    copies.emplace_back(variable.tensor.get(), found->second);
  }
  for (const auto& [to, from] : copies) std::ranges::copy(from->view().bytes(), to->bytes().begin());
  steps_done_ = state.steps_done;
  carried_states_.forget();
  epoch_means_.load(state.epoch_sums);
  validated_ = false;
  notes_.clear();
  if (steps_done_ < calendar_.first_step() || !calendar_.ends_epoch(steps_done_)) return;
  epoch_means_.finish(calendar_.rows_in_epoch(calendar_.epoch_of(steps_done_)), pool_);
  note_early_stop();
}

void Trainer::restore(const State& state) {
  load(state);
  save(snapshot_ ? *snapshot_ : snapshot_.emplace());
}

std::optional<int64_t> Trainer::restore_best_weights() {
  const bool is_over = steps_done_ == early_stop_.value_or(calendar_.last_step_of(spec_.epochs));
  return is_over && callbacks_ ? callbacks_->restore_best_weights() : std::nullopt;
}

std::string Trainer::encoded_weights() const { return encode_weights(spec_, data_.get(), variables_); }

}  // namespace tapdbg
