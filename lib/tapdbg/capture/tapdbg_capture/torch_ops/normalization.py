"""Normalization. PyTorch also returns the statistics, which only its backward pass reads."""

from __future__ import annotations

from collections.abc import Sequence

from ..values import Value, literal
from .call import Call, Expression, Translation
from .notation import only, over, widened


def _given(**arguments: Value | None) -> str:
    return "".join(f", {name}={value}" for name, value in arguments.items() if value is not None)


def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Expression | None]:
    mean, variance = running_mean, running_var
    if training:
        axes, count = over(x, [0, *range(2, x.ndim)]), x.size // x.shape[1]
        mean = call.let(f"mean({x}{axes})", "mean")
        variance = call.let(f"var({x}{axes}, mean={mean})", "variance")
        for running, new in ((running_mean, mean), (running_var, f"{variance} * {count} / {count - 1}")):
            if running is not None:
                call.write(running, f"(1 - {momentum}) * {running} + {momentum} * stop_gradient({new})")
    affine = _given(scale=weight, offset=bias)
    return only(call, f"batch_normalization({x}, {mean}, {variance}, axis=1{affine}, epsilon={eps})")


def layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> list[Expression | None]:
    axes = f", axis={list(range(-len(shape), 0))}" if len(shape) > 1 else ""
    return only(call, f"layer_normalization({x}{_given(gamma=weight, beta=bias)}{axes}, epsilon={eps})")


def group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    samples: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> list[Expression | None]:
    rows = f"layer_normalization(reshape({x}, [-1, {channels // groups * pixels}]), epsilon={eps})"
    text = f"reshape({rows}, {literal([-1, *x.shape[1:]])})"
    for sign, operand in (("*", weight), ("+", bias)):
        if operand is not None:
            text += f" {sign} {widened(operand, x.ndim - 2)}"
    return only(call, text)


def weight_norm(call: Call, direction: Value, length: Value, dim: int = 0) -> list[Expression | None]:
    others = [axis for axis in range(direction.ndim) if axis != dim]
    norms = f"norm({direction}, axis={others}, keepdims=true)" if others else f"abs({direction})"
    return only(call, f"{direction} * ({length} / {norms})")


TABLE: dict[str, Translation] = {
    "_weight_norm_interface": weight_norm,
    "cudnn_batch_norm": batch_norm,
    "miopen_batch_norm": batch_norm,
    "native_batch_norm": batch_norm,
    "native_group_norm": group_norm,
    "native_layer_norm": layer_norm,
}
