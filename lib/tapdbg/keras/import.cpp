#include "tapdbg/keras/import.h"

#include <filesystem>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/translate.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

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

// A path from the command line, as a config in `folder` has to give it.
std::string seen_from(const std::string& folder, const std::string& path, std::string_view flag) {
  std::error_code error;
  if (path.find_first_of("*?[") == std::string::npos && !fs::exists(path, error))
    throw InputError("{}: there is no file '{}'", flag, path);
  if (fs::path(path).is_absolute()) return path;
  const fs::path whole = fs::absolute(path);
  const fs::path relative = fs::relative(whole.parent_path(), fs::absolute(folder), error);
  return error ? whole.string() : (relative / whole.filename()).lexically_normal().string();
}

bool names_an_array(std::string_view path) {
  if (path.ends_with(".gz")) path.remove_suffix(3);
  return path.ends_with(".npy") || path.ends_with("-ubyte") || path.ends_with(".idx");
}

Json data_entry(const ImportRequest& request) {
  if (!request.data) {
    if (request.target) throw InputError("--target needs --data FILE");
    return {};
  }
  const std::string file = seen_from(request.folder, *request.data, "--data");
  if (names_an_array(file)) {
    Json arrays{{"x", file}};
    if (request.target) arrays["y"] = seen_from(request.folder, *request.target, "--target");
    return {{"train", arrays}};
  }
  Json data{{"train", file}};
  if (const auto& target = request.target) {
    const std::optional<int64_t> position = parse_integer(*target);
    data["target"] = position ? Json(*position) : Json(*target);
  }
  return data;
}

ModelTranslation translate_file(const std::string& path) {
  try {
    SavedModel saved = open_saved_model(path);
    return translate_model(saved);
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(path)) throw;
    throw InputError("{}: {}", path, error.what());
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{}: its config is not one that Keras writes: {}", path, reason.substr(reason.find(' ') + 1));
  }
}

}  // namespace

void import_model(const ImportRequest& request) {
  const std::string config_path = fs::path(request.folder) / "tapdbg.json";
  const std::string weights_path = fs::path(request.folder) / kImportedWeights;
  std::error_code error;
  for (const std::string& path : {config_path, weights_path})
    if (fs::exists(fs::symlink_status(path, error)))
      throw InputError("{}: exists, and import replaces nothing; give -o another folder", path);

  Json config = Json::object();
  if (const Json data = data_entry(request); !data.is_null()) config["data"] = data;
  const ModelTranslation model = translate_file(request.model);
  config["weights"] = kImportedWeights;
  config.update(model.config);
  std::string text;
  try {
    text = config_text(config);
  } catch (const Json::type_error&) {
    throw InputError("--data and --target must be UTF-8 to go into a config");
  }
  std::vector<std::pair<std::string, TensorView>> views;
  views.reserve(model.tensors.size());
  for (const auto& [name, tensor] : model.tensors) views.emplace_back(name, tensor.view());

  fs::create_directories(request.folder, error);
  if (error) throw InputError("-o: cannot make the folder '{}': {}", request.folder, error.message());
  replace_file(weights_path, encode_safetensors(views));
  try {
    replace_file(config_path, text);
  } catch (...) {
    fs::remove(weights_path, error);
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
