#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/base/error.h"

namespace tapdbg {

// A parser under test. Define one at namespace scope in NAME_fuzz.cpp, under that NAME. Any input must be accepted or
// refused with an InputError: another exception, a crash or a failed expect() is a find.
struct FuzzTarget {
  using Seeds = std::vector<std::string>;

  FuzzTarget(const std::string& name, std::function<Seeds()> valid_inputs, std::function<void(std::string_view)> parser)
      : seeds(std::move(valid_inputs)), parse(std::move(parser)) {
    all()[name] = this;
  }

  static std::map<std::string, const FuzzTarget*>& all() {
    static std::map<std::string, const FuzzTarget*> targets;
    return targets;
  }

  static const FuzzTarget& named(const std::string& name) {
    if (all().contains(name)) return *all()[name];
    for (const auto& known : all()) fmt::print(stderr, "{} ", known.first);
    fmt::print(stderr, "are the targets; name one first\n");
    std::exit(2);
  }

  bool accepts(std::string_view input) const {
    try {
      parse(input);
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  std::function<Seeds()> seeds;
  std::function<void(std::string_view)> parse;
};

inline void expect(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "expected that {}\n", what);
  std::abort();
}

}  // namespace tapdbg
