#include "tapdbg/keras/saved_model.h"

#include <zip.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// The value inside one of the wrappers that Keras puts around what JSON lacks.
const Json* wrapped_value(const Json& value) {
  if (!value.is_object()) return nullptr;
  if (value.value("type", Json()) == "ndarray") return &value.at("value");
  const Json kind = value.value("class_name", Json());
  if (kind != "__tuple__" && kind != "TensorShape" && kind != "__numpy__" && kind != "__tensor__") return nullptr;
  return value.contains("items") ? &value.at("items") : &value.at("config").at("value");
}

// Python writes Infinity and NaN, which JSON lacks. Each becomes {"__real__": "inf"}, until it has been parsed.
std::string wrap_nonfinite(std::string_view text) {
  static const std::map<std::string_view, std::string_view> kWords{
      {"-Infinity", "-inf"}, {"Infinity", "inf"}, {"NaN", "nan"}};
  std::string wrapped;
  bool quoted = false;
  while (!text.empty()) {
    const auto word =
        std::ranges::find_if(kWords, [&](const auto& it) { return !quoted && text.starts_with(it.first); });
    if (word != kWords.end()) {
      wrapped += fmt::format(R"({{"__real__":"{}"}})", word->second);
      text.remove_prefix(word->first.size());
      continue;
    }
    const std::string_view next = text.substr(0, quoted && text.front() == '\\' ? 2 : 1);
    if (next == "\"") quoted = !quoted;
    wrapped += next;
    text.remove_prefix(next.size());
  }
  return wrapped;
}

void simplify(Json& value) {
  while (const Json* inner = wrapped_value(value)) value = Json(*inner);
  if (value.is_object() && value.contains("__real__")) {
    value = std::strtod(value.at("__real__").get<std::string>().c_str(), nullptr);
  } else if (value.is_structured()) {
    for (Json& item : value) simplify(item);
  } else if (value.is_number_float()) {
    const auto number = value.get<double>();
    const bool is_float32 =
        std::abs(number) <= std::numeric_limits<float>::max() && static_cast<float>(number) == number;
    if (is_float32) value = std::strtod(fmt::format("{}", static_cast<float>(number)).c_str(), nullptr);
  }
}

class ZipArchive {
 public:
  explicit ZipArchive(std::string_view bytes) : size_(bytes.size()) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    if (source) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (archive_) return;
    zip_source_free(source);
    throw InputError("is a zip archive that is damaged or cut short");
  }

  std::string read(const std::string& name, uint64_t limit) const {
    zip_stat_t entry;
    if (zip_stat(archive_.get(), name.c_str(), 0, &entry) != 0)
      throw InputError("has no {} inside; expected what model.save(\"model.keras\") writes", name);
    if (entry.size > limit)
      throw InputError("{} unpacks to {}, past the limit of {}", name, format_bytes(entry.size), format_bytes(limit));
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                 zip_fclose);
    if (file && entry.size <= size_ * kMaxPackingRatio) {
      require_memory(entry.size, name);
      std::string content(entry.size, '\0');
      char beyond = 0;  // The checksum is tested only by a read at the end.
      if (zip_fread(file.get(), content.data(), entry.size) == entry.size && zip_fread(file.get(), &beyond, 1) == 0)
        return content;
    }
    throw InputError("{} is damaged", name);
  }

 private:
  uint64_t size_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

SavedModel read_archive(const std::function<std::string(const std::string& name, uint64_t limit)>& read) {
  SavedModel saved;
  Description& description = saved.description;
  description.model = parse_keras_json(read("config.json", kMaxConfigBytes), "config.json");
  description.training = description.model.value("compile_config", Json());
  description.version = parse_json(read("metadata.json", kMaxConfigBytes), "metadata.json").value("keras_version", "");
  saved.weights = std::make_unique<Hdf5File>(read("model.weights.h5", kMaxModelBytes));
  return saved;
}

SavedModel read_legacy(std::string bytes) {
  SavedModel saved{.weights = std::make_unique<Hdf5File>(std::move(bytes)), .legacy = true};
  const auto text = [&](const std::string& name) { return join(saved.weights->texts("", name), ""); };
  const auto json = [&](const std::string& name) {
    const std::string content = text(name);
    if (content.size() > kMaxConfigBytes)
      throw InputError("{} is longer than the limit of {}", name, format_bytes(kMaxConfigBytes));
    return content.empty() ? Json() : parse_keras_json(content, name);
  };
  saved.description = {json("model_config"), json("training_config"), text("keras_version")};
  if (saved.description.model.is_null())
    throw InputError("describes no model, as a file from save_weights() does not; save it with model.save()");
  return saved;
}

SavedModel parse_saved_model(std::string bytes) {
  if (bytes.starts_with("\x89HDF\r\n")) return read_legacy(std::move(bytes));
  if (!bytes.starts_with("PK"))
    throw InputError("is not a Keras model; expected a .keras or .h5 file from model.save()");
  const ZipArchive archive(bytes);
  return read_archive([&](const std::string& name, uint64_t limit) { return archive.read(name, limit); });
}

}  // namespace

Json parse_keras_json(std::string_view text, std::string_view source) {
  Json value = parse_json(wrap_nonfinite(text), source);
  simplify(value);
  return value;
}

SavedModel open_saved_model(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return parse_saved_model(read_file(path, kMaxModelBytes));
  if (std::filesystem::exists(path + "/saved_model.pb", error))
    throw InputError("is a TensorFlow SavedModel; load it in Keras and write it with model.save(\"model.keras\")");
  return read_archive([&](const std::string& name, uint64_t limit) { return read_file(path + "/" + name, limit); });
}

}  // namespace tapdbg
