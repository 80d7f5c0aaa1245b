#include "tapdbg/graph/alias.h"

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

class Alias : public Op {
 public:
  std::string describe() const override { return "alias"; }
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return true; }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override { return {element}; }
};

}  // namespace

Expr alias_if_older(Expr a, size_t first_new) {
  // A number stays a literal, since some operations are built otherwise for one.
  if (a->id >= first_new || a.dtype() != DType::float32 || literal_of(a) || a.graph().numerics.names_share_gradients())
    return a;
  const Expr alias = a.graph().add(std::make_shared<Alias>(), {a}, a.shape());
  alias->logits = a->logits;
  return alias;
}

Expr original_of(Expr a) { return dynamic_cast<const Alias*>(a->op.get()) != nullptr ? a->inputs[0] : Expr(); }

}  // namespace tapdbg
