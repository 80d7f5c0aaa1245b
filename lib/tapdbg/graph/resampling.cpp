#include "tapdbg/graph/resampling.h"

#include <array>
#include <bit>
#include <numeric>

#include "tapdbg/base/error.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

class Resample : public Op {
 public:
  Resample(int64_t axis, AxisView view, Resampling resampling)
      : axis_(axis), view_(view), resampling_(std::move(resampling)) {}

  std::string describe() const override {
    return fmt::format("resample axis={} from {} to {}", axis_, view_.length, resampling_.length());
  }
  Attributes attributes() const override {
    Attributes numbers = resampling_.attributes();
    numbers.push_back(axis_);
    return numbers;
  }
  void run(const Operands& operands) const override {
    const auto weighted_sum = active_kernels().weighted_sum;
    const int64_t length = resampling_.length();
    for (int64_t line = operands.first; line < operands.last; ++line)
      weighted_sum(operands.in(0) + line / length * view_.length * view_.inner, view_.inner,
                   resampling_.terms(line % length), operands.out() + line * view_.inner);
  }
  Partition partition() const override {
    return {view_.outer * resampling_.length(), 1, view_.outer * resampling_.term_count() * (view_.inner / 4 + 8)};
  }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t) const override {
    return resample(upstream, axis_, resampling_.transposed());
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    const int64_t line = element / view_.inner;
    std::vector<int64_t> found;
    for (const WeightedRow& term : resampling_.terms(line % resampling_.length()))
      found.push_back((line / resampling_.length() * view_.length + term.row) * view_.inner + element % view_.inner);
    return found;
  }

 private:
  int64_t axis_;
  AxisView view_;
  Resampling resampling_;
};

}  // namespace

Resampling::Resampling(int64_t old_length, int64_t length, int64_t most_terms) : old_length_(old_length) {
  constexpr int64_t kSurelyFits = int64_t{1} << 20;
  const int64_t most = element_count(std::array{length, most_terms});
  if (most > kSurelyFits) require_memory(4 * most * sizeof(WeightedRow), "the weights of a resampled axis");
}

Resampling Resampling::transposed() const {
  Resampling other(length(), 0, 0);
  other.starts_.resize(old_length_ + 1);
  for (const WeightedRow& term : terms_) ++other.starts_[term.row + 1];
  std::partial_sum(other.starts_.begin(), other.starts_.end(), other.starts_.begin());
  other.terms_.resize(terms_.size());
  std::vector<int64_t> next = other.starts_;
  for (int64_t entry = 0; entry < length(); ++entry)
    for (const auto& [row, weight] : terms(entry)) other.terms_[next[row]++] = {entry, weight};
  return other;
}

Attributes Resampling::attributes() const {
  Attributes numbers = starts_;
  for (const auto& [row, weight] : terms_) numbers.insert(numbers.end(), {row, std::bit_cast<int32_t>(weight)});
  return numbers;
}

Expr resample(Expr a, int64_t axis, Resampling resampling) {
  Shape shape = a.shape();
  shape[axis] = resampling.length();
  return a.graph().add(std::make_shared<Resample>(axis, axis_view(a.shape(), axis), std::move(resampling)),
                       {to_float(a)}, shape);
}

}  // namespace tapdbg
