#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/graph/op.h"

namespace tapdbg {

// What slices and transposes are: a copy of the elements of a layout that starts at an offset.
class StridedCopy : public Op {
 public:
  StridedCopy(std::string_view name, int64_t offset, const StridedLayout& layout, Expr from)
      : name_(name),
        offset_(offset),
        layout_(coalesced(layout)),
        count_(element_count(layout.shape)),
        available_(from.size()),
        dtype_(from.dtype()) {}

  std::string describe() const override;
  Attributes attributes() const override;
  void run(const Operands& operands) const override;
  Partition partition() const override;
  Rows rows() const override;
  bool passes_gradient(size_t) const override { return true; }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    return {position(element)};
  }

 protected:
  const StridedLayout& layout() const { return layout_; }

 private:
  int64_t position(int64_t element) const;

  std::string_view name_;
  int64_t offset_;
  StridedLayout layout_;
  int64_t count_;
  int64_t available_;  // Elements of the input.
  DType dtype_;
};

}  // namespace tapdbg
