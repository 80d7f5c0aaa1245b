#include "tapdbg/graph/normalization.h"

namespace tapdbg {

Expr variance_about(Expr a, Expr centre, const Axes& axes) {
  const Expr fixed = stop_gradient(centre);
  const Expr spread = mean(square(a - fixed), axes, true);
  return spread - square(centre - fixed);
}

Expr normalized(Expr a, Expr centre, Expr scale, Expr shift) {
  const Expr fixed = stop_gradient(centre);
  const Expr correction = (fixed - centre) * scale;
  const Expr offset = shift ? correction + shift : correction;
  return (a - fixed) * scale + offset;
}

}  // namespace tapdbg
