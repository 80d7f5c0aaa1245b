#include "tapdbg/diff/mismatch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tapdbg/json/json_line.h"
#include "tapdbg/json/number_text.h"
#include "tapdbg/stream/record_text.h"
#include "tapdbg/watch/histogram.h"

namespace tapdbg {
namespace {

constexpr double kLeastFloat = std::numeric_limits<float>::min();

std::string json_list(std::span<const int64_t> list) { return fmt::format("[{}]", fmt::join(list, ",")); }

std::string json_element(const TensorView& tensor, int64_t element) {
  if (tensor.dtype == DType::int64) return std::to_string(tensor.integers()[element]);
  if (tensor.dtype == DType::boolean) return tensor.at(element) != 0 ? "true" : "false";
  std::array<char, kNumberRoom> text;
  return {text.data(), write_float(text.data(), tensor.floats()[element])};
}

std::optional<Mismatch> compare_values(const TensorView& a, const TensorView& b, Tolerance allowed,
                                       LeastTolerance& least) {
  const auto as_text = [](const TensorView& tensor) {
    return std::string_view(static_cast<const char*>(tensor.data), tensor.bytes().size());
  };
  if (as_text(a) == as_text(b)) return std::nullopt;
  std::optional<int64_t> first;
  for (int64_t i = 0; i < a.size; ++i) {
    const bool passes = a.dtype == DType::int64 ? least.admit(a.integers()[i], b.integers()[i], allowed)
                                                : least.admit(a.at(i), b.at(i), allowed);
    if (!passes && !first) first = i;
  }
  if (!first) return std::nullopt;
  return Mismatch{"value", json_element(a, *first), json_element(b, *first), unravel(*first, a.shape)};
}

// What a record says about its values in short, or would have said if it had been asked.
struct Digest {
  explicit Digest(const Reading& reading)
      : stats(reading.event.stats),
        has_stats(reading.event.show.stats || reading.event.show.values),
        bins(reading.histogram.begin(), reading.histogram.end()) {
    const TensorEvent& event = reading.event;
    if (!event.show.values) return;
    stats = compute_stats(event.tensor);
    bins.resize(kHistogramBins);
    count_in_bins(event.tensor, stats, bins);
    for (double* real : {&stats.mean, &stats.std, &stats.norm}) {
      if (std::abs(*real) < kLeastFloat) *real = 0;
      if (std::abs(*real) <= std::numeric_limits<float>::max()) *real = static_cast<float>(*real);
    }
  }

  Stats stats;
  bool has_stats;  // Without them, a histogram still gives the range and the count of finite elements.
  std::vector<int64_t> bins;
};

std::optional<Mismatch> compare_digests(const Digest& a, const Digest& b, Tolerance allowed, LeastTolerance& least) {
  std::optional<Mismatch> first;
  const auto differ = [&](const char* stat, const std::string& in_a, const std::string& in_b) {
    if (!first) first = {"stats", in_a, in_b, std::nullopt, stat};
  };
  const auto count = [&](const char* stat, int64_t Stats::*field) {
    if (a.stats.*field == b.stats.*field) return;
    least.rule_out();
    differ(stat, std::to_string(a.stats.*field), std::to_string(b.stats.*field));
  };
  const auto real = [&](const char* stat, double Stats::*field) {
    if (!least.admit(a.stats.*field, b.stats.*field, allowed))
      differ(stat, number_json(a.stats.*field), number_json(b.stats.*field));
  };
  // The least change to a value can move it to another bin, or off zero, so any tolerance at all passes these.
  const auto tally = [&](const char* stat, const std::string& in_a, const std::string& in_b) {
    least.rtol = std::max(least.rtol, kLeastFloat);
    least.atol = std::max(least.atol, kLeastFloat);
    if (allowed.is_exact()) differ(stat, in_a, in_b);
  };
  const bool both_have_stats = a.has_stats && b.has_stats;
  if (both_have_stats) {
    count("nan", &Stats::nan);
    count("inf", &Stats::inf);
  }
  count("finite", &Stats::finite);
  real("min", &Stats::min);
  real("max", &Stats::max);
  if (both_have_stats) {
    real("mean", &Stats::mean);
    real("std", &Stats::std);
    real("norm", &Stats::norm);
    if (a.stats.zeros != b.stats.zeros) tally("zeros", std::to_string(a.stats.zeros), std::to_string(b.stats.zeros));
  }
  if (!a.bins.empty() && !b.bins.empty() && a.bins != b.bins) tally("hist", json_list(a.bins), json_list(b.bins));
  return first;
}

}  // namespace

std::optional<Mismatch> find_mismatch(const Reading& a, const Reading& b, Tolerance allowed, LeastTolerance& least) {
  const TensorView& in_a = a.event.tensor;
  const TensorView& in_b = b.event.tensor;
  if (!std::ranges::equal(in_a.shape, in_b.shape)) {
    least.rule_out();
    return Mismatch{"shape", json_list(in_a.shape), json_list(in_b.shape)};
  }
  if (in_a.dtype != in_b.dtype) {
    least.rule_out();
    return Mismatch{"dtype", json_string(to_string(in_a.dtype)), json_string(to_string(in_b.dtype))};
  }
  if (a.event.show.values && b.event.show.values) return compare_values(in_a, in_b, allowed, least);
  return compare_digests(Digest(a), Digest(b), allowed, least);
}

}  // namespace tapdbg
