"""The operations of a small dense network."""

from __future__ import annotations

from ..values import Value, literal
from .call import Call, Translation


def formula(template: str) -> Translation:
    """An operation whose arguments only have to be filled in."""
    return lambda call, *arguments: template.format(*map(literal, arguments))


def scaled(x: Value | float, factor: float) -> str:
    return literal(x) if factor == 1 else f"{literal(factor)} * {literal(x)}"


def add(call: Call, x: Value, other: Value | float, alpha: float = 1) -> str:
    return f"{x} + {scaled(other, alpha)}"


def sub(call: Call, x: Value, other: Value | float, alpha: float = 1) -> str:
    return f"{x} - {scaled(other, alpha)}"


def addmm(call: Call, bias: Value, left: Value, right: Value, beta: float = 1, alpha: float = 1) -> str:
    product = f"{left} @ {right}" if alpha == 1 else f"{literal(alpha)} * ({left} @ {right})"
    return f"{product} + {scaled(bias, beta)}" if beta else product


def view(call: Call, x: Value, size: list[int]) -> str:
    return f"reshape({x}, {literal(size)})"


def mean(call: Call, x: Value, dim: list[int] | None = None, keepdim: bool = False) -> str:
    return f"mean({x}, axis={literal(dim)}, keepdims={literal(keepdim)})" if dim else f"mean({x})"


TABLE: dict[str, Translation] = {
    "add": add,
    "addmm": addmm,
    "clone": lambda call, x: x,
    "mean": mean,
    "mul": formula("{} * {}"),
    "relu": formula("relu({})"),
    "sub": sub,
    "t": formula("transpose({})"),
    "view": view,
}
