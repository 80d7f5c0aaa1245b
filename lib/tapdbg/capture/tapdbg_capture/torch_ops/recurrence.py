"""The fused kernels of recurrent layers, unrolled. PyTorch composes the other kinds from plain operations."""

from __future__ import annotations

from collections.abc import Sequence

from ..values import Refusal, Value
from .call import Call, Expression, Translation
from .notation import only

_LSTM = 2


def _gates(x: Value, count: int, units: int) -> list[str]:
    return [f"{x}[:, {index * units}:{(index + 1) * units}]" for index in range(count)]


def _lstm_step(call: Call, sums: str, cell: Expression, units: int) -> tuple[Value, Value]:
    admit, forget, candidate, emit = _gates(call.let(sums), 4, units)
    new_cell = call.let(f"sigmoid({forget}) * {cell} + sigmoid({admit}) * tanh({candidate})")
    return call.let(f"sigmoid({emit}) * tanh({new_cell})"), new_cell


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
    """One direction of one layer, with time as the first axis."""
    if mode != _LSTM or batch_sizes:
        raise Refusal("a fused recurrent layer that is not a plain LSTM")
    inputs = call.let(f"{x} @ transpose({input_weight}){f' + ({input_bias} + {hidden_bias})' if has_biases else ''}")
    kernel, outputs = call.let(f"transpose({hidden_weight})"), {}
    for time in sorted(range(x.shape[0]), reverse=reverse):
        hidden, cell = _lstm_step(call, f"{inputs}[{time}] + {hidden} @ {kernel}", cell, units)
        outputs[time] = hidden
    return only(call, f"stack({[outputs[time] for time in sorted(outputs)]})", str(hidden), str(cell))


def lstm_cell(
    call: Call, inputs: Value, recurrent: Value, cell: Value, *biases: Value | None
) -> list[Expression | None]:
    sums = " + ".join(str(term) for term in (inputs, recurrent, *biases) if term is not None)
    return only(call, *map(str, _lstm_step(call, sums, cell, cell.shape[1])))


def gru_cell(
    call: Call,
    inputs: Value,
    recurrent: Value,
    hidden: Value,
    input_bias: Value | None = None,
    hidden_bias: Value | None = None,
) -> list[Expression | None]:
    ours, theirs = (
        _gates(x if bias is None else call.let(f"{x} + {bias}"), 3, hidden.shape[1])
        for x, bias in ((inputs, input_bias), (recurrent, hidden_bias))
    )
    candidate = call.let(f"tanh({ours[2]} + sigmoid({ours[0]} + {theirs[0]}) * {theirs[2]})")
    return only(call, f"{candidate} + sigmoid({ours[1]} + {theirs[1]}) * ({hidden} - {candidate})")


TABLE: dict[str, Translation] = {
    "_thnn_fused_gru_cell": gru_cell,
    "_thnn_fused_lstm_cell": lstm_cell,
    "mkldnn_rnn_layer": mkldnn_rnn_layer,
}
