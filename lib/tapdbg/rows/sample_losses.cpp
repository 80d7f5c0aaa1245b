#include "tapdbg/rows/sample_losses.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/value.h"
#include "tapdbg/rows/sample_order.h"

namespace tapdbg {
namespace {

// A loss has `values`, times `factors`, among its terms.
struct Terms {
  Expr values;
  Expr factors;
};

// None unless the loss is linear in them. What does not depend on the batch, such as a penalty, belongs to no sample.
std::vector<Terms> terms_of(StepGraph& step, SampleOrder& order, Expr loss) {
  std::vector<Expr> weights;
  for (const Name& name : step.names.names())
    if (name.role == Name::Role::weight) weights.push_back(step.names.find(name.text));
  Gradients gradients(loss);
  std::vector<Expr> found;
  std::set<size_t> seen;
  for (std::vector<Expr> pending{loss}; !pending.empty();) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!seen.insert(node->id).second || !order.is_from_batch(node) || !depends_on(node, weights)) continue;
    if (order.has_samples(node)) {
      found.push_back(node);
    } else if (node.size() == 1) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    } else {
      return {};
    }
  }
  std::vector<Terms> terms;
  for (const Expr values : found) {
    const auto goes_into = [&](Expr other) { return other != values && depends_on(other, {&values, 1}); };
    if (!gradients.reaches(values) || std::ranges::any_of(found, goes_into)) return {};
    if (depends_on(terms.emplace_back(Terms{values, gradients.of(values)}).factors, found)) return {};
  }
  return terms;
}

std::vector<NamedExpr> losses_without_terms(const StepGraph& step) {
  std::vector<NamedExpr> losses;
  for (const NamedExpr& mean : step.means) {
    const Name* name = step.names.facts(mean.name);
    if (name != nullptr && name->role != Name::Role::metric && !step.names.knows(mean.name + ".per_sample"))
      losses.push_back(mean);
  }
  return losses;
}

// NaN if it is known only as the step runs, as that of a mean over the labels that count is.
double first_factor(StepGraph& step, const std::string& loss) {
  const OriginScope origin(step.graph, Pass::forward, loss + ".per_sample");
  SampleOrder order(step);
  const std::vector<Terms> terms = terms_of(step, order, std::ranges::find(step.means, loss, &NamedExpr::name)->value);
  return !terms.empty() && terms[0].factors.size() > 0 && is_known(terms[0].factors)
             ? constant_values(terms[0].factors)[0]
             : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace

SampleLosses::SampleLosses(StepGraph& step, StepGraph* larger) {
  for (const NamedExpr& loss : losses_without_terms(step)) {
    const double factor = first_factor(step, loss.name);
    if (factor != (larger != nullptr ? first_factor(*larger, loss.name) : 1)) continue;
    // A mean may have the batch's size written out, as a capture does whose batches were all alike.
    const auto batch = static_cast<double>(step.variant.batch_size);
    const double terms_in_sample = 1 / std::abs(factor * batch);
    const bool is_mean = std::abs(terms_in_sample - std::round(terms_in_sample)) < 1e-6 * terms_in_sample;
    fixed_scales_[loss.name] = is_mean ? batch : 1;
  }
}

void SampleLosses::define_in(StepGraph& step) const {
  const int64_t batch = step.variant.batch_size;
  SampleOrder order(step);
  for (const auto& [name, loss] : losses_without_terms(step)) {
    const OriginScope origin(step.graph, Pass::forward, name + ".per_sample");
    const double scale = fixed_scales_.contains(name) ? fixed_scales_.at(name) : static_cast<double>(batch);
    Expr total;
    for (const auto& [values, factors] : terms_of(step, order, loss)) {
      const Expr scaled = factors * scale;
      const Expr share = sum(order.with_a_row_each(values * scaled), {1});
      total = total ? total + share : share;
    }
    if (total) step.define({.text = name + ".per_sample", .role = Name::Role::loss}, total);
  }
}

}  // namespace tapdbg
