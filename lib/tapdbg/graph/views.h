#pragma once

#include "tapdbg/graph/op.h"

namespace tapdbg {

// The node whose memory `node` has: what it is a reshape or another name of, or else itself.
inline Expr without_views(Expr node) {
  while (node->op->is_view()) node = node->inputs[0];
  return node;
}

}  // namespace tapdbg
