#include "tapdbg/diff/aligned_step.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "tapdbg/graph/ops.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

using align::kNone;
using align::Stored;
using ItemKind = AlignedItem::Kind;

Expr gradient_in(const align::ForwardPass& pass, const Stored& weight) {
  const Expr named = weight.trained ? find_if_possible(pass.step().names, weight.name + ".grad") : Expr();
  return named && named.size() == weight.node.size() ? named : Expr();
}

Expr change_in(const align::ForwardPass& pass, const Stored& weight) {
  const Expr named = find_if_possible(pass.step().names, weight.name + ".update");
  return named && named.size() == weight.node.size() ? named : pass.step().latest(weight.node) - weight.node;
}

size_t add_output(std::vector<Expr>& outputs, Expr node) {
  if (!node) return kNone;
  outputs.push_back(node);
  return outputs.size() - 1;
}

double largest_of(std::span<const float> values) {
  float largest = 0;
  for (const float value : values)
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  return largest;
}

// Moves B's elements onto A's where they are that close. Returns whether some still differ.
bool close_gaps(Sides<Tensor>& reading, double gap) {
  if (reading[0].shape() != reading[1].shape()) return false;
  const std::span<const float> a = reading[0].floats();
  const std::span<float> b = reading[1].floats();
  bool differ = false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::abs(a[i] - b[i]) <= gap) b[i] = a[i];
    differ = differ || a[i] != b[i];
  }
  return differ;
}

}  // namespace

AlignedStep::AlignedStep(const align::Alignment& alignment, const std::vector<AlignedItem>& items,
                         Sides<StepVariant> variants)
    : alignment_(alignment),
      items_(items),
      a_(alignment.parts(0).pass().trainer(), variants[0]),
      b_(alignment.parts(1).pass().trainer(), variants[1]),
      gradients_of_a_(a_.weight_elements()),
      gradients_of_b_(b_.weight_elements()),
      changes_of_b_(b_.weight_elements()) {
  if (a_.nodes().size() != alignment.parts(0).pass().nodes().size() ||
      b_.nodes().size() != alignment.parts(1).pass().nodes().size())
    throw InputError("it is computed otherwise than the first");
  b_.fill_with_first_batch();
  feeds_.emplace(alignment.feeds(), b_);
  plan_a();
  plan_b();
}

void AlignedStep::plan_a() {
  std::vector<Expr> outputs;
  for (const AlignedItem& item : items_) {
    if (item.kind == ItemKind::value) {
      outputs.push_back(a_.nodes()[alignment_.values()[item.index].nodes[0]]);
    } else if (item.kind == ItemKind::scalar) {
      outputs.push_back(a_.step().names.find(item.name));
    } else {
      outputs.push_back((item.kind == ItemKind::gradient ? gradient_in : change_in)(a_, a_.weights()[item.index]));
    }
  }
  for (const align::Feed& feed : alignment_.feeds().all) outputs.push_back(a_.nodes()[feed.nodes[0]]);
  for (const Stored& weight : a_.weights()) gradients_[0].push_back(add_output(outputs, gradient_in(a_, weight)));
  a_.want(std::move(outputs));
}

void AlignedStep::plan_b() {
  std::vector<Expr> outputs;
  for (const AlignedItem& item : items_) {
    Expr node;
    if (item.kind == ItemKind::value) node = b_.nodes()[alignment_.values()[item.index].nodes[1]];
    if (item.kind == ItemKind::scalar) node = b_.step().names.find(item.name_in_b);
    items_in_b_.push_back(add_output(outputs, node));
  }
  PlanRequest optimizer{.updates = b_.step().updates, .given = feeds_->given()};
  given_gradients_.reserve(b_.weights().size());
  for (const Stored& weight : b_.weights()) {
    const Expr gradient = gradient_in(b_, weight);
    gradients_[1].push_back(add_output(outputs, gradient));
    changes_in_b_.push_back(
        add_output(weight.trained ? optimizer.outputs : outputs, weight.changed ? change_in(b_, weight) : Expr()));
    const Tensor& given = given_gradients_.emplace_back(gradient ? gradient.shape() : Shape());
    if (gradient && std::ranges::count(optimizer.given, gradient, &align::Given::value_type::first) == 0)
      optimizer.given.emplace_back(gradient, given.view());
  }
  optimizer_.emplace(optimizer);
  b_.want(std::move(outputs), feeds_->given());
}

void AlignedStep::run_b(int64_t step) {
  const align::Links& links = alignment_.links();
  std::vector<float> weights = b_.all_weights();
  links.carry_over(a_.all_weights(), weights);
  b_.set_weights(weights);
  for (size_t i = 0; i < alignment_.feeds().all.size(); ++i) feeds_->fill(i, a_.outputs()[items_.size() + i]);
  b_.fill_for_step(step);
  b_.run_as_filled();

  for (size_t i = 0; i < a_.weights().size(); ++i)
    if (gradients_[0][i] != kNone)
      std::ranges::copy(a_.outputs()[gradients_[0][i]].floats(), gradients_of_a_.begin() + a_.weights()[i].first);
  for (size_t i = 0; i < b_.weights().size(); ++i) {
    if (gradients_[1][i] == kNone) continue;
    const int64_t first = b_.weights()[i].first;
    const std::span<const float> own = b_.outputs()[gradients_[1][i]].floats();
    const std::span<float> given = given_gradients_[i].floats();
    std::ranges::copy(own, gradients_of_b_.begin() + first);
    for (int64_t element = 0; element < std::ssize(own); ++element) {
      const int64_t in_a = links.to_a[first + element];
      given[element] = in_a < 0 ? own[element] : gradients_of_a_[in_a];
    }
  }
  optimizer_->run(b_.trainer().pool());
  for (size_t i = 0; i < b_.weights().size(); ++i) {
    const Stored& weight = b_.weights()[i];
    if (weight.changed)
      std::ranges::copy((weight.trained ? optimizer_->outputs() : b_.outputs())[changes_in_b_[i]].floats(),
                        changes_of_b_.begin() + weight.first);
  }
}

