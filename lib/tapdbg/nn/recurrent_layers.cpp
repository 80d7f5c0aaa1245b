#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/graph/time_steps.h"
#include "tapdbg/nn/recurrent_cells.h"

namespace tapdbg {
namespace {

// The states to start from: `initial_state`, or the inputs after the first. There are `count` of them, or none.
std::vector<Masked> given_states(LayerCall& call, const std::vector<Expression>& initial_state, size_t count) {
  const std::vector<Masked>& inputs = call.counted_inputs(1, initial_state.empty() ? 1 + count : 1);
  std::vector<Masked> states(inputs.begin() + 1, inputs.end());
  for (const Expression& expression : initial_state) states.emplace_back(to_float(call.evaluate(expression).value));
  if (!states.empty() && states.size() != count)
    throw InputError("has {}, but is given {} to start from", counted(static_cast<int64_t>(count), "state"),
                     states.size());
  return states;
}

// A cell, unrolled over the time steps, so that each of them can be watched and blamed.
struct Recurrence {
  Recurrence(RecurrentCell kind, Options& options)
      : cell(std::move(kind)),
        return_sequences(options.flag("return_sequences", false)),
        return_state(options.flag("return_state", false)),
        go_backwards(options.flag("go_backwards", false)),
        stateful(options.flag("stateful", false)),
        zero_output_for_mask(options.flag("zero_output_for_mask", false)),
        initial_state(read_expressions(options, "initial_state")) {
    options.flag("unroll", false);  // Accepted for Keras's sake.
  }

  Masked operator()(LayerCall& call) const {
    const std::vector<Masked> given = given_states(call, initial_state, cell.states.size());
    const auto [x, mask] = call.inputs()[0];
    if (x.rank() != 3 || x.shape()[1] == 0)
      throw InputError("needs an input of the shape [batch, time, features], not {}{}", to_string(x.shape()),
                       x.rank() == 2 ? R"(; a recurrent layer before it needs "return_sequences": true)" : "");
    const Shape shape{x.shape()[0], cell.units};
    std::vector<Expr> states;
    for (size_t i = 0; i < cell.states.size(); ++i) {
      if (!given.empty() && given[i].value.shape() != shape)
        throw InputError("initial_state has the shape {}, but the state {} needs {}", to_string(given[i].value.shape()),
                         cell.states[i], to_string(shape));
      const Expr own = stateful ? call.carried_state("carried_" + cell.states[i], shape) : full(x.graph(), shape, 0);
      states.push_back(given.empty() ? own : given[i].value);
    }

    std::vector<CellStep> steps(x.shape()[1]);
    std::vector<Expr> outputs = unroll(call, states, steps);
    expose_steps(call, steps);
    for (size_t i = 0; i < states.size(); ++i) {
      if (stateful) call.carry_state("carried_" + cell.states[i], states[i]);
      const std::string name = "state_" + cell.states[i];
      const Expr last = without_logits(states[i]);
      return_state ? call.output(name, last) : call.expose(name, last);
    }
    if (!return_sequences) return without_logits(outputs.back());
    if (reverses_output) std::ranges::reverse(outputs);
    return {stack(outputs, 1), mask};
  }

  // Returns the outputs in the order of their making. `steps` is in the order of the input, and `states` ends as the
  // last.
  std::vector<Expr> unroll(LayerCall& call, std::vector<Expr>& states, std::vector<CellStep>& steps) const {
    const auto [x, mask] = call.inputs()[0];
    if (mask && mask.rank() > 2 && mask.shape().back() != 1)
      throw InputError("the mask has the shape {}, but needs one value for each time step of {}",
                       to_string(mask.shape()), to_string(x.shape()));
    const std::vector<Expr> counts =
        mask ? unstack(broadcast_to(spread_mask(mask, x), {x.shape()[0], x.shape()[1], 1}), 1) : std::vector<Expr>();
    const CellFunction step_at = cell.start(call, swapaxes(x, 0, 1));
    const Expr zero = constant(x.graph(), 0);
    std::vector<Expr> outputs;
    for (size_t done = 0; done < steps.size(); ++done) {
      const size_t time = go_backwards ? steps.size() - 1 - done : done;
      CellStep& step = steps[time] = step_at(static_cast<int64_t>(time), states);
      // A masked step keeps the states, and repeats the output before it.
      for (size_t i = 0; mask && i < states.size(); ++i)
        step.states[i] = where(counts[time], step.states[i], states[i]);
      const Expr repeated = zero_output_for_mask || outputs.empty() ? zero : outputs.back();
      outputs.push_back(mask ? where(counts[time], step.states[0], repeated) : step.states[0]);
      states = step.states;
    }
    return outputs;
  }

