#include "tapdbg/report/series.h"

#include <fmt/core.h>

#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

std::string plotted(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max() ? number_json(static_cast<float>(value))
                                                              : number_json(value);
}

}  // namespace

void Series::add_number(int64_t step, double value, bool nonfinite) {
  Sample sample{Envelope(step, value)};
  if (nonfinite) sample.values.nonfinite_step = step;
  samples_.add(step, sample);
}

void Series::add_elements(int64_t step, const Stats& stats) {
  of_elements_ = true;
  Sample sample;
  if (stats.finite > 0) {
    const auto size = static_cast<double>(stats.finite + stats.nan + stats.inf);
    sample = {Envelope(step, stats.mean), stats.std, static_cast<double>(stats.zeros) / size};
    sample.values.min = std::min(stats.min, stats.max);
    sample.values.max = stats.max;
  }
  if (stats.nan + stats.inf > 0) sample.values.nonfinite_step = step;
  samples_.add(step, sample);
}

std::string Series::json() const {
  std::string text = "[";
  for (const auto& [first, last, sample] : samples_.spans()) {
    const Envelope& values = sample.values;
    const auto steps = static_cast<double>(values.finite);
    text += fmt::format("{}[{},{},{}", text.size() > 1 ? "," : "", first, last,
                        values.nonfinite_step < 0 ? "null" : std::to_string(values.nonfinite_step));
    if (values.finite > 0)
      text += fmt::format(",{},{},{},{},{}", plotted(values.mean()), plotted(values.min), values.min_step,
                          plotted(values.max), values.max_step);
    if (values.finite > 0 && of_elements_)
      text += fmt::format(",{},{}", plotted(sample.deviations / steps), plotted(sample.zeros / steps));
    text += ']';
  }
  return text + "]";
}

}  // namespace tapdbg
