#include "tapdbg/config/config.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;
using Rewrite = std::function<std::string(const std::string&)>;

void rewrite_texts(Json& value, const Rewrite& rewrite) {
  if (value.is_string()) value = rewrite(value.get<std::string>());
  if (value.is_structured())
    for (Json& item : value) rewrite_texts(item, rewrite);
}

// A list there holds the names of weights.
void rewrite_weights_paths(Json& value, const Rewrite& rewrite) {
  if (value.is_string()) rewrite_texts(value, rewrite);
  if (value.is_object())
    for (Json& member : value) rewrite_weights_paths(member, rewrite);
}

void rewrite_paths(Json& document, const Rewrite& rewrite) {
  if (document.contains("weights")) rewrite_weights_paths(document["weights"], rewrite);
  if (!document.contains("data")) return;
  for (const char* key : {"train", "validation", "per_step"})
    if (document["data"].contains(key)) rewrite_texts(document["data"][key], rewrite);
}

// Resolves links, since ".." after one does not lead where it seems to; but keeps the file's own name.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(path).parent_path(), error);
  return error ? fs::absolute(path) : folder / path.filename();
}

Json anchored(Json document, const std::string& folder) {
  rewrite_paths(document, [&](const std::string& path) {
    if (path.empty() || path.starts_with(kExampleFolder) || path.starts_with('/')) return path;
    return folder == kExampleFolder ? folder + path : resolved(fs::path(folder) / path).string();
  });
  return document;
}

// The ways to name each entry of a list: a layer's name or layerN, the loss of a `minimize`, or a position from 0.
Json::iterator find_entry(Json& list, const std::string& name, const std::string& key) {
  std::vector<std::string> known;
  for (const char* label : {"name", "minimize"}) {
    for (auto entry = list.begin(); entry != list.end(); ++entry) {
      if (!entry->contains(label) || !(*entry)[label].is_string()) continue;
      if (known.emplace_back((*entry)[label].get<std::string>()) == name) return entry;
    }
  }
  const bool layers = key == "model" || key.starts_with("models.") || key.ends_with(".layers");
  for (size_t i = 0; i < list.size(); ++i)
    if (known.emplace_back(layers ? fmt::format("layer{}", i + 1) : std::to_string(i)) == name) return list.begin() + i;
  throw InputError("--set: {} has no entry '{}'; {}", key, name, suggest(name, known));
}

void assign(Json& owner, const std::string& key, std::string_view rest, Json value) {
  const size_t dot = rest.find('.');
  const std::string name(rest.substr(0, dot));
  const std::string child_key = key.empty() ? name : key + "." + name;
  // "adam" is short for {"type": "adam"}, and the name of a weights file for {"file": ...}.
  if (owner.is_string()) owner = Json{{key == "weights" || key.starts_with("weights.") ? "file" : "type", owner}};
  if (owner.is_null() || owner.is_number()) owner = Json::object();  // As 0.2 gives way to {"last": 0.2}.
  if (!owner.is_structured() || name.empty()) throw InputError("--set: there is no key '{}' to set", child_key);
  if (dot == std::string_view::npos && value.is_null()) {
    if (owner.is_array()) {
      owner.erase(find_entry(owner, name, key));
    } else if (owner.erase(name) == 0) {
      owner[name] = nullptr;  // So that a mistyped key is still refused.
    }
    return;
  }
  Json& child = owner.is_array() ? *find_entry(owner, name, key) : owner[name];
  if (dot != std::string_view::npos) return assign(child, child_key, rest.substr(dot + 1), std::move(value));
  child = std::move(value);
}

}  // namespace

Config::Config(Json document, Numerics numerics)
    : document_(std::make_shared<const Json>(std::move(document))), numerics_(numerics) {
  if (!document_->is_object()) root().reject("an object in braces");
}

Config::Config(std::string_view text, std::string_view source, const std::string& folder, Numerics numerics)
    : Config(anchored(parse_json(text, source), folder), numerics) {}

Config Config::load(const std::string& path) {
  const std::string folder =
      embedded_content(path) ? std::string(kExampleFolder) : fs::path(path).parent_path().string();
  return {read_file(path, kMaxConfigBytes), path, folder};
}

Config Config::with(std::string_view assignment) const {
  const size_t equals = assignment.find('=');
  const std::string_view key = trim(assignment.substr(0, equals));
  if (equals == std::string_view::npos || key.empty() ||
      std::ranges::count(key, '.') > static_cast<int>(kMaxConfigDepth))
    throw InputError("--set: found '{}', expected KEY=VALUE, as in optimizer.learning_rate=0.1", assignment);
  const std::string_view text = assignment.substr(equals + 1);
  // Braces can only be meant as JSON, so a mistake in them is reported as one.
  const bool is_json = trim(text).starts_with('{') || trim(text).starts_with("[\"") || trim(text).starts_with("[{") ||
                       Json::accept(text);
  Json document = *document_;
  assign(document, "", key, is_json ? parse_json(text, fmt::format("--set {}", key)) : Json(text));
  return {anchored(std::move(document), ""), numerics_};
}

std::string Config::text(const Rewrite& rewrite) const {
  Json document = *document_;
  rewrite_paths(document, rewrite);
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Config::text_for(const std::string& folder) const {
  const fs::path base = resolved(fs::path(folder) / "file").parent_path();
  return text([&](const std::string& path) {
    return path.starts_with('/') ? fs::path(path).lexically_relative(base).string() : path;
  });
}

}  // namespace tapdbg
