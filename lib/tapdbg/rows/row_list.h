#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tapdbg/rows/row_values.h"

namespace tapdbg {

// A sample, as its file has it and as the model sees it.
struct Row {
  int64_t position = 0;        // As `rows` has it.
  std::vector<Tensor> values;  // By watch.
  SourceRow text;
};

// Takes each row, and returns whether it wants more.
using RowVisitor = std::function<bool(const Row&)>;

// The first `top` rows in the order of their files. It holds one at a time.
void list_rows(RowValues& values, const ProbeRows& rows, std::optional<int64_t> top, const RowVisitor& visit);

// The `top` rows of the highest rank, which are all that it holds. NaN is highest, and equals keep their order.
std::vector<Row> ranked_rows(RowValues& values, const ProbeRows& rows, std::optional<int64_t> top);

}  // namespace tapdbg
