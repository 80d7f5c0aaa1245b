#include "tapdbg/lang/subscripts.h"

#include <algorithm>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

Expr sliced(Expr a, int64_t axis, const std::array<Expr, 3>& parts) {
  const auto number = [](Expr part) {
    if (part.rank() != 0) throw InputError("a slice takes single numbers, not the shape {}", to_string(part.shape()));
    return whole_number(constant_values(part)[0]);
  };
  const int64_t size = a.shape()[axis];
  const int64_t step = parts[2] ? number(parts[2]) : 1;
  if (step == 0) throw InputError("the step of a slice cannot be 0");
  const int64_t low = step > 0 ? 0 : -1;
  const auto bound = [&](Expr part, int64_t fallback) {
    return part ? std::clamp(number(part) + (number(part) < 0 ? size : 0), low, size + low) : fallback;
  };
  const int64_t start = bound(parts[0], step > 0 ? 0 : size - 1);
  const int64_t stop = bound(parts[1], step > 0 ? size : -1);
  const int64_t count = std::max<int64_t>(0, (stop - start + step + (step > 0 ? -1 : 1)) / step);
  return slice(a, axis, start, count, step);
}

Expr indexed(Expr a, int64_t axis, Expr index) {
  if (index.dtype() == DType::boolean)
    throw InputError("a mask would give a shape that changes from step to step; use where(mask, a, 0)");
  if (!is_constant(index)) return take(a, index, axis);
  const int64_t size = a.shape()[axis];
  int64_t position = 0;
  for (const double value : constant_values(index)) {
    position = whole_number(value);
    if (position < -size || position >= size)
      throw InputError("the index {} is out of range for the shape {}", position, to_string(a.shape()));
  }
  if (index.rank() > 0) return take(a, index, axis);
  Shape shape = a.shape();
  shape.erase(shape.begin() + axis);
  return reshape(slice(a, axis, position < 0 ? position + size : position, 1), shape);
}

}  // namespace

Expr subscripted(Expr a, std::span<const Subscript> subscripts) {
  const auto count = [&](Syntax::Kind kind) { return std::ranges::count(subscripts, kind, &Subscript::kind); };
  const auto is_list = [](const Subscript& s) {
    return s.kind != Syntax::Kind::slice && s.values[0] && s.values[0].rank() > 0;
  };
  const int64_t unnamed =
      a.rank() - (std::ssize(subscripts) - count(Syntax::Kind::none) - count(Syntax::Kind::ellipsis));
  if (unnamed < 0) throw InputError("too many indices for the shape {}", to_string(a.shape()));
  if (count(Syntax::Kind::ellipsis) > 1) throw InputError("only one ... is allowed");
  if (std::ranges::count_if(subscripts, is_list) > 1)
    throw InputError("only one index may be a list or a tensor; use take_along_axis");
  int64_t axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Syntax::Kind::ellipsis) {
      axis += unnamed;
    } else if (subscript.kind == Syntax::Kind::none) {
      a = expand_dims(a, axis++);
    } else if (subscript.kind == Syntax::Kind::slice) {
      a = sliced(a, axis++, subscript.values);
    } else {
      a = indexed(a, axis, subscript.values[0]);
      axis += subscript.values[0].rank();
    }
  }
  return a;
}

}  // namespace tapdbg
