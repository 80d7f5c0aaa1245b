"""The pieces of text that many translations share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Union

from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation

Operand = Union[Value, float]
Dims = Union[int, Sequence[int], None]

LARGEST_WHOLE = 2**24  # Up to here, float32 has every whole number.


def formula(template: str, *defaults: object) -> Translation:
    """An operation whose arguments only have to be filled in. `defaults` are those of the last arguments."""
    count = 1 + max(index for index in range(8) if f"{{{index}}}" in template)

    def translate(call: Call, *arguments: Operand) -> str:
        missing = defaults[len(defaults) - (count - len(arguments)) :]
        return template.format(*map(literal, (*arguments, *missing)))

    return translate


def scaled(x: Operand | str, factor: Operand) -> str:
    """Text must bind as tightly as a product."""
    return literal(x) if factor == 1 else f"{literal(factor)} * {literal(x)}"


def axis_of(x: Value, dim: int) -> int:
    return dim % max(x.ndim, 1)


def axes_of(x: Value, dims: Dims) -> list[int]:
    """No axes mean all, as they do in PyTorch."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return sorted(axis_of(x, dim) for dim in listed) if x.ndim else []


def over(x: Value, dims: Dims, keepdim: bool = False) -> str:
    """The further arguments of a reduction of `x`."""
    axes = axes_of(x, dims)
    text = "" if len(axes) == x.ndim else f", axis={axes[0] if len(axes) == 1 else axes}"
    return text + ", keepdims=true" if keepdim else text


def at(axis: int, subscript: object) -> str:
    """A subscript for one axis."""
    return f"[{':, ' * axis}{subscript}]"


def widened(x: Expression, axes: int) -> str:
    """With further axes of size 1 at the end. Text must be a call or a subscript."""
    return f"{x}[...{', None' * axes}]" if axes else str(x)


def padded(x: Expression, margins: Sequence[tuple[int, int]], options: str = "") -> str:
    """Takes the margins of every axis. A negative one cuts off. Text must be a call or a subscript."""
    if any(min(pair) < 0 for pair in margins):
        cuts = (f"{-before if before < 0 else ''}:{after if after < 0 else ''}" for before, after in margins)
        x = f"{x}[{', '.join(cuts)}]"
    widths = [[max(before, 0), max(after, 0)] for before, after in margins]
    return f"pad({x}, {widths}{options})" if any(map(any, widths)) else str(x)


def root(squares: str) -> str:
    """A square root whose gradient at 0 is 0, as that of PyTorch's norms is: a tie goes to the first argument."""
    return f"sqrt(maximum(0, {squares}))"


def positions(call: Call, x: Value) -> Value:
    """Each element's place in the flattened tensor."""
    if x.size > LARGEST_WHOLE:
        raise Refusal(f"{call.name} of more than {LARGEST_WHOLE} elements")
    return call.let(f"reshape(arange({x.size}), {literal(x.shape)})", shape=x.shape, dtype="int")


def only(call: Call, *offered: Expression | None) -> list[Expression | None]:
    """The first results of an operation whose others serve only its backward pass."""
    return [*offered, *[None] * len(call.results)][: len(call.results)]
