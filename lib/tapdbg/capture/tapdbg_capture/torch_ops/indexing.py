"""Reading and writing at positions.

A write finds its places by applying the matching read to the positions of the tensor's elements.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..steps import walk
from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation
from .layout import slice_
from .notation import Operand, at, axis_of, formula, only, positions, scaled, widened
from .reductions import norm_of

Indices = Sequence["Value | None"]


def _cut(x: Value, shape: Sequence[int], but: int | None = None) -> str:
    """The first entries along each axis."""
    spans = [":" if axis == but or size == x.shape[axis] else f":{size}" for axis, size in enumerate(shape)]
    return str(x) if set(spans) <= {":"} else f"{x}[{', '.join(spans)}]"


def gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> str:
    if not x.ndim or not index.ndim:
        return f"take({x}, {index})"
    return f"take_along_axis({_cut(x, index.shape, axis_of(x, dim))}, {index}, axis={dim})"


def index_select(call: Call, x: Value, dim: int, index: Value) -> str:
    return f"take({x}, {index if index.ndim else f'[{index}]'}, axis={dim})"


def _chosen(mask: Value, count: int) -> str:
    """The flat positions at which a mask holds. A step in which they are more or fewer has other shapes."""
    if any(value.variable is not None and value.variable.trained for value in walk([mask], lambda x: x.learned)):
        raise Refusal("picking by a mask that depends on the weights, since shapes would too (torch.where is fine)")
    return f"argsort(not ravel({mask}))[:{count}]"


def _lone_mask(indices: Indices) -> tuple[int, Value] | None:
    """The mask and its first axis, if a subscript has one."""
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if all(index.dtype != "bool" for _, index in given):
        return None
    if len(given) > 1:
        raise Refusal("a subscript with a mask and further indices")
    return given[0]


def index(call: Call, x: Value, indices: Indices) -> str:
    if (found := _lone_mask(indices)) is None:
        return f"{x}[{', '.join(':' if entry is None else str(entry) for entry in indices)}]"
    axis, mask = found
    merged = x if mask.ndim == 1 else f"reshape({x}, {literal([*x.shape[:axis], -1, *x.shape[axis + mask.ndim :]])})"
    return f"take({merged}, {_chosen(mask, call.shape[axis])}, axis={axis})"


def masked_select(call: Call, x: Value, mask: Value) -> str:
    if x.shape == mask.shape:
        return f"take({x}, {_chosen(mask, call.shape[0])})"
    shape = literal(np.broadcast_shapes(x.shape, mask.shape))
    return f"take(broadcast_to({x}, {shape}), {_chosen(call.let(f'broadcast_to({mask}, {shape})'), call.shape[0])})"


def _put(call: Call, x: Expression, places: str, new: Operand | str, reduction: str | None = None) -> str:
    """`new` is broadcast to the shape of `places`."""
    spots = call.let(places, dtype="int")
    updates = f"ravel(broadcast_to({literal(new)}, shape({spots})))"
    how = f", '{reduction}'" if reduction else ""
    return f"reshape(scatter_update(ravel({x}), ravel({spots})[:, None], {updates}{how}), {literal(call.shape)})"


def index_put(
    call: Call, x: Value, indices: Indices, new: Value, accumulate: bool = False, unsafe: bool = False
) -> str:
    if (found := _lone_mask(indices)) is None:
        return _put(call, x, index(call, positions(call, x), indices), new, "add" if accumulate else None)
    axis, mask = found
    later = x.ndim - axis - mask.ndim
    spread = str(new)
    if new.ndim > later:  # It has an entry for each place of the mask, or one for all.
        ranks = f"reshape(cumsum(ravel({mask})) - 1, {literal(mask.shape)})"
        spread = f"take({new}, clip({ranks}, 0, {new.shape[-1 - later] - 1}), axis={-1 - later})"
    return f"where({widened(mask, later)}, {f'{x} + ' if accumulate else ''}{spread}, {x})" if new.size else str(x)


def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> str:
    ranks = f"reshape(cumsum(ravel(broadcast_to({mask}, {literal(call.shape)}))) - 1, {literal(call.shape)})"
    return f"where({mask}, take({source}, maximum({ranks}, 0)), {x})" if source.size else str(x)


def scatter(call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> str:
    new: Operand | str = _cut(source, index.shape) if isinstance(source, Value) else source
    return _put(call, x, gather(call, positions(call, x), dim, index), new, "mul" if reduce == "multiply" else reduce)


def scatter_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True
) -> str:
    places, new = str(call.let(gather(call, positions(call, x), dim, index))), _cut(source, index.shape)
    neutral = {"prod": 1, "amax": -math.inf, "amin": math.inf}.get(reduce, 0)
    start = x if include_self else call.let(_put(call, x, places, neutral))
    if reduce in ("sum", "prod"):
        return _put(call, start, places, new, "add" if reduce == "sum" else "mul")
    if reduce == "mean":
        counts = _put(call, f"{'ones' if include_self else 'zeros'}_like({x})", places, 1, "add")
        return f"{_put(call, start, places, new, 'add')} {'/' if call.dtype == 'float' else '//'} maximum({counts}, 1)"
    # Equals share the gradient. An old entry counts among them even where it is left out.
    best = call.let(f"stop_gradient({_put(call, start, places, new, reduce[1:])})")
    won = call.let(f"take({best}, {places})")
    old = f"where({start} == {best} and isfinite({best}), {start} - {best}, 0)"
    nothing = _put(call, old, places, f"where({new} == {won} and isfinite({won}), {new} - {won}, 0)", "add")
    return f"{best} + {nothing} / maximum({_put(call, f'{x} == {best}', places, f'{new} == {won}', 'add')}, 1)"


def index_add(call: Call, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> str:
    if axis := axis_of(x, dim):
        sums = f"moveaxis(segment_sum(moveaxis({source}, {axis}, 0), ravel({index}), {x.shape[axis]}), 0, {axis})"
    else:
        sums = f"segment_sum({source}, ravel({index}), {x.shape[0]})"
    return f"{x} + {scaled(sums, alpha)}"


def index_copy(call: Call, x: Value, dim: int, index: Value, new: Operand) -> str:
    return _put(call, x, index_select(call, positions(call, x), dim, index), new)


def slice_scatter(
    call: Call, x: Value, new: Expression, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Expression:
    if step > 1:
        return _put(call, x, str(slice_(call, positions(call, x), dim, start, end, step)), str(new))
    axis = axis_of(x, dim)
    first, last, _ = slice(start, end).indices(x.shape[axis])
    if x.variable is not None and 0 < last - first < x.shape[axis]:  # A queue is written elsewhere at each step.
        offsets, count = call.let(f"arange({x.shape[axis]}) - {first}"), last - first
        inside = widened(f"(({offsets} >= 0) & ({offsets} < {count}))", x.ndim - 1 - axis)
        return f"where({inside}, take({new}, {offsets} % {count}, axis={axis}), {x})"
    before = [f"{x}{at(axis, f':{first}')}"] if first else []
    after = [f"{x}{at(axis, f'{max(first, last)}:')}"] if last < x.shape[axis] else []
    return f"concatenate([{', '.join([*before, str(new), *after])}], axis={axis})" if before or after else new


def select_scatter(call: Call, x: Value, new: Value, dim: int, index: int) -> str:
    axis = axis_of(x, dim)
    chosen = widened(f"(arange({x.shape[axis]}) == {index % x.shape[axis]})", x.ndim - 1 - axis)
    return f"where({chosen}, expand_dims({new}, {axis}), {x})"


def diagonal_scatter(call: Call, x: Value, new: Value, offset: int = 0, first: int = 0, second: int = 1) -> str:
    return _put(call, x, f"diagonal({positions(call, x)}, {offset}, {first}, {second})", new)


def embedding(
    call: Call, table: Value, ids: Value, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> str:
    if scale_grad_by_freq:
        raise Refusal("an embedding with scale_grad_by_freq")
    if padding_idx < 0:
        return f"take({table}, {ids}, axis=0)"
    rows = call.let(f"take({table}, {ids}, axis=0)")
    return f"where({ids}[..., None] == {padding_idx}, stop_gradient({rows}), {rows})"


def embedding_renorm(call: Call, table: Value, ids: Value, max_norm: float, order: float) -> str:
    """Shortens the rows that are looked up."""
    norms = call.let(norm_of(table, order, ", axis=1, keepdims=true"))
    is_used = f"any(arange({table.shape[0]})[:, None] == reshape({ids}, [1, -1]), axis=1, keepdims=true)"
    return f"where({is_used} & ({norms} > {max_norm}), {table} * ({max_norm} / ({norms} + 1e-07)), {table})"


def embedding_bag(
    call: Call,
    table: Value,
    ids: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Expression | None]:
    """The modes are sum, mean and max."""
    if mode == 2 or scale_grad_by_freq:
        raise Refusal("an embedding bag with mode='max' or scale_grad_by_freq")
    bags = call.let(f"where({ids} == {padding_idx}, -1, searchsorted({offsets}, arange({ids.size}), 'right') - 1)")
    rows = f"take({table}, {ids}, axis=0){'' if weights is None else f' * {weights}[:, None]'}"
    sums = f"segment_sum({rows}, {bags}, {call.shape[0]})"
    counts = f"segment_sum(ones_like({ids}), {bags}, {call.shape[0]})"
    return only(call, f"{sums} / maximum({counts}, 1)[:, None]" if mode else sums)


def searchsorted(
    call: Call, bounds: Value, x: Operand, out_int32: bool = False, right: bool = False, side: str | None = None
) -> str:
    right = right or side == "right"
    if bounds.ndim == 1:
        return f"searchsorted({bounds}, {literal(x)}, '{'right' if right else 'left'}')"
    return f"sum(not {bounds}[..., None, :] {'>' if right else '>='} {x}[..., None], axis=-1)"


TABLE: dict[str, Translation] = {
    "_embedding_bag": embedding_bag,
    "_embedding_bag_forward_only": embedding_bag,
    "_index_put_impl": index_put,
    "_unsafe_index": index,
    "bucketize": lambda call, x, bounds, out_int32=False, right=False: searchsorted(call, bounds, x, right=right),
    "diagonal_scatter": diagonal_scatter,
    "embedding": embedding,
    "embedding_renorm": embedding_renorm,
    "gather": gather,
    "index": index,
    "index_add": index_add,
    "index_copy": index_copy,
    "index_fill": index_copy,
    "index_put": index_put,
    "index_select": index_select,
    "masked_scatter": masked_scatter,
    "masked_select": masked_select,
    "scatter": scatter,
    "scatter_add": lambda call, x, dim, index, source: scatter(call, x, dim, index, source, "add"),
    "scatter_reduce": scatter_reduce,
    "searchsorted": searchsorted,
    "select_scatter": select_scatter,
    "slice_scatter": slice_scatter,
    "take": formula("take({0}, {1})"),
}
