#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/examination.h"

// The weights of a step that is written with `backward`, and the statements that list them.
namespace tapdbg {

struct TrainableWeight {
  std::string name;
  Expr variable;
  bool updated;
};

// What a script has frozen is a buffer, or a layer that is not trainable.
std::vector<TrainableWeight> trainable_weights(const Examination& exam);

// The new value of a weight, if the update moves it along its gradient, and so makes the loss larger.
Expr climbing_update(const Examination& exam);

template <typename Statement>
const Statement* first_to_list(const Examination& exam, const std::string& weight) {
  const auto fits = [&](const std::string& pattern) { return matches_pattern(pattern, weight); };
  for (const Statement* statement : exam.trial.spec.step.all<Statement>())
    if (std::ranges::any_of(statement->weights, fits)) return statement;
  return nullptr;
}

// The change that adds weights to a statement's list.
std::string listing(const std::string& key, std::vector<std::string> patterns, const std::vector<std::string>& added);

std::string some_of(const std::vector<std::string>& names);

}  // namespace tapdbg
