#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tapdbg/doctor/rule.h"

// The changes that several rules propose. An empty Remedy stands for none.
namespace tapdbg {

inline std::string key_of_change(const std::string& change) { return change.substr(0, change.find('=')); }
Remedy joined(Remedy first, const Remedy& second);
Remedy with_key_first(const std::string& key, Remedy remedy);  // With the change to that key in front.
Config with_remedy(Config config, const Remedy& remedy);

// Adds an assignment to the end of `data.preprocess`.
std::string preprocess_with(const Trial& trial, const std::string& assignment);
bool can_standardize_inputs(const Trial& trial);
std::string normalized_input(const Trial& trial, std::string_view how);
std::string standardized_input(const Trial& trial);  // But for its flags.
// In `data.preprocess`: by the columns or channels of its last axis if they are few, or else as a whole.
Remedy standardized(const Trial& trial, const std::string& name, const SampleTable& values);
Remedy standardized_targets(const Trial& trial);

// What the targets call for at the end of a plain model.
struct SuitableHead {
  int64_t units;
  std::string activation;
  std::string loss;
};
SuitableHead suitable_head(const Trial& trial);
// The changes that give the model that head, with the change to `first_key` in front.
Remedy switch_to_suitable_head(const Trial& trial, const std::string& first_key);
Remedy renumbered_labels(const Trial& trial);

// Sets an option in each of the layers that `wanted` picks.
Remedy in_layers(const Trial& trial, const std::string& assignment,
                 const std::function<bool(const LayerOutline&)>& wanted);

inline constexpr int64_t kAmpleUnits = 32;
inline bool is_hidden_projection(const LayerOutline& layer) { return layer.hidden && !layer.width_option.empty(); }
// Widens the hidden layers that are narrower than that.
Remedy wider_layers(const Trial& trial);

// Puts one more layer into a plain model: before that one of the outline's, or before the inner model that it is in.
std::string with_layer(const Trial& trial, size_t position, std::string_view layer);
// A softmax layer has no such option, and so becomes an activation layer.
Remedy with_activation(const LayerOutline& layer, std::string_view activation);
// Puts a layer that does nothing in its place, so that the others keep their names.
Remedy without_layer(const LayerOutline& layer);
// Replaces text in the expressions under a key.
Remedy rewritten(const Trial& trial, const std::string& key, std::string_view old_text, std::string_view new_text);

// Gives tanh back to the recurrent layers whose states can grow without bound.
Remedy with_bounded_states(const Trial& trial);

Hypothesis with_remedies(Hypothesis sign, double weight, std::vector<Remedy> remedies);
// Hypotheses about one optimizer's rate, which count for more if it is far from the usual one.
Hypothesis lower_rate(const OptimizerOutline& optimizer, Hypothesis sign);
Hypothesis higher_rate(const OptimizerOutline& optimizer, Hypothesis sign);
std::vector<Remedy> adam_instead(const OptimizerOutline& optimizer, double highest_rate = 1);
// The ways to keep a run from blowing up. None of them raises the rate.
Hypotheses calmer_steps(const Trial& trial, const OptimizerOutline& optimizer, const Hypothesis& sign);
std::vector<Remedy> longer_runs(const Trial& trial);

}  // namespace tapdbg
