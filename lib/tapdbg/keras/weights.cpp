#include "tapdbg/keras/weights.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// A weight that the layers call for, and where the file has it.
struct WeightPlace {
  KerasLayer* layer;
  const LayerWeight* weight;
  std::string path;

  bool trained() const { return layer->trainable && weight->learned; }
};

// A path of a .keras file as this one spells it, if it has it. Keras 2.14 had another word for "layers", some versions
// put an underscore before an attention layer's parts, and on Windows all groups above "vars" were one, with
// backslashes.
std::optional<std::string> spelling_of(const Hdf5File& file, const std::string& path) {
  for (const std::string_view layers : {"layers", "_layer_checkpoint_dependencies"}) {
    for (const std::string_view before_part : {"", "_"}) {
      std::vector<std::string> groups = split_at(path, '/');
      const std::span above = std::span(groups).first(groups.size() - 2);
      std::ranges::replace(above, std::string("layers"), std::string(layers));
      if (above.size() > 2 && above.back().ends_with("_dense")) above.back().insert(0, before_part);
      for (const std::string_view separator : {"/", "\\"})
        if (std::string spelled = fmt::format("{}/vars/{}", join(above, separator), groups.back()); file.has(spelled))
          return spelled;
    }
  }
  return std::nullopt;
}

void collect_places(KerasLayer& layer, std::vector<WeightPlace>& places) {
  for (const LayerWeight& weight : layer.translation.weights)
    places.push_back({&layer, &weight, layer.group + weight.path});
  for (KerasLayer& inner : layer.layers) collect_places(inner, places);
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
    if (paths[i].find(order[i]->weight->saved_as, paths[i].rfind('/')) == std::string::npos)
      throw InputError("has '{}' where the {} of its layer '{}' belongs", paths[i], order[i]->weight->name,
                       order[i]->layer->keras_name);
    order[i]->path = paths[i];
  }
}

std::vector<WeightPlace> find_places(const SavedModel& saved, KerasLayer& model) {
  std::vector<WeightPlace> places;
  for (KerasLayer& layer : model.layers) {
    const size_t first = places.size();
    collect_places(layer, places);
    if (saved.legacy && places.size() > first) find_legacy_places(saved, layer, std::span(places).subspan(first));
  }
  if (saved.legacy) return places;
  for (WeightPlace& place : places) place.path = spelling_of(*saved.weights, place.path).value_or(place.path);
  return places;
}

// A weight after the last that is called for belongs to some other layer than the config describes.
void refuse_further_weights(const Hdf5File& file, const std::vector<WeightPlace>& places) {
  std::map<std::string, size_t> counts;
  for (const WeightPlace& place : places) ++counts[place.path.substr(0, place.path.rfind('/'))];
  for (const auto& [group, count] : counts)
    if (const std::string next = fmt::format("{}/{}", group, count); file.has(next))
      throw InputError("has the weight '{}', which its layer has no use for", next);
}

// The slots of the trained weights, in the order in which Keras lists them. An unused one has no name.
std::vector<std::pair<std::string, Shape>> expected_slots(const OptimizerTranslation& optimizer,
                                                          const std::vector<ImportedWeight>& weights) {
  std::vector<std::pair<std::string, Shape>> slots;
  for (const std::vector<std::string>& run : optimizer.runs) {
    for (const ImportedWeight& weight : weights) {
      for (const std::string& slot : run) {
        const std::optional<Shape> shape = slot_shape(optimizer.entry, slot, weight.name, weight.value.shape());
        if (!weight.trained || !shape) continue;
        const bool unused = shape->empty() && (slot == "r" || slot == "c");
        slots.emplace_back(unused ? "" : fmt::format("{}.{}", weight.name, slot), *shape);
      }
    }
  }
  return slots;
}

}  // namespace

