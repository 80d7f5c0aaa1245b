#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tapdbg/base/numerics.h"
#include "tapdbg/config/setting.h"

namespace tapdbg {

// A config as a document, before anything has given its keys a meaning. Every path in it is absolute.
class Config {
 public:
  // Paths in `text` are relative to `folder`; errors start with `source`.
  Config(std::string_view text, std::string_view source, const std::string& folder, Numerics numerics = {});
  static Config load(const std::string& path);

  // With one KEY=VALUE of --set applied. A value of null removes the key or the layer.
  Config with(std::string_view assignment) const;

  // The latest, unless the config is a recording's.
  Numerics numerics() const { return numerics_; }

  Setting root() const { return {document_, ""}; }
  // As JSON for a file in `folder`, with paths relative to that.
  std::string text_for(const std::string& folder) const;
  // As JSON, with each path changed by `rewrite`.
  std::string text(const std::function<std::string(const std::string&)>& rewrite) const;

 private:
  Config(Json document, Numerics numerics);
  std::shared_ptr<const Json> document_;
  Numerics numerics_;
};

}  // namespace tapdbg
