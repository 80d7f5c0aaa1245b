#include "tapdbg/watch/probe.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// As one end of a Python slice.
int64_t slice_bound(std::string_view part, int64_t fallback, int64_t size, const std::string& whole) {
  part = trim(part);
  if (part.empty()) return fallback;
  const std::optional<int64_t> bound = parse_integer(part);
  if (!bound) throw InputError("--probe: found '{}', expected rows as in 'train[0:5]'", whole);
  return std::clamp<int64_t>(*bound < 0 ? *bound + size : *bound, 0, size);
}

}  // namespace

std::string ProbeRows::source_of(const std::string& text) {
  return text.ends_with(']') ? text.substr(0, text.rfind('[')) : text;
}

ProbeRows::ProbeRows(const std::string& text, const Data* data, ProbeUse use) {
  if (data == nullptr) throw InputError("--probe: the config has no `data`, which says how to read rows");
  source = source_of(text);
  if (source == "train") {
    rows = &data->train();
  } else if (source == "validation") {
    rows = data->validation();
    if (rows == nullptr) throw InputError("--probe: there are no validation rows; set data.validation, or probe train");
  } else {
    file_ = data->open_like_train(source, use);
    rows = file_.get();
  }
  count = rows->size();
  if (const size_t bracket = source.size(); bracket < text.size()) {
    const std::string_view range = std::string_view(text).substr(bracket + 1, text.size() - bracket - 2);
    const size_t colon = range.find(':');
    first = slice_bound(range.substr(0, colon), 0, count, text);
    count = (colon == std::string_view::npos ? std::min(count, first + 1)
                                             : slice_bound(range.substr(colon + 1), count, count, text)) -
            first;
  }
  if (count <= 0) throw InputError("--probe: '{}' takes none of the {} rows", text, rows->size());
}

bool ProbeRows::serves(const StepGraph& step, Expr value) const {
  std::vector<Expr> lacking;  // Sample weights are 1 where there are none.
  for (size_t i = rows->fields().size(); i < step.fields.size(); ++i)
    if (step.fields[i].name.starts_with("y_true")) lacking.push_back(step.fields[i].value);
  return !depends_on(value, lacking);
}

void ProbeRows::check_serves(const StepGraph& step, Expr value, const std::string& label) const {
  if (!serves(step, value)) throw InputError("--probe: {} needs y_true, and {} has no target", label, source);
}

}  // namespace tapdbg
