#include "tapdbg/engine/callbacks.h"

#include <algorithm>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// The brackets keep these names apart from any weight's.
Variables::Declaration rate_factor() {
  return {.name = "(reduce_lr_on_plateau).factor", .initial = [] { return Tensor({}, std::vector{1.0F}); }};
}
// The highest rate that any optimizer had in the latest step.
Variables::Declaration latest_rate() { return {.name = "(reduce_lr_on_plateau).learning_rate"}; }

std::shared_ptr<Tensor> declare_count(Variables& variables, const std::string& name) {
  return variables.declare({.name = name, .dtype = DType::int64}).tensor;
}
int64_t& count_in(const std::shared_ptr<Tensor>& tensor) { return tensor->integers()[0]; }
float& number_in(const std::shared_ptr<Tensor>& tensor) { return tensor->floats()[0]; }

}  // namespace

void lower_learning_rates(const PlateauSpec& spec, StepGraph& step) {
  step.adjust_learning_rate = [&step, min_lr = spec.min_lr](Expr rate) {
    const Expr scaled = rate * step.variable(rate_factor());
    const Expr lowered = maximum(scaled, minimum(rate, min_lr));
    const Expr latest = step.variable(latest_rate());
    step.change(latest, step.latest(latest) == latest ? lowered : maximum(step.latest(latest), lowered));
    return lowered;
  };
}

// Keras calls an epoch's training loss `loss`, and reports the metric "AUC" in capitals.
EpochResults::One EpochResults::find(const std::string& name, const std::string& key) const {
  const std::string lower = lower_case(name);
  for (const std::string& wanted : {name, "epoch_" + name, lower, "epoch_" + lower}) {
    for (const EpochMeans* means : {&training, &validation}) {
      const size_t position = std::ranges::find(means->names(), wanted) - means->names().begin();
      if (position == means->names().size()) continue;
      if (means->tensor(position).size != 1)
        throw InputError("{}: {} has {} values, expected one; give the metric an average or a single threshold", key,
                         wanted, means->tensor(position).size);
      const auto metric = std::ranges::find(metrics, wanted.substr(wanted.find('_') + 1), &Metric::name);
      return {means, position, means == &validation,
              metric == metrics.end() ? std::optional(false) : metric->formula.higher_is_better};
    }
  }
  if (name.starts_with("val_") && validation.names().empty())
    throw InputError(R"({}: {} needs validation rows; set data.validation, or go by "{}")", key, name, name.substr(4));
  std::vector<std::string> known = validation.names();
  for (const std::string& each : training.names()) known.push_back(each.substr(each.find('_') + 1));
  throw InputError("{}: an epoch has no '{}'; {}", key, name, suggest(name, known));
}

// Follows one of an epoch's results, and remembers its best value.
class Callbacks::Monitor {
 public:
  Monitor(const MonitorSpec& spec, const std::string& type, const EpochResults& results, Variables& variables)
      : spec_(spec), result_(results.find(spec.name, spec.key + ".monitor")) {
    const std::optional<bool> higher = spec.higher_is_better ? spec.higher_is_better : result_.higher_is_better;
    if (!higher)
      throw InputError(R"({}: cannot tell whether a higher {} is better; add "mode": "max" or "min")", spec.key,
                       name());
    higher_is_better_ = *higher;
    prefix_ = fmt::format("({} {}).", type, name());
    best_ = variables.declare({.name = prefix_ + "best"}).tensor;
    best_step_ = declare_count(variables, prefix_ + "best_step");
    waited_ = declare_count(variables, prefix_ + "wait");
  }

  const std::string& name() const { return result_.name(); }
  const std::string& variable_prefix() const { return prefix_; }
  bool needs_validation() const { return result_.needs_validation; }
  int64_t best_step() const { return count_in(best_step_); }  // 0 until there is one.
  int64_t& epochs_waited() const { return count_in(waited_); }
  bool is_out_of_patience() const { return epochs_waited() >= spec_.patience; }

  bool beats(double reference) const {
    const double now = result_.value();
    return higher_is_better_ ? static_cast<float>(now - spec_.min_delta) > static_cast<float>(reference)
                             : static_cast<float>(now + spec_.min_delta) < static_cast<float>(reference);
  }

  // Returns whether the epoch that ended with `step` is the new best.
  bool observe(int64_t step) const {
    if (best_step() > 0 && !beats(number_in(best_))) return false;
    number_in(best_) = result_.value();
    count_in(best_step_) = step;
    return true;
  }

  std::string describe_plateau() const {
    return fmt::format("{} has not improved on {:.4g} since step {}", name(), number_in(best_), best_step());
  }

 private:
  MonitorSpec spec_;
  EpochResults::One result_;
  bool higher_is_better_ = false;
  std::string prefix_;
  std::shared_ptr<Tensor> best_;
  std::shared_ptr<Tensor> best_step_;
  std::shared_ptr<Tensor> waited_;
};

class Callbacks::EarlyStopping {
 public:
  EarlyStopping(const EarlyStoppingSpec& spec, const EpochResults& results, Variables& variables)
      : monitor(spec.monitor, "early_stopping", results, variables), spec_(spec) {
    if (!spec.restore_best_weights) return;
    kept_step_ = declare_count(variables, monitor.variable_prefix() + "kept_step");
    const std::vector<Variables::Variable> model = variables.all();  // Declaring adds to the list.
    for (const Variables::Variable& weight : model) {
      if (weight.role != Variables::Role::weight) continue;
      const Variables::Declaration copy{.name = monitor.variable_prefix() + "kept." + weight.name,
                                        .shape = weight.shape,
                                        .initial = [tensor = weight.tensor] { return *tensor; }};
      copies_.push_back({weight.tensor, variables.declare(copy).tensor});
    }
  }

