#pragma once

#include <vector>

#include "tapdbg/doctor/vitals.h"

// What there is to measure in a step. Layers say so by their options; a script's step shows it only in its graph.
namespace tapdbg {

std::vector<UnitVitals> units_of(StepGraph& step, const RunSpec& spec, const Outline& outline);
std::vector<WeightVitals> weights_of(StepGraph& step, const RunSpec& spec, const Outline& outline);
std::vector<MemoryVitals> memories_of(StepGraph& step, const Outline& outline);
// A script's products by weights that take another such product as it is, with no activation between them.
std::vector<Origin> products_in_a_row(StepGraph& step, const StepSpec& spec);

// Whether the step uses an input's values as positions in a table, so that they must not be scaled.
bool looks_up(StepGraph& step, const std::string& input);

}  // namespace tapdbg