Tensor AlignedStep::reading_of_b(const AlignedItem& item, size_t position, const Tensor& in_a) const {
  Tensor reading = in_a;
  if (items_in_b_[position] != kNone) {
    const TensorView& own = b_.outputs()[items_in_b_[position]];
    if (own.size != in_a.size()) return Tensor(own);
    align::copy_in_layout(own, item.kind == ItemKind::value ? alignment_.values()[item.index].layout : align::Layout(),
                          reading.floats());
    return reading;
  }
  const std::vector<float>& all = item.kind == ItemKind::gradient ? gradients_of_b_ : changes_of_b_;
  const std::span<const int64_t> to_b = std::span(alignment_.links().to_b).subspan(a_.weights()[item.index].first);
  const std::span<float> values = reading.floats();
  for (size_t i = 0; i < values.size(); ++i)
    if (to_b[i] >= 0) values[i] = all[to_b[i]];
  return reading;
}

std::vector<Sides<Tensor>> AlignedStep::run(int64_t step, Conventions& conventions) {
  a_.run_next_batch();
  run_b(step);
  std::vector<Sides<Tensor>> readings;
  for (size_t i = 0; i < items_.size(); ++i) {
    Tensor in_a(a_.outputs()[i]);
    Tensor in_b = reading_of_b(items_[i], i, in_a);
    readings.push_back({std::move(in_a), std::move(in_b)});
  }
  forgive_rounding(readings);
  for (size_t i = 0; i < items_.size(); ++i) {
    if (items_[i].kind != ItemKind::update && items_[i].kind != ItemKind::statistic) continue;
    const Stored& weight = a_.weights()[items_[i].index];
    const int64_t count = gradients_[0][items_[i].index] == kNone ? 0 : weight.node.size();
    conventions.excuse(items_[i].index, std::span(gradients_of_a_).subspan(weight.first, count),
                       readings[i][0].floats(), readings[i][1].floats());
  }
  return readings;
}

// How far each item of A moves when its weights change by that share, one way and the other. An input of relu that
// rounding has put on the other side of 0 in B crosses over in one of the two.
std::vector<double> AlignedStep::wobble(const std::vector<Sides<Tensor>>& readings, float change) {
  const std::vector<float> weights = a_.all_weights();
  std::vector<double> moved(items_.size());
  for (const float share : {change, -change}) {
    std::vector<float> changed = weights;
    std::minstd_rand random;
    for (float& weight : changed) weight += weight * (random() > std::minstd_rand::max() / 2 ? share : -share);
    a_.set_weights(changed);
    a_.run_next_batch();
    for (size_t i = 0; i < items_.size(); ++i) {
      const std::span<const float> before = readings[i][0].view().floats();
      const std::span<const float> after = a_.outputs()[i].floats();
      for (size_t element = 0; element < before.size(); ++element)
        if (const double gap = std::abs(after[element] - before[element]); std::isfinite(gap))
          moved[i] = std::max(moved[i], gap);
    }
  }
  a_.set_weights(weights);
  return moved;
}

// No one tolerance fits both a shallow network and a deep one, so beyond a few last bits it is measured.
void AlignedStep::forgive_rounding(std::vector<Sides<Tensor>>& readings) {
  constexpr double kLastBits = 0x1p-19;
  constexpr double kOptimizerRounding = 2e-4;  // Keras takes 1 - beta_2 in float32.
  double largest_gradient = 0;
  for (const size_t output : gradients_[0])
    if (output != kNone) largest_gradient = std::max(largest_gradient, largest_of(a_.outputs()[output].floats()));
  std::vector<size_t> differing;
  for (size_t i = 0; i < items_.size(); ++i) {
    const ItemKind kind = items_[i].kind;
    double gap = largest_of(readings[i][0].floats()) * (kind == ItemKind::update ? kOptimizerRounding : kLastBits);
    if (kind == ItemKind::gradient) gap += largest_gradient * kLastBits / 4;
    if (kind == ItemKind::update || kind == ItemKind::statistic)
      gap += largest_of(a_.weights()[items_[i].index].values()) * kLastBits / 8;
    if (close_gaps(readings[i], gap) && kind != ItemKind::update) differing.push_back(i);
  }
  if (differing.empty()) return;
  const auto is_value = [this](size_t i) { return items_[i].kind == ItemKind::value; };
  std::vector<double> moved = wobble(readings, kLastBits);
  std::erase_if(differing, [&](size_t i) { return !close_gaps(readings[i], moved[i] * (is_value(i) ? 2 : 8)); });
  if (differing.empty() || is_value(differing[0])) return;
  moved = wobble(readings, 16 * kLastBits);
  for (const size_t i : differing) close_gaps(readings[i], 2 * moved[i]);
}

}  // namespace tapdbg
