#pragma once

#include <span>
#include <string>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {

// Whether a query has the form of labels, some of them, or the argmax of a prediction along an axis.
bool may_hold_class_ids(const Query& query);

// The names of the classes whose ids are the query's elements. Empty if they are not ids, or the classes have no names.
std::span<const std::string> class_names_of(const Query& query, const Trainer& trainer, const StepGraph& step);

}  // namespace tapdbg
