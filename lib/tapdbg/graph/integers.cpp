#include "tapdbg/graph/integers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// Wraps on overflow and gives 0 for a remainder by 0, as NumPy does.
std::optional<int64_t> integer_result(Map map, int64_t a, int64_t b) {
  // clang-format off
  switch (map) {
    case Map::add: return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    case Map::subtract: return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
    case Map::multiply: return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Map::modulo: return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case Map::less: return a < b;
    case Map::less_equal: return a <= b;
    case Map::equal: return a == b;
    case Map::not_equal: return a != b;
    default: return std::nullopt;
  }
  // clang-format on
}

// Each operand is one value, or one for each element.
class IntegerMap : public Op {
 public:
  IntegerMap(Map map, int64_t a_count, int64_t b_count, int64_t count)
      : map_(map), a_stride_(a_count == 1 ? 0 : 1), b_stride_(b_count == 1 ? 0 : 1), count_(count) {}

  std::string describe() const override { return fmt::format("integer {}", facts_of(map_).name); }
  Attributes attributes() const override { return {static_cast<int64_t>(map_)}; }
  void run(const Operands& operands) const override {
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t result =
          *integer_result(map_, operands.in<int64_t>(0)[i * a_stride_], operands.in<int64_t>(1)[i * b_stride_]);
      if (facts_of(map_).gives_bool) {
        operands.out()[i] = static_cast<float>(result);
      } else {
        operands.out<int64_t>()[i] = result;
      }
    }
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t input, const Values&) const override {
    return {element * (input == 0 ? a_stride_ : b_stride_)};
  }

 private:
  Map map_;
  int64_t a_stride_;
  int64_t b_stride_;
  int64_t count_;
};

class ToFloat : public Op {
 public:
  ToFloat(int64_t count, bool from_bool) : count_(count), from_bool_(from_bool) {}

  std::string describe() const override { return "to_float"; }
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return from_bool_; }
  void run(const Operands& operands) const override {
    for (int64_t i = 0; i < count_; ++i) operands.out()[i] = static_cast<float>(operands.in<int64_t>(0)[i]);
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override { return {element}; }

 private:
  int64_t count_;
  bool from_bool_;
};

}  // namespace

Expr apply_to_integers(Map map, std::vector<Expr> operands, const Shape& shape) {
  const auto is_integer = [](Expr a) { return a.dtype() == DType::int64; };
  if (!integer_result(map, 0, 1) || std::ranges::none_of(operands, is_integer)) return {};
  const int64_t count = element_count(shape);
  for (Expr& operand : operands) {
    if (operand.size() != 1 && operand.size() != count) return {};
    if (is_integer(operand)) continue;
    const std::optional<double> number = literal_of(operand);
    if (!number || *number != std::floor(*number) || std::abs(*number) > 0x1p31) return {};
    operand = integer_constant(operand.graph(), static_cast<int64_t>(*number));
  }
  return operands[0].graph().add(std::make_shared<IntegerMap>(map, operands[0].size(), operands[1].size(), count),
                                 operands, shape, facts_of(map).gives_bool ? DType::boolean : DType::int64);
}

Expr to_float(Expr a) {
  if (a.dtype() == DType::float32) return a;
  return a.graph().add(std::make_shared<ToFloat>(a.size(), a.dtype() == DType::boolean), {a}, a.shape());
}

}  // namespace tapdbg
