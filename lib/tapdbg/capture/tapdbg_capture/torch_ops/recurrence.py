"""The fused kernels of recurrent layers, unrolled. PyTorch composes the other cases from plain operations."""

from __future__ import annotations

from collections.abc import Sequence

from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation
from .notation import only

State = list[str]  # The hidden state, and then an LSTM's cell.
_RELU, _TANH, _LSTM, _GRU = range(4)


def _gates(call: Call, sums: str, count: int, units: int) -> list[str]:
    whole = call.let(sums)
    return [f"{whole}[:, {index * units}:{(index + 1) * units}]" for index in range(count)]


def _biased(x: Expression, bias: Value | None) -> str:
    return str(x) if bias is None else f"{x} + {bias}"


def _step(call: Call, mode: int, inputs: str, recurrent: str, state: State, units: int) -> State:
    """Takes the products of the input and of the hidden state with their weights."""
    if mode == _LSTM:
        admit, forget, candidate, emit = _gates(call, f"{recurrent} + {inputs}", 4, units)
        cell = call.let(f"sigmoid({forget}) * {state[1]} + sigmoid({admit}) * tanh({candidate})")
        return [str(call.let(f"sigmoid({emit}) * tanh({cell})")), str(cell)]
    if mode == _GRU:
        new, old = _gates(call, inputs, 3, units), _gates(call, recurrent, 3, units)
        wanted = call.let(f"tanh({new[2]} + sigmoid({new[0]} + {old[0]}) * {old[2]})")
        return [str(call.let(f"{wanted} + sigmoid({new[1]} + {old[1]}) * ({state[0]} - {wanted})"))]
    return [str(call.let(f"{'relu' if mode == _RELU else 'tanh'}({inputs} + {recurrent})"))]


def _direction(
    call: Call, mode: int, x: Expression, times: Sequence[int], weights: Sequence[Value], state: State
) -> tuple[str, State]:
    """The outputs and the last state of one layer. Time is the first axis, and the biases may be left out."""
    input_bias, hidden_bias = weights[2:] or (None, None)
    if hidden_bias is not None and mode != _GRU:  # Both are added once, for all time steps.
        input_bias, hidden_bias = call.let(f"{input_bias} + {hidden_bias}"), None
    inputs = call.let(_biased(f"{x} @ transpose({weights[0]})", input_bias))
    kernel, outputs = call.let(f"{weights[1]}.T"), {}
    for time in times:
        recurrent = _biased(f"{state[0]} @ {kernel}", hidden_bias)
        state = _step(call, mode, f"{inputs}[{time}]", recurrent, state, weights[1].shape[1])
        outputs[time] = state[0]
    return f"stack([{', '.join(outputs[time] for time in sorted(times))}])", state


def mkldnn_rnn_layer(
    call: Call,
    x: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value,
    hidden_bias: Value,
    hidden: Value,
    cell: Value,
    reverse: bool,
    batch_sizes: Sequence[int],
    mode: int,
    units: int,
    layers: int,
    has_biases: bool,
    *ignored: bool,
) -> list[Expression | None]:
    if mode != _LSTM or batch_sizes:
        raise Refusal("a fused recurrent layer that is not a plain LSTM")
    weights = [input_weight, hidden_weight, input_bias, hidden_bias][: 4 if has_biases else 2]
    times = sorted(range(x.shape[0]), reverse=reverse)
    outputs, state = _direction(call, mode, x, times, weights, [str(hidden), str(cell)])
    return only(call, outputs, *state)


def cudnn_rnn(
    call: Call,
    x: Value,
    weights: Sequence[Value],
    weights_of_each: int,
    flat_weights: Value | None,
    hidden: Value,
    cell: Value | None,
    mode: int,
    units: int,
    projection: int,
    layers: int,
    batch_first: bool,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_sizes: Sequence[int],
    dropout_state: Value | None,
) -> list[Expression | None]:
    if projection or batch_sizes or dropout and training and layers > 1:
        raise Refusal("cuDNN's recurrent layer with dropout, proj_size or packed input (turn torch.backends.cudnn off)")
    text, times = f"swapaxes({x}, 0, 1)" if batch_first else str(x), range(x.shape[batch_first])
    states: list[State] = []
    for _ in range(layers):
        inputs, outputs = call.let(text), []
        for order in [times, times[::-1]][: 1 + bidirectional]:
            index = len(states)
            own = weights[index * weights_of_each : (index + 1) * weights_of_each]
            first = [f"{part}[{index}]" for part in (hidden, cell) if part is not None]
            output, last = _direction(call, mode, inputs, order, own, first)
            outputs.append(output)
            states.append(last)
        text = f"concatenate([{', '.join(outputs)}], axis=-1)" if bidirectional else outputs[0]
    stacks = (f"stack([{', '.join(parts)}])" for parts in zip(*states))
    return only(call, f"swapaxes({text}, 0, 1)" if batch_first else text, *stacks)


def fused_cell(mode: int) -> Translation:
    """`state` is an LSTM's cell, or a GRU's hidden state."""

    def translate(
        call: Call,
        inputs: Value,
        recurrent: Value,
        state: Value,
        input_bias: Value | None = None,
        hidden_bias: Value | None = None,
    ) -> list[Expression | None]:
        sums = _biased(inputs, input_bias), _biased(recurrent, hidden_bias)
        return only(call, *_step(call, mode, *sums, [str(state)] * 2, state.shape[1]))

    return translate


def pack_padded_sequence(call: Call, x: Value, lengths: Value, batch_first: bool) -> list[Expression | None]:
    """A step with other lengths has other shapes."""
    steps = call.results[1].tensor.tolist()
    rows = (f"{x}[:{count}, {time}]" if batch_first else f"{x}[{time}, :{count}]" for time, count in enumerate(steps))
    return [f"concatenate([{', '.join(rows)}])", literal(steps)]


TABLE: dict[str, Translation] = {
    "_cudnn_rnn": cudnn_rnn,
    "_pack_padded_sequence": pack_padded_sequence,
    "_thnn_fused_gru_cell": fused_cell(_GRU),
    "_thnn_fused_lstm_cell": fused_cell(_LSTM),
    "mkldnn_rnn_layer": mkldnn_rnn_layer,
}
