#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/doctor/anatomy.h"
#include "tapdbg/doctor/trials.h"

namespace tapdbg {

inline constexpr const char* kSingleOutputAdvice =
    "give a single output a sigmoid and a binary crossentropy, or give each class an output";

// A training step at the end of a trial, with a batch in it, for rules that read its graph and experiment on it.
struct Examination {
  const Trial& trial;
  Trainer& trainer;
  StepGraph& step;
  const Anatomy& anatomy;

  const Config& config() const { return trial.spec.config; }
  // The name that a watch knows a node by, or else that of the value which it is a part of.
  std::string name_of(Expr node) const;
  // A definite fault, at the node's key and line.
  Hypothesis fault_at(Expr node, std::string evidence, std::string advice) const;
  // The layer whose own output a node is. Null if an expression made it.
  const LayerOutline* layer_of(Expr node) const;
  // Gives that layer the activation, or rewrites the expression by the pattern.
  Remedy with_other_activation(Expr node, std::string_view activation, std::string_view pattern) const;
};

struct StepRule {
  std::string_view name;
  Hypotheses (*examine)(const Examination&);
};

// The tables, each in the file of its name.
std::vector<StepRule> flow_rules();
std::vector<StepRule> causal_rules();
std::vector<StepRule> activation_rules();
std::vector<StepRule> loss_rules();
std::vector<StepRule> gradient_rules();
std::vector<StepRule> update_rules();
std::vector<StepRule> mode_rules();

// What those rules find in the step that `trainer` would run next.
Hypotheses examine_step(const Trial& trial, Trainer& trainer);

}  // namespace tapdbg
