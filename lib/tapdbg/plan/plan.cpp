#include "tapdbg/plan/plan.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "tapdbg/base/machine.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/kernels/flush_subnormals.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/arena_layout.h"
#include "tapdbg/plan/fused_loop.h"
#include "tapdbg/plan/schedule.h"
#include "tapdbg/plan/waves.h"

namespace tapdbg {

// One operation, or one loop.
struct Plan::Kernel {
  bool run(int64_t first, int64_t last) const {
    if (op == nullptr) return loop.run(first, last);
    op->run({inputs, result, first, last});
    return true;
  }

  // A band is a range of the shares into which the rows of every kernel are cut.
  static constexpr int64_t kShares = 840;  // Equal parts for up to eight threads.
  bool run_band(int64_t first, int64_t last) const {
    const int64_t groups = (cut.rows + kBandRows - 1) / kBandRows;
    const auto piece = [&](int64_t share) {
      return std::min(cut.pieces, (groups * share + kShares - 1) / kShares * pieces_per_group);
    };
    return piece(first) == piece(last) || run(piece(first), piece(last));
  }

  const Op* op = nullptr;
  std::vector<const void*> inputs;
  void* result = nullptr;
  FusedLoop loop;
  std::vector<Expr> nodes;
  Cut cut;
  int64_t pieces_per_group = 0;
};

struct Plan::CompiledWave {
  void add(Kernel kernel, const Cut& cut) {
    kernel.cut = cut;
    if (banded) kernel.pieces_per_group = cut.pieces / cut.rows * kBandRows;
    kernels.push_back(std::move(kernel));
  }

  bool run(ThreadPool& pool) const {
    std::atomic<bool> finite = true;
    const auto note = [&](bool passed) {
      if (!passed) finite.store(false, std::memory_order_relaxed);
    };
    if (banded) {
      pool.split(Kernel::kShares, 1, cycles, [&](int64_t first, int64_t last) {
        for (const Kernel& kernel : kernels) note(kernel.run_band(first, last));
      });
    } else {
      for (const Kernel& kernel : kernels)
        pool.split(kernel.cut.pieces, kernel.cut.grain, kernel.cut.cycles,
                   [&](int64_t first, int64_t last) { note(kernel.run(first, last)); });
    }
    return finite.load(std::memory_order_relaxed);
  }

  bool banded = false;
  int64_t cycles = 0;
  std::vector<Kernel> kernels;
};

// The last part of compiling: gives each value its memory, and each stage its kernel.
class Plan::Builder {
 public:
  Builder(const PlanRequest& request, Plan& plan)
      : request_(request), plan_(plan), schedule_(request), waves_(arrange_in_waves(schedule_, request.fused)) {
    for (const Update& update : request.updates) update_in_place_if_safe(update);
    lay_out_memory();
    const FlushSubnormals flush;
    for (const Schedule::Stage& stage : schedule_.stages) {
      const Expr node = schedule_.values[stage.values[0]].node;
      if (stage.constant) kernel_for(stage).run(0, stage.elementwise ? node.size() : node->op->cut().pieces);
    }
    for (const Value& value : schedule_.values)
      if (value.checked && (value.constant || value.stage == Schedule::kNoStage))
        add_check(plan.waves_.emplace_back(), value, 0);
    for (const Wave& wave : waves_) compile(wave);
    connect_ends();
  }

 private:
  using Value = Schedule::Value;
  using Place = FusedLoop::Place;

  static size_t bytes_of(Expr node) { return node.size() * element_size(node.dtype()); }
  Value& value_of(Expr node) { return schedule_.values[schedule_.value_of(node)]; }

  void update_in_place_if_safe(const Update& update) {
    const Value& old = value_of(update.target);
    Value& fresh = value_of(update.value);
    overwritten_.insert(old.storage);
    if (fresh.storage != nullptr || fresh.constant) return;
    const bool read_earlier_in_loop = old.last_stage == fresh.stage && schedule_.stages[fresh.stage].elementwise &&
                                      old.last_reader <= schedule_.value_of(update.value);
    if (old.last_stage < fresh.stage || read_earlier_in_loop) fresh.storage = old.storage;
  }

