#pragma once

#include <array>
#include <span>

#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {

struct Subscript {
  Syntax::Kind kind;           // An ellipsis, none, a slice, or anything else for an index.
  std::array<Expr, 3> values;  // The index; or start, stop and step, where given.
};

// a[...] as NumPy reads it, with at most one index that is a list or a tensor.
Expr subscripted(Expr a, std::span<const Subscript> subscripts);

}  // namespace tapdbg