  void expose_steps(LayerCall& call, const std::vector<CellStep>& steps) const {
    const auto expose = [&](const std::string& name, const auto& value_in) {
      std::vector<Expr> values(steps.size());
      std::ranges::transform(steps, values.begin(), value_in);
      if (steps_of(call.expose(name, time_series(values))).empty())
        throw InputError("its {} only shows the steps of its loop, and cannot be given a value", name);
    };
    for (size_t i = 0; i < steps[0].gates.size(); ++i)
      expose(steps[0].gates[i].first, [i](const CellStep& step) { return step.gates[i].second; });
    for (size_t i = 0; i < cell.states.size(); ++i)
      expose(cell.states[i], [i](const CellStep& step) { return step.states[i]; });
  }

  RecurrentCell cell;
  bool return_sequences;
  bool return_state;
  bool go_backwards;
  bool stateful;
  bool zero_output_for_mask;
  bool reverses_output = false;  // The backward half of a bidirectional layer does.
  std::vector<Expression> initial_state;
};

template <RecurrentCell (*kReadCell)(Options&)>
LayerFunction read_recurrent(Options& options) {
  return Recurrence(kReadCell(options), options);
}

// One direction of a bidirectional layer.
Recurrence& recurrence_of(Layer& layer) {
  auto* recurrence = layer.apply.target<Recurrence>();
  if (recurrence == nullptr)
    throw InputError("{}: found a {} layer, expected simple_rnn, lstm or gru", layer.key, layer.type);
  if (!recurrence->initial_state.empty() || !layer.inputs.empty())
    throw InputError("{}: `input` and `initial_state` belong to the bidirectional layer around it", layer.key);
  recurrence->zero_output_for_mask = recurrence->return_sequences;
  return *recurrence;
}

Expr merged_directions(const std::string& mode, Expr forward, Expr backward) {
  if (mode == "concat") return concatenate({forward, backward}, -1);
  if (forward.shape() != backward.shape())
    throw InputError("merge_mode {} needs outputs of one shape, not {} and {}", mode, to_string(forward.shape()),
                     to_string(backward.shape()));
  if (mode == "mul") return forward * backward;
  return mode == "sum" ? forward + backward : (forward + backward) / 2;
}

LayerFunction read_bidirectional(Options& options) {
  Layer forward = read_layer(options.required("layer", inner_layer_schema(), R"({"type":"lstm","units":32})"));
  const std::optional<Setting> other = options.optional("backward_layer", inner_layer_schema());
  Layer backward = other ? read_layer(*other) : forward;
  const std::string mode = options.optional_choice("merge_mode", {"concat", "sum", "mul", "ave"}).value_or("concat");
  const bool merges = !options.is_null("merge_mode");
  const std::vector<Expression> initial_state = read_expressions(options, "initial_state");

  const Recurrence& first = recurrence_of(forward);
  Recurrence& second = recurrence_of(backward);
  if (!other) second.go_backwards = !first.go_backwards;
  second.reverses_output = true;
  if (first.go_backwards == second.go_backwards)
    throw InputError("{}: goes the same way as `layer`; give it \"go_backwards\": {}", backward.key,
                     !first.go_backwards);
  if (first.return_sequences != second.return_sequences || first.return_state != second.return_state ||
      first.stateful != second.stateful)
    throw InputError("{}: must agree with `layer` in return_sequences, return_state and stateful", backward.key);

  const size_t forward_count = first.cell.states.size();
  const size_t count = forward_count + second.cell.states.size();
  return [=](LayerCall& call) {
    std::vector<Masked> to_forward = given_states(call, initial_state, count);
    std::vector<Masked> to_backward{call.inputs()[0]};
    if (!to_forward.empty()) {
      to_backward.insert(to_backward.end(), to_forward.begin() + forward_count, to_forward.end());
      to_forward.resize(forward_count);
    }
    to_forward.insert(to_forward.begin(), call.inputs()[0]);
    const Masked one_way = call.call_part("forward", forward, to_forward, 1);
    const Masked other_way = call.call_part("backward", backward, to_backward, 1);
    return merges ? Masked(merged_directions(mode, one_way.value, other_way.value), one_way.mask) : one_way;
  };
}

}  // namespace

LayerKinds recurrent_layers() {
  return {
      {{"simple_rnn"}, any_layer<read_recurrent<read_simple_cell>>},
      {{"lstm"}, any_layer<read_recurrent<read_lstm_cell>>},
      {{"gru"}, any_layer<read_recurrent<read_gru_cell>>},
      {{"bidirectional"}, any_layer<read_bidirectional>},
  };
}

}  // namespace tapdbg