  bool needs_memory(const Value& value) const {
    const bool temporary =
        schedule_.stages[value.stage].elementwise && !value.constant && !value.kept && value.last_stage <= value.stage;
    return value.storage == nullptr && !temporary;
  }

  // For each value, the last wave that makes or reads it.
  std::vector<size_t> last_waves() const {
    std::vector<size_t> last(schedule_.values.size());
    for (size_t wave = 0; wave < waves_.size(); ++wave) {
      for (const Wave::Member& member : waves_[wave].members) {
        for (const size_t number : schedule_.stages[member.stage].values) {
          last[number] = wave;
          for (const size_t input : schedule_.values[number].inputs) last[input] = wave;
        }
      }
    }
    return last;
  }

  void lay_out_memory() {
    ArenaLayout layout;
    std::vector<std::pair<Value*, size_t>> places;
    const auto take_places = [&](const Schedule::Stage& stage) {
      for (const size_t number : stage.values)
        if (Value& value = schedule_.values[number]; needs_memory(value))
          places.emplace_back(&value, layout.take(bytes_of(value.node), !value.constant));
    };
    for (const Schedule::Stage& stage : schedule_.stages)
      if (stage.constant) take_places(stage);
    // Threads go through a wave each at its own pace, so memory is free again only after the wave that last used it.
    const std::vector<size_t> last_wave = last_waves();
    std::vector<std::vector<std::pair<Value*, size_t>>> dying(waves_.size());
    for (size_t wave = 0; wave < waves_.size(); ++wave) {
      const size_t known = places.size();
      for (const Wave::Member& member : waves_[wave].members) take_places(schedule_.stages[member.stage]);
      for (const auto& [value, place] : std::span(places).subspan(known))
        if (!value->kept) dying[last_wave[value - schedule_.values.data()]].emplace_back(value, place);
      for (const auto& [value, place] : dying[wave]) layout.release(place, bytes_of(value->node));
    }
    for (const Expr node : request_.outputs) {
      const Value& value = value_of(node);
      if (value.stage == Schedule::kNoStage && overwritten_.contains(value.storage) && !saved_.contains(value.storage))
        saved_[value.storage] = layout.take(bytes_of(node), false);
    }
    require_memory(layout.size(), "one step");
    plan_.arena_ = Buffer(layout.size());
    for (const auto& [value, place] : places) value->storage = plan_.arena_.data() + place;
  }

  static void add_check(CompiledWave& wave, const Value& value, int64_t rows) {
    Kernel kernel;
    kernel.loop.add_check({Place::Kind::tensor, static_cast<float*>(value.storage)});
    wave.add(std::move(kernel), {value.node.size(), kWidestVector, value.node.size() / 8, rows});
  }

  void compile(const Wave& wave) {
    CompiledWave& compiled = plan_.waves_.emplace_back(CompiledWave{wave.banded, wave.cycles});
    for (const Wave::Member& member : wave.members) {
      const Schedule::Stage& stage = schedule_.stages[member.stage];
      compiled.add(kernel_for(stage), member.cut);
      const Value& first = schedule_.values[stage.values[0]];
      if (!stage.elementwise && first.checked) add_check(compiled, first, member.cut.rows);
    }
  }

  Kernel kernel_for(const Schedule::Stage& stage) const {
    if (stage.elementwise) return loop_for(stage);
    const Value& value = schedule_.values[stage.values[0]];
    Kernel kernel{.op = value.node->op.get(), .result = value.storage, .nodes = {value.node}};
    for (const size_t input : value.inputs) kernel.inputs.push_back(schedule_.values[input].storage);
    return kernel;
  }

