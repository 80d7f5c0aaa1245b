#include "tapdbg/doctor/examination.h"

#include <algorithm>

#include "tapdbg/base/log.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {

std::string Examination::name_of(Expr node) const {
  const std::string& own = node->origin->name;
  std::string owner = own.substr(0, own.rfind("._"));  // Of a temporary.
  if (step.names.knows(owner)) return owner;
  if (step.names.knows(own)) return own;
  return trial.spec.step.loss_names()[0];
}

const LayerOutline* Examination::layer_of(Expr node) const {
  if (!node->origin->excerpt.empty()) return nullptr;
  const std::string name = node->origin->name + ".";
  const auto found = std::ranges::find_if(trial.outline.layers, [&](const LayerOutline& layer) {
    return !layer.output.empty() && name.starts_with(layer.output + ".");
  });
  return found == trial.outline.layers.end() ? nullptr : &*found;
}

Remedy Examination::with_other_activation(Expr node, std::string_view activation, std::string_view pattern) const {
  const LayerOutline* layer = layer_of(node);
  return layer != nullptr ? with_activation(*layer, activation) : rewrite_node(config(), without_views(node), pattern);
}

Hypothesis Examination::fault_at(Expr node, std::string evidence, std::string advice) const {
  const LayerOutline* layer = layer_of(node);
  const std::string whole = trial.outline.custom_step ? "step" : trial.outline.loss_key;
  Hypothesis found{.weight = kDefiniteFault,
                   .where = name_of(node),
                   .evidence = std::move(evidence),
                   .watch = name_of(node),
                   .key = layer != nullptr ? layer->key : key_of_node(config(), node).value_or(whole)};
  if (node->origin->code) found.code = *node->origin->code;
  found.advice = std::move(advice);
  return found;
}

Hypotheses examine_step(const Trial& trial, Trainer& trainer) {
  const int64_t size = trainer.first_variant().batch_size;
  Program program = trainer.compile_dry_run(trainer.build({Phase::train, size}), {});
  // The next batch is shuffled as in training, but may be the short one.
  if (trainer.variant_of_step(trainer.steps_done() + 1).batch_size == size) {
    trainer.dry_run(program);
  } else {
    trainer.dry_run_on(program, &trainer.data()->train(), 0);
  }
  const Anatomy anatomy(*program.step, trial.spec.step);
  Hypotheses all;
  for (const auto& table : {flow_rules(), causal_rules(), activation_rules(), loss_rules(), gradient_rules(),
                            update_rules(), mode_rules()}) {
    for (const StepRule& rule : table) {
      try {
        for (Hypothesis& found : rule.examine({trial, trainer, *program.step, anatomy})) {
          found.rule = rule.name;
          std::erase(found.remedies, Remedy());
          all.push_back(std::move(found));
        }
      } catch (const InputError& error) {  // An experiment needs more memory than a step does.
        log_warning(fmt::format("{} was not checked: {}", rule.name, error.what()));
      }
    }
  }
  return all;
}

}  // namespace tapdbg
