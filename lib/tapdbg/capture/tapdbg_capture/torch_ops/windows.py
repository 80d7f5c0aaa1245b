"""Convolution and pooling."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ..values import Shape, Value, literal
from .call import Call, Expression, Translation
from .notation import padded, widened

Sizes = Sequence[int]
CHANNELS_FIRST = "data_format='channels_first'"


def _each(sizes: Sizes, rank: int) -> list[int]:
    return list(sizes) * rank if len(sizes) == 1 else list(sizes)


def _option(name: str, sizes: Sizes) -> str:
    """Nothing for ones."""
    return "" if set(sizes) == {1} else f", {name}={sizes[0] if len(set(sizes)) == 1 else list(sizes)}"


def _fits(padding: Sizes, spans: Sizes) -> bool:
    """Whether the functions take this padding as an option, which saves a copy. A span is a window's length less 1."""
    return any(padding) and all(2 * margin <= span for margin, span in zip(padding, spans))


def _rank(call: Call) -> int:
    return 3 if "3d" in call.name else 2


def _of_batch(function: str, x: Value, images: Expression, rank: int, options: str) -> str:
    """PyTorch also takes one image without a batch axis."""
    if x.ndim == rank + 2:
        return f"{function}({images}, {options}, {CHANNELS_FIRST})"
    return f"{function}({images}[None], {options}, {CHANNELS_FIRST})[0]"


def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> str:
    rank = x.ndim - 2
    stride, padding, dilation, output_padding = (_each(y, rank) for y in (stride, padding, dilation, output_padding))
    window = list(range(2, x.ndim))
    options = f"{_option('strides', stride)}{_option('dilation_rate', dilation)}, {CHANNELS_FIRST}"
    spans = [step * (size - 1) for step, size in zip(dilation, weight.shape[2:])]
    if transposed and groups == 1 and _fits(padding, spans) and all(map(operator.lt, output_padding, stride)):
        kernel = f"transpose({weight}, {[*window, 1, 0]})"
        text = f"conv_transpose({x}, {kernel}, padding={padding}, output_padding={output_padding}{options})"
    elif transposed:
        whole = _transposed(call, x, f"transpose({weight}, {[*window, 1, 0]})", groups, options)
        text = padded(whole, [(0, 0), (0, 0), *((-cut, more - cut) for cut, more in zip(padding, output_padding))])
    else:
        is_depthwise = 1 < groups == x.shape[1] == weight.shape[0]
        function, order = ("depthwise_conv", [*window, 0, 1]) if is_depthwise else ("conv", [*window, 1, 0])
        images = padded(x, [(0, 0), (0, 0), *zip(padding, padding)])
        if _fits(padding, spans):
            images, options = str(x), f", padding={padding}{options}"
        text = f"{function}({images}, transpose({weight}, {order}){options})"
    return text if bias is None else f"{text} + {widened(bias, rank)}"


def _transposed(call: Call, x: Value, kernel: str, groups: int, options: str) -> str:
    if groups == 1:
        return f"conv_transpose({x}, {kernel}, output_padding=0{options})"
    kernels, size = call.let(kernel), x.shape[1] // groups
    spans = (f"{start}:{start + size}" for start in range(0, x.shape[1], size))
    parts = (f"conv_transpose({x}[:, {span}], {kernels}[..., {span}], output_padding=0{options})" for span in spans)
    return f"concatenate([{', '.join(parts)}], axis=1)"


def _margins(call: Call, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes) -> list[tuple[int, int]]:
    """With `ceil_mode`, the last window may reach beyond the padding."""
    rank = len(kernel)
    axes = zip(x.shape[-rank:], call.shape[-rank:], kernel, stride, padding)
    margins = [(before, max(before, (count - 1) * step + size - n - before)) for n, count, size, step, before in axes]
    return [(0, 0)] * (x.ndim - rank) + margins


@functools.lru_cache(maxsize=64)
def _pixels(space: Shape, windows: tuple[tuple[range, ...], ...]) -> np.ndarray:
    """The flat positions of each window's pixels, from the windows of each axis. A short one repeats its last."""
    table = np.zeros((1, 1), np.int64)
    for size, spans in zip(space, windows):
        inside = [[pixel for pixel in span if 0 <= pixel < size] for span in spans]
        longest = max(map(len, inside))
        rows = np.array([row + row[-1:] * (longest - len(row)) for row in inside])
        table = (size * table[:, None, :, None] + rows[None, :, None, :]).reshape(len(table) * len(rows), -1)
    return table


