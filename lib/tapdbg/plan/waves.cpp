#include "tapdbg/plan/waves.h"

#include <algorithm>
#include <map>

namespace tapdbg {
namespace {

int64_t cycles_per_vector(Map map) {
  if (map == Map::power || map == Map::modulo) return 400;
  if (map >= Map::exp && map <= Map::normal_cdf) return 16;
  return map == Map::sqrt || map == Map::divide ? 5 : 2;
}

Cut cut_of(const Schedule& schedule, const Schedule::Stage& stage) {
  const Expr first = schedule.values[stage.values[0]].node;
  if (!stage.elementwise) return first->op->cut();
  int64_t cycles = 0;
  for (const size_t value : stage.values) cycles += cycles_per_vector(*schedule.values[value].node->op->map());
  return {first.size(), kWidestVector, first.size() * cycles / 8, first.rank() == 0 ? 1 : first.shape()[0]};
}

// Beside long work a wait costs nothing, and a finer split than into bands may pay.
bool is_better_alone(const Cut& cut) {
  return cut.rows == 0 || cut.cycles > (cut.rows < 2 * kBandRows ? 10'000 : 100'000);
}

bool reads_by_row(Expr node, size_t input, int64_t rows) {
  if (rows == 1) return true;
  if (!node->op->map()) return node->op->reads_by_row(input);
  const Expr from = node->inputs[input];
  const bool is_column = from.rank() == node.rank() && from.size() == rows && from.shape()[0] == rows;
  return from.size() == node.size() || (is_column && node.shape()[0] == rows);
}

// A read or a write of a value.
struct Touch {
  int level = 0;
  int64_t rows = 0;  // Each thread touches only its own band of these; 0 if it may touch any part.

  int first_level_for(int64_t next_rows) const { return level + (rows != 0 && rows == next_rows ? 0 : 1); }
};

// Gives each stage the first level at which all that it needs has been done, by the same thread or before a wait.
class Levels {
 public:
  explicit Levels(const Schedule& schedule)
      : schedule_(schedule), made_(schedule.values.size(), {-1, 0}), read_(schedule.values.size()) {}

  int place(const Schedule::Stage& stage, int64_t rows) {
    int level = 0;
    for_each_read(stage, rows, [&](size_t input, int64_t read_rows) {
      level = std::max(level, made_[input].first_level_for(read_rows));
    });
    for (const size_t value : stage.values)
      for (const size_t old : schedule_.values[value].replaces)
        for (const Touch& read : read_[old]) level = std::max(level, read.first_level_for(rows));
    for_each_read(stage, rows, [&](size_t input, int64_t read_rows) { read_[input].push_back({level, read_rows}); });
    for (const size_t value : stage.values) made_[value] = {level, rows};
    return level;
  }

 private:
  template <typename Visit>
  void for_each_read(const Schedule::Stage& stage, int64_t rows, const Visit& visit) const {
    for (const size_t number : stage.values) {
      const Schedule::Value& value = schedule_.values[number];
      for (size_t i = 0; i < value.inputs.size(); ++i)
        visit(value.inputs[i], reads_by_row(value.node, i, rows) ? rows : 0);
    }
  }

  const Schedule& schedule_;
  std::vector<Touch> made_;
  std::vector<std::vector<Touch>> read_;
};

}  // namespace

std::vector<Wave> arrange_in_waves(const Schedule& schedule, bool merge) {
  Levels levels(schedule);
  std::map<std::pair<int, size_t>, Wave> waves;  // By level. Within one, the banded wave comes first.
  for (size_t number = 0; number < schedule.stages.size(); ++number) {
    const Schedule::Stage& stage = schedule.stages[number];
    if (stage.constant) continue;
    const Cut cut = cut_of(schedule, stage);
    const bool banded = merge && !is_better_alone(cut);
    Wave& wave = waves[{merge ? levels.place(stage, banded ? cut.rows : 0) : 0, banded ? 0 : number + 1}];
    wave.members.push_back({number, cut});
    wave.cycles += cut.cycles;
    wave.banded = banded;
  }
  std::vector<Wave> ordered;
  ordered.reserve(waves.size());
  for (auto& [place, wave] : waves) ordered.push_back(std::move(wave));
  return ordered;
}

}  // namespace tapdbg
