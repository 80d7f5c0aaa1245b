#include "tapdbg/report/hardest_rows.h"

#include <algorithm>

#include "tapdbg/report/snapshots.h"
#include "tapdbg/rows/row_formats.h"

namespace tapdbg {
namespace {

constexpr int64_t kHardestRows = 12;
constexpr size_t kMostRowColumns = 40;
constexpr int kLongestCell = 80;
constexpr PictureRoom kRowRoom{.width = 64, .height = 64};

std::string image_url(const std::string& name, const Tensor& sample) {
  Shape shape = sample.shape();
  shape.insert(shape.begin(), 1);
  TensorView batch = sample.view();
  batch.shape = shape;
  return data_url(draw_picture(name, batch, kRowRoom));
}

}  // namespace

std::optional<JsonLine> hardest_rows(Trainer& trainer, const std::string& split, int64_t step) {
  const ProbeRows rows(split, trainer.data());
  RowValues values(trainer, rows, {});
  const std::optional<std::string> loss = values.loss_name();
  if (!loss) return std::nullopt;
  values.rank_by(*loss);
  std::vector<std::string> labels;
  for (const RowWatch& watch : values.watches()) labels.push_back(watch.query.label);
  const std::optional<std::string> image = trainer.spec().data->window ? std::nullopt : values.image_name();
  if (image) values.add_watch("picture of=" + *image);

  std::vector<std::string> columns = rows.rows->open_sources()->columns();
  const size_t all_columns = columns.size();
  columns.resize(std::min(all_columns, image ? 0 : kMostRowColumns));  // The cells of an image are its pixels.
  const Screen plain{.unicode = true};
  std::vector<JsonLine> found;
  for (const Row& row : ranked_rows(values, rows, kHardestRows)) {
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    for (size_t i = 0; i < columns.size(); ++i)
      cells.push_back(plain.shorten(plain.safe(row.text.cells[i].value_or("")), kLongestCell));
    std::vector<std::string> briefs;
    briefs.reserve(labels.size());
    for (size_t i = 0; i < labels.size(); ++i) briefs.push_back(brief_value(values.watches()[i], row.values[i].view()));
    JsonLine& entry = found.emplace_back();
    entry.add("row", row.position).add("file", row.text.source.file).add_if_present("line", row.text.source.line);
    entry.add("cells", cells).add("values", briefs);
    if (image) entry.add("png", image_url(*image, row.values.back()));
  }
  JsonLine table;
  table.add("split", split).add("by", *loss).add("step", step).add("columns", columns);
  return table.add("allColumns", all_columns).add("labels", labels).add("rows", found);
}

}  // namespace tapdbg