std::vector<ImportedWeight> read_layer_weights(SavedModel& saved, KerasLayer& model, Remarks& remarks) {
  const std::vector<WeightPlace> places = find_places(saved, model);
  if (!saved.legacy) refuse_further_weights(*saved.weights, places);
  // A .keras file has the weights of a shared layer once. A legacy file has the same values again, as it would for a
  // copy.
  std::vector<ImportedWeight> weights;
  std::multimap<std::pair<std::string, std::string>, std::pair<const KerasLayer*, size_t>> namesakes;
  std::map<const KerasLayer*, bool> in_doubt;
  for (const WeightPlace& place : places) {
    KerasLayer& layer = *place.layer;
    if (place.weight->name == "count") continue;  // Only adapt() uses it.
    const std::pair key(layer.keras_name, place.weight->name);
    const auto [first, last] = namesakes.equal_range(key);
    if (!saved.legacy && first != last && !saved.weights->has(place.path)) {
      layer.same_as = first->second.first;
      in_doubt[&layer] = std::next(first) != last;
      continue;
    }
    Tensor value = saved.weights->tensor(place.path);
    if (value.dtype() != DType::float32)
      throw InputError("the {} of its layer '{}' holds integers", place.weight->name, layer.keras_name);
    const bool repeated = saved.legacy && std::any_of(first, last, [&](const auto& namesake) {
                            return std::ranges::equal(weights[namesake.second.second].value.bytes(), value.bytes());
                          });
    in_doubt.try_emplace(&layer, true).first->second &= repeated;
    namesakes.emplace(key, std::pair(&layer, weights.size()));
    weights.push_back(
        {fmt::format("{}{}.{}", layer.scope, layer.name, place.weight->name), std::move(value), place.trained()});
  }
  for (const WeightPlace& place : places)
    if (in_doubt[place.layer])
      KerasObject({}, fmt::format("layer '{}'", place.layer->keras_name), remarks)
          .refuse(
              "its use in two models, which this file does not tell from a copy; save it as .keras, with a name of its "
              "own for each layer");
  return weights;
}

OptimizerState read_optimizer_state(SavedModel& saved) {
  std::vector<std::string> paths;
  if (saved.legacy) paths = listed_weights(*saved.weights, "optimizer_weights");
  while (!saved.legacy && saved.weights->has(fmt::format("optimizer/vars/{}", paths.size())))
    paths.push_back(fmt::format("optimizer/vars/{}", paths.size()));

  OptimizerState state;
  for (const std::string& path : paths) {
    Tensor value = saved.weights->tensor(path);
    if (&path != &paths.front() || !value.shape().empty()) {
      state.tensors.push_back(std::move(value));
      continue;
    }
    const double count = value.view().at(0);
    if (!(count >= 0 && count < 0x1p53)) throw InputError("its optimizer has made {} iterations", count);
    state.iterations = static_cast<int64_t>(count);
  }
  return state;
}

std::optional<NamedTensors> name_slots(OptimizerState state, const OptimizerTranslation& optimizer,
                                       const std::vector<ImportedWeight>& weights) {
  const auto is_scalar = [](const Tensor& tensor) { return tensor.shape().empty(); };
  const std::span<Tensor> tensors(state.tensors);
  if (state.iterations == 0 && std::ranges::all_of(tensors, is_scalar))
    return NamedTensors();  // It has yet to make them.

  // Scalars that the config or the count settles, such as the learning rate, may come before and after the slots.
  const std::vector<std::pair<std::string, Shape>> slots = expected_slots(optimizer, weights);
  const auto fits = [](const auto& slot, const Tensor& tensor) {
    return tensor.shape() == slot.second && (tensor.dtype() == DType::float32 || slot.first.empty());
  };
  const size_t trained = std::ranges::count_if(weights, &ImportedWeight::trained);
  for (size_t skipped = std::ranges::find_if_not(tensors, is_scalar) - tensors.begin() + 1; skipped-- > 0;) {
    if (skipped + slots.size() > tensors.size()) continue;
    const std::span<Tensor> found = tensors.subspan(skipped, slots.size());
    const std::span<Tensor> spare = tensors.subspan(skipped + slots.size());
    const bool ends_well =
        std::ranges::all_of(spare, is_scalar) || (optimizer.may_have_spare_run && spare.size() == trained);
    if (!ends_well || !std::ranges::equal(slots, found, fits)) continue;
    NamedTensors named;
    for (size_t i = 0; i < slots.size(); ++i)
      if (!slots[i].first.empty()) named.emplace_back(slots[i].first, std::move(found[i]));
    return named;
  }
  return std::nullopt;
}

}  // namespace tapdbg
