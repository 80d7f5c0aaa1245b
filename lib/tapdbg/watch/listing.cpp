#include "tapdbg/watch/listing.h"

#include "tapdbg/base/text.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {

std::string ListedName::shape_text() const {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const std::optional<int64_t>& size : shape) sizes.push_back(size ? std::to_string(*size) : "batch");
  return "[" + join(sizes) + "]";
}

std::vector<ListedName> list_names(Trainer& trainer, const std::optional<std::string>& pattern) {
  // A size follows the batch's if it differs between two batch sizes. A step that works for only one has no such size.
  const int64_t batch_size = trainer.first_variant().batch_size;
  const std::unique_ptr<StepGraph> step = trainer.build({Phase::train, batch_size});
  std::unique_ptr<StepGraph> other;
  try {
    other = trainer.build({Phase::train, batch_size * 2});
  } catch (const InputError&) {
    other = trainer.build(step->variant);
  }
  std::vector<ListedName> listed;
  for (const Name& name : step->names.names()) {
    const Expr value =
        !pattern || matches_pattern(*pattern, name.text) ? find_if_possible(step->names, name.text) : Expr();
    if (!value) continue;
    const Shape& shape = value.shape();
    const Shape& doubled = other->names.find(name.text).shape();
    ListedName& entry = listed.emplace_back(ListedName{name.text, value.dtype(), {}, name.code});
    for (size_t axis = 0; axis < shape.size(); ++axis)
      entry.shape.push_back(axis < doubled.size() && doubled[axis] == shape[axis] ? std::optional(shape[axis])
                                                                                  : std::nullopt);
  }
  if (pattern && listed.empty())
    throw InputError("'{}' matches no name; {}", *pattern, step->names.suggestion(*pattern));
  return listed;
}

}  // namespace tapdbg
