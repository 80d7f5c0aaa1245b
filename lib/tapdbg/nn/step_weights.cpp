#include "tapdbg/nn/step_weights.h"

#include <algorithm>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {

Expr StepWeights::use(Weight weight, const Regularizer& regularizer) {
  const Model* model = weight.model;
  Weight*& known = weight_by_node_[weight.variable->id];
  if (known == nullptr) known = &weights_.emplace_back(std::move(weight));
  const Expr value = step_.latest(known->variable);
  if (known->versions.empty() || known->versions.back() != value) {
    known->versions.push_back(value);
    if (regularizer && model != nullptr) add_penalty({model, value, regularizer, 1});
  }
  return value;
}

Expr StepWeights::read_latest(Expr variable) {
  const Expr value = step_.latest(variable);
  const auto weight = weight_by_node_.find(variable->id);
  if (weight != weight_by_node_.end() && weight->second->versions.back() != value)
    weight->second->versions.push_back(value);
  return value;
}

std::vector<const Weight*> StepWeights::matching(const std::vector<std::string>& patterns,
                                                 const std::string& key) const {
  std::set<std::string_view> unmatched(patterns.begin(), patterns.end());
  std::vector<const Weight*> found;
  std::vector<std::string> known;
  for (const Weight& weight : weights_) {
    if (weight.model == nullptr) continue;
    const std::string& name = known.emplace_back(weight.names[0].text);
    for (const std::string& pattern : patterns) {
      if (!matches_pattern(pattern, name)) continue;
      unmatched.erase(pattern);
      if (found.empty() || found.back() != &weight) found.push_back(&weight);
    }
  }
  if (!unmatched.empty())
    throw InputError("{}: no trainable weight so far fits '{}'; {}", key, *unmatched.begin(),
                     suggest(*unmatched.begin(), known));
  return found;
}

std::vector<const Weight*> StepWeights::of_models(const std::vector<std::string>& models) const {
  std::vector<const Weight*> found;
  for (const Weight& weight : weights_)
    if (weight.model != nullptr && std::ranges::count(models, weight.model->name) > 0) found.push_back(&weight);
  return found;
}

Expr StepWeights::with_penalties(Expr loss, const std::vector<std::string>& models) const {
  if (penalties_.empty()) return loss;
  const Gradients gradients(loss);
  const OriginScope origin(step_.graph, "regularizer");
  for (const auto& [model, subject, regularizer, scale] : penalties_) {
    // A config's only model is called once, so all of its penalties count.
    if (std::ranges::count(models, model->name) == 0 || (!model->name.empty() && !gradients.reaches(subject))) continue;
    loss = loss + (scale == 1 ? regularizer(subject) : regularizer(subject) * scale);
  }
  return loss;
}

}  // namespace tapdbg
