#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/run_spec.h"

namespace tapdbg {

struct LayerOutline {
  Setting setting;
  std::string key;
  std::string type;
  std::string weights;  // What the names of its weights start with.
  std::string output;   // The name of its output; empty if the step gives it none.
  std::string activation = "linear";
  int64_t units = 0;
  double rate = 0;
  bool trainable = true;
  bool hidden = false;            // A dense layer comes later in its model.
  std::optional<size_t> trainer;  // The optimizer that is meant to update it.
};

struct OptimizerOutline {
  std::string key;
  std::string loss;
  std::string type;
  std::optional<double> rate;  // Nothing for a schedule.
  double weight_decay = 0;
  bool plain_adam = false;  // With no option but its rate.
};

// A config as the rules read it. RunSpec has turned most of this into functions.
struct Outline {
  explicit Outline(const RunSpec& spec);

  // The output of a plain `model`: its last dense layer, and the last layer from there on that is not linear, or else
  // that dense layer again. Null for a custom step, or if a lambda layer has the last word.
  const LayerOutline* last_dense() const { return head_ ? &layers[*head_] : nullptr; }
  const LayerOutline* last_activation() const;
  std::span<const LayerOutline> head() const { return std::span(layers).subspan(head_.value_or(layers.size())); }
  bool uses_crossentropy() const { return loss.ends_with("crossentropy"); }

  std::vector<LayerOutline> layers;  // Of every model.
  std::vector<OptimizerOutline> optimizers;
  std::string loss;  // Empty unless it is built in.
  Loss::Labels labels = Loss::Labels::values;
  std::optional<double> ignored_class;
  bool from_logits = false;
  bool custom_step = false;

 private:
  void add_model(const RunSpec& spec, const Model& model);
  std::optional<size_t> head_;
};

// Nothing if `object` is no object, or lacks the member.
std::optional<Setting> member_of(const Setting& object, std::string_view name);

}  // namespace tapdbg
