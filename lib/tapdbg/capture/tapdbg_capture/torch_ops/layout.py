"""Making tensors, and rearranging them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation
from .notation import Dims, Operand, at, axes_of, axis_of, formula, padded

_TO_THE_END = 2**31  # PyTorch writes an open end as a huge number.


def full(call: Call, fill: Operand) -> str:
    """It mentions no tensor whose shape it takes, since that one may never have been filled."""
    if not isinstance(fill, Value) and call.dtype != "float":
        fill = bool(fill) if call.dtype == "bool" else int(fill)
    return f"full({literal(call.shape)}, {literal(fill)})" if call.shape else literal(fill)


def zeros(call: Call, *ignored: object) -> str:
    return f"zeros({literal(call.shape)})" if call.shape else "0"


def ones(call: Call, *ignored: object) -> str:
    return f"ones({literal(call.shape)})" if call.shape else "1"


def arange(call: Call, *bounds: float) -> str:
    """PyTorch's count is used, since float32 might round to another."""
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    steps = f"arange({call.shape[0]})" if step == 1 else f"{literal(step)} * arange({call.shape[0]})"
    return steps if len(bounds) == 1 else f"{literal(start)} + {steps}"


def linspace(call: Call, start: Operand, end: Operand, steps: int) -> str:
    points = f"linspace({literal(start)}, {literal(end)}, {steps})"
    return points if call.dtype == "float" else f"trunc({points})"


def view(call: Call, x: Value, size: Sequence[int]) -> str:
    return f"reshape({x}, {literal(size)})"


def reinterpreted(call: Call, x: Value, dtype: object) -> str:
    raise Refusal("a view of a tensor's bits as another type")


def as_strided(call: Call, x: Value, size: Sequence[int], stride: Sequence[int], offset: None = None) -> Value:
    """Only the call by which global pooling marks its result as having its channels last."""
    channels = x.shape[1] if x.ndim > 2 and set(x.shape[2:]) == {1} else None
    if offset or tuple(size) != x.shape or list(stride) != [channels, 1, *[channels] * (x.ndim - 2)]:
        raise Refusal("as_strided")
    return x


def squeeze(call: Call, x: Value, dims: Dims = None) -> Expression:
    axes = [axis for axis in axes_of(x, dims) if x.shape[axis] == 1]
    return x if call.shape == x.shape else f"squeeze({x}, {axes[0] if len(axes) == 1 else axes})"


def transpose(call: Call, x: Value, first: int, second: int) -> Expression:
    return f"swapaxes({x}, {first}, {second})" if x.ndim > 1 else x


def expand(call: Call, x: Value, size: Sequence[int], implicit: bool = False) -> Expression:
    """A first axis of size 1 may be that of a last, small batch, which must give the same form as the others."""
    is_same = call.shape == x.shape and 1 not in x.shape[:1]
    return x if is_same else f"broadcast_to({x}, {literal(call.shape)})"


def slice_(
    call: Call, x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Expression:
    span = f"{start or ''}:{'' if end is None or end >= _TO_THE_END else end}{f':{step}' if step > 1 else ''}"
    return x if span == ":" else f"{x}{at(axis_of(x, dim), span)}"


def split(call: Call, x: Value, sizes: object, dim: int = 0) -> list[str]:
    axis = axis_of(x, dim)
    ends = list(itertools.accumulate(result.shape[axis] for result in call.results))
    return [f"{x}{at(axis, f'{start}:{end}')}" for start, end in zip([0, *ends], ends)]


def unbind(call: Call, x: Value, dim: int = 0) -> list[str]:
    return [f"{x}{at(axis_of(x, dim), index)}" for index in range(len(call.results))]


def cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Expression:
    """PyTorch lets an empty vector stand among parts of any shape."""
    parts = [part for part in parts if part.size]
    if len(parts) > 1:
        return f"concatenate({parts}, axis={dim})"
    return parts[0] if parts else zeros(call)


def roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> str:
    return f"roll({x}, {literal(shifts)}, {list(dims)})" if dims else f"roll({x}, {literal(shifts[0])})"


def unfold(call: Call, x: Value, dim: int, size: int, step: int) -> str:
    axis = axis_of(x, dim)
    places = f"{step} * arange({call.shape[axis]})[:, None] + arange({size})[None]"
    return f"moveaxis(take({x}, {places}, axis={axis}), {axis + 1}, -1)"


def _margins(x: Value, widths: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(widths[::2], widths[1::2]))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


def constant_pad(call: Call, x: Value, widths: Sequence[int], value: float = 0) -> str:
    return padded(x, _margins(x, widths), f", constant_values={literal(value)}" if value else "")


def border_pad(call: Call, x: Value, widths: Sequence[int]) -> str:
    """What a negative width cuts off can still be reflected."""
    mode = "reflect" if call.name.startswith("reflection") else "edge"
    larger = padded(x, _margins(x, [max(width, 0) for width in widths]), f", '{mode}'")
    return padded(larger, _margins(x, [min(width, 0) for width in widths]))


TABLE: dict[str, Translation] = {
    "_reshape_alias": lambda call, x, size, stride: view(call, x, size),
    "_unsafe_view": view,
    "arange": arange,
    "as_strided": as_strided,
    "cat": cat,
    "constant_pad_nd": constant_pad,
    "diagonal": formula("diagonal({0}, {1}, {2}, {3})", 0, 0, 1),
    "expand": expand,
    "eye": lambda call, *sizes: f"eye({call.shape[0]}, {call.shape[1]})",
    "fill": lambda call, x, fill: full(call, fill),
    "flip": lambda call, x, dims: f"flip({x}, {list(dims)})" if dims and x.ndim else x,
    "full": lambda call, size, fill: full(call, fill),
    "full_like": lambda call, x, fill: full(call, fill),
    "linspace": linspace,
    "new_full": lambda call, x, size, fill: full(call, fill),
    "new_ones": ones,
    "new_zeros": zeros,
    "ones": ones,
    "ones_like": ones,
    "permute": lambda call, x, dims: f"transpose({x}, {[axis_of(x, dim) for dim in dims]})",
    "reflection_pad1d": border_pad,
    "reflection_pad2d": border_pad,
    "reflection_pad3d": border_pad,
    "repeat": formula("tile({0}, {1})"),
    "replication_pad1d": border_pad,
    "replication_pad2d": border_pad,
    "replication_pad3d": border_pad,
    "roll": roll,
    "scalar_tensor": full,
    "select": lambda call, x, dim, index: f"{x}{at(axis_of(x, dim), index)}",
    "slice": slice_,
    "split": split,
    "split_with_sizes": split,
    "squeeze": squeeze,
    "stack": lambda call, parts, dim=0: f"stack({list(parts)}, axis={dim})",
    "t": lambda call, x: f"transpose({x})" if x.ndim > 1 else x,
    "transpose": transpose,
    "tril": formula("tril({0}, {1})", 0),
    "triu": formula("triu({0}, {1})", 0),
    "unbind": unbind,
    "unfold": unfold,
    "unsafe_split": split,
    "unsafe_split_with_sizes": split,
    "unsqueeze": lambda call, x, dim: f"expand_dims({x}, {dim})",
    "view": view,
    "view.dtype": reinterpreted,
    "zero": zeros,
    "zeros": zeros,
    "zeros_like": zeros,
}
