#include "tapdbg/doctor/script_weights.h"

#include "tapdbg/doctor/experiment.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {

std::vector<TrainableWeight> trainable_weights(const Examination& exam) {
  std::vector<TrainableWeight> weights;
  if (!exam.trial.outline.scripted) return weights;
  for (const Variables::Variable& variable : exam.step.variables.all()) {
    const Expr node = variable.role == Variables::Role::weight ? exam.step.names.find(variable.name) : Expr();
    const auto is_exempt = [&](const LayerOutline& layer) {
      return variable.name.starts_with(layer.weights + ".") &&
             (!layer.trainable() || layer.type == "batch_normalization");
    };
    const bool updated = node && exam.step.latest(node) != node;
    if (node && (exam.step.names.knows(variable.name + ".update") ||
                 std::ranges::none_of(exam.trial.outline.layers, is_exempt)))
      weights.push_back({variable.name, node, updated});
  }
  return weights;
}

Expr climbing_update(const Examination& exam) {
  for (const TrainableWeight& weight : trainable_weights(exam)) {
    const Expr gradient = weight.updated && exam.anatomy.gets_gradient(weight.variable)
                              ? exam.step.names.find(weight.name + ".grad")
                              : Expr();
    if (!gradient) continue;
    const Expr updated = exam.step.latest(weight.variable);
    std::vector<Expr> replaced{without_views(weight.variable), without_views(gradient)};
    for (const OptimizerOutline& optimizer : exam.trial.outline.optimizers)
      if (const Expr rate = optimizer.rate ? Expr() : exam.step.names.find(optimizer.rate_name))
        replaced.push_back(rate);
    Experiment experiment(exam.trainer.pool(), {updated}, replaced);
    // A schedule may go below 0 once the run is over.
    for (size_t i = 2; i < replaced.size(); ++i) experiment.replaced(i).floats()[0] = 1;
    std::ranges::fill(experiment.replaced(0).floats(), 0.0F);  // It may have grown too large for a step to show.
    const auto after = [&](float slope) {
      std::ranges::fill(experiment.replaced(1).floats(), slope);
      return experiment.run()[0].at(0);
    };
    return after(1) > after(-1) ? updated : Expr();
  }
  return {};
}

std::string listing(const std::string& key, std::vector<std::string> patterns, const std::vector<std::string>& added) {
  patterns.insert(patterns.end(), added.begin(), added.end());
  return fmt::format(R"({}=["{}"])", key, join(patterns, R"(",")"));
}

std::string some_of(const std::vector<std::string>& names) {
  return names.size() > 2 ? fmt::format("{} and {} more weights", names[0], names.size() - 1) : join(names, " and ");
}

}  // namespace tapdbg
