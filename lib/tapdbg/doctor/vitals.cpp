#include "tapdbg/doctor/vitals.h"

#include <algorithm>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/text.h"
#include "tapdbg/doctor/parts.h"
#include "tapdbg/watch/blame.h"
#include "tapdbg/watch/tap.h"

namespace tapdbg {
namespace {

constexpr int64_t kStretches = 12;
constexpr int64_t kRowsInWindow = 256;

// The name of the mask that says which of an output's time steps count, if it has one.
std::string mask_of_output(const StepSpec& step, const Outline& outline) {
  if (!outline.custom_step) return (outline.output.empty() ? step.output_names[0] : outline.output) + ".output_mask";
  std::string last;
  for (const LayerOutline& layer : outline.layers)
    if (layer.output.starts_with(outline.y_pred + ".")) last = layer.output;
  return last + ".output_mask";
}

class Observer {
 public:
  Observer(Trainer& trainer, std::span<const GradedOutput> outputs)
      : trainer_(trainer), outline_(outputs[0].outline), outputs_(outputs), graded_(outputs.size()) {
    const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
    for (const OptimizerOutline& optimizer : outline_.optimizers)
      loss_positions_.push_back(std::ranges::find(step->means, optimizer.loss, &NamedExpr::name) - step->means.begin());
    vitals_.losses.resize(loss_positions_.size());
    vitals_.units = units_of(*step, trainer.spec(), outline_);
    vitals_.memories = memories_of(*step, outline_);
    if (outline_.scripted) vitals_.products_in_a_row = products_in_a_row(*step, trainer.spec().step);
    vitals_.weights = weights_of(*step, trainer.spec(), outline_);
    for (size_t i = 0; i < outputs.size(); ++i) graded_[i].takes_ids = looks_up(*step, outputs[i].outline.x);

    std::vector<Query> queries;
    const auto ask = [&](const std::string& text) { queries.push_back(Query::parse(text, "doctor", *step)); };
    for (const UnitVitals& units : vitals_.units) ask(units.watch);
    for (const MemoryVitals& memory : vitals_.memories) ask(memory.watch);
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
      all[i].takes_ids = graded_[i].takes_ids;
      all[i].train = graded_[i].train;
      all[i].validation = graded_[i].validation;
      all[i].validation_by_epoch = graded_[i].validation_by_epoch;
    }
    return all;
  }

 private:
  SampleReader reader_of(Dataset& rows) const {
    std::vector<std::string> names;
    for (const GradedOutput& output : outputs_)
      names.insert(names.end(),
                   {output.outline.y_true, output.outline.y_pred, mask_of_output(trainer_.spec().step, output.outline),
                    dotted("sample_weight", output.outline.output)});
    return {trainer_, rows, names};
  }

  void grade(SampleReader& reader, std::optional<Grade> Vitals::*into) {
    if (std::ranges::all_of(outputs_, [](const GradedOutput& each) { return each.survey.goal == Goal::unknown; }))
      return;
    const std::vector<SampleTable> tables = reader.read();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::span<const SampleTable> own = std::span(tables).subspan(4 * i, 4);
      graded_[i].*into = grade_predictions(own[0], own[1], own.subspan(2), outputs_[i].survey, outputs_[i].outline);
    }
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
    std::vector<double> reaches(vitals_.memories.size());
    const size_t first_norm = flat_shares.size() + reaches.size();
    std::vector<double> norms(tap_->queries().size() - first_norm);
    int64_t done = 0;
    for (; done < length && goes_on() && finish_step(tap_->train()); ++done) {
      for (size_t i = 0; i < flat_shares.size(); ++i) add_flat_shares(tap_->value(i), flat_shares[i]);
      for (size_t i = 0; i < reaches.size(); ++i) reaches[i] += reach_of(tap_->value(flat_shares.size() + i).floats());
      for (size_t i = 0; i < norms.size(); ++i) norms[i] += std::sqrt(tap_->value(first_norm + i).at(0));
    }
    if (done == 0) return;
    close_window(flat_shares, norms, done);
    for (size_t i = 0; i < reaches.size(); ++i)
      vitals_.memories[i].reach.push_back(reaches[i] / static_cast<double>(done));
  }

  // A layer may read its sequence from either end, and its gradient comes from the other.
  static double reach_of(std::span<const float> norms) {
    const float largest = std::ranges::max(norms);
    return largest > 0 ? std::min(norms.front(), norms.back()) / largest : 1;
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
        stuck += vitals_.units[i].can_die() ? std::floor(sum / steps + 1e-9) : sum / steps;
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
  std::vector<Vitals> graded_;          // By output: only what differs.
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
