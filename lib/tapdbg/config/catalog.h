#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/config/options.h"

namespace tapdbg {

// The part of a Catalog that does not depend on what it makes.
class CatalogIndex {
 public:
  // Every spelling of each kind, its own name first.
  const std::vector<std::vector<std::string>>& spellings() const { return spellings_; }
  // Letter case and underscores do not count, so Keras's class names work too.
  std::optional<size_t> find(std::string_view name) const;

  std::string_view title() const { return title_; }
  std::string reference() const;  // A JSON Schema that points to this catalog's, under $defs.

 protected:
  explicit CatalogIndex(std::string_view title) : title_(title) {}
  void add(std::vector<std::string> spellings) { spellings_.push_back(std::move(spellings)); }

  // The kind that a value names, and its options. `fallback` is the kind of an object that has no "type".
  std::pair<size_t, Options> open(const Setting& value, const std::optional<std::string>& fallback) const;
  std::string schema_of(const std::function<void(size_t kind, Options&)>& read) const;

 private:
  std::string_view title_;
  std::vector<std::vector<std::string>> spellings_;
};

// The kinds of one thing (layers, losses), each with the function that reads its options. In a config a kind is
// {"type": "adam", ...}, or just "adam". If T has a `type`, it gets the kind's own name.
template <typename T>
class Catalog : public CatalogIndex {
 public:
  struct Kind {
    std::vector<std::string> spellings;
    T (*read)(Options&);
  };

  Catalog(std::string_view title, const std::vector<Kind>& kinds) : CatalogIndex(title) {
    for (const Kind& kind : kinds) {
      add(kind.spellings);
      readers_.push_back(kind.read);
    }
  }

  T read(const Setting& value, const std::optional<std::string>& fallback = std::nullopt) const {
    auto [kind, options] = open(value, fallback);
    T thing = readers_[kind](options);
    options.finish();
    if constexpr (requires { thing.type; }) thing.type = spellings()[kind][0];
    return thing;
  }

  // An option of something else.
  T read(Options& owner, std::string_view name, const std::string& fallback) const {
    const std::optional<Setting> value = owner.optional(name, reference());
    return read(value ? *value : Setting::parse("{}", owner.key_of(name)), fallback);
  }

  std::vector<std::string> option_names(size_t kind) const { return Options::names(readers_[kind]); }
  std::string schema() const {
    return schema_of([this](size_t kind, Options& options) { readers_[kind](options); });
  }

 private:
  std::vector<T (*)(Options&)> readers_;
};

}  // namespace tapdbg
