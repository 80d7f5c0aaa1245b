"""Activations and dropout."""

from __future__ import annotations

from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation
from .notation import formula, only, scaled


def elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> str:
    if input_scale == 1:
        return scaled(f"elu({x}, alpha={alpha})", scale)
    return scaled(f"where({x} > 0, {x}, {literal(alpha)} * expm1({literal(input_scale)} * minimum({x}, 0)))", scale)


def gelu(call: Call, x: Value, approximate: str = "none") -> str:
    return f"gelu({x}, approximate=true)" if approximate == "tanh" else f"gelu({x})"


def hardtanh(call: Call, x: Value, low: float = -1, high: float = 1) -> str:
    """Unlike `clamp`, it passes no gradient at its bounds."""
    return f"relu6({x})" if (low, high) == (0, 6) else f"minimum({high}, maximum({low}, {x}))"


def leaky_relu(call: Call, x: Value, slope: float = 0.01) -> str:
    return f"leaky_relu({x}, negative_slope={slope})" if slope >= 0 else f"where({x} > 0, {x}, {slope} * {x})"


def rrelu(
    call: Call,
    x: Value,
    noise: Value,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: object = None,
) -> str:
    if training:
        raise Refusal("rrelu in training")
    return leaky_relu(call, x, (lower + upper) / 2)


def softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> str:
    """Above 20, float32 cannot tell the curve from the line that PyTorch puts in its place."""
    curve = f"softplus({x})" if beta == 1 else f"softplus({literal(beta)} * {x}) / {literal(beta)}"
    return curve if threshold >= 20 else f"where({scaled(x, beta)} > {threshold}, {x}, {curve})"


def safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> str:
    """A row with nothing to attend to gives zeros."""
    masked = call.let(f"all({x} == -inf, axis={dim}, keepdims=true)", dtype="bool")
    return f"where({masked}, 0, softmax(where({masked}, 0, {x}), axis={dim}))"


def native_dropout(call: Call, x: Value, p: float, train: bool | None) -> list[Expression | None]:
    if train is False:
        return only(call, x)
    keep = call.drawn(1, "keep")
    return [f"{x} * {keep} / {1 - p or 1}", keep]


TABLE: dict[str, Translation] = {
    "_log_softmax": lambda call, x, dim, half_to_float: f"log_softmax({x}, axis={dim})",
    "_prelu_kernel": formula("where({0} > 0, {0}, {1} * {0})"),
    "_safe_softmax": safe_softmax,
    "_softmax": lambda call, x, dim, half_to_float: f"softmax({x}, axis={dim})",
    "celu": lambda call, x, alpha=1: elu(call, x, alpha, 1, 1 / alpha),
    "elu": elu,
    "gelu": gelu,
    "glu": lambda call, x, dim=-1: f"glu({x}, axis={dim})",
    "hardshrink": formula("hard_shrink({0}, threshold={1})", 0.5),
    "hardsigmoid": formula("hard_sigmoid({0})"),
    "hardswish": formula("hard_silu({0})"),
    "hardtanh": hardtanh,
    "leaky_relu": leaky_relu,
    "log_sigmoid_forward": lambda call, x: only(call, f"log_sigmoid({x})"),
    "mish": formula("mish({0})"),
    "native_dropout": native_dropout,
    "relu": formula("relu({0})"),
    "rrelu_with_noise": rrelu,
    "sigmoid": formula("sigmoid({0})"),
    "silu": formula("silu({0})"),
    "softplus": softplus,
    "softshrink": formula("soft_shrink({0}, threshold={1})", 0.5),
    "tanh": formula("tanh({0})"),
    "threshold": formula("where({0} <= {1}, {2}, {0})"),
}
