"""Sums, statistics, norms and orders."""

from __future__ import annotations

import math

from ..values import Value, literal
from .call import Call, Expression, Translation
from .notation import Dims, at, axes_of, axis_of, over, root


def reduction(function: str) -> Translation:
    def translate(call: Call, x: Value, dim: Dims = None, keepdim: bool = False) -> str:
        return f"{function}({x}{over(x, dim, keepdim)})"

    return translate


def cumulative(function: str) -> Translation:
    return lambda call, x, dim: f"{function}({x}, axis={dim})" if x.ndim else x


def var(call: Call, x: Value, dim: Dims = None, correction: float | None = None, keepdim: bool = False) -> str:
    plain, count = f"var({x}{over(x, dim, keepdim)})", math.prod(x.shape[axis] for axis in axes_of(x, dim))
    correction = 1 if correction is None else correction
    return f"{plain} * {count} / maximum({count} - {literal(correction)}, 0)" if correction else plain


def std(call: Call, x: Value, dim: Dims = None, correction: float | None = None, keepdim: bool = False) -> str:
    return root(var(call, x, dim, correction, keepdim))


def with_mean(spread: Translation) -> Translation:
    def translate(
        call: Call, x: Value, dim: Dims = None, correction: float | None = None, keepdim: bool = False
    ) -> list:
        return [spread(call, x, dim, correction, keepdim), f"mean({x}{over(x, dim, keepdim)})"]

    return translate


def norm_of(x: Expression, order: float, axes: str) -> str:
    """`axes` are the further arguments of a reduction. At 0 the gradient is 0."""
    if order == 2:
        return root(f"sum(square({x}){axes})")
    if order in (0, 1):
        return f"sum(abs({x}){axes})" if order else f"sum({x} != 0{axes})"
    if math.isinf(order):
        return f"{'max' if order > 0 else 'min'}(abs({x}){axes})"
    return f"maximum(0, sum(maximum(0, abs({x})) ** {literal(order)}{axes})) ** (1 / {literal(order)})"


def norm(call: Call, x: Value, order: float | None = 2, dim: Dims = None, keepdim: bool = False) -> str:
    return norm_of(x, 2 if order is None else order, over(x, dim, keepdim))


def _picked(call: Call, x: Value, dim: int, places: str, keepdim: bool = True) -> list[Expression]:
    """The values at some places along an axis, and those places. Only these elements get a gradient."""
    if not x.ndim:
        return [x, "0"]
    indices = call.let(places, dtype="int")
    dropped = "" if keepdim else at(axis_of(x, dim), 0)
    return [f"take_along_axis({x}, {indices}, axis={dim}){dropped}", f"{indices}{dropped}"]


def extreme_along(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Expression]:
    return _picked(call, x, dim, f"arg{call.name}({x}, axis={dim}, keepdims=true)", keepdim)


def aminmax(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> list[str]:
    return [f"{function}({x}{over(x, dim, keepdim)})" for function in ("min", "max")]


def topk(call: Call, x: Value, k: int, dim: int = -1, largest: bool = True, ordered: bool = True) -> list[Expression]:
    axis = axis_of(x, dim)
    if not largest:
        return _picked(call, x, dim, f"argsort({x}, axis={dim}){at(axis, f':{k}')}")
    if axis == x.ndim - 1:
        return _picked(call, x, dim, f"top_k({x}, {k})[1]")
    return _picked(call, x, dim, f"swapaxes(top_k(swapaxes({x}, {axis}, -1), {k})[1], {axis}, -1)")


def sort(call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Expression]:
    if descending and x.ndim:
        return topk(call, x, x.shape[dim], dim)
    return _picked(call, x, dim, f"argsort({x}, axis={dim})")


def kthvalue(call: Call, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Expression]:
    return _picked(call, x, dim, f"take(argsort({x}, axis={dim}), [{k - 1}], axis={dim})", keepdim)


def median_along(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Expression]:
    """The lower of two middle values, or the first NaN."""
    middle = f"take(argsort({x}, axis={dim}), [({x.shape[dim] if x.ndim else 1} - 1) // 2], axis={dim})"
    missing, along = call.let(f"isnan({x})"), f"axis={dim}, keepdims=true"
    return _picked(call, x, dim, f"where(any({missing}, {along}), argmax({missing}, {along}), {middle})", keepdim)


def median(call: Call, x: Value) -> str:
    """Equals share the gradient."""
    middle = call.let(f"stop_gradient(quantile({x}, 0.5, method='lower'))")
    return f"{middle} + sum(where({x} == {middle}, {x} - {middle}, 0)) / sum({x} == {middle})"


def _so_far(x: Value, dim: int, filler: str) -> str:
    """For each entry along an axis, a new last axis with those up to it."""
    return f"where(tri({x.shape[dim]}), moveaxis({x}, {dim}, -1)[..., None, :], {filler})"


def logcumsumexp(call: Call, x: Value, dim: int) -> Expression:
    return f"moveaxis(logsumexp({_so_far(x, dim, '-inf')}, axis=-1), -1, {dim})" if x.ndim else x


def running_extreme(call: Call, x: Value, dim: int) -> list[Expression]:
    """The last of equals counts."""
    if not x.ndim:
        return [x, "0"]
    entries = _so_far(x, dim, "-inf" if call.name == "cummax" else "inf")
    best = call.let(f"{call.name[3:]}({entries}, axis=-1, keepdims=true)")
    is_best = f"({entries} == {best} or isnan({entries})) and tri({x.shape[dim]})"
    return _picked(call, x, dim, f"moveaxis(max(({is_best}) * arange({x.shape[dim]}), axis=-1), -1, {dim})")


TABLE: dict[str, Translation] = {
    "all": reduction("all"),
    "amax": reduction("max"),
    "amin": reduction("min"),
    "aminmax": aminmax,
    "any": reduction("any"),
    "argmax": reduction("argmax"),
    "argmin": reduction("argmin"),
    "count_nonzero": reduction("count_nonzero"),
    "cummax": running_extreme,
    "cummin": running_extreme,
    "cumprod": cumulative("cumprod"),
    "cumsum": cumulative("cumsum"),
    "kthvalue": kthvalue,
    "linalg_vector_norm": norm,
    "logcumsumexp": logcumsumexp,
    "logsumexp": reduction("logsumexp"),
    "max": reduction("max"),
    "max.dim": extreme_along,
    "mean": reduction("mean"),
    "median": median,
    "median.dim": median_along,
    "min": reduction("min"),
    "min.dim": extreme_along,
    "nansum": reduction("nansum"),
    "norm": norm,
    "prod": reduction("prod"),
    "sort": sort,
    "std": std,
    "std_mean": with_mean(std),
    "sum": reduction("sum"),
    "topk": topk,
    "var": var,
    "var_mean": with_mean(var),
}
