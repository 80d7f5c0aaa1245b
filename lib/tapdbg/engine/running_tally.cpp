#include "tapdbg/engine/running_tally.h"

#include <algorithm>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/functions.h"

namespace tapdbg {
namespace {

// Chan, Golub and LeVeque (1979).
void merge_moments(std::span<double> total, std::span<const float> part) {
  const size_t n = total.size() / 3;
  for (size_t i = 0; i < n; ++i) {
    if (part[i] == 0) continue;
    const double share = part[i] / (total[i] + part[i]);
    const double shift = part[n + i] - total[n + i];
    total[2 * n + i] += part[2 * n + i] + shift * shift * total[i] * share;
    total[n + i] += shift * share;
    total[i] += part[i];
  }
}

}  // namespace

RunningTally::RunningTally(const Tally& tally, int64_t rows, Numerics numerics, Host* host)
    : name_(tally.name), definition_(tally.definition), rows_(rows) {
  graph_.numerics = numerics;
  const OriginScope origin(graph_, Pass::forward, name_, name_);
  std::vector<Expr> inputs;
  int64_t gathered = 0;
  for (const Total& total : tally.totals) {
    if (total.kind == Total::Kind::rows) gathered += total.part.size() / total.part.shape()[0] * rows;
    if (gathered > kMostGathered)
      throw InputError(
          "metrics: {} would gather {} values or more from {} rows, and the limit is {}; name smaller tensors", name_,
          gathered, rows, kMostGathered);
    const auto tensor = std::make_shared<Tensor>(whole_shape(total), total.part.dtype());
    totals_.push_back({total.kind, tensor, std::vector<double>(tensor->size())});
    inputs.push_back(input(graph_, tensor));
  }
  Scope functions(&network_functions());
  if (host != nullptr) define_host_functions(*host, functions);
  result_ = tally.result(inputs, functions);
  plan_.emplace(PlanRequest{.outputs = {result_}});
}

Shape RunningTally::whole_shape(const Total& total) const {
  Shape whole = total.part.shape();
  if (total.kind == Total::Kind::rows) whole[0] = rows_;
  return whole;
}

void RunningTally::require_same_shapes(const Tally& tally) const {
  for (size_t i = 0; i < totals_.size(); ++i)
    if (whole_shape(tally.totals[i]) != totals_[i].input->shape())
      throw InputError("metrics: {} reads a tensor whose shape changes with the batch's size beyond its first axis: {}",
                       name_, to_string(tally.totals[i].part.shape()));
}

bool RunningTally::is_same_metric(const RunningTally& other) const {
  const auto same_shape = [](const Running& a, const Running& b) { return a.input->shape() == b.input->shape(); };
  return name_ == other.name_ && definition_ == other.definition_ &&
         std::ranges::equal(totals_, other.totals_, same_shape);
}

size_t RunningTally::filled(const Running& total) const {
  if (total.kind == Total::Kind::rows) return total.values.size() / rows_ * rows_added_;
  return rows_added_ > 0 ? total.values.size() : 0;
}

void RunningTally::restart() {
  rows_added_ = 0;
  for (Running& total : totals_)
    if (total.kind != Total::Kind::rows) std::ranges::fill(total.values, 0);
}

std::span<const TensorView> RunningTally::add(std::span<const TensorView> parts, int64_t batch_size) {
  if (rows_added_ + batch_size > rows_) restart();  // Only totals from a damaged file can overflow.
  for (size_t i = 0; i < totals_.size(); ++i) {
    Running& total = totals_[i];
    const std::span<const float> part = parts[i].floats();
    if (total.kind == Total::Kind::rows) {
      std::ranges::copy(part, total.values.data() + filled(total));
    } else if (total.kind == Total::Kind::moments) {
      merge_moments(total.values, part);
    } else {
      for (size_t j = 0; j < part.size(); ++j) total.values[j] += part[j];
    }
  }
  rows_added_ += batch_size;
  return parts.subspan(totals_.size());
}

void RunningTally::finish(std::span<float> result, int64_t rows, ThreadPool& pool) {
  std::ranges::fill(result, std::numeric_limits<float>::quiet_NaN());
  const auto gathers = [](const Running& total) { return total.kind == Total::Kind::rows; };
  if (rows_added_ != rows || (rows != rows_ && std::ranges::any_of(totals_, gathers))) return;
  for (const Running& total : totals_) {
    std::ranges::transform(total.values, total.input->floats().begin(),
                           [](double value) { return static_cast<float>(value); });
    flush_subnormals(total.input->floats());
  }
  plan_->run(pool);
  std::ranges::copy(plan_->outputs()[0].floats(), result.begin());
}

void RunningTally::save(std::vector<double>& numbers) const {
  numbers.push_back(static_cast<double>(rows_added_));
  for (const Running& total : totals_)
    numbers.insert(numbers.end(), total.values.data(), total.values.data() + filled(total));
}

std::span<const double> RunningTally::load(std::span<const double> numbers) {
  if (numbers.empty() || !(numbers[0] >= 0 && numbers[0] <= static_cast<double>(rows_))) return {};
  rows_added_ = static_cast<int64_t>(numbers[0]);
  numbers = numbers.subspan(1);
  for (Running& total : totals_) {
    const size_t count = std::min(filled(total), numbers.size());
    std::ranges::copy(numbers.first(count), total.values.begin());
    numbers = numbers.subspan(count);
  }
  return numbers;
}

}  // namespace tapdbg
