#include "tapdbg/diff/streams.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/stream/stream_reader.h"

namespace tapdbg {
namespace {

// Records wait for their partners in this much memory. Past it, those that the other stream has gone by are given up.
// So short streams may be in any order, and long ones in any order within a step.
constexpr size_t kWaitingRoom = size_t{16} << 20;
constexpr size_t kBookkeeping = 512;  // For each record that waits.
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// A step and a validation batch: how far a stream has got.
using Milestone = std::pair<int64_t, int64_t>;

// Training and probe records may come before or after a step's validation batches, so they are due until it ends.
Milestone last_chance(const Moment& moment) { return {moment.step, moment.batch > 0 ? moment.batch : kNever}; }

// A copy of a record whose partner has not come.
struct Waiting {
  Waiting(const Reading& reading, int64_t position)
      : event(reading.event),
        shape(event.tensor.shape.begin(), event.tensor.shape.end()),
        histogram(reading.histogram.begin(), reading.histogram.end()),
        order(position) {
    if (event.show.values) values.emplace(event.tensor);
  }

  Reading reading(std::string_view name) const {
    Reading copy{event, histogram};
    copy.event.name = name;
    copy.event.tensor = values ? values->view() : TensorView{event.tensor.dtype, shape, nullptr, event.tensor.size};
    return copy;
  }
  size_t cost() const { return kBookkeeping + (values ? values->view().bytes().size() : 0); }

  TensorEvent event;  // What it points to is gone.
  Shape shape;
  std::vector<int64_t> histogram;
  std::optional<Tensor> values;
  int64_t order;
};

class Stream {
 public:
  using Key = std::tuple<Milestone, Phase, std::string>;

  Stream(const std::string& path, size_t side, const NameRules& rules) : reader(path), side_(side), rules_(rules) {
    read_head();
  }

  Milestone milestone() const {
    return head != nullptr ? Milestone(head->moment.step, head->moment.batch) : Milestone(kNever, kNever);
  }
  Reading reading() const { return {*head, reader.histogram()}; }
  Key key() const { return {last_chance(head->moment), head->moment.phase, std::string(head->name)}; }

  void advance() {
    const int64_t step = head->moment.step;
    read_head();
    order = head != nullptr && head->moment.step == step ? order + 1 : 0;
  }

  StreamReader reader;
  const TensorEvent* head = nullptr;  // Under A's name.
  int64_t order = 0;                  // Of the head, within its step.
  std::multimap<Key, Waiting> waiting;
  // The names so far, each with the one that it is compared under, or with none. Not kept if there are no rules.
  std::map<std::string, std::optional<std::string>, std::less<>> names;

 private:
  void read_head() {
    while ((head = reader.next()) != nullptr && !rules_.is_empty()) {
      auto known = names.find(head->name);
      if (known == names.end()) {
        const std::string name =
            (side_ == 1 ? rules_.in_a(head->name) : std::nullopt).value_or(std::string(head->name));
        known = names.emplace(head->name, rules_.includes(name) ? std::optional(name) : std::nullopt).first;
      }
      if (!known->second) continue;
      renamed_ = *head;
      renamed_.name = *known->second;
      head = &renamed_;
      return;
    }
  }

  size_t side_;
  const NameRules& rules_;
  TensorEvent renamed_;
};

class Merge {
 public:
  Merge(const Sides<std::string>& paths, Comparison& comparison)
      : streams_{Stream(paths[0], 0, comparison.rules()), Stream(paths[1], 1, comparison.rules())},
        comparison_(comparison) {}

  void run() {
    auto& [a, b] = streams_;
    while (a.head != nullptr || b.head != nullptr) {
      if (a.milestone() == b.milestone() && a.waiting.empty() && b.waiting.empty() &&
          a.head->moment.phase == b.head->moment.phase && a.head->name == b.head->name) {
        comparison_.add_pair(a.reading(), b.reading(), a.order);
        a.advance();
        b.advance();
      } else {
        take_from(std::pair(a.milestone(), a.order) <= std::pair(b.milestone(), b.order) ? 0 : 1);
      }
    }
    give_up_before({kNever, kNever}, 0);
    Sides<std::vector<std::string>> names;
    for (const size_t side : {0, 1})
      for (const auto& [name, compared_as] : streams_.at(side).names) names.at(side).push_back(name);
    comparison_.rules().require_use(names[0], names[1]);
    // A step that was undone has no records, and that is the effect, not the cause.
    comparison_.add_endings(a.reader.stops(), b.reader.stops(), -1);
  }

 private:
  void take_from(size_t side) {
    Stream& own = streams_.at(side);
    Stream& other = streams_.at(1 - side);
    Stream::Key key = own.key();
    if (const auto partner = other.waiting.lower_bound(key); partner != other.waiting.end() && partner->first == key) {
      const Reading earlier = partner->second.reading(own.head->name);
      side == 0 ? comparison_.add_pair(own.reading(), earlier, own.order)
                : comparison_.add_pair(earlier, own.reading(), partner->second.order);
      held_ -= partner->second.cost();
      other.waiting.erase(partner);
    } else if (given_up_ && last_chance(own.head->moment) <= *given_up_) {
      throw InputError("{}: found step {} after later ones; streams this long must be in the order of their steps",
                       own.reader.place(), own.head->moment.step);
    } else {
      held_ += own.waiting.emplace(std::move(key), Waiting(own.reading(), own.order))->second.cost();
      give_up_before(own.milestone(), kWaitingRoom);
    }
    own.advance();
  }

  void give_up_before(Milestone reached, size_t room) {
    while (held_ > room) {
      const auto oldest = [&](size_t side) {
        const auto& waiting = streams_.at(side).waiting;
        return waiting.empty() ? reached : std::get<Milestone>(waiting.begin()->first);
      };
      const size_t side = oldest(0) <= oldest(1) ? 0 : 1;
      if (oldest(side) >= reached) return;
      given_up_ = oldest(side);
      auto& waiting = streams_.at(side).waiting;
      const auto lost = waiting.extract(waiting.begin());
      comparison_.add_unpaired(side, lost.mapped().event.moment, std::get<std::string>(lost.key()),
                               lost.mapped().order);
      held_ -= lost.mapped().cost();
    }
  }

  Sides<Stream> streams_;
  Comparison& comparison_;
  size_t held_ = 0;
  std::optional<Milestone> given_up_;
};

}  // namespace

void compare_streams(const Sides<std::string>& paths, Comparison& comparison) { Merge(paths, comparison).run(); }

}  // namespace tapdbg
