#pragma once

#include "tapdbg/plan/schedule.h"

namespace tapdbg {

// Moves stages that work row by row next to each other, and lists the sweeps that they form. The values' own notes of
// their stages are then out of date.
void form_sweeps(Schedule& schedule);

// Whether any row of a sweep may need all of an input of a value.
bool reads_whole(const Schedule::Value& value, size_t input, const Schedule::Sweep& sweep);

}  // namespace tapdbg
