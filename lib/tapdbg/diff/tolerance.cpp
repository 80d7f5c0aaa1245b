#include "tapdbg/diff/tolerance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/diff/name_rules.h"

namespace tapdbg {
namespace {

constexpr double kNoTolerance = std::numeric_limits<double>::infinity();

}  // namespace

Tolerances::Tolerances(const std::vector<std::string>& rtols, const std::vector<std::string>& atols) {
  for (const std::string& text : rtols) rtol_.add("--rtol", text);
  for (const std::string& text : atols) atol_.add("--atol", text);
}

void Tolerances::Rules::add(std::string_view flag, std::string_view text) {
  const size_t equals = text.rfind('=');
  const double number = parse_real(trim(text.substr(equals + 1))).value_or(NAN);
  if (!std::isfinite(number) || number < 0 || equals == 0)
    throw InputError("{}: found '{}', expected a number of 0 or more, as in 1e-5 or 'layer*=1e-4'", flag, text);
  if (equals == std::string_view::npos) {
    otherwise = number;
  } else {
    by_pattern.emplace_back(trim(text.substr(0, equals)), number);
  }
}

double Tolerances::Rules::of(std::string_view name) const {
  double chosen = otherwise;
  for (const auto& [pattern, number] : by_pattern)
    if (fits_pattern(pattern, name)) chosen = number;
  return chosen;
}

std::vector<std::string> Tolerances::unused_patterns(const std::vector<std::string>& names) const {
  std::vector<std::string> unused;
  for (const Rules* rules : {&rtol_, &atol_})
    for (const auto& rule : rules->by_pattern)
      if (std::ranges::none_of(names, [&](const std::string& name) { return fits_pattern(rule.first, name); }))
        unused.push_back(rule.first);
  return unused;
}

bool LeastTolerance::admit(double a, double b, Tolerance allowed) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  if (std::isfinite(a) && std::isfinite(b)) return admit_distance(std::abs(a - b), std::abs(a), allowed);
  rule_out();
  return false;
}

// Neighbours above 2^53 are the same double, so they are subtracted first.
bool LeastTolerance::admit(int64_t a, int64_t b, Tolerance allowed) {
  const uint64_t distance = static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  return a == b || admit_distance(static_cast<double>(distance), std::abs(static_cast<double>(a)), allowed);
}

bool LeastTolerance::admit_distance(double distance, double size, Tolerance allowed) {
  atol = std::max(atol, distance);
  if (rtol * size < distance) {
    rtol = distance / size;
    // The quotient may have been rounded down, and it has to pass when it is typed back in.
    while (rtol * size < distance) rtol = std::nextafter(rtol, kNoTolerance);
  }
  return distance <= allowed.atol + allowed.rtol * size;
}

void LeastTolerance::rule_out() { rtol = atol = kNoTolerance; }

void LeastTolerance::cover(const LeastTolerance& other) {
  rtol = std::max(rtol, other.rtol);
  atol = std::max(atol, other.atol);
}

}  // namespace tapdbg
