#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tapdbg/base/code.h"
#include "tapdbg/base/phase.h"
#include "tapdbg/base/tensor.h"
#include "tapdbg/data/dataset.h"
#include "tapdbg/kernels/stats.h"

namespace tapdbg {

class ThreadPool;

struct Moment {
  Phase phase = Phase::train;
  int64_t epoch = 0;
  int64_t step = 0;
  int64_t batch = 0;  // From 1 in validation, else 0.
};

// The parts of a record that were asked for.
struct Show {
  bool stats = true;
  bool values = true;
  bool hist = false;
  bool image = false;       // Asked for by name. Otherwise only what looks like images is drawn.
  bool all_values = false;  // `values` was asked for by name, so a terminal elides none.
};

// What a sink needs of a tensor whose record has only statistics.
enum class SinkNeeds : uint8_t { stats, outline, values };
inline constexpr size_t kOutlineBins = 8;

// One watch at one moment. What it points to lasts only for the call that delivers it.
struct TensorEvent {
  Moment moment;
  std::string_view name;
  TensorView tensor;
  Show show;
  Stats stats;                               // Filled in if `show.stats` or `show.hist`.
  std::span<const std::string> class_names;  // Not empty if the elements are class ids that have names.
  std::span<const int64_t> outline;          // A coarse histogram, if the sink needs one and `tensor` has no data.
};

// A --break that held, or an --assert that did not.
struct FailedCheck {
  enum class Kind { breakpoint, assertion };
  Kind kind = Kind::breakpoint;
  Moment moment;
  std::string expression;
  Index index;                                         // The first element that decided it.
  std::vector<std::pair<std::string, double>> values;  // The scalar names in the expression.
};

// The operation that first made a value that is not finite.
struct NonFinite {
  Moment moment;
  Pass pass = Pass::forward;
  std::string name;
  std::string op;
  float value = 0;
  Index index;
  std::vector<float> inputs;
  std::optional<int64_t> row;
  std::optional<Source> source;
  std::string excerpt;  // The user's expression and a line of carets under the operation; empty for a built-in.
  std::shared_ptr<const Code> code;
  std::optional<int64_t> time;  // In the forward pass of a recurrent layer: the position in the sequence.
};

// The event that ends a run early, or fails it at its end.
using Stop = std::variant<FailedCheck, NonFinite>;

inline const Moment& moment_of(const Stop& stop) {
  return std::visit([](const auto& event) -> const Moment& { return event.moment; }, stop);
}

// Where events go. A failure to write is an EnvironmentError from this call or a later one.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(const TensorEvent& event) = 0;
  virtual void write(const Stop& stop) = 0;
  // Returns once everything so far has reached its file or reader.
  virtual void flush() = 0;
  // Whether nobody is reading any more, as after `| head`. Writing to a closed sink does nothing.
  virtual bool closed() const { return false; }
  // Lets write() work on the run's threads, until it is called with null. A run that keeps every core busy offers
  // them, since a thread of the sink's own would hold up all of the pool's.
  virtual void lend_pool(ThreadPool* /*pool*/) {}
};

}  // namespace tapdbg
