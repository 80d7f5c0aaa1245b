#include "tapdbg/keras/weights.h"

#include <algorithm>
#include <functional>
#include <map>

#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

// A weight that the layers call for, and where the file has it.
struct WeightPlace {
  const KerasLayer* layer;
  std::string role;  // "kernel".
  std::string path;

  bool trained() const { return layer->trainable && is_learned(role); }
};

void collect_places(const KerasLayer& layer, std::vector<WeightPlace>& places) {
  const std::vector<std::string>& roles = layer.translation.weights;
  for (size_t i = 0; i < roles.size(); ++i)
    places.push_back({&layer, roles[i], fmt::format("{}vars/{}", layer.group, i)});
  for (const KerasLayer& inner : layer.layers) collect_places(inner, places);
}

// A list too long for one HDF5 attribute is split over numbered ones.
std::vector<std::string> listed_weights(const Hdf5File& file, const std::string& group) {
  std::vector<std::string> paths = file.texts(group, "weight_names");
  for (int part = 0;; ++part) {
    const std::vector<std::string> more = file.texts(group, fmt::format("weight_names{}", part));
    if (more.empty()) break;
    paths.insert(paths.end(), more.begin(), more.end());
  }
  for (std::string& path : paths) path.insert(0, group + "/");
  return paths;
}

// A legacy file has one list for each outermost layer, with the trained weights first.
void find_legacy_places(const SavedModel& saved, const KerasLayer& layer, std::span<WeightPlace> places) {
  const std::vector<std::string> paths = listed_weights(*saved.weights, "model_weights/" + layer.keras_name);
  if (paths.size() != places.size())
    throw InputError("has {} weights for its layer '{}', which takes {}", paths.size(), layer.keras_name,
                     places.size());
  std::vector<WeightPlace*> order(places.size());
  std::ranges::transform(places, order.begin(), [](WeightPlace& place) { return &place; });
  if (layer.trainable) std::stable_partition(order.begin(), order.end(), std::mem_fn(&WeightPlace::trained));
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].find(order[i]->role, paths[i].rfind('/')) == std::string::npos)
      throw InputError("has '{}' where the {} of its layer '{}' belongs", paths[i], order[i]->role,
                       order[i]->layer->keras_name);
    order[i]->path = paths[i];
  }
}

std::vector<WeightPlace> find_places(const SavedModel& saved, const KerasLayer& model) {
  std::vector<WeightPlace> places;
  for (const KerasLayer& layer : model.layers) {
    const size_t first = places.size();
    collect_places(layer, places);
    if (saved.legacy && places.size() > first) find_legacy_places(saved, layer, std::span(places).subspan(first));
  }
  return places;
}

// The last size of a weight is the only one that its layer's options give.
void check_weight(const WeightPlace& place, const Tensor& value) {
  const Json& entry = place.layer->translation.entry;
  const Json width = entry.value("units", entry.value("output_dim", Json()));
  if (value.dtype() != DType::float32 || (!width.is_null() && (value.shape().empty() || width != value.shape().back())))
    throw InputError("the {} of its layer '{}' is {} {}, which does not fit the layer", place.role,
                     place.layer->keras_name, to_string(value.dtype()), to_string(value.shape()));
}

}  // namespace

std::vector<ImportedWeight> read_layer_weights(SavedModel& saved, const KerasLayer& model, Remarks& remarks) {
  std::vector<ImportedWeight> weights;
  // A layer that two inner models share is described in each as if it were their own. Only its weights give it away:
  // a .keras file has them once, and a legacy file has the same values again.
  std::multimap<std::pair<std::string, std::string>, size_t> namesakes;
  std::map<const KerasLayer*, bool> shared;
  for (const WeightPlace& place : find_places(saved, model)) {
    if (place.role == "count") continue;  // Only adapt() uses it.
    const std::pair key(place.layer->keras_name, place.role);
    const auto [first, last] = namesakes.equal_range(key);
    if (!saved.legacy && first != last && !saved.weights->has(place.path)) {
      shared[place.layer] = true;
      continue;
    }
    Tensor value = saved.weights->tensor(place.path);
    check_weight(place, value);
    const bool repeated = saved.legacy && std::any_of(first, last, [&](const auto& namesake) {
                            return std::ranges::equal(weights[namesake.second].value.bytes(), value.bytes());
                          });
    shared.try_emplace(place.layer, true).first->second &= repeated;
    namesakes.emplace(key, weights.size());
    weights.push_back({fmt::format("{}.{}", place.layer->name, place.role), std::move(value), place.trained()});
  }
  for (const auto& [layer, is_shared] : shared)
    if (is_shared) remarks.unsupported.push_back(fmt::format("layer '{}': its use in two models", layer->keras_name));
  return weights;
}

OptimizerState read_optimizer_state(SavedModel& saved) {
  std::vector<std::string> paths;
  if (saved.legacy) paths = listed_weights(*saved.weights, "optimizer_weights");
  while (!saved.legacy && saved.weights->has(fmt::format("optimizer/vars/{}", paths.size())))
    paths.push_back(fmt::format("optimizer/vars/{}", paths.size()));

  // The scalars are the count of iterations, and after it values that the config or the count settles.
  OptimizerState state;
  for (const std::string& path : paths) {
    Tensor value = saved.weights->tensor(path);
    if (!value.shape().empty()) {
      state.slots.push_back(std::move(value));
    } else if (&path == &paths.front()) {
      const double count = value.view().at(0);
      if (!(count >= 0 && count < 0x1p53)) throw InputError("its optimizer has made {} iterations", count);
      state.iterations = static_cast<int64_t>(count);
    }
  }
  return state;
}

std::optional<std::vector<std::string>> name_slots(const OptimizerState& state, const OptimizerTranslation& optimizer,
                                                   const std::vector<ImportedWeight>& weights) {
  std::vector<std::string> names;
  if (state.slots.empty() && state.iterations == 0) return names;  // It has yet to make them.
  for (const std::vector<std::string>& run : optimizer.runs) {
    for (const ImportedWeight& weight : weights) {
      if (!weight.trained) continue;
      for (const std::string& slot : run) {
        if (names.size() == state.slots.size()) return std::nullopt;
        const Tensor& value = state.slots[names.size()];
        if (value.shape() != weight.value.shape() || value.dtype() != DType::float32) return std::nullopt;
        names.push_back(fmt::format("{}.{}", weight.name, slot));
      }
    }
  }
  const size_t spare = state.slots.size() - names.size();
  const bool whole_run = spare == std::ranges::count_if(weights, &ImportedWeight::trained);
  if (spare == 0 || (optimizer.may_have_spare_run && whole_run)) return names;
  return std::nullopt;
}

}  // namespace tapdbg
