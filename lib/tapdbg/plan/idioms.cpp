#include "tapdbg/plan/idioms.h"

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

// Whether a value is read only by the operations up to `reader`.
bool is_dead_after(const Schedule::Value& value, size_t reader) {
  return value.storage == nullptr && !value.checked && value.last_reader <= reader;
}

}  // namespace

std::optional<AdamStep> match_adam_step(const Schedule& schedule, std::span<const size_t> values) {
  constexpr std::array kSequence{Map::lerp, Map::square, Map::lerp, Map::sqrt, Map::add, Map::multiply, Map::divide};
  if (values.size() < kSequence.size()) return std::nullopt;
  std::array<size_t, kSequence.size()> numbers{};
  for (size_t i = 0; i < kSequence.size(); ++i) {
    const Schedule::Value& value = schedule.values[numbers.at(i) = values[i]];
    if (value.node->op->map() != kSequence.at(i) || value.checked) return std::nullopt;
  }
  const auto [m, squares, v, root, divisor, dividend, update] = numbers;
  const auto input = [&](size_t value, size_t i) { return schedule.values[value].inputs[i]; };
  const size_t gradient = input(m, 1);
  const bool connected = input(squares, 0) == gradient && input(v, 1) == squares && input(root, 0) == v &&
                         input(divisor, 0) == root && input(dividend, 0) == m && input(update, 0) == dividend &&
                         input(update, 1) == divisor;
  const bool dead = std::ranges::all_of(std::array{squares, root, divisor, dividend}, [&](size_t part) {
    return is_dead_after(schedule.values[part], numbers.back());
  });
  const int64_t size = schedule.values[m].node.size();
  const auto is_stored = [&](size_t value, int64_t count) {
    return schedule.values[value].storage != nullptr && schedule.values[value].node.size() == count;
  };
  bool stored = true;
  const auto memory = [&](size_t value, int64_t count) {
    stored = stored && is_stored(value, count);
    return static_cast<float*>(schedule.values[value].storage);
  };
  const std::span<const size_t> rest = values.subspan(kSequence.size());
  AdamOperands operands{.old_m = memory(input(m, 0), size),
                        .old_v = memory(input(v, 0), size),
                        .m = memory(m, size),
                        .v = memory(v, size),
                        .m_share = memory(input(m, 2), 1),
                        .v_share = memory(input(v, 2), 1),
                        .epsilon = memory(input(divisor, 1), 1),
                        .rate = memory(input(dividend, 1), 1),
                        .old_weights = first_tensor_read(schedule, rest).value_or(memory(m, size))};
  if (!connected || !dead || !stored || schedule.values[gradient].node.size() != size) return std::nullopt;
  if (!rest.empty() && schedule.values[rest[0]].node->op->map() == Map::add && input(rest[0], 1) == update &&
      is_stored(input(rest[0], 0), size) && is_stored(rest[0], size)) {
    operands.old_weights = memory(input(rest[0], 0), size);
    operands.weights = memory(rest[0], size);
  }
  return AdamStep{operands, kSequence.size() + (operands.weights != nullptr ? 1 : 0), gradient, update};
}

std::optional<BiasStep> match_bias_step(const Schedule& schedule, std::span<const size_t> values) {
  const Schedule::Value& sum = schedule.values[values[0]];
  if (sum.node->op->map() != Map::add || sum.node->inputs[0].size() != sum.node.size()) return std::nullopt;
  const Expr row = sum.node->inputs[1];
  if (row.size() < kWidestVector || row.size() == sum.node.size() || row.size() != row.shape().back())
    return std::nullopt;
  const bool rectified = values.size() > 1 && schedule.values[values[1]].node->op->map() == Map::relu &&
                         schedule.values[values[1]].inputs[0] == values[0] && is_dead_after(sum, values[1]);
  const Bias bias{static_cast<const float*>(schedule.values[sum.inputs[1]].storage), row.size(), rectified};
  return BiasStep{bias, rectified ? 2U : 1U, sum.inputs[0]};
}

}  // namespace tapdbg
