#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/record/run.h"
#include "tapdbg/terminal/screen.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// Where one element came from.
struct Provenance {
  struct Value {
    std::optional<std::string> name;  // Data as it is stored, and a random draw, have only an `op`.
    std::string op;
    Index index;
    double value = 0;
    std::optional<double> contribution;  // If the result is a sum: the terms that this input is part of.
    std::optional<int64_t> row;
    std::optional<Source> source;
  };

  Moment moment;
  Pass pass = Pass::forward;
  std::string excerpt;  // The user's expression, with carets under the operation; empty for a built-in.
  Value result;
  std::vector<Value> inputs;  // Largest contributions first.
  std::shared_ptr<const Code> code;
  bool contributions_overlap = false;  // Some input is a factor of several terms, so they add up to more than the sum.
};

// Follows one element, such as `layer2[0, 3]`, back to the nearest elements that have names.
Provenance trace_element(Run& run, const Moment& moment, const std::string& text);

std::string provenance_record(const Provenance& provenance);
std::string provenance_text(const Provenance& provenance, const Screen& screen);

}  // namespace tapdbg
