#include "tapdbg/watch/sample_finder.h"

#include <algorithm>
#include <utility>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

// The sample that several have in common.
struct Agreement {
  std::optional<int64_t> sample;
  int64_t votes = 0;
  bool broken = false;

  void add(std::optional<int64_t> other) {
    if (!other) return;
    broken = broken || sample.value_or(*other) != *other;
    sample = other;
    ++votes;
  }
  std::optional<int64_t> result() const { return broken ? std::nullopt : sample; }
};

// At most `most` of them, evenly spread, and from both ends inwards: the ends are the likeliest to disagree.
std::vector<int64_t> from_the_ends(const std::vector<int64_t>& all, size_t most) {
  const size_t count = std::min(all.size(), most);
  std::vector<int64_t> picked(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t rank = i % 2 == 0 ? i / 2 : count - 1 - i / 2;
    picked[i] = all[count == 1 ? 0 : rank * (all.size() - 1) / (count - 1)];
  }
  return picked;
}

}  // namespace

// An element whose sources are being followed. These make a stack, since a recurrence is too deep for calls.
struct SampleFinder::Search {
  Element element;
  size_t inputs_started = 0;
  Expr input;  // The one at hand.
  std::vector<int64_t> sources;
  size_t next_source = 0;
  Agreement of_input;
  Agreement of_element;
};

SampleFinder::SampleFinder(const Inspection& inspection) : inspection_(inspection) {
  std::vector<Expr> nodes = inspection.nodes();
  std::ranges::sort(nodes, {}, [](Expr node) { return node->id; });
  for (const Expr node : nodes) {
    if (is_batch(node) || std::ranges::any_of(node->inputs, [this](Expr a) { return from_batch_.contains(a->id); }))
      from_batch_.insert(node->id);
  }
}

bool SampleFinder::is_batch(Expr node) const {
  return node->inputs.empty() && (node == inspection_.step().rows || inspection_.step().field_of(node));
}

bool SampleFinder::is_settled(Element element) {
  const auto [node, position] = element;
  if (is_batch(node)) samples_[element] = position / (node.size() / node.shape()[0]);
  if (!from_batch_.contains(node->id)) samples_[element] = std::nullopt;
  return samples_.contains(element);
}

// An element-wise operation has a second round, for the operands that it did not choose: a masked place belongs to the
// sample whose value it hides.
void SampleFinder::start_input(Search& search) {
  constexpr size_t kFewSources = 16;
  const auto [node, position] = search.element;
  const size_t number = search.inputs_started++;
  search.input = node->inputs[number % node->inputs.size()];
  search.sources.clear();
  search.next_source = 0;
  if (!from_batch_.contains(search.input->id)) return;
  if (number >= node->inputs.size()) {
    search.sources = {broadcast_source(search.input.shape(), node.shape(), position)};
  } else {
    const std::vector<int64_t> all = inspection_.sources(search.element, number);
    search.sources = from_the_ends(all, budget_ > 0 ? all.size() : kFewSources);
  }
}

// Returns a source that has to be settled first, or nothing once the element is.
std::optional<Element> SampleFinder::advance(Search& search) {
  const Expr node = search.element.node;
  while (true) {
    while (search.next_source < search.sources.size() && !search.of_input.broken &&
           (budget_ > 0 || search.of_input.votes < 2)) {
      const Element source{search.input, search.sources[search.next_source]};
      if (!is_settled(source)) return source;
      search.of_input.add(samples_.at(source));
      ++search.next_source;
      --budget_;
    }
    search.of_element.add(std::exchange(search.of_input, {}).result());
    const size_t rounds = node->op->map() && search.of_element.votes == 0 ? 2 : 1;
    if (search.inputs_started >= rounds * node->inputs.size()) break;
    start_input(search);
  }
  samples_[search.element] = search.of_element.result();
  return std::nullopt;
}

std::optional<int64_t> SampleFinder::sample_of(Element element) {
  if (is_settled(element)) return samples_.at(element);
  for (std::vector<Search> stack{{element}}; !stack.empty();) {
    check_interrupt();
    if (const std::optional<Element> source = advance(stack.back())) {
      stack.push_back({*source});
    } else {
      stack.pop_back();
    }
  }
  return samples_.at(element);
}

std::optional<std::pair<int64_t, Source>> SampleFinder::row_of(Element element) {
  const std::optional<int64_t> sample = sample_of(element);
  if (!sample) return std::nullopt;
  const Dataset& dataset = inspection_.dataset();
  const int64_t row = inspection_.values(inspection_.step().rows).integers()[*sample];
  const Expr node = element.node;
  const std::optional<size_t> field = inspection_.step().field_of(node);
  if (!field) return std::pair(row, dataset.locate(row, std::nullopt));
  const Cell cell{*field, element.position % (node.size() / node.shape()[0])};
  return std::pair(dataset.row_of(row, cell), dataset.locate(row, cell));
}

}  // namespace tapdbg
