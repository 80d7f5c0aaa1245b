#pragma once

#include <initializer_list>
#include <string_view>

#include "tapdbg/config/config.h"

namespace tapdbg {

// The embedded Iris example, which has four steps in an epoch, with each KEY=VALUE applied.
inline Config iris_with(std::initializer_list<std::string_view> changes) {
  Config config = Config::load("example:iris.json");
  for (const std::string_view change : changes) config = config.with(change);
  return config;
}

}  // namespace tapdbg
