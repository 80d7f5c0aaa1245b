#include "tapdbg/data/missing_codes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "tapdbg/config/json.h"

namespace tapdbg {
namespace {

constexpr int64_t kFewestRepeats = 3;

// As 99, -999 and 999.9 are.
bool is_all_nines(float value) {
  const std::string text = fmt::format("{}", value);
  return std::ranges::count(text, '9') >= 2 && text.find_first_not_of("-.9") == std::string::npos;
}

double deviation_of(std::span<const float> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double variance = 0;
  for (const float value : values) mean += value / count;
  for (const float value : values) variance += (value - mean) * (value - mean) / count;
  return std::sqrt(variance);
}

// `rest` is sorted and varies. A negative number among amounts that are never negative needs a smaller gap than others,
// and so does a code that another column has.
bool stands_apart(const FoundCode& end, std::span<const float> rest, bool known) {
  const double gap = end.code < end.least ? end.least - end.code : end.code - end.greatest;
  const double range = end.greatest - end.least;
  const bool nines = is_all_nines(end.code);
  if (end.count < kFewestRepeats && !known && !(nines && gap > 10 * range)) return false;
  if (end.code > end.greatest) return nines && gap > 2 * range;
  if (end.code >= 0 || (!nines && end.code != std::round(end.code))) return false;
  if (end.least < 0) return gap > (known ? 0.5 : 2) * range;
  const double spacing = *std::ranges::upper_bound(rest, end.least) - end.least;
  return gap > 3 * spacing && ((known && end.code < -9) || gap > 0.5 * deviation_of(rest));
}

// Takes one value after another off either end of the column.
void add_codes_of(size_t column, std::span<const float> sorted, const std::set<float>& known,
                  std::vector<FoundCode>& found) {
  constexpr size_t kFewestOthers = 10;
  for (const bool lowest : {true, false, true}) {
    if (sorted.empty()) return;
    const float code = lowest ? sorted.front() : sorted.back();
    const size_t count = std::ranges::count(sorted, code);
    const std::span<const float> rest = sorted.subspan(lowest ? count : 0, sorted.size() - count);
    if (rest.size() < kFewestOthers || rest.front() == rest.back()) continue;
    const FoundCode end{column, code, static_cast<int64_t>(count), rest.front(), rest.back()};
    if (!stands_apart(end, rest, known.contains(code))) continue;
    found.push_back(end);
    sorted = rest;
  }
}

}  // namespace

std::vector<FoundCode> find_missing_codes(std::span<const ColumnSample> columns) {
  std::vector<std::vector<float>> sorted(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    std::ranges::copy_if(columns[i].values, std::back_inserter(sorted[i]), [](float v) { return std::isfinite(v); });
    std::ranges::sort(sorted[i]);
  }
  const auto find_given = [&](const std::set<float>& known) {
    std::vector<FoundCode> found;
    for (size_t i = 0; i < sorted.size(); ++i) add_codes_of(i, sorted[i], known, found);
    return found;
  };
  std::set<float> plain;
  for (const FoundCode& found : find_given({})) plain.insert(found.code);
  return find_given(plain);
}

std::string missing_codes_json(std::span<const FoundCode> found, std::span<const ColumnSample> columns) {
  std::map<size_t, std::set<float>> by_column;
  std::set<float> all;
  for (const FoundCode& each : found) {
    by_column[each.column].insert(each.code);
    all.insert(each.code);
  }
  const auto list_of = [](const std::set<float>& codes) {
    std::string list;
    for (const float code : codes) list += fmt::format("{}{}", list.empty() ? "" : ", ", code);
    return "[" + list + "]";
  };
  bool everywhere = by_column.size() > 1;
  std::string object;
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::set<float>& own = by_column[i];
    const auto may_be_value = [&](float code) {
      const std::vector<float>& values = columns[i].values;
      return !own.contains(code) && std::ranges::any_of(values, [=](float v) { return v <= code; }) &&
             std::ranges::any_of(values, [=](float v) { return v >= code; });
    };
    everywhere = everywhere && std::ranges::none_of(all, may_be_value);
    if (!own.empty())
      object += fmt::format("{}{}: {}", object.empty() ? "" : ", ", json_of(Json(columns[i].name)), list_of(own));
  }
  return everywhere ? list_of(all) : "{" + object + "}";
}

}  // namespace tapdbg
