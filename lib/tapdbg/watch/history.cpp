#include "tapdbg/watch/history.h"

#include <algorithm>
#include <limits>

#include "tapdbg/base/machine.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/lang/call.h"

namespace tapdbg {
namespace {

Expr add_history(std::vector<HistoryCall>& calls, HistoryCall call, Expr source) {
  const auto new_input = [&] { return input(source.graph(), std::make_shared<Tensor>(source.shape())); };
  call.source = to_float(source);
  for (size_t i = 0; i < calls.size(); ++i)
    if (depends_on(source, {&calls[i].past, 1})) call.inner.push_back(i);
  call.past = new_input();
  if (call.distance == 0) call.share = new_input();
  calls.push_back(call);
  return call.distance > 0 ? call.past : lerp(call.past, call.source, call.share);
}

double share_of_present(const HistoryCall& call, int64_t earlier) {
  return call.decay && earlier > 0 ? 1 - *call.decay : 1 / static_cast<double>(earlier + 1);
}

}  // namespace

void define_history_functions(Scope& scope, std::vector<HistoryCall>& calls) {
  // A model or a host function of the same name wins.
  const auto define = [&](const std::string& name, Function function) {
    if (scope.find_function(name) == nullptr) scope.define_function(name, std::move(function));
  };
  define("prev", {{"a", "n"}, [&calls](const Call& call) {
                    const int64_t distance = call.integer("n", 1);
                    if (distance < 1 || distance > kMaxElements)
                      throw InputError("found n={}, expected a number of steps of 1 or more", distance);
                    require_memory(std::min<uint64_t>(distance * static_cast<uint64_t>(call.tensor("a").size()),
                                                      uint64_t{1} << 60) *
                                       sizeof(float),
                                   "prev");
                    return add_history(calls, {.distance = distance}, call.tensor("a"));
                  }});
  define("running_mean", {{"a"}, [&calls](const Call& call) { return add_history(calls, {}, call.tensor("a")); }});
  define("ema", {{"a", "decay"}, [&calls](const Call& call) {
                   const double decay = call.number("decay");
                   if (!(decay >= 0 && decay <= 1))
                     throw InputError("found decay={}, expected a number from 0 to 1", decay);
                   return add_history(calls, {.decay = decay}, call.tensor("a"));
                 }});
}

bool History::recall(const HistoryCall& call) const {
  const std::span<float> past = call.past->op->storage()->floats();
  if (call.distance > 0) {
    const bool exists = count_ >= call.distance && recent_[count_ % call.distance].size() == past.size();
    if (exists) {
      std::ranges::copy(recent_[count_ % call.distance], past.begin());
    } else {
      std::ranges::fill(past, std::numeric_limits<float>::quiet_NaN());
    }
    return exists;
  }
  const std::span<float> share = call.share->op->storage()->floats();
  for (size_t i = 0; i < past.size(); ++i) {
    past[i] = i < means_.size() ? static_cast<float>(means_[i]) : 0;
    share[i] = static_cast<float>(share_of_present(call, i < counts_.size() ? counts_[i] : 0));
  }
  return true;
}

void History::remember(const HistoryCall& call, const TensorView& present) {
  const std::span<const float> values = present.floats();
  if (call.distance > 0) {
    if (count_ < call.distance) recent_.emplace_back();
    recent_[count_++ % call.distance].assign(values.begin(), values.end());
    return;
  }
  means_.resize(std::max(means_.size(), values.size()));
  counts_.resize(means_.size());
  for (size_t i = 0; i < values.size(); ++i)
    means_[i] += (values[i] - means_[i]) * share_of_present(call, counts_[i]++);
}

}  // namespace tapdbg
