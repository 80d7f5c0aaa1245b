#pragma once

#include <memory>
#include <string>

#include "tapdbg/data/data.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// The rows that --probe names: train, validation or a file, with an optional [A:B].
struct ProbeRows {
  ProbeRows(const std::string& text, const Data* data, ProbeUse use = ProbeUse::watch);
  // The text without its [A:B].
  static std::string source_of(const std::string& text);

  // False for a value that needs a target, if these rows have none.
  bool serves(const StepGraph& step, Expr value) const;
  // Refuses a value that needs a target if these rows have none.
  void check_serves(const StepGraph& step, Expr value, const std::string& label) const;

  std::string source;
  Dataset* rows = nullptr;
  int64_t first = 0;
  int64_t count = 0;

 private:
  std::unique_ptr<Dataset> file_;
};

}  // namespace tapdbg
