#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tapdbg/doctor/examination.h"

// For rules that disturb a batch and follow what moves.
namespace tapdbg {

inline constexpr const char* kTransposeAdvice =
    "move the axes with transpose or permute; reshape and view keep the order of the elements";

// Gives the chosen entries of an axis the values of the next entry: other data, but valid.
void take_next_entries(Tensor& tensor, int64_t axis, const std::function<bool(int64_t)>& chosen);

std::vector<Expr> fed_nodes(const Anatomy& anatomy);

// The earliest node of an unbroken chain that ends in `node`, and of which `holds` is true.
Expr start_of_chain(Expr node, const std::function<bool(Expr)>& holds);

// The axis that has `count` entries, alone or merged with others, at a stride that `fits`.
std::optional<int64_t> axis_that_holds(const Shape& shape, int64_t count, const std::function<bool(int64_t)>& fits);

// A target that is an input of the model, `shift` entries further along an axis.
struct Shift {
  Expr input;
  int64_t axis;
  int64_t shift;
  int64_t targets;  // Along that axis.
};

std::optional<Shift> find_shift(const Examination& exam, const LossComparison& comparison);

}  // namespace tapdbg
