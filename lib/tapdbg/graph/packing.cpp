#include "tapdbg/graph/packing.h"

#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

class Pack : public Op {
 public:
  explicit Pack(const PackedFactor& layout) : layout_(layout) {}

  std::string describe() const override { return "pack"; }
  Attributes attributes() const override {
    return {layout_.run.row_stride, layout_.run.column_stride, layout_.run_rows, layout_.columns,
            layout_.runs,           layout_.run_stride,        layout_.groups,   layout_.group_stride};
  }
  void run(const Operands& operands) const override {
    layout_.pack(active_kernels(), operands.in(0), operands.out(), operands.first, operands.last);
  }
  Partition partition() const override { return {layout_.pieces(), 1, layout_.size() / 2}; }
  std::vector<int64_t> sources(Expr, int64_t, size_t, const Values&) const override { return {}; }

 private:
  PackedFactor layout_;
};

}  // namespace

bool is_packed(Expr node) { return dynamic_cast<const Pack*>(node->op.get()) != nullptr; }

Expr packed(Expr factor, const PackedFactor& layout) {
  return factor.graph().add(std::make_shared<Pack>(layout), {factor}, {layout.size()});
}

}  // namespace tapdbg
