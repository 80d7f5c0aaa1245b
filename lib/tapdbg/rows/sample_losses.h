#pragma once

#include <map>
#include <string>

#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// Gives each minimized loss a NAME.per_sample, if it lacks one and adds up terms that belong to samples. A script or a
// custom step has only the sum, and the terms are found in its graph. A sample's value is its share of a loss that is a
// sum over the batch, and else that share times the batch's size, so that batches of any size compare.
class SampleLosses {
 public:
  // `larger` is the same step for another batch size, if it has one. It tells a sum from a mean.
  SampleLosses(StepGraph& step, StepGraph* larger);

  void define_in(StepGraph& step) const;

 private:
  std::map<std::string, double> fixed_scales_;  // Of the losses whose factors do not follow the batch's size.
};

}  // namespace tapdbg
