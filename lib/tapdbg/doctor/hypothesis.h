#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/base/code.h"

namespace tapdbg {

// Changes that are tried together, each as --set takes it. The first is the one that matters most.
using Remedy = std::vector<std::string>;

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
  std::string operation;     // Tells apart several faults of one rule in one expression.
  std::optional<Code> code;  // The line of a script to change; by default that of the key, or of `where`.
  std::string advice;        // What to write there; by default the remedy.

  bool is_definite() const { return weight >= kDefiniteFault; }
};
using Hypotheses = std::vector<Hypothesis>;

}  // namespace tapdbg
