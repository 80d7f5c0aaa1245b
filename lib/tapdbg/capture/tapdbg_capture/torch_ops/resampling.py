"""Interpolation, one axis at a time. Positions are worked out in float32, as PyTorch does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..values import Refusal, Value, literal
from .call import Call, Translation
from .notation import widened
from .windows import CHANNELS_FIRST


def _axes(call: Call, x: Value, scales: Sequence[float | None]) -> list[tuple[int, int, int, np.float32]]:
    """Each axis of space, with its old and new size, and how far apart the new pixels are."""
    axes = zip(range(2, x.ndim), x.shape[2:], call.shape[2:], [*scales, None, None, None])
    return [(axis, old, new, np.float32(1 / scale if scale else old / new)) for axis, old, new, scale in axes]


def _check_step(old: int, new: int, step: np.float32) -> None:
    """Some of PyTorch's kernels ignore the factor at these sizes and others do not, so no formula fits them all."""
    if new in (old, 2 * old) and step != old / new:
        raise Refusal(f"interpolation from {old} to {new} pixels by a scale_factor of {1 / step:.4g} (give the size)")


def nearest(call: Call, x: Value, size: Sequence[int], *scales: float | None) -> str:
    text, offset = str(x), np.float32(0.5 if "exact" in call.name else 0)
    for axis, old, new, step in _axes(call, x, scales):
        _check_step(old, new, step)
        pixels = np.minimum(((np.arange(new, dtype=np.float32) + offset) * step).astype(np.int64), old - 1)
        if new % old == 0 and (pixels == np.arange(new) // (new // old)).all():
            text = f"repeat({text}, {new // old}, axis={axis})"
        else:
            text = f"take({text}, {call.constant(pixels, 'pixels')}, axis={axis})"
    return text


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _taps(centres: np.ndarray, old: int, is_cubic: bool) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that each new one is made of, and their weights. The border is repeated."""
    centres = centres if is_cubic else np.maximum(centres, 0)
    pixels = np.floor(centres)[:, None] + (np.arange(-1, 3) if is_cubic else np.arange(2))
    distances = np.abs(pixels - centres[:, None])
    return np.clip(pixels, 0, old - 1), _cubic(distances, -0.75) if is_cubic else _triangle(distances)


def _smooth_taps(centres: np.ndarray, old: int, is_cubic: bool, step: np.float32) -> tuple[np.ndarray, np.ndarray]:
    """With antialiasing, the filter widens as the image shrinks, and what lies beyond the border is left out."""
    width = max(float(step), 1)
    reach = int(np.ceil(width * (2 if is_cubic else 1)))
    pixels = np.floor(centres)[:, None] + np.arange(1 - reach, 1 + reach)
    distances = np.abs(pixels - centres[:, None]) / width
    weights = (_cubic(distances, -0.5) if is_cubic else _triangle(distances)) * ((pixels >= 0) & (pixels < old))
    return np.clip(pixels, 0, old - 1), weights / weights.sum(1, keepdims=True)


def interpolate(call: Call, x: Value, size: Sequence[int], align_corners: bool, *scales: float | None) -> str:
    axes, is_cubic, antialias = _axes(call, x, scales), "cubic" in call.name, call.name.endswith("_aa")
    fits = all(step == np.float32(old / new) for _, old, new, step in axes)
    if call.name == "upsample_bilinear2d" and fits and not align_corners:
        return f"resize({x}, {literal(size)}, 'bilinear', {CHANNELS_FIRST})"
    if antialias and call.shape[-1] == 1 < call.shape[-2]:
        raise Refusal("antialiasing to a width of 1")  # PyTorch repeats one pixel there.
    text = str(x)
    for axis, old, new, step in axes:
        if align_corners:
            step = np.float32((old - 1) / (new - 1) if new > 1 else 0)
        elif old == new and (antialias or is_cubic):
            _check_step(old, new, step)
        half = np.float32(0 if align_corners and not antialias else 0.5)
        centres = (np.arange(new, dtype=np.float32) + half) * step - half
        if old == new and (antialias or not is_cubic):
            continue
        pixels, weights = _smooth_taps(centres, old, is_cubic, step) if antialias else _taps(centres, old, is_cubic)
        taken = f"take({text}, {call.constant(pixels.astype(np.int64), 'pixels')}, axis={axis})"
        shares = widened(call.constant(weights.astype(np.float32), "shares"), x.ndim - 1 - axis)
        text = f"sum({taken} * {shares}, axis={axis + 1})"
    return text


TABLE: dict[str, Translation] = {
    "_upsample_bicubic2d_aa": interpolate,
    "_upsample_bilinear2d_aa": interpolate,
    "_upsample_nearest_exact1d": nearest,
    "_upsample_nearest_exact2d": nearest,
    "_upsample_nearest_exact3d": nearest,
    "upsample_bicubic2d": interpolate,
    "upsample_bilinear2d": interpolate,
    "upsample_linear1d": interpolate,
    "upsample_nearest1d": nearest,
    "upsample_nearest2d": nearest,
    "upsample_nearest3d": nearest,
    "upsample_trilinear3d": interpolate,
}
