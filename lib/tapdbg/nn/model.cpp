#include "tapdbg/nn/model.h"

#include <algorithm>
#include <array>
#include <set>

namespace tapdbg {
namespace {

constexpr std::array<std::string_view, 10> kReservedNames{"x",    "y_true", "y_pred",     "rows",          "loss",
                                                          "step", "epoch",  "batch_size", "learning_rate", "input"};

}  // namespace

void check_name(const std::string& name, const std::string& key) {
  if (!is_identifier(name))
    throw InputError("{}: found '{}', expected a name of letters, digits and underscores", key, name);
  if (std::ranges::count(kReservedNames, name) > 0)
    throw InputError("{}: '{}' already has a meaning; choose another name", key, name);
}

Model read_model(const std::string& name, const Setting& list) {
  Model model{name};
  std::set<std::string> names;
  for (const Setting& item : list.items()) {
    const Layer& layer = model.layers.emplace_back(
        read_layer(item.with_key(list.key_of(fmt::format("layer{}", model.layers.size() + 1)))));
    if (layer.name.empty()) continue;
    check_name(layer.name, layer.key + ".name");
    if (!names.insert(layer.name).second)
      throw InputError("{}.name: an earlier layer is named '{}' too; choose another name", layer.key, layer.name);
  }
  if (model.layers.empty()) list.reject("at least one layer");
  return model;
}

std::string layer_list_schema() {
  return fmt::format(R"({{"type":"array","minItems":1,"items":{}}})", inner_layer_schema());
}

}  // namespace tapdbg
