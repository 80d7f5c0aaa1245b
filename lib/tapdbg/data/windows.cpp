#include "tapdbg/data/windows.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/paths.h"

namespace tapdbg {

void make_windows(Split& split, const Window& window) {
  const Scan& scan = *split.scan;
  const std::string file = shown_path(scan.files().paths()[0]);
  if (scan.stored() == nullptr)
    throw InputError("data.window: needs the rows in memory, and those of {} exceed data.memory; raise it", file);

  int64_t last_row = window.length - 1;
  for (size_t i = 0; i < split.encoding.fields.size(); ++i) {
    Field& field = split.encoding.fields[i];
    if (field.id.kind == FieldKind::input) {
      field.shape.insert(field.shape.begin(), window.length);
      split.encoding.encodings[i].row_count = window.length;
    } else {
      last_row = split.encoding.encodings[i].first_row = window.length - 1 + window.horizon;
    }
  }

  const std::vector<bool>& usable = scan.usable();
  split.chosen.assign(usable.size(), false);
  for (size_t part = 0; part < scan.files().file_count(); ++part) {
    const int64_t start = scan.start_of(part);
    const int64_t end = scan.start_of(part + 1);
    int64_t unbroken = 0;  // Usable rows from `row` on.
    for (int64_t row = end - 1; row >= start; --row) {
      unbroken = usable[row] ? unbroken + 1 : 0;
      split.chosen[row] = (row - start) % window.stride == 0 && unbroken >= window.length && row + last_row < end &&
                          usable[row + last_row];
    }
  }
  if (std::find(split.chosen.begin(), split.chosen.end(), true) == split.chosen.end())
    throw InputError("data.window: a sample spans {} of one file, and {} has no such stretch; shorten the window",
                     counted(last_row + 1, "row"), file);
}

}  // namespace tapdbg
