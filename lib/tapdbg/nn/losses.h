#pragma once

#include <functional>
#include <optional>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"

namespace tapdbg {

struct Loss {
  // What it takes as y_true.
  enum class Labels : uint8_t { values, binary, ids, one_hot };
  // How the terms become the batch's loss. The last divides their sum by that of their weights.
  enum class Reduction : uint8_t { mean, sum, mean_with_sample_weight };

  std::function<Expr(Expr y_true, Expr y_pred)> terms;  // Usually one for each sample.
  Labels labels = Labels::values;
  bool from_logits = false;
  int64_t class_axis = -1;
  std::optional<double> ignored_class;
  Reduction reduction = Reduction::mean;
  bool skips_zeros = false;  // A mean leaves out the terms that are 0.
  std::string type;
};

const Catalog<Loss>& losses();

// As Keras does before it compares the two: [n] and [n, 1] count as the same shape.
void match_ranks(Expr& y_true, Expr& y_pred);

// Class ids in the shape of `y_pred` less its class axis.
Expr ids_for(Expr y_true, Expr y_pred, int64_t axis);

}  // namespace tapdbg
