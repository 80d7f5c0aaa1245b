#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/doctor/trials.h"

namespace tapdbg {

struct DoctorRule {
  std::string_view name;
  Hypotheses (*suspect)(const Trial&);
};

// The tables, each in the file of its name. Among equals, an earlier rule wins.
std::vector<DoctorRule> data_rules();
std::vector<DoctorRule> output_rules();
std::vector<DoctorRule> layer_rules();
std::vector<DoctorRule> run_rules();

// What every rule makes of a trial, the weightiest first.
Hypotheses hypotheses_about(const Trial& trial);

// Levels of skill.
inline constexpr double kUselessSkill = 0.1;
inline constexpr double kGoodSkill = 0.9;
inline constexpr double kFullSkill = 0.97;

// Whether the predictions are hardly better than a constant, even in training.
bool learned_nothing(const Trial& trial);
bool fits_training_rows(const Trial& trial);
// The kernels that one optimizer was seen to train, from the first layer to the last.
std::vector<const WeightVitals*> trained_kernels(const Trial& trial, size_t optimizer);

// The evidence, if the activation cannot reach a part of the targets that matters.
std::optional<std::string> targets_beyond(const std::string& activation, std::span<const float> targets,
                                          const Spread& spread);

// Wording for evidence.
std::string percent(double share);
std::string refusal_of(const Trial& trial);
std::string describe_nonfinite(const NonFinite& blamed);

}  // namespace tapdbg
