#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace tapdbg {

// The element-wise primitives, of operands a, b and c. All other element-wise functions are composed from these.
// clang-format off
enum class Map : uint8_t {
  copy, negate, abs, square, sqrt, floor, round, sign, is_finite, exp, expm1, log, log1p, sin, cos, tanh, sigmoid,
  softplus, normal_cdf, erf, erfinv, relu, add, subtract, multiply, divide, floor_divide, modulo, power, arctan2,
  maximum, minimum, less, less_equal, equal, not_equal,
  gate,    // b where a > 0, else 0; but NaN if b is not finite, as in TensorFlow's gradient of relu
  select,  // b where a is not 0, else c
  lerp,    // a + (b - a) * c, with a fused multiply-add
};
// clang-format on

struct MapFacts {
  static constexpr int kCheap = 2;     // An instruction or two.
  static constexpr int kScalar = 400;  // Computed one element at a time.

  Map map;
  std::string_view name;
  int arity;
  int cycles;  // For one vector. Rough: it guides unrolling and the number of threads, and never changes a result.
  bool gives_bool = false;
};

inline constexpr auto kMaps = std::to_array<MapFacts>({
    {Map::copy, "broadcast", 1, MapFacts::kCheap},
    {Map::negate, "negate", 1, MapFacts::kCheap},
    {Map::abs, "abs", 1, MapFacts::kCheap},
    {Map::square, "square", 1, MapFacts::kCheap},
    {Map::sqrt, "sqrt", 1, 5},
    {Map::floor, "floor", 1, MapFacts::kCheap},
    {Map::round, "round", 1, MapFacts::kCheap},
    {Map::sign, "sign", 1, MapFacts::kCheap},
    {Map::is_finite, "is_finite", 1, MapFacts::kCheap, true},
    {Map::exp, "exp", 1, 16},
    {Map::expm1, "expm1", 1, 16},
    {Map::log, "log", 1, 16},
    {Map::log1p, "log1p", 1, 16},
    {Map::sin, "sin", 1, 16},
    {Map::cos, "cos", 1, 16},
    {Map::tanh, "tanh", 1, 16},
    {Map::sigmoid, "sigmoid", 1, 16},
    {Map::softplus, "softplus", 1, 16},
    {Map::normal_cdf, "normal_cdf", 1, 16},
    {Map::erf, "erf", 1, 24},
    {Map::erfinv, "erfinv", 1, MapFacts::kScalar},
    {Map::relu, "relu", 1, MapFacts::kCheap},
    {Map::add, "add", 2, MapFacts::kCheap},
    {Map::subtract, "subtract", 2, MapFacts::kCheap},
    {Map::multiply, "multiply", 2, MapFacts::kCheap},
    {Map::divide, "divide", 2, 5},
    {Map::floor_divide, "floor_divide", 2, MapFacts::kScalar},
    {Map::modulo, "modulo", 2, MapFacts::kScalar},
    {Map::power, "power", 2, MapFacts::kScalar},
    {Map::arctan2, "arctan2", 2, MapFacts::kScalar},
    {Map::maximum, "maximum", 2, MapFacts::kCheap},
    {Map::minimum, "minimum", 2, MapFacts::kCheap},
    {Map::less, "less", 2, MapFacts::kCheap, true},
    {Map::less_equal, "less_equal", 2, MapFacts::kCheap, true},
    {Map::equal, "equal", 2, MapFacts::kCheap, true},
    {Map::not_equal, "not_equal", 2, MapFacts::kCheap, true},
    {Map::gate, "gate", 2, MapFacts::kCheap},
    {Map::select, "select", 3, MapFacts::kCheap},
    {Map::lerp, "lerp", 3, MapFacts::kCheap},
});

constexpr const MapFacts& facts_of(Map map) { return kMaps.at(static_cast<size_t>(map)); }
static_assert(std::ranges::all_of(kMaps, [](const MapFacts& facts) { return &facts == &facts_of(facts.map); }),
              "kMaps must list the functions in the order of Map");

}  // namespace tapdbg
