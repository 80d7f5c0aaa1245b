#pragma once

#include <vector>

#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// Where the samples lie in each value of a step. Shapes do not tell: an axis may be as long as the batch by chance, and
// one that is merged with the batch may be [batch * time] or [time * batch]. So elements are followed to their sources.
class SampleOrder {
 public:
  explicit SampleOrder(StepGraph& step) : step_(step) {}

  bool is_from_batch(Expr value) { return facts(value).from_batch; }
  bool has_samples(Expr value) { return facts(value).stride > 0; }
  // These two are for a value that has samples.
  Shape sample_shape(Expr value);
  Expr with_a_row_each(Expr value);

 private:
  struct Facts {
    bool from_batch = false;
    int64_t stride = 0;  // Element i is of the sample i / stride % batch. 0 if there is no such rule.
  };

  Facts facts(Expr value);
  Facts trace(Expr node);
  int64_t stride_through(Expr node, size_t input);
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input);

  StepGraph& step_;
  std::vector<Facts> facts_;  // By node, as far as they were asked for.
  std::vector<float> zeros_;
};

}  // namespace tapdbg
