#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

// `b` passes for `a` if |a - b| <= atol + rtol * |a|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;

  bool is_exact() const { return rtol == 0 && atol == 0; }
};

// What --rtol and --atol say for each name.
class Tolerances {
 public:
  Tolerances() = default;
  // Each is NUMBER or PATTERN=NUMBER. The last pattern that fits a name wins, and a bare number serves the other names.
  Tolerances(const std::vector<std::string>& rtols, const std::vector<std::string>& atols);

  Tolerance of(std::string_view name) const { return {rtol_.of(name), atol_.of(name)}; }
  // The patterns that fit none of these names.
  std::vector<std::string> unused_patterns(const std::vector<std::string>& names) const;

 private:
  struct Rules {
    void add(std::string_view flag, std::string_view text);
    double of(std::string_view name) const;

    double otherwise = 0;
    std::vector<std::pair<std::string, double>> by_pattern;
  };

  Rules rtol_;
  Rules atol_;
};

// The least --rtol and the least --atol that each, on its own, would pass everything so far. Infinite if none would.
struct LeastTolerance {
  // Takes in a pair of numbers, and returns whether `allowed` passes it.
  bool admit(double a, double b, Tolerance allowed);
  bool admit(int64_t a, int64_t b, Tolerance allowed);
  void cover(const LeastTolerance& other);
  void rule_out();

  double rtol = 0;
  double atol = 0;

 private:
  bool admit_distance(double distance, double size, Tolerance allowed);
};

}  // namespace tapdbg