  void end_epoch(int64_t epoch, int64_t step) const {
    if (epoch <= spec_.start_from_epoch) return;
    ++monitor.epochs_waited();
    const bool improved = monitor.observe(step);
    if (improved && (!spec_.baseline || monitor.beats(*spec_.baseline))) monitor.epochs_waited() = 0;
    if (!kept_step_ || (!improved && count_in(kept_step_) > 0)) return;
    count_in(kept_step_) = step;
    for (const Copy& copy : copies_) std::ranges::copy(copy.weight->bytes(), copy.kept->bytes().begin());
  }

  // It follows from what is remembered and from the options, so a fork with more patience goes on.
  bool stops_after(int64_t step) const {
    return monitor.best_step() > 0 && monitor.best_step() != step && monitor.is_out_of_patience();
  }

  std::optional<int64_t> restore_best_weights() const {
    if (!kept_step_ || count_in(kept_step_) == 0) return std::nullopt;
    for (const Copy& copy : copies_) std::ranges::copy(copy.kept->bytes(), copy.weight->bytes().begin());
    return count_in(kept_step_);
  }

  std::string reason() const {
    if (!spec_.baseline) return monitor.describe_plateau();
    return fmt::format("{} has not improved on both its best and the baseline {:.4g} for {}", monitor.name(),
                       *spec_.baseline, counted(monitor.epochs_waited(), "epoch"));
  }

  Monitor monitor;

 private:
  struct Copy {
    std::shared_ptr<Tensor> weight;
    std::shared_ptr<Tensor> kept;
  };

  EarlyStoppingSpec spec_;
  std::shared_ptr<Tensor> kept_step_;  // Null unless weights are kept.
  std::vector<Copy> copies_;
};

class Callbacks::Plateau {
 public:
  Plateau(const PlateauSpec& spec, const EpochResults& results, Variables& variables)
      : monitor(spec.monitor, "reduce_lr_on_plateau", results, variables),
        spec_(spec),
        cooldown_(declare_count(variables, monitor.variable_prefix() + "cooldown")),
        factor_(variables.declare(rate_factor()).tensor),
        rate_(variables.declare(latest_rate()).tensor) {}

  // Returns the new learning rate, if there is one.
  std::optional<double> end_epoch(int64_t step) const {
    int64_t& cooldown = count_in(cooldown_);
    if (cooldown > 0) {
      --cooldown;
      monitor.epochs_waited() = 0;
    }
    if (monitor.observe(step)) {
      monitor.epochs_waited() = 0;
      return std::nullopt;
    }
    if (cooldown > 0) return std::nullopt;
    ++monitor.epochs_waited();
    if (!monitor.is_out_of_patience() || !(number_in(rate_) > static_cast<float>(spec_.min_lr))) return std::nullopt;
    number_in(factor_) = static_cast<float>(number_in(factor_) * spec_.factor);
    flush_subnormals(factor_->floats());
    cooldown = spec_.cooldown;
    monitor.epochs_waited() = 0;
    return std::max(number_in(rate_) * spec_.factor, spec_.min_lr);
  }

  Monitor monitor;

 private:
  PlateauSpec spec_;
  std::shared_ptr<Tensor> cooldown_;
  std::shared_ptr<Tensor> factor_;
  std::shared_ptr<Tensor> rate_;
};

Callbacks::Callbacks(const CallbackSpecs& specs, const EpochResults& results, Variables& variables) {
  std::set<std::string> followed;
  for (const EarlyStoppingSpec& spec : specs.early_stoppings) {
    const std::string& name = stoppings_.emplace_back(spec, results, variables).monitor.name();
    if (!followed.insert(name).second)
      throw InputError("{}: an earlier early_stopping monitors {} too; keep one", spec.monitor.key, name);
  }
  if (specs.plateau) plateau_ = std::make_unique<Plateau>(*specs.plateau, results, variables);
  variables.initialize();
}

Callbacks::~Callbacks() = default;

bool Callbacks::may_stop() const { return !stoppings_.empty(); }

bool Callbacks::need_validation() const {
  return (plateau_ && plateau_->monitor.needs_validation()) ||
         std::ranges::any_of(stoppings_, [](const EarlyStopping& each) { return each.monitor.needs_validation(); });
}

std::vector<std::string> Callbacks::end_epoch(int64_t epoch, int64_t step) {
  std::vector<std::string> notes;
  if (const std::optional<double> rate = plateau_ ? plateau_->end_epoch(step) : std::nullopt)
    notes.push_back(fmt::format("epoch {}: the learning rate is now {:.4g}: {}", epoch, *rate,
                                plateau_->monitor.describe_plateau()));
  for (const EarlyStopping& stopping : stoppings_) {
    stopping.end_epoch(epoch, step);
    if (stopping.stops_after(step))
      notes.push_back(fmt::format("epoch {}: stopping early, at step {}: {}", epoch, step, stopping.reason()));
  }
  return notes;
}

bool Callbacks::stop_after(int64_t step) const {
  return std::ranges::any_of(stoppings_, [step](const EarlyStopping& each) { return each.stops_after(step); });
}

std::optional<int64_t> Callbacks::restore_best_weights() {
  std::optional<int64_t> best;
  for (const EarlyStopping& stopping : stoppings_)
    if (const std::optional<int64_t> step = stopping.restore_best_weights()) best = step;
  return best;
}

}  // namespace tapdbg
