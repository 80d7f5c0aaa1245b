#include "tapdbg/rows/row_list.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "tapdbg/terminal/progress.h"

namespace tapdbg {
namespace {

struct RankedRow {
  double rank;
  Row row;
};

bool comes_before(const RankedRow& a, const RankedRow& b) {
  const auto key = [](const RankedRow& one) {
    return std::tuple(!std::isnan(one.rank), std::isnan(one.rank) ? 0 : -one.rank, one.row.position);
  };
  return key(a) < key(b);
}

}  // namespace

void list_rows(RowValues& values, const ProbeRows& rows, std::optional<int64_t> top, const RowVisitor& visit) {
  const std::unique_ptr<SourceReader> sources = rows.rows->open_sources();
  for (int64_t i = 0; i < std::min(rows.count, top.value_or(rows.count)); ++i) {
    values.go_to(rows.first + i);
    if (!visit({values.row(), values.values(), sources->read(values.row())})) return;
  }
}

std::vector<Row> ranked_rows(RowValues& values, const ProbeRows& rows, std::optional<int64_t> top) {
  std::vector<RankedRow> kept;  // A heap, whose front is the next to go.
  Progress progress("row", rows.count);
  for (int64_t i = 0; i < rows.count; ++i) {
    values.go_to(rows.first + i);
    progress.update(i);
    RankedRow next{values.rank(), {values.row()}};
    if (std::ssize(kept) == top) {
      if (!comes_before(next, kept.front())) continue;
      std::ranges::pop_heap(kept, comes_before);
      kept.pop_back();
    }
    next.row.values = values.values();
    kept.push_back(std::move(next));
    std::ranges::push_heap(kept, comes_before);
  }

  const std::unique_ptr<SourceReader> sources = rows.rows->open_sources();
  std::ranges::sort(kept, {}, [](const RankedRow& one) { return one.row.position; });
  for (RankedRow& one : kept) one.row.text = sources->read(one.row.position);
  std::ranges::sort(kept, comes_before);
  std::vector<Row> ranked;
  ranked.reserve(kept.size());
  for (RankedRow& one : kept) ranked.push_back(std::move(one.row));
  return ranked;
}

}  // namespace tapdbg
