#pragma once

#include <optional>
#include <utility>

#include "tapdbg/graph/ops.h"

// Transposes that cost nothing. A transpose of a transpose reads the first one's operand, so that a plan leaves the
// first one out unless something else needs it. It stays in the graph, where gradients and blame go through it.
//
// Images with their channels first are a *deferred* transpose of images with their channels last. An operation on such
// a value works on the stored elements, and its result is deferred in turn. That changes the order of sums, so the
// transposes that a user writes are not deferred.
namespace tapdbg {

Expr deferred_transpose(Expr a, const Axes& order);

// How the axes of a transposed value are stored.
class Layout {
 public:
  // If `a` is a deferred transpose.
  static std::optional<Layout> of_deferred(Expr a);
  // If it is any transpose.
  static std::optional<Layout> of_transposed(Expr a);

  // The stored axis of each axis.
  const Axes& order() const { return order_; }
  int64_t axis(int64_t checked) const { return order_[checked]; }
  // Of the transposed value, this is free. Any other is rearranged likewise, with the axes that broadcasting would add.
  Expr stored(Expr a) const;
  // The reverse, as a deferred transpose.
  Expr shown(Expr a) const { return deferred_transpose(a, order_); }

 private:
  explicit Layout(Axes order) : order_(std::move(order)) {}

  Axes order_;
};

// A deferred transpose in another shape, and still deferred. Nothing if `a` is none, or if the shape merges axes that
// are stored apart.
Expr reshape_deferred(Expr a, const Shape& shape);

}  // namespace tapdbg
