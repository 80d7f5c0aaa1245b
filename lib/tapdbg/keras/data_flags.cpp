#include "tapdbg/keras/data_flags.h"

#include <filesystem>
#include <functional>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/losses.h"

namespace tapdbg {
namespace {

// A path from the command line, as a config in `folder` has to give it.
std::string seen_from(const std::string& folder, const std::string& path, std::string_view flag) {
  using std::filesystem::absolute;
  std::error_code error;
  const size_t archive = path.rfind(".npz:");  // The name of an array follows.
  const std::string file = archive == std::string::npos ? path : path.substr(0, archive + 4);
  if (path.find_first_of("*?[") == std::string::npos && !std::filesystem::exists(file, error))
    throw InputError("{}: there is no file '{}'", flag, path);
  if (std::filesystem::path(path).is_absolute()) return path;
  const std::filesystem::path whole = absolute(path);
  const std::filesystem::path relative = std::filesystem::relative(whole.parent_path(), absolute(folder), error);
  return error ? whole.string() : (relative / whole.filename()).lexically_normal().string();
}

bool names_an_array(std::string_view path) {
  if (path.ends_with(".gz")) path.remove_suffix(3);
  return path.ends_with(".npy") || path.ends_with("-ubyte") || path.ends_with(".idx") || path.ends_with(".npz") ||
         path.find(".npz:") != std::string_view::npos;
}

// The flag's value for a model's only input or output, or else an object of its values by name.
Json by_name(std::string_view flag, const std::vector<std::string>& values, const std::vector<ModelEnd>& ends,
             const std::function<Json(const std::string&)>& read) {
  if (ends.size() == 1 && values.size() > 1)
    throw InputError("{}: is given {} times, for a model that takes one", flag, values.size());
  if (ends.size() == 1) return read(values.front());
  Json object = Json::object();
  for (const std::string& value : values) {
    const auto named = named_value(value, ends);
    if (!named) {
      std::vector<std::string> keys;
      keys.reserve(ends.size());
      for (const ModelEnd& end : ends) keys.push_back(end.key);
      throw InputError("{}: found '{}', expected NAME=... for each of {}", flag, value, join(keys));
    }
    const std::string& key = ends[named->first].key;
    if (object.contains(key)) throw InputError("{}: is given twice for {}", flag, key);
    object[key] = read(named->second);
  }
  return object;
}

Json column(const std::string& text) {
  const std::optional<int64_t> position = parse_integer(text);
  return position ? Json(*position) : Json(text);
}

}  // namespace

Json data_entry(const ImportRequest& request, const ModelTranslation& model) {
  if (request.data.empty()) {
    if (!request.targets.empty()) throw InputError("--target needs --data FILE");
    return {};
  }
  const auto file_of = [&](std::string_view flag) {
    return [&request, flag](const std::string& path) -> Json { return seen_from(request.folder, path, flag); };
  };
  // An archive alone has all the arrays, under the names of the inputs and outputs.
  if (const std::string& first = request.data.front();
      request.data.size() == 1 && request.targets.empty() && first.ends_with(".npz")) {
    const Json archive = seen_from(request.folder, first, "--data");
    if (model.inputs.size() == 1 && model.outputs.size() == 1) return {{"train", archive}};
    Json arrays;
    for (size_t i = 0; i < model.inputs.size(); ++i) set_for_end(arrays, "x", model.inputs, i, archive);
    for (size_t i = 0; i < model.outputs.size(); ++i) set_for_end(arrays, "y", model.outputs, i, archive);
    return {{"train", arrays}};
  }
  if (request.data.size() > 1 || names_an_array(request.data.front())) {
    Json arrays{{"x", by_name("--data", request.data, model.inputs, file_of("--data"))}};
    if (!request.targets.empty())
      arrays["y"] = by_name("--target", request.targets, model.outputs, file_of("--target"));
    return {{"train", arrays}};
  }
  Json data{{"train", file_of("--data")(request.data.front())}};
  // Each of several inputs takes the column that has its name.
  if (model.inputs.size() > 1)
    for (const ModelEnd& input : model.inputs) data["features"][input.key] = Json::array({input.keras_name});
  if (!request.targets.empty()) data["target"] = by_name("--target", request.targets, model.outputs, column);
  return data;
}

}  // namespace tapdbg
