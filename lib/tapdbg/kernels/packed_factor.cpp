#include "tapdbg/kernels/packed_factor.h"

#include <algorithm>

namespace tapdbg {

void PackedFactor::pack(const Kernels& kernels, const float* factor, float* packed, int64_t first, int64_t last) const {
  while (first < last) {
    const int64_t group = first / pieces_of_group();
    const int64_t column = first % pieces_of_group() * kColumnsAtOnce;
    const int64_t count = std::min(columns - column, (last - first) * kColumnsAtOnce);
    for (int64_t i = 0; i < runs; ++i) {
      const Matrix rows{factor + group * group_stride + i * run_stride, run.row_stride, run.column_stride};
      kernels.pack(rows.from(0, column), i * run_rows, run_rows, count, stride(), packed + offset(group, column));
    }
    first = (group + 1) * pieces_of_group();
  }
}

}  // namespace tapdbg
