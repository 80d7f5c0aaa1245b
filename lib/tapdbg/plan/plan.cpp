#include "tapdbg/plan/plan.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "tapdbg/base/machine.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/kernels/flush_subnormals.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/fused_loop.h"
#include "tapdbg/plan/idioms.h"
#include "tapdbg/plan/kernel.h"
#include "tapdbg/plan/lookahead.h"
#include "tapdbg/plan/memory_layout.h"
#include "tapdbg/plan/schedule.h"
#include "tapdbg/plan/threading.h"

namespace tapdbg {

// The second half of compiling: gives each value its memory, and each stage its kernel.
class Plan::Builder {
 public:
  explicit Builder(Plan& plan) : request_(plan.request_), plan_(plan), schedule_(request_) {
    for (const Update& update : request_.updates) update_in_place_if_safe(update);
    lay_out_memory();
    const FlushSubnormals flush;
    plan.kernels_.clear();
    plan.kernels_.reserve(schedule_.stages.size());
    for (const Value& value : schedule_.values)
      if (value.constant || value.stage == Schedule::kNoStage) add_finite_check(value);
    std::vector<size_t> kernels_up_to;  // By stage. None for a constant one.
    for (const Schedule::Stage& stage : schedule_.stages) {
      const Value& first = schedule_.values[stage.values[0]];
      Kernel kernel = stage.elementwise ? loop_kernel(stage) : op_kernel(first);
      kernels_up_to.push_back(stage.constant ? 0 : plan.kernels_.size() + 1);
      if (stage.constant) {
        kernel.run(0, kernel.partition.pieces);
        continue;
      }
      plan.kernels_.push_back(std::move(kernel));
      if (!stage.elementwise) add_finite_check(first);
    }
    for (const Schedule::Sweep& sweep : schedule_.sweeps) bind_sweep(sweep, kernels_up_to);
    plan.parallel_ = plan_threading(plan.kernels_);
    assign_lookahead(schedule_, kernels_up_to, plan.kernels_);
    bind_outputs();
    bind_updates();
    bind_measurements(kernels_up_to);
    plan.workspace_ = request_.workspace->buffer.data();
  }

 private:
  using Value = Schedule::Value;
  using Place = FusedLoop::Place;

  Value& value_of(Expr node) { return schedule_.values[schedule_.value_of(node)]; }

  // Computes the new value straight into the target's memory, if nothing reads the old value afterwards.
  void update_in_place_if_safe(const Update& update) {
    const Value& old = value_of(update.target);
    Value& fresh = value_of(update.value);
    overwritten_.insert(old.storage);
    if (fresh.storage != nullptr || fresh.constant) return;
    const bool read_earlier_in_loop = old.last_stage == fresh.stage && schedule_.stages[fresh.stage].elementwise &&
                                      old.last_reader <= schedule_.value_of(update.value);
    if (old.last_stage < fresh.stage || read_earlier_in_loop) fresh.storage = old.storage;
  }

  void lay_out_memory() {
    MemoryLayout layout(schedule_);
    for (const Expr node : request_.outputs) {
      const Value& value = value_of(node);
      if (value.stage == Schedule::kNoStage && overwritten_.contains(value.storage) && !saved_.contains(value.storage))
        saved_[value.storage] = layout.keep(bytes_of(node));
    }
    Workspace& workspace = *request_.workspace;
    const bool is_first = plan_.workspace_ == nullptr;  // The outputs never move.
    const bool grows = layout.workspace_size() > workspace.size;
    if (grows) workspace = {};
    require_memory((is_first ? layout.kept_size() : 0) + (grows ? layout.workspace_size() : 0), "one step");
    if (grows) workspace = {Buffer(layout.workspace_size()), layout.workspace_size()};
    if (is_first) plan_.kept_ = Buffer(layout.kept_size());
    plan_.workspace_size_ = layout.workspace_size();
    layout.assign(schedule_, plan_.kept_.data(), workspace.buffer.data());
  }

  static Place stored_place(const Value& value) {
    return {Place::Kind::tensor, static_cast<float*>(value.storage), 0, value.local_row_bytes / int32_t{sizeof(float)}};
  }

