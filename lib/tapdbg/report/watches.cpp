#include "tapdbg/report/watches.h"

#include "tapdbg/terminal/picture.h"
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

// The steps at which the run computed a gradient. At others it may need a host call that no recording has.
Cadence cadence_of(const StepSpec& step, const Name& gradient) {
  for (const Minimize* minimize : step.all<Minimize>())
    if (minimize->key == gradient.place) return {minimize->every};
  return {};
}

}  // namespace

WatchOptions report_watches(Trainer& trainer) {
  WatchOptions options{.prints = false};
  const auto watch = [&](const std::string& name, bool values) {
    options.watches.push_back({.text = name, .where = "report", .show = Show{.values = values}});
  };
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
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
  for (const std::string& text : matching_names(names, "**")) {
    const Name& name = *names.facts(text);
    const Expr value = names.find(text);
    if (name.role == Name::Role::learning_rate) watch(text, true);
    const bool is_output = name.role == Name::Role::activation && !name.layer.empty();  // y_pred repeats one.
    if ((is_output || name.role == Name::Role::value) && value.rank() > 0 && is_computed(value)) watch(text, true);
    const bool is_read_by_eye =
        name.role == Name::Role::input || (name.role == Name::Role::internal && is_attention(text));
    if (is_read_by_eye && is_picture(text, value.shape()) && is_computed(value)) watch(text, true);
    if (name.role != Name::Role::weight || !names.knows(text + ".update")) continue;
    watch(text, false);
    if (find_if_possible(names, text + ".grad")) {
      watch(text + ".grad", false);
      options.watches.back().every = cadence_of(trainer.spec().step, *names.facts(text + ".grad"));
    }
    watch(text + ".update", false);
  }
  return options;
}

}  // namespace tapdbg
