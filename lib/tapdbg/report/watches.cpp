#include "tapdbg/report/watches.h"

#include "tapdbg/report/role.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

// By node number. What no loss or metric depends on was never computed, and may need a host call that no recording has.
std::vector<bool> feeding_the_means(StepGraph& step) {
  std::vector<bool> feeds(step.graph.size());
  for (const NamedExpr& mean : step.means) feeds[mean.value->id] = true;
  for (size_t id = feeds.size(); id-- > 0;)
    if (feeds[id])
      for (const Expr input : step.graph[id]->inputs) feeds[input->id] = true;
  return feeds;
}

}  // namespace

WatchOptions report_watches(Trainer& trainer) {
  WatchOptions options{.prints = false};
  const auto watch = [&](const std::string& name, bool values) {
    options.watches.push_back({.text = name, .where = "report", .show = Show{.values = values}});
  };
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.variant_of_step(1));
  const Scope& names = step->names;
  for (const NamedExpr& mean : step->means)
    if (names.knows(mean.name)) watch(mean.name, true);
  for (const EpochMeans* means : {&trainer.epoch_means(), &trainer.validation_means()})
    for (const std::string& name : means->names()) watch(name, true);

  const std::vector<bool> feeds = feeding_the_means(*step);
  const auto is_computed = [&](Expr value) {
    if (value->id < feeds.size() && feeds[value->id]) return true;
    return value->logits && value->logits->id < feeds.size() && feeds[value->logits->id];  // A loss may skip a softmax.
  };
  for (const std::string& name : matching_names(names, "**")) {
    const Expr value = names.find(name);
    const Role role = place_by_name(name, value.rank() == 0).role;
    if (name == "learning_rate" || name.ends_with(".learning_rate")) watch(name, true);
    if (role == Role::activations && name != "y_pred" && is_computed(value)) watch(name, true);
    if (role == Role::weights && names.knows(name + ".update"))
      for (const char* suffix : {"", ".grad", ".update"}) watch(name + suffix, false);
  }
  return options;
}

}  // namespace tapdbg