def _largest(call: Call, x: Value, windows: Sequence[Sequence[range]]) -> list[str]:
    """The maximum of each window, and its flat position in its channel."""
    rank = len(windows)
    pixels = call.constant(_pixels(x.shape[-rank:], tuple(tuple(spans) for spans in windows)), "windows")
    channels = call.let(f"reshape({x}, [-1, {math.prod(x.shape[-rank:])}])")
    taps = f"argmax(take({channels}, {pixels}, axis=1), axis=-1, keepdims=true)"
    places = call.let(f"take_along_axis({pixels}[None], {taps}, axis=-1)[..., 0]", dtype="int")
    return [f"reshape({y}, {literal(call.shape)})" for y in (f"take_along_axis({channels}, {places}, axis=1)", places)]


def max_pool(
    call: Call,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> list[str]:
    rank = _rank(call)
    kernel, stride, padding, dilation = (_each(y, rank) for y in (kernel, stride or kernel, padding, dilation))
    windows = [
        [range(start, start + size * gap, gap) for start in range(-before, count * step - before, step)]
        for count, size, step, before, gap in zip(call.shape[-rank:], kernel, stride, padding, dilation)
    ]
    values, places = _largest(call, x, windows)
    if set(dilation) == {1} and not ceil_mode and _fits(padding, [size - 1 for size in kernel]):
        values = _of_batch("max_pool", x, x, rank, f"{kernel}, {stride}, {padding}")
    elif set(dilation) == {1}:
        images = padded(x, _margins(call, x, kernel, stride, padding), ", constant_values=-inf")
        values = _of_batch("max_pool", x, images, rank, f"{kernel}, {stride}")
    return [values, places]


def avg_pool(
    call: Call,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> str:
    rank = _rank(call)
    kernel, stride, padding = (_each(y, rank) for y in (kernel, stride or kernel, padding))
    images = padded(x, _margins(call, x, kernel, stride, padding))
    means = _of_batch("average_pool", x, images, rank, f"{kernel}, {stride}")
    if divisor:
        return f"{means} * {math.prod(kernel)} / {literal(divisor)}"
    counts = np.ones((), np.int64)
    for n, count, size, step, before in zip(x.shape[-rank:], call.shape[-rank:], kernel, stride, padding):
        starts, counted = np.arange(count) * step - before, before if count_include_pad else 0
        counts = np.multiply.outer(counts, np.minimum(starts + size, n + counted) - np.maximum(starts, -counted))
    if (counts == math.prod(kernel)).all():
        return means
    return f"{means} * {math.prod(kernel)} / {call.constant(counts, 'counts')}"


def adaptive_avg_pool(call: Call, x: Value, size: Sizes) -> str:
    return _of_batch("adaptive_average_pool", x, x, _rank(call), literal(size))


def adaptive_max_pool(call: Call, x: Value, size: Sizes) -> list[str]:
    rank = _rank(call)
    axes = zip(x.shape[-rank:], call.shape[-rank:])
    windows = [[range(i * n // count, -(-(i + 1) * n // count)) for i in range(count)] for n, count in axes]
    return [_of_batch("adaptive_max_pool", x, x, rank, literal(size)), _largest(call, x, windows)[1]]


def max_unpool(call: Call, x: Value, places: Value, size: Sizes, *ignored: Sizes) -> str:
    """Windows that share their maximum write the same value, and each of them gets the whole gradient."""
    total, area = math.prod(call.shape), math.prod(size)
    spots = call.let(f"ravel({places}) + {area} * (arange({x.size}) // {math.prod(x.shape[-len(size) :])})")
    written = f"scatter_update(zeros([{total}]), {spots}[:, None], ravel(stop_gradient({x})))"
    nothing = f"segment_sum(ravel({x} - stop_gradient({x})), {spots}, {total})"
    return f"reshape({written} + {nothing}, {literal(call.shape)})"


def im2col(call: Call, x: Value, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> str:
    options = ", ".join(map(literal, (kernel, dilation, padding, stride)))
    return f"unfold({x}, {options})" if x.ndim == 4 else f"unfold({x}[None], {options})[0]"


def col2im(call: Call, x: Value, size: Sizes, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> str:
    options = ", ".join(map(literal, (size, kernel, dilation, padding, stride)))
    return f"fold({x}, {options})" if x.ndim == 3 else f"fold({x}[None], {options})[0]"


TABLE: dict[str, Translation] = {
    "_adaptive_avg_pool2d": adaptive_avg_pool,
    "_adaptive_avg_pool3d": adaptive_avg_pool,
    "adaptive_max_pool2d": adaptive_max_pool,
    "adaptive_max_pool3d": adaptive_max_pool,
    "avg_pool2d": avg_pool,
    "avg_pool3d": avg_pool,
    "col2im": col2im,
    "convolution": convolution,
    "im2col": im2col,
    "max_pool2d_with_indices": max_pool,
    "max_pool3d_with_indices": max_pool,
    "max_unpool2d": max_unpool,
    "max_unpool3d": max_unpool,
}
