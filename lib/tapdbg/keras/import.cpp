#include "tapdbg/keras/import.h"

#include <filesystem>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/check.h"
#include "tapdbg/keras/data_flags.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kImportedConfig = "tapdbg.json";
constexpr std::string_view kImportedWeights = "weights.safetensors";

std::string on_one_line(const Json& value) {
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& [key, item] : value.items())
    parts.push_back((value.is_object() ? Json(key).dump() + ": " : "") + on_one_line(item));
  return value.is_object() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

// A line for each key and each layer, as a person would write it.
std::string config_text(const Json& config) {
  std::vector<std::string> layers;
  for (const Json& layer : config.at("model")) layers.push_back(on_one_line(layer));
  std::vector<std::string> lines;
  for (const auto& [key, value] : config.items()) {
    const std::string text =
        key == "model" ? fmt::format("[\n    {}\n  ]", join(layers, ",\n    ")) : on_one_line(value);
    lines.push_back(fmt::format("  \"{}\": {}", key, text));
  }
  return fmt::format("{{\n{}\n}}\n", join(lines, ",\n"));
}

// The outermost of the folders on the way to `folder` that do not exist yet; empty if it does.
fs::path first_missing(const std::string& folder) {
  std::error_code error;
  fs::path missing;
  for (fs::path path = folder; !path.empty() && !fs::exists(fs::symlink_status(path, error)); path = path.parent_path())
    missing = path;
  return missing;
}

// Takes back an import that failed. A folder that has gained other files meanwhile stays.
void remove_written(const std::string& folder, const fs::path& first_made) {
  std::error_code error;
  fs::remove(fs::path(folder) / kImportedWeights, error);
  for (fs::path path = folder; !first_made.empty(); path = path.parent_path()) {
    fs::remove(path, error);
    if (path == first_made) break;
  }
}

void write_weights(const std::string& path, const NamedTensors& tensors) {
  std::vector<std::pair<std::string, TensorView>> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.emplace_back(name, tensor.view());
  replace_file(path, encode_safetensors(views));
}

}  // namespace

ModelTranslation read_model_file(const ImportRequest& request) {
  std::error_code unused;
  for (const std::string_view name : {kImportedConfig, kImportedWeights})
    if (const fs::path path = fs::path(request.folder) / name; fs::exists(fs::symlink_status(path, unused)))
      throw InputError("{}: exists, and import replaces nothing; give -o another folder", path.string());
  try {
    SavedModel saved = open_saved_model(request.model);
    return translate_model(saved, request.losses);
  } catch (const InputError& error) {
    if (error.place() == request.model || error.place() == "--loss") throw;
    throw InputError("{}: {}", request.model, error.what());
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{}: its config is not one that Keras writes: {}", request.model,
                     reason.substr(reason.find(' ') + 1));
  }
}

void write_imported(const ImportRequest& request, ModelTranslation model) {
  const std::string config_path = fs::path(request.folder) / kImportedConfig;
  const std::string weights_path = fs::path(request.folder) / kImportedWeights;
  Json config = Json::object();
  if (const Json data = data_entry(request, model); !data.is_null()) config["data"] = data;
  config["weights"] = kImportedWeights;
  config.update(model.config);
  try {
    config.dump();
  } catch (const Json::type_error&) {
    throw InputError("--data, --target and --loss must be UTF-8 to go into a config");
  }

  const fs::path first_made = first_missing(request.folder);
  std::error_code error;
  fs::create_directories(request.folder, error);
  if (error) throw InputError("-o: cannot make the folder '{}': {}", request.folder, error.message());
  try {
    write_weights(weights_path, std::exchange(model.tensors, {}));
    check_imported(request, model, config);
    replace_file(config_path, config_text(config));
  } catch (...) {
    remove_written(request.folder, first_made);
    throw;
  }

  for (const std::string& warning : model.remarks.warnings) log_warning(warning);
  for (const std::string& note : model.remarks.notes) log_note(note);
  log_note(fmt::format("wrote {} and {}", config_path, weights_path));
  std::vector<std::string> missing;
  for (const char* key : {"data", "loss", "optimizer"})
    if (!config.contains(key)) missing.push_back(fmt::format("\"{}\"", key));
  if (!missing.empty()) log_note(fmt::format("to train it, add to the config: {}", join(missing)));
}

}  // namespace tapdbg
