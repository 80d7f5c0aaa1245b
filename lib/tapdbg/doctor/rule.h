#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/doctor/trials.h"

namespace tapdbg {

// How much a hypothesis's gain counts against another's. A higher rate or a longer run hides many faults, so a specific
// cause wins over those even if it gains less.
inline constexpr double kDefiniteFault = 100;  // Wrong however well a run scores, so it is put right first.
inline constexpr double kStrongCause = 3;
inline constexpr double kCause = 2;
inline constexpr double kLikely = 1.4;
inline constexpr double kSymptom = 1;
inline constexpr double kWorkaround = 0.7;
inline constexpr double kLastResort = 0.05;  // Several changes that name no cause: for when no single one helps.

struct Hypothesis {
  double weight = kSymptom;
  std::string where;
  std::string evidence;
  std::string watch;             // What shows the evidence.
  std::vector<Remedy> remedies;  // The plainest first.
  std::optional<int64_t> step;
  bool conclusive = false;  // The evidence is enough, in a run that is of no use or has no predictions to grade.
  std::string key;          // For when no remedy helps; by default the first remedy's.
  std::string_view rule;

  bool is_definite() const { return weight >= kDefiniteFault; }
};
using Hypotheses = std::vector<Hypothesis>;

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

// Wording for evidence.
std::string percent(double share);
std::string refusal_of(const Trial& trial);
std::string describe_nonfinite(const NonFinite& blamed);

}  // namespace tapdbg
