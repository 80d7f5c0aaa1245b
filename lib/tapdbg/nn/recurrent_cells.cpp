#include "tapdbg/nn/recurrent_cells.h"

#include <algorithm>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/graph/time_steps.h"
#include "tapdbg/nn/noise_layers.h"

namespace tapdbg {
namespace {

// Equal parts of the last axis.
std::vector<Expr> split_gates(Expr a, size_t gates) {
  if (gates == 1) return {a};
  return split(a, std::vector<int64_t>(gates, a.shape().back() / static_cast<int64_t>(gates)), -1);
}

// Multiplies by a kernel, after dropout. There may be no mask, one, or one for each gate's columns of the kernel.
class GateProduct {
 public:
  GateProduct(Expr kernel, std::vector<Expr> masks, double rate)
      : kernels_(split_gates(kernel, std::max<size_t>(1, masks.size()))), masks_(std::move(masks)), rate_(rate) {
    for (Expr& part : kernels_) part = reused_matrix(part);
  }

  Expr operator()(const LayerCall& call, Expr a) const {
    std::vector<Expr> products;
    products.reserve(kernels_.size());
    for (size_t i = 0; i < kernels_.size(); ++i)
      products.push_back(matmul(masks_.empty() ? a : dropped_out(call, a, masks_[i], rate_), kernels_[i]));
    return products.size() == 1 ? products[0] : concatenate(products, -1);
  }

 private:
  std::vector<Expr> kernels_;
  std::vector<Expr> masks_;
  double rate_;
};

// The options that all cells have. A kernel has `units` columns for each gate.
struct CellOptions {
  CellOptions(Options& options, int64_t gate_count)
      : gates(gate_count),
        units(options.integer("units", std::nullopt, 1, kMaxElements)),
        activation(activations().read(options, "activation", "tanh")),
        use_bias(options.flag("use_bias", true)),
        kernel(options, "kernel", "glorot_uniform"),
        recurrent_kernel(options, "recurrent", "orthogonal"),
        bias(options, "bias", "zeros"),
        dropout(read_dropout_rate(options, "dropout", 0)),
        recurrent_dropout(options.number("recurrent_dropout", 0, kZeroToBelowOne)) {
    recurrent_kernel.name = "recurrent_kernel";
  }

  // A sequence keeps its masks for all of its steps. As in Keras, each gate has its own if there is recurrent dropout.
  std::vector<Expr> masks(LayerCall& call, const std::string& name, double rate, int64_t batch, int64_t width) const {
    if (rate == 0) return {};
    const bool by_gate = recurrent_dropout > 0 && gates > 1;
    const Shape shape = by_gate ? Shape{batch, gates, width} : Shape{batch, width};
    const Expr mask = dropout_mask(call, name, rate, shape, shape);
    if (!call.training()) return {};
    return by_gate ? unstack(mask, 1) : std::vector{mask};
  }

  int64_t gates;
  int64_t units;
  Activation activation;
  bool use_bias;
  WeightOptions kernel;
  WeightOptions recurrent_kernel;
  WeightOptions bias;
  double dropout;
  double recurrent_dropout;
};

// What every cell does before its first step.
struct CellStart {
  CellStart(LayerCall& call, const CellOptions& cell, Expr sequences, bool two_biases = false) {
    const int64_t batch = sequences.shape()[1];
    const int64_t features = sequences.shape()[2];
    const int64_t width = cell.gates * cell.units;
    const Expr kernel = call.weight(cell.kernel, {features, width});
    recurrent_kernel = call.weight(cell.recurrent_kernel, {cell.units, width});
    const GateProduct product(kernel, cell.masks(call, "mask", cell.dropout, batch, features), cell.dropout);
    recurrent_masks = cell.masks(call, "recurrent_mask", cell.recurrent_dropout, batch, cell.units);
    Expr projected = product(call, sequences);
    projected->sums_by_axis = true;
    if (cell.use_bias && two_biases) {
      const std::vector<Expr> biases = unstack(call.weight(cell.bias, {2, width}), 0);
      projected = projected + biases[0];
      recurrent_bias = biases[1];
    } else if (cell.use_bias) {
      projected = projected + call.weight(cell.bias, {width});
    }
    inputs = Entries(projected);
  }

