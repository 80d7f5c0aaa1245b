#include "tapdbg/doctor/vitals.h"

#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/watch/blame.h"
#include "tapdbg/watch/tap.h"

namespace tapdbg {
namespace {

constexpr int64_t kStretches = 12;
constexpr int64_t kRowsInWindow = 256;

// With the units on its last axis.
std::string flat_part(const LayerOutline& layer) {
  const std::string output = layer.channels_first ? fmt::format("moveaxis({}, 1, -1)", layer.output) : layer.output;
  if (layer.activation == "relu") return output + " == 0";
  if (layer.activation == "tanh") return fmt::format("abs({}) > 0.98", output);
  if (layer.activation == "sigmoid") return fmt::format("abs({} - 0.5) > 0.49", output);
  return "";
}

// The leaves that the forward pass multiplies by, as they are or rearranged. By node number.
std::set<size_t> factors_of_products(StepGraph& step) {
  std::set<size_t> factors;
  for (size_t id = 0; id < step.graph.size(); ++id) {
    const Expr node = step.graph[id];
    if (node->origin->pass != Pass::forward || node->op->family() != Op::Family::matrix_product) continue;
    for (Expr factor : node->inputs) {
      while (factor->inputs.size() == 1 && !factor->op->map()) factor = factor->inputs[0];
      factors.insert(factor->id);
    }
  }
  return factors;
}

class Observer {
 public:
  Observer(Trainer& trainer, std::span<const GradedOutput> outputs)
      : trainer_(trainer), outline_(outputs[0].outline), outputs_(outputs), graded_(outputs.size()) {
    const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
    for (const OptimizerOutline& optimizer : outline_.optimizers)
      loss_positions_.push_back(std::ranges::find(step->means, optimizer.loss, &NamedExpr::name) - step->means.begin());
    vitals_.losses.resize(loss_positions_.size());
    add_layers(*step);

    std::vector<Query> queries;
    const auto ask = [&](const std::string& text) { queries.push_back(Query::parse(text, "doctor", *step)); };
    for (const UnitVitals& units : vitals_.units) ask(units.watch);
    for (const WeightVitals& weight : vitals_.weights)
      for (const char* part : {"", ".grad", ".update"})
        if (weight.trained) ask(fmt::format("sum(square({}{}))", weight.name, part));
    tap_.emplace(trainer, std::move(queries));
    if (Dataset* rows = trainer.data()->validation()) validation_.emplace(reader_of(*rows));
  }

  std::vector<Vitals> run(const std::function<void()>& on_step) {
    const Calendar& calendar = trainer_.calendar();
    const int64_t last = trainer_.last_step();
    // Stretches of whole epochs have the same rows, so their losses compare.
    const int64_t unit = last >= 4 * calendar.most_steps_in_epoch() ? calendar.most_steps_in_epoch() : 1;
    const int64_t units = (last + unit - 1) / unit;
    const int64_t stretches = std::min(kStretches, units);
    for (int64_t i = 1; i <= stretches && goes_on(); ++i)
      run_stretch(std::min(last, units * i / stretches * unit), on_step);
    vitals_.steps = trainer_.steps_done();
    vitals_.cut_short = last < calendar.last_step_of(trainer_.spec().epochs);
    if (trainer_.restore_best_weights() && validation_) grade(*validation_, &Vitals::validation);
    SampleReader training = reader_of(trainer_.data()->train());
    grade(training, &Vitals::train);
    std::vector<Vitals> all(graded_.size(), vitals_);
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].train = graded_[i].train;
      all[i].validation = graded_[i].validation;
      all[i].validation_by_epoch = graded_[i].validation_by_epoch;
    }
    return all;
  }

 private:
  void add_layers(StepGraph& step) {
    std::map<std::string, size_t> layer_by_name;
    for (size_t i = 0; i < outline_.layers.size(); ++i) {
      const LayerOutline& layer = outline_.layers[i];
      layer_by_name[layer.weights] = i;
      if (step.names.knows(layer.output) && !flat_part(layer).empty())
        vitals_.units.push_back({i, flat_part(layer), layer.activation == "relu"});
    }
    const std::set<size_t> factors = factors_of_products(step);
    for (const Variables::Variable& variable : trainer_.variables().all()) {
      const Name* name = step.names.facts(variable.name);
      if (name == nullptr || name->role != Name::Role::weight) continue;
      // The weight of a part, such as attention.query, counts for the whole layer.
      std::string owner = name->layer;
      while (!layer_by_name.contains(owner) && owner.find('.') != std::string::npos) owner.erase(owner.rfind('.'));
      if (!layer_by_name.contains(owner)) continue;
      vitals_.weights.push_back({layer_by_name[owner], variable.name, variable.tensor->shape(),
                                 spread_of_values(variable.tensor->floats()),
                                 step.names.knows(variable.name + ".update"),
                                 variable.shape.size() > 1 && factors.contains(step.names.find(variable.name)->id)});
    }
    std::ranges::stable_sort(vitals_.weights, {}, &WeightVitals::layer);
  }

  SampleReader reader_of(Dataset& rows) const {
    std::vector<std::string> names;
    for (const GradedOutput& output : outputs_)
      names.insert(names.end(), {output.outline.y_true, output.outline.y_pred});
    return {trainer_, rows, names};
  }

