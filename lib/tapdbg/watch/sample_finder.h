#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tapdbg/watch/inspection.h"

namespace tapdbg {

// Finds the sample that an element belongs to, by following its sources back to the batch. So the batch axis may lie
// anywhere, or be merged with another. An input whose sources are of several samples, as in a mean over the batch,
// counts for none, and so a normalized value still belongs to its own.
class SampleFinder {
 public:
  explicit SampleFinder(const Inspection& inspection);

  // The sample's position in the batch, which is known without reading any file.
  std::optional<int64_t> sample_of(Element element);
  // Its `rows` value, and its place in the files.
  std::optional<std::pair<int64_t, Source>> row_of(Element element);

 private:
  struct Search;
  bool is_batch(Expr node) const;
  bool is_settled(Element element);
  std::optional<Element> advance(Search& search);
  void start_input(Search& search);

  const Inspection& inspection_;
  std::unordered_set<size_t> from_batch_;  // The nodes that the batch goes into.
  std::unordered_map<Element, std::optional<int64_t>, Element::Hash> samples_;
  // Until this many sources have been seen, it follows them all. An element of a deep network has billions, so from
  // then on it takes two that have a sample for the rest of an input's.
  int64_t budget_ = 200'000;
};

}  // namespace tapdbg