  Entries inputs;  // What the input and the bias add to the gates, at each time step.
  Expr recurrent_kernel;
  Expr recurrent_bias;
  std::vector<Expr> recurrent_masks;
};

Expr activated_gate(const Activation& activation, Expr before) {
  const OriginScope origin(before.graph(), activation.type);
  return activation.apply(before);
}

// The forget gate starts open.
Initializer with_unit_forget_bias(const Initializer& initializer) {
  return [initializer](const Shape& shape, uint64_t seed, const std::string& name) {
    Tensor bias = initializer(shape, seed, name);
    std::ranges::fill(bias.floats().subspan(shape[0] / 4, shape[0] / 4), 1.0F);
    return bias;
  };
}

// The reset gate comes after the product with the recurrent kernel.
CellFunction start_gru_reset_after(LayerCall& call, const CellOptions& cell, const Activation& gate, Expr sequences) {
  const CellStart start(call, cell, sequences, true);
  const GateProduct recurrent(start.recurrent_kernel, start.recurrent_masks, cell.recurrent_dropout);
  return [=, &call](int64_t time, const std::vector<Expr>& states) {
    const Expr product = recurrent(call, states[0]);
    const std::vector<Expr> past = split_gates(start.recurrent_bias ? product + start.recurrent_bias : product, 3);
    const std::vector<Expr> now = split_gates(start.inputs.take(time), 3);
    const Expr update = activated_gate(gate, now[0] + past[0]);
    const Expr reset = activated_gate(gate, now[1] + past[1]);
    const Expr candidate = activated_gate(cell.activation, now[2] + reset * past[2]);
    const Expr kept = update * states[0];
    return CellStep{{kept + (1 - update) * candidate},
                    {{"update_gate", update}, {"reset_gate", reset}, {"candidate", candidate}}};
  };
}

CellFunction start_gru_reset_before(LayerCall& call, const CellOptions& cell, const Activation& gate, Expr sequences) {
  const CellStart start(call, cell, sequences);
  const std::vector<Expr> kernels = split(start.recurrent_kernel, Shape{2 * cell.units, cell.units}, 1);
  const std::vector<Expr>& masks = start.recurrent_masks;
  const auto last_mask = masks.end() - (masks.empty() ? 0 : 1);
  const GateProduct to_gates(kernels[0], {masks.begin(), last_mask}, cell.recurrent_dropout);
  const GateProduct to_candidate(kernels[1], {last_mask, masks.end()}, cell.recurrent_dropout);
  return [=, &call](int64_t time, const std::vector<Expr>& states) {
    const std::vector<Expr> past = split_gates(to_gates(call, states[0]), 2);
    const std::vector<Expr> now = split_gates(start.inputs.take(time), 3);
    const Expr update = activated_gate(gate, now[0] + past[0]);
    const Expr reset = activated_gate(gate, now[1] + past[1]);
    const Expr candidate = activated_gate(cell.activation, now[2] + to_candidate(call, reset * states[0]));
    const Expr kept = update * states[0];
    return CellStep{{kept + (1 - update) * candidate},
                    {{"update_gate", update}, {"reset_gate", reset}, {"candidate", candidate}}};
  };
}

}  // namespace

RecurrentCell read_simple_cell(Options& options) {
  const CellOptions cell(options, 1);
  return {cell.units, {"h"}, [=](LayerCall& call, Expr sequences) -> CellFunction {
            const CellStart start(call, cell, sequences);
            const GateProduct recurrent(start.recurrent_kernel, start.recurrent_masks, cell.recurrent_dropout);
            return [=, &call](int64_t time, const std::vector<Expr>& states) {
              const Expr past = recurrent(call, states[0]);
              const Expr before = start.inputs.take(time) + past;
              return CellStep{{activated_gate(cell.activation, before)}, {{"pre", before}}};
            };
          }};
}

RecurrentCell read_lstm_cell(Options& options) {
  CellOptions cell(options, 4);
  const Activation gate = activations().read(options, "recurrent_activation", "sigmoid");
  if (options.flag("unit_forget_bias", true)) cell.bias.initializer = with_unit_forget_bias(cell.bias.initializer);
  return {cell.units, {"h", "c"}, [=](LayerCall& call, Expr sequences) -> CellFunction {
            const CellStart start(call, cell, sequences);
            const GateProduct recurrent(start.recurrent_kernel, start.recurrent_masks, cell.recurrent_dropout);
            return [=, &call](int64_t time, const std::vector<Expr>& states) {
              const Expr past = recurrent(call, states[0]);
              const std::vector<Expr> before = split_gates(start.inputs.take(time) + past, 4);
              const Expr in = activated_gate(gate, before[0]);
              const Expr forget = activated_gate(gate, before[1]);
              const Expr candidate = activated_gate(cell.activation, before[2]);
              const Expr out = activated_gate(gate, before[3]);
              const Expr kept = forget * states[1];
              const Expr carry = kept + in * candidate;
              return CellStep{
                  {out * activated_gate(cell.activation, carry), carry},
                  {{"input_gate", in}, {"forget_gate", forget}, {"candidate", candidate}, {"output_gate", out}}};
            };
          }};
}

RecurrentCell read_gru_cell(Options& options) {
  const CellOptions cell(options, 3);
  const Activation gate = activations().read(options, "recurrent_activation", "sigmoid");
  const auto start = options.flag("reset_after", true) ? start_gru_reset_after : start_gru_reset_before;
  return {cell.units, {"h"}, [=](LayerCall& call, Expr sequences) { return start(call, cell, gate, sequences); }};
}

}  // namespace tapdbg
