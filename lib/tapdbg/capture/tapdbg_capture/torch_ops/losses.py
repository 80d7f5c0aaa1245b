"""The losses that are operations of their own. PyTorch composes the others."""

from __future__ import annotations

from collections.abc import Sequence

from ..values import Value
from .call import Call, Expression, Translation
from .notation import at, only

_NONE, _MEAN, _SUM = range(3)


def _reduced(terms: str, reduction: int, weight: Value | None = None) -> str:
    terms = terms if weight is None else f"{weight} * ({terms})"
    return {_NONE: "{}", _MEAN: "mean({})", _SUM: "sum({})"}[reduction].format(terms)


def nll_loss(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignore_index: int
) -> list[Expression | None]:
    """The mean is over the weights of the targets that count."""
    counted = call.let(f"{target} != {ignore_index}", dtype="bool")
    classes = call.let(f"where({counted}, {target}, 0)", dtype="int")
    picked = f"take_along_axis({x}, {classes}[:, None], axis=1){at(1, 0)}" if x.ndim > 1 else f"sum({x}[{classes}])"
    shares = counted if weight is None else call.let(f"{counted} * {weight}[{classes}]")
    terms = f"where({counted}, -{picked}{'' if weight is None else f' * {shares}'}, 0)"
    if reduction == _NONE and x.ndim > 1:
        return only(call, terms)
    return only(call, f"sum({terms}) / sum({shares})" if reduction == _MEAN else f"sum({terms})")


def mse_loss(call: Call, x: Value, target: Value, reduction: int = _MEAN) -> str:
    return _reduced(f"square({x} - {target})", reduction)


def huber_loss(call: Call, x: Value, target: Value, reduction: int = _MEAN, delta: float = 1) -> str:
    error = call.let(f"{x} - {target}")
    line = f"{delta} * (abs({error}) - 0.5 * {delta})"
    return _reduced(f"where(abs({error}) < {delta}, 0.5 * square({error}), {line})", reduction)


def smooth_l1_loss(call: Call, x: Value, target: Value, reduction: int = _MEAN, beta: float = 1) -> str:
    if beta == 0:
        return _reduced(f"abs({x} - {target})", reduction)
    return f"{huber_loss(call, x, target, reduction, beta)} / {beta}"


def binary_cross_entropy(
    call: Call, x: Value, target: Value, weight: Value | None = None, reduction: int = _MEAN
) -> str:
    """The logarithms stop at -100, and the gradient is (x - target) / max(x * (1 - x), 1e-12)."""
    saturated = call.let(f"{x} * (1 - {x}) < 1e-12", dtype="bool")
    p = call.let(f"where({saturated}, stop_gradient({x}), {x})")
    terms = f"({target} - 1) * maximum(log1p(-{p}), -100) - {target} * maximum(log({p}), -100)"
    nothing = call.let(f"where({saturated}, 1e12 * stop_gradient({x} - {target}) * ({x} - {p}), 0)")
    return _reduced(f"{terms} + {nothing}", reduction, weight)


def binary_cross_entropy_with_logits(
    call: Call,
    x: Value,
    target: Value,
    weight: Value | None = None,
    pos_weight: Value | None = None,
    reduction: int = _MEAN,
) -> str:
    factor = "" if pos_weight is None else f"(1 + ({pos_weight} - 1) * {target}) * "
    return _reduced(f"(1 - {target}) * {x} - {factor}log_sigmoid({x})", reduction, weight)


def soft_margin_loss(call: Call, x: Value, target: Value, reduction: int = _MEAN) -> str:
    """PyTorch's overflows as this does."""
    return _reduced(f"log1p(exp(-{target} * {x}))", reduction)


def multi_margin_loss(
    call: Call,
    x: Value,
    target: Value,
    p: float = 1,
    margin: float = 1,
    weight: Value | None = None,
    reduction: int = _MEAN,
) -> str:
    rows, classes = call.let(f"reshape({x}, [-1, {x.shape[-1]}])"), call.let(f"reshape({target}, [-1, 1])")
    gaps = f"relu({margin} - take_along_axis({rows}, {classes}, axis=1) + {rows}) ** {p}"
    gaps = gaps if weight is None else f"{weight}[{classes}] * {gaps}"
    terms = f"mean(where(arange({x.shape[-1]})[None] == {classes}, 0, {gaps}), axis=1)"
    return _reduced(terms, reduction if call.shape else reduction or _SUM)


def ctc_loss(
    call: Call,
    x: Value,
    targets: Value,
    input_lengths: Value | Sequence[int],
    target_lengths: Value | Sequence[int],
    blank: int = 0,
    zero_infinity: bool = False,
) -> list[Expression | None]:
    """PyTorch takes `x` for logarithms of probabilities, even if they do not add up to 1, and tapdbg for logits."""
    durations, lengths = (y if isinstance(y, Value) else call.constant(y) for y in (input_lengths, target_lengths))
    labels = str(targets)
    if targets.ndim == 1:  # They are joined.
        places = f"(cumsum({lengths}) - {lengths})[:, None] + arange({targets.size})[None]"
        labels = f"take({targets}, minimum({places}, {targets.size - 1}))"
    loss = call.let(f"ctc_loss({labels}, swapaxes({x}, 0, 1), {lengths}, {durations}, {blank})")
    counted = call.let(f"arange({x.shape[0]})[:, None] < {durations}[None]", dtype="bool")
    mass = call.let(f"sum(where({counted}, sum(exp({x}), axis=2), 0), axis=0)")
    logs = f"sum(where({counted}, logsumexp({x}, axis=2), 0), axis=0)"
    text = f"{loss} - {logs} + ({mass} - stop_gradient({mass}))"
    # A target that is too long for its input has a gradient of NaN.
    return only(call, text if zero_infinity else f"{text} + where(isinf({loss}), inf, 0) * (1 + 0 * {mass})")


TABLE: dict[str, Translation] = {
    "_ctc_loss": ctc_loss,
    "binary_cross_entropy": binary_cross_entropy,
    "binary_cross_entropy_with_logits": binary_cross_entropy_with_logits,
    "huber_loss": huber_loss,
    "mse_loss": mse_loss,
    "multi_margin_loss": multi_margin_loss,
    "nll_loss2d_forward": nll_loss,
    "nll_loss_forward": nll_loss,
    "smooth_l1_loss": smooth_l1_loss,
    "soft_margin_loss": soft_margin_loss,
}