  void add_finite_check(const Value& value) {
    if (!value.checked) return;
    FusedLoop loop(value.node.size());
    loop.add_check(stored_place(value));
    plan_.kernels_.push_back({.loop = std::move(loop)});
  }

  Kernel op_kernel(const Value& value) const {
    Kernel kernel{.op = value.node->op.get(), .result = value.storage, .nodes = {value.node}};
    for (const size_t input : value.inputs) kernel.inputs.push_back(schedule_.values[input].storage);
    if (schedule_.stages[value.stage].sweep == Schedule::kNoSweep) return kernel;
    for (const size_t input : value.inputs) kernel.local_row_bytes.push_back(schedule_.values[input].local_row_bytes);
    kernel.local_row_bytes.push_back(value.local_row_bytes);
    return kernel;
  }

  // Where a loop finds `input` of `node`, broadcasting it first if need be.
  static Place broadcast(FusedLoop& loop, const Place& stored, Expr input, Expr node) {
    if (input.size() == node.size()) return stored;
    if (input.size() == 1) return {Place::Kind::scalar, stored.data};
    return loop.add_broadcast(stored, coalesced({node.shape(), broadcast_strides(input.shape(), node.shape())}));
  }

  Kernel loop_kernel(const Schedule::Stage& stage) const {
    FusedLoop loop(schedule_.values[stage.values[0]].node.size());
    std::unordered_map<size_t, Place> temporaries;
    const auto place_of = [&](size_t number) {
      if (schedule_.values[number].storage != nullptr) return stored_place(schedule_.values[number]);
      return temporaries.contains(number) ? temporaries[number] : temporaries[number] = loop.take_temporary();
    };
    // Returns how many of the values the step computes.
    const auto add_step = [&](std::span<const size_t> numbers) -> size_t {
      if (const std::optional<AdamStep> adam = match_adam_step(schedule_, numbers)) {
        loop.add_adam(adam->operands, place_of(adam->gradient), place_of(adam->update));
        return adam->length;
      }
      if (const std::optional<BiasStep> bias = match_bias_step(schedule_, numbers)) {
        loop.add_bias(bias->bias, place_of(bias->input), place_of(numbers[bias->length - 1]));
        return bias->length;
      }
      const Value& value = schedule_.values[numbers[0]];
      std::vector<Place> operands;
      operands.reserve(value.inputs.size());
      for (size_t i = 0; i < value.inputs.size(); ++i)
        operands.push_back(broadcast(loop, place_of(value.inputs[i]), value.node->inputs[i], value.node));
      // A broadcast that stays in the loop is made already.
      if (value.node->op->map() == Map::copy && value.storage == nullptr && value.node->inputs[0].size() > 1 &&
          value.node->inputs[0].size() < value.node.size()) {
        temporaries[numbers[0]] = operands[0];
        return 1;
      }
      for (size_t i = 0; i < value.inputs.size(); ++i) {
        const Value& input = schedule_.values[value.inputs[i]];
        if (input.storage != nullptr || input.last_reader == numbers[0]) loop.release(operands[i]);
      }
      loop.add_map(*value.node->op->map(), operands, place_of(numbers[0]));
      return 1;
    };
    for (size_t done = 0; done < stage.values.size();) {
      done += add_step(std::span(stage.values).subspan(done));
      const size_t result = stage.values[done - 1];
      if (schedule_.values[result].checked) loop.add_check(place_of(result));
    }
    Kernel kernel{.loop = std::move(loop)};
    for (const size_t number : stage.values) {
      const Value& value = schedule_.values[number];
      kernel.nodes.push_back(value.node);
      if (value.storage != nullptr) kernel.stored.emplace_back(static_cast<float*>(value.storage), value.node.size());
    }
    return kernel;
  }

