#include "tapdbg/report/unit_map.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace tapdbg {

UnitMap::UnitMap(int64_t units)
    : width_(units),
      latest_{std::vector<Unit>(std::min(units, kMostUnits))},
      activity_(std::clamp<size_t>((size_t{1} << 17) / latest_.units.size(), 16, 256)) {}

void UnitMap::Activity::merge(const Activity& later) {
  // Shares are kept in place of counts, which would outgrow a float.
  const double weight = later.samples / (samples + later.samples);
  for (size_t i = 0; i < units.size(); ++i) {
    const Unit& other = later.units[i];
    units[i] = {static_cast<float>(units[i].active * (1 - weight) + other.active * weight),
                std::min(units[i].min, other.min), std::max(units[i].max, other.max)};
  }
  samples += later.samples;
}

void UnitMap::add(int64_t step, const TensorView& outputs) {
  if (outputs.size == 0 || outputs.shape.back() != width_) return;
  std::vector<Unit>& units = latest_.units;
  std::fill(units.begin(), units.end(), Unit());
  const int64_t samples = outputs.size / width_;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const std::span<const float> row = outputs.floats().subspan(sample * width_, units.size());
    for (size_t i = 0; i < units.size(); ++i)
      units[i] = {units[i].active + static_cast<float>(row[i] != 0), std::min(units[i].min, row[i]),
                  std::max(units[i].max, row[i])};
  }
  latest_.samples = static_cast<double>(samples);
  for (Unit& unit : units) {
    unit.active /= static_cast<float>(samples);
    has_zeros_ = has_zeros_ || unit.active < 1;
  }
  activity_.add(step, latest_);
}

JsonLine UnitMap::json() const {
  double scale = 0;
  for (const auto& span : activity_.spans())
    for (const Unit& unit : span.summary.units)
      if (std::isfinite(unit.spread())) scale = std::max(scale, unit.spread());

  std::vector<JsonLine> spans;
  spans.reserve(activity_.spans().size());
  for (const auto& span : activity_.spans()) {
    std::string levels;
    for (const Unit& unit : span.summary.units) {
      const double spread = unit.spread() > 0 ? std::min(unit.spread(), scale) / std::max(scale, 1e-300) : 0;
      const double share = has_zeros_ ? unit.active : spread;
      levels += static_cast<char>('0' + (share > 0 ? std::max(1L, std::lround(63 * share)) : 0));
    }
    spans.push_back(JsonLine().add("first", span.first_step).add("last", span.last_step).add("levels", levels));
  }
  return JsonLine().add("measure", has_zeros_ ? "active" : "spread").add("scale", scale).add("spans", spans);
}

}  // namespace tapdbg
