#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/keras/object.h"
#include "tapdbg/keras/saved_model.h"

namespace tapdbg {

struct OptimizerTranslation {
  Json entry;  // A config's `optimizer`; null if the model was not compiled.
  // How Keras lists the state: a run through all trained weights for each item, with an item's slots side by side.
  std::vector<std::vector<std::string>> runs;
  bool may_have_spare_run = false;  // Some versions keep a last slot that they do not use.
};

// `iterations` are the updates made so far, which a schedule carries on from.
OptimizerTranslation translate_optimizer(const Description& description, int64_t iterations, Remarks& remarks);

// Nothing if the weight has no such slot. In the place of a matrix's slot, Keras may give a vector an unused scalar.
std::optional<Shape> slot_shape(const Json& optimizer, const std::string& slot, const std::string& weight, Shape shape);

// The product of Nadam's momentum schedule so far. Not every Keras saves it.
float nadam_product(double beta_1, int64_t iterations);

}  // namespace tapdbg