  // What it makes is whole only at its end.
  void bind_sweep(const Schedule::Sweep& sweep, std::vector<size_t>& kernels_up_to) {
    const size_t first = kernels_up_to[sweep.first] - 1;
    const size_t last = kernels_up_to[sweep.last - 1];
    plan_.kernels_[first].sweep = {last - first, sweep.rows, sweep.rows_at_once};
    assign_lookahead(schedule_, sweep, std::span(plan_.kernels_).first(last).subspan(first));
    for (size_t i = first; i < last; ++i) plan_.kernels_[i].partition.prefetches = false;
    std::ranges::fill(std::span(kernels_up_to).first(sweep.last).subspan(sweep.first), last);
  }

  // They are in no workspace, so once is enough.
  void bind_outputs() {
    if (!plan_.outputs_.empty()) return;
    std::unordered_set<const void*> copied;
    for (const Expr node : request_.outputs) {
      const Value& value = value_of(node);
      void* data = value.storage;
      if (value.stage == Schedule::kNoStage && saved_.contains(data)) {
        data = plan_.kept_.data() + saved_[data];
        if (copied.insert(data).second) plan_.before_.push_back({data, value.storage, bytes_of(node)});
      }
      plan_.outputs_.push_back({node.dtype(), node.shape(), data, node.size()});
    }
  }

  void bind_updates() {
    plan_.after_.clear();
    for (const auto& [target, value] : request_.updates)
      if (value_of(target).storage != value_of(value).storage)
        plan_.after_.push_back({value_of(target).storage, value_of(value).storage, bytes_of(target)});
  }

  void bind_measurements(std::span<const size_t> kernels_up_to) {
    plan_.pauses_.clear();
    for (const Measurement& measurement : request_.measured) {
      const Expr node = measurement.value;
      const Value& value = value_of(node);
      plan_.pauses_.push_back({value.stage == Schedule::kNoStage ? 0 : kernels_up_to[value.stage],
                               plan_.pauses_.size(),
                               {node.dtype(), node.shape(), value.storage, node.size()}});
    }
    std::ranges::sort(plan_.pauses_, {}, &Pause::kernels_before);
  }

  const PlanRequest& request_;
  Plan& plan_;
  Schedule schedule_;
  std::unordered_set<const void*> overwritten_;
  // The place among the kept values for the old value of an updated output.
  std::unordered_map<const void*, size_t> saved_;
};

Plan::Plan(PlanRequest request) : request_(std::move(request)) { const Builder builder(*this); }
Plan::Plan(Plan&& other) noexcept = default;
Plan& Plan::operator=(Plan&& other) noexcept = default;
Plan::~Plan() = default;

bool Plan::run(ThreadPool& pool) {
  if (workspace_ != request_.workspace->buffer.data() || workspace_size_ > request_.workspace->size)
    const Builder again(*this);
  const FlushSubnormals flush;
  for (const Copy& copy : before_) std::memcpy(copy.to, copy.from, copy.bytes);
  bool finite = true;
  size_t done = 0;
  for (const auto& [kernels_before, measurement, values] : pauses_) {
    finite &= run_kernels(std::span(kernels_).first(kernels_before).subspan(done), pool);
    done = kernels_before;
    request_.measured[measurement].take(values);
  }
  finite &= run_kernels(std::span(kernels_).subspan(done), pool);
  for (const Copy& copy : after_) std::memcpy(copy.to, copy.from, copy.bytes);
  return finite;
}

std::vector<Plan::KernelSummary> Plan::describe() const {
  std::vector<KernelSummary> summaries;
  for (const Kernel& kernel : kernels_) {
    if (kernel.nodes.empty()) continue;
    KernelSummary& summary = summaries.emplace_back(KernelSummary{kernel.nodes.back(), {}, kernel.is_parallel()});
    for (const Expr node : kernel.nodes) summary.operations.push_back(node->op->describe());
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
  std::unordered_set<size_t> seen;
  // Breadth first, since a value of a deep network mostly has a weight or an input a few nodes away.
  std::vector<Expr> pending{a};
  for (size_t done = 0; done < pending.size(); ++done) {
    const Expr node = pending[done];
    if (!node->op->is_constant()) return false;
    for (const Expr input : node->inputs)
      if (seen.insert(input->id).second) pending.push_back(input);
  }
  return true;
}

}  // namespace tapdbg