  void grade(SampleReader& reader, std::optional<Grade> Vitals::*into) {
    if (std::ranges::all_of(outputs_, [](const GradedOutput& each) { return each.survey.goal == Goal::unknown; }))
      return;
    const std::vector<SampleTable> tables = reader.read();
    for (size_t i = 0; i < outputs_.size(); ++i)
      graded_[i].*into = grade_predictions(tables[2 * i], tables[2 * i + 1], outputs_[i].survey, outputs_[i].outline);
  }

  void run_stretch(int64_t end, const std::function<void()>& on_step) {
    const int64_t start = trainer_.steps_done();
    const int64_t window = std::min(end - start, std::max<int64_t>(4, kRowsInWindow / trainer_.spec().batch_size));
    std::vector<double> sums(loss_positions_.size());
    trainer_.after_step = [&](const Program& program) {
      for (size_t i = 0; i < sums.size(); ++i) {
        const double loss = program.means()[loss_positions_[i]].at(0);
        sums[i] += loss;
        if (trainer_.steps_done() == 1) vitals_.losses[i].first = loss;
      }
      on_step();
    };
    watch_window(window);
    while (goes_on() && trainer_.steps_done() < end) finish_step(trainer_.train());
    trainer_.after_step = nullptr;
    for (size_t i = 0; i < sums.size() && trainer_.steps_done() > start; ++i)
      vitals_.losses[i].means.push_back(sums[i] / static_cast<double>(trainer_.steps_done() - start));
    if (validation_) grade(*validation_, &Vitals::validation);
    for (Vitals& each : graded_)
      if (each.validation && !vitals_.nonfinite && trainer_.calendar().ends_epoch(end))
        each.validation_by_epoch.emplace_back(trainer_.calendar().epoch_of(end), each.validation->value);
  }

  bool goes_on() const { return !vitals_.nonfinite && !trainer_.stops_early(); }

  // It validates after each epoch, as `train` does, so that both stop at the same NaN.
  bool finish_step(bool finite) {
    check_interrupt();
    if (!finite) vitals_.nonfinite = blame(trainer_);
    if (!finite || !trainer_.calendar().ends_epoch(trainer_.steps_done())) return finite;
    for (int64_t batch = 1; batch <= trainer_.validation_batches() && !vitals_.nonfinite; ++batch)
      if (!trainer_.validate(batch)) vitals_.nonfinite = blame(trainer_, batch);
    return true;
  }

  void watch_window(int64_t length) {
    std::vector<std::vector<double>> flat_shares(vitals_.units.size());  // By layer and unit.
    std::vector<double> norms(tap_->queries().size());
    int64_t done = 0;
    for (; done < length && goes_on() && finish_step(tap_->train()); ++done) {
      for (size_t i = 0; i < flat_shares.size(); ++i) add_flat_shares(tap_->value(i), flat_shares[i]);
      for (size_t i = flat_shares.size(); i < norms.size(); ++i) norms[i] += std::sqrt(tap_->value(i).at(0));
    }
    if (done > 0) close_window(flat_shares, std::span(norms).subspan(flat_shares.size()), done);
  }

  static void add_flat_shares(const TensorView& flat, std::vector<double>& shares) {
    shares.resize(flat.shape.empty() ? 1 : flat.shape.back());
    const std::span<const float> values = flat.floats();
    const double each = static_cast<double>(shares.size()) / static_cast<double>(values.size());
    for (size_t first = 0; first < values.size(); first += shares.size())
      for (size_t unit = 0; unit < shares.size(); ++unit) shares[unit] += each * values[first + unit];
  }

  void close_window(const std::vector<std::vector<double>>& flat_shares, std::span<const double> norms,
                    int64_t length) {
    const auto steps = static_cast<double>(length);
    vitals_.window_starts.push_back(trainer_.steps_done() - length + 1);
    for (size_t i = 0; i < flat_shares.size(); ++i) {
      double stuck = 0;
      for (const double sum : flat_shares[i])
        stuck += vitals_.units[i].can_die ? std::floor(sum / steps + 1e-9) : sum / steps;
      vitals_.units[i].stuck.push_back(stuck / static_cast<double>(flat_shares[i].size()));
    }
    for (WeightVitals& weight : vitals_.weights) {
      if (!weight.trained) continue;
      weight.gradient.push_back(norms[1] / steps);
      weight.update.push_back(norms[0] > 0 ? norms[2] / norms[0] : 0);
      norms = norms.subspan(3);
    }
  }

  Trainer& trainer_;
  const Outline& outline_;
  std::span<const GradedOutput> outputs_;
  std::vector<Vitals> graded_;          // By output: its grades alone.
  std::vector<size_t> loss_positions_;  // Among the step's means.
  std::optional<Tap> tap_;
  std::optional<SampleReader> validation_;
  Vitals vitals_;
};

}  // namespace

std::vector<Vitals> train_and_observe(Trainer& trainer, std::span<const GradedOutput> outputs,
                                      const std::function<void()>& on_step) {
  return Observer(trainer, outputs).run(on_step);
}

}  // namespace tapdbg
