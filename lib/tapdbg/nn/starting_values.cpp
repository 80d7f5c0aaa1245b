#include "tapdbg/nn/starting_values.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/options.h"

namespace tapdbg {
namespace {

constexpr size_t kMostWeightsNamed = 20;

WeightsFile read_weights_options(Options& options) {
  WeightsFile file{options.required("file", R"({"type":"string"})", R"("weights.safetensors")").text(), "",
                   options.flag("partial", false)};
  if (const auto names = options.optional("except", R"({"type":"array","items":{"type":"string"}})"))
    for (const Setting& name : names->items()) file.except.push_back(name.text());
  return file;
}

WeightsFile read_weights_file(const Setting& setting) {
  if (setting.is_text()) return {setting.text()};
  if (!setting.is_object()) setting.reject(R"(a file's name, or {"file": ..., "partial": true})");
  Options options(setting);
  WeightsFile file = read_weights_options(options);
  options.finish();
  return file;
}

}  // namespace

std::vector<WeightsFile> read_weights_files(Options& config, const std::vector<std::string>& models) {
  static const std::string one = R"({"type":"string"},)" + Options::describe(read_weights_options);
  const std::optional<Setting> setting = config.optional(
      "weights", fmt::format(R"({{"anyOf":[{0},{{"type":"object","additionalProperties":{{"anyOf":[{0}]}}}}]}})", one));
  if (!setting) return {};
  const auto is_model = [&](const std::string& name) { return std::ranges::count(models, name) > 0; };
  if (!setting->is_object() || models.empty() || (setting->has("file") && !is_model("file")))
    return {read_weights_file(*setting)};
  std::vector<WeightsFile> files;
  for (const auto& [name, value] : setting->members()) {
    if (!is_model(name)) throw InputError("{}: there is no such model; {}", value.key(), suggest(name, models));
    if (!value.is_null()) files.emplace_back(read_weights_file(value)).model = name;
  }
  return files;
}

void StartingValues::add(WeightsFile file, std::vector<std::pair<std::string, Tensor>> tensors) {
  sources_.push_back(
      {std::move(file), {std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())}});
}

std::optional<Tensor> StartingValues::claim(const std::string& name, const std::string& alias, const Shape& shape,
                                            Need need) {
  for (Source& source : sources_) {
    const WeightsFile& file = source.file;
    if (need == Need::state && (file.partial || !file.model.empty())) continue;
    if (file.model.empty() || name.starts_with(file.model + ".")) return claim_from(source, name, alias, shape, need);
  }
  return std::nullopt;
}

std::optional<Tensor> StartingValues::claim_from(Source& source, const std::string& name, const std::string& alias,
                                                 const Shape& shape, Need need) {
  // A model's file may come from a run of that model alone, whose names do not start with the model's.
  const size_t prefix = source.file.model.empty() ? 0 : source.file.model.size() + 1;
  std::vector<std::string> spellings{name.substr(prefix)};
  if (!alias.empty()) spellings.push_back(alias.substr(prefix));
  const size_t without_model = spellings.size();
  if (prefix > 0) spellings.push_back(name);
  if (prefix > 0 && !alias.empty()) spellings.push_back(alias);
  if (need != Need::state) source.weight_names.insert(source.weight_names.end(), spellings.begin(), spellings.end());

  const auto found =
      std::ranges::find_if(spellings, [&](const std::string& each) { return source.unclaimed.contains(each); });
  const auto is_excepted = [&](const std::string& each) {
    return each == name || each == alias || (need == Need::state && name.starts_with(each + "."));
  };
  if (const auto excepted = std::ranges::find_if(source.file.except, is_excepted);
      excepted != source.file.except.end()) {
    if (found != spellings.end()) source.unclaimed.erase(*found);
    return std::nullopt;
  }
  if (found == spellings.end()) {
    if (need == Need::required && !source.file.partial)
      throw InputError("{}: has no tensor {}; expected one of shape {}", source.file.path, spellings[0],
                       to_string(shape));
    if (need == Need::required) source.missed.push_back(name + " (not in the file)");
    return std::nullopt;
  }
  if (static_cast<size_t>(found - spellings.begin()) >= without_model) source.names_its_model = true;
  Tensor tensor = std::move(source.unclaimed.extract(*found).mapped());
  if (tensor.shape() == shape) {
    ++source.loaded;
    return tensor;
  }
  if (!source.file.partial)
    throw InputError("{}: {} has the shape {}, expected {}", source.file.path, *found, to_string(tensor.shape()),
                     to_string(shape));
  source.missed.push_back(
      fmt::format("{} ({}, and {} in the file)", name, to_string(shape), to_string(tensor.shape())));
  return std::nullopt;
}

std::vector<std::string> StartingValues::finish(bool has_optimizer) {
  std::vector<std::string> warnings;
  for (Source& source : sources_) {
    finish(source, has_optimizer, warnings);
    source.unclaimed.clear();
  }
  return warnings;
}

void StartingValues::finish(const Source& source, bool has_optimizer, std::vector<std::string>& warnings) {
  const WeightsFile& file = source.file;
  for (const std::string& name : file.except)
    if (std::ranges::count(source.weight_names, name) == 0)
      throw InputError("weights: `except` lists {}, which is no weight; {}", name, suggest(name, source.weight_names));
  std::vector<std::string> of_optimizer;
  std::vector<std::string> others;
  for (const auto& [name, tensor] : source.unclaimed) {
    const size_t dot = name.rfind('.');
    const bool is_slot = dot != std::string::npos && std::ranges::count(source.weight_names, name.substr(0, dot)) > 0;
    const bool is_optimizers = is_slot || name.find("optimizer.") != std::string::npos;
    const bool of_other_model = source.names_its_model && !name.starts_with(file.model + ".");
    if (!is_optimizers && !file.partial && !of_other_model)
      throw InputError("{}: the model has no weight {}; {}", file.path, name, suggest(name, source.weight_names));
    (is_optimizers ? of_optimizer : others).push_back(name);
  }
  if (file.partial && source.loaded == 0)
    throw InputError("{}: none of its tensors fits a weight by name and shape; the weights are {}", file.path,
                     first_few(source.missed, kMostWeightsNamed));
  if (!source.missed.empty())
    warnings.push_back(fmt::format("{}: loaded {}, but not {}", file.path, counted(source.loaded, "weight"),
                                   first_few(source.missed, kMostWeightsNamed)));
  if (!others.empty())
    warnings.push_back(fmt::format("{}: left out its {}", file.path, first_few(others, kMostWeightsNamed)));
  if (!of_optimizer.empty() && has_optimizer)
    warnings.push_back(fmt::format("{}: this optimizer does not use {} of the file's tensors, such as {}", file.path,
                                   of_optimizer.size(), of_optimizer[0]));
}

}  // namespace tapdbg