  // Where a loop finds `input` of `node`, broadcasting it first if need be.
  static Place stored_operand(FusedLoop& loop, Expr node, Expr input, float* data) {
    if (input.size() == node.size()) return {Place::Kind::tensor, data};
    if (input.size() == 1) return {Place::Kind::scalar, data};
    const Place place = loop.take_temporary();
    loop.add_walk(data, simplified({node.shape(), broadcast_strides(input.shape(), node.shape())}), place);
    return place;
  }

  Kernel loop_for(const Schedule::Stage& stage) const {
    Kernel kernel;
    FusedLoop& loop = kernel.loop;
    std::unordered_map<size_t, Place> temporaries;
    for (const size_t number : stage.values) {
      const Value& value = schedule_.values[number];
      std::vector<Place> operands;
      for (size_t i = 0; i < value.inputs.size(); ++i) {
        auto* data = static_cast<float*>(schedule_.values[value.inputs[i]].storage);
        operands.push_back(data ? stored_operand(loop, value.node, value.node->inputs[i], data)
                                : temporaries.at(value.inputs[i]));
      }
      for (size_t i = 0; i < value.inputs.size(); ++i) {
        const Value& input = schedule_.values[value.inputs[i]];
        if (input.storage != nullptr || input.last_reader == number) loop.release(operands[i]);
      }
      const Place out = value.storage ? Place{Place::Kind::tensor, static_cast<float*>(value.storage)}
                                      : temporaries[number] = loop.take_temporary();
      loop.add_map(*value.node->op->map(), operands, out);
      if (value.checked) loop.add_check(out);
      kernel.nodes.push_back(value.node);
    }
    return kernel;
  }

  void connect_ends() {
    std::unordered_set<const void*> copied;
    for (const Expr node : request_.outputs) {
      const Value& value = value_of(node);
      void* data = value.storage;
      if (value.stage == Schedule::kNoStage && saved_.contains(data)) {
        data = plan_.arena_.data() + saved_[data];
        if (copied.insert(data).second) plan_.before_.push_back({data, value.storage, bytes_of(node)});
      }
      plan_.outputs_.push_back({node.dtype(), node.shape(), data, node.size()});
    }
    for (const auto& [target, value] : request_.updates)
      if (value_of(target).storage != value_of(value).storage)
        plan_.after_.push_back({value_of(target).storage, value_of(value).storage, bytes_of(target)});
  }

  const PlanRequest& request_;
  Plan& plan_;
  Schedule schedule_;
  std::vector<Wave> waves_;
  std::unordered_set<const void*> overwritten_;
  std::unordered_map<const void*, size_t> saved_;  // The place in the arena for the old value of an updated output.
};

Plan::Plan(const PlanRequest& request) { const Builder builder(request, *this); }
Plan::Plan(Plan&& other) noexcept = default;
Plan& Plan::operator=(Plan&& other) noexcept = default;
Plan::~Plan() = default;

bool Plan::run(ThreadPool& pool) {
  const FlushSubnormals flush;
  bool finite = true;
  for (const Copy& copy : before_) std::memcpy(copy.to, copy.from, copy.bytes);
  for (const CompiledWave& wave : waves_) finite &= wave.run(pool);
  for (const Copy& copy : after_) std::memcpy(copy.to, copy.from, copy.bytes);
  return finite;
}

std::vector<Plan::KernelSummary> Plan::describe() const {
  std::vector<KernelSummary> summaries;
  for (size_t wave = 0; wave < waves_.size(); ++wave) {
    for (const Kernel& kernel : waves_[wave].kernels) {
      if (kernel.nodes.empty()) continue;
      KernelSummary& summary = summaries.emplace_back(KernelSummary{wave + 1, kernel.nodes.back(), {}});
      for (const Expr node : kernel.nodes) summary.operations.push_back(node->op->describe());
    }
  }
  return summaries;
}

Tensor evaluate(Expr a) {
  Plan plan({.outputs = {a}});
  ThreadPool alone(1);
  plan.run(alone);
  return Tensor(plan.outputs()[0]);
}

bool is_constant(Expr a) {
  const Schedule schedule({.outputs = {a}});
  return schedule.values[schedule.value_of(a)].constant;
}

}  // namespace tapdbg
