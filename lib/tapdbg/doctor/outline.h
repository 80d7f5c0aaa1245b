#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/data/data.h"
#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// A layer as its options describe it, so a new kind of layer needs nothing here. A wrapper stands for what it wraps,
// and an inner model for its layers.
struct LayerOutline {
  Setting setting;
  std::string key;
  std::string type;
  std::string weights;  // What the names of its weights start with.
  std::string output;   // The name of its output; empty if the step gives it none.
  std::string activation = "linear";
  std::string width_option;  // "units" or "filters", if it has either.
  int64_t units = 0;         // That option's value.
  double rate = 0;           // Of dropout.
  bool has_kernel = false;
  bool recurrent = false;
  bool channels_first = false;
  bool bidirectional = false;
  std::string frozen_key;  // Of the layer that makes it not trainable: itself, or one around it. Empty if none does.
  size_t position = 0;     // Of the model's entry that it is, or is part of.
  bool follows = true;     // Its input is the layer before it.
  bool ends_its_entry = true;     // False if it is the last of an inner model whose output is another.
  bool hidden = false;            // A layer with a kernel comes later in its model, and no output comes first.
  std::optional<size_t> trainer;  // The optimizer that is meant to update it.

  bool trainable() const { return frozen_key.empty(); }
  std::string width_key() const { return key + "." + width_option; }
};

struct OptimizerOutline {
  std::string key;
  std::string loss;
  std::string type;
  std::optional<double> rate;  // Nothing for a schedule.
  double weight_decay = 0;
  bool plain_adam = false;  // With no option but its rate.
  std::string rate_name = "learning_rate";
};

// A config as the rules read it, with one of its inputs and one of its outputs in view.
struct Outline {
  // One for each output, and as many more as it takes to have one for each input.
  static std::vector<Outline> of(const RunSpec& spec, const Data& data);

  // A script names no prediction and no target, so its graph must say what they are.
  void look_at_script(Trainer& trainer);

  // The head is the last layer that sets the output's width, and those from there to the output. A custom step has
  // none, nor has a model that merges or reshapes after that layer.
  std::span<const LayerOutline> head() const { return std::span(layers).subspan(head_first_, head_size_); }
  const LayerOutline* output_layer() const { return head_size_ > 0 ? &layers[head_first_] : nullptr; }
  // The last of the head that is not linear, or else its first.
  const LayerOutline* last_activation() const;
  std::string input_layer_type() const { return layers.empty() ? "" : layers[input_layer_].type; }
  bool uses_crossentropy() const { return loss.ends_with("crossentropy"); }
  // For an option that goes by output, such as class_weight.
  std::string key_for_output(const std::string& key) const { return dotted(key, output); }

  std::vector<LayerOutline> layers;  // Of every model.
  std::vector<OptimizerOutline> optimizers;
  bool custom_step = false;
  bool scripted = false;  // Its step is written with `backward`, as a captured script's is.

  FieldId input;
  FieldId target{FieldKind::target};
  std::string output;  // Empty for a lone one.
  std::string x;       // The names of these three.
  std::string y_true;
  std::string y_pred;
  std::map<std::string, std::string> own_names;  // What a script calls the last two.

  std::string loss_key = "loss";
  std::string loss;  // Empty unless it is built in.
  Loss::Labels labels = Loss::Labels::values;
  std::optional<double> ignored_class;
  bool from_logits = false;
  bool predicts_amounts = true;  // False if a script's output may be their logarithm, say.

 private:
  explicit Outline(const RunSpec& spec);
  void add_model(const RunSpec& spec, const Model& model);
  void add_script(const StepSpec& step);
  void look_at_input(const RunSpec& spec, const FieldId& field);
  void look_at_output(const RunSpec& spec, const Data& data, size_t number);

  size_t input_layer_ = 0;
  size_t head_first_ = 0;
  size_t head_size_ = 0;
};

// The value that a key leads to, through objects and the positions of lists.
std::optional<Setting> setting_at(const Config& config, const std::string& key);

}  // namespace tapdbg
