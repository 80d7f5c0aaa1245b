#include "tapdbg/nn/axes.h"

#include "tapdbg/base/shape.h"

namespace tapdbg {

std::vector<int64_t> read_axes(Options& options, std::optional<int64_t> fallback) {
  const auto setting =
      options.optional("axis", R"({"anyOf":[{"type":"integer"},{"type":"array","items":{"type":"integer"}}]})");
  if (!setting) return fallback ? std::vector{*fallback} : std::vector<int64_t>();
  std::vector<int64_t> axes;
  for (const Setting& axis : setting->one_or_more()) axes.push_back(axis.integer(-kMaxRank, kMaxRank));
  return axes;
}

}  // namespace tapdbg
