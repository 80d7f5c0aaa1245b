#include "tapdbg/plan/adam_step.h"

#include <algorithm>

#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

// The first whole tensor that these values read from memory.
std::optional<const float*> first_tensor_read(const Schedule& schedule, std::span<const size_t> values) {
  for (const size_t number : values) {
    for (const size_t input : schedule.values[number].inputs) {
      const Schedule::Value& read = schedule.values[input];
      if (read.stage != schedule.values[number].stage && read.node.size() == schedule.values[number].node.size())
        return static_cast<const float*>(read.storage);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<AdamStep> match_adam_step(const Schedule& schedule, std::span<const size_t> values) {
  constexpr std::array<Map, AdamStep::kValues> kMaps{Map::lerp, Map::square,   Map::lerp,  Map::sqrt,
                                                     Map::add,  Map::multiply, Map::divide};
  if (values.size() < kMaps.size()) return std::nullopt;
  std::array<size_t, AdamStep::kValues> numbers{};
  for (size_t i = 0; i < kMaps.size(); ++i) {
    const Schedule::Value& value = schedule.values[numbers.at(i) = values[i]];
    if (value.node->op->map() != kMaps.at(i) || value.checked) return std::nullopt;
  }
  const auto [m, squares, v, root, divisor, dividend, update] = numbers;
  const auto input = [&](size_t value, size_t i) { return schedule.values[value].inputs[i]; };
  const size_t gradient = input(m, 1);
  const bool connected = input(squares, 0) == gradient && input(v, 1) == squares && input(root, 0) == v &&
                         input(divisor, 0) == root && input(dividend, 0) == m && input(update, 0) == dividend &&
                         input(update, 1) == divisor;
  const bool unseen = std::ranges::all_of(std::array{squares, root, divisor, dividend}, [&](size_t part) {
    return schedule.values[part].storage == nullptr && schedule.values[part].last_reader <= numbers.back();
  });
  const int64_t size = schedule.values[m].node.size();
  bool stored = true;
  const auto memory = [&](size_t value, int64_t count) {
    const Schedule::Value& found = schedule.values[value];
    stored = stored && found.storage != nullptr && found.node.size() == count;
    return static_cast<float*>(found.storage);
  };
  const AdamOperands operands{
      .old_m = memory(input(m, 0), size),
      .old_v = memory(input(v, 0), size),
      .m = memory(m, size),
      .v = memory(v, size),
      .m_share = memory(input(m, 2), 1),
      .v_share = memory(input(v, 2), 1),
      .epsilon = memory(input(divisor, 1), 1),
      .rate = memory(input(dividend, 1), 1),
      .wanted_next = first_tensor_read(schedule, values.subspan(kMaps.size())).value_or(memory(m, size))};
  if (!connected || !unseen || !stored || schedule.values[gradient].node.size() != size) return std::nullopt;
  return AdamStep{operands, gradient, update};
}

}  // namespace tapdbg
