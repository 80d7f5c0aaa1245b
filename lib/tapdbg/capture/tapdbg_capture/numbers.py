"""The numbers in an expression, which may differ between steps, and those that follow the size of the batch."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

_DIGITS = r"(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|inf\b|nan\b)"
NUMBER = re.compile(rf"(?<![\w$.\])])(?:\(-{_DIGITS}\)|{_DIGITS})")


@functools.lru_cache(maxsize=4096)
def form_of(text: str) -> str:
    return NUMBER.sub("#", text)


def numbers_of(text: str) -> list[float]:
    return [float(number.strip("()")) for number in NUMBER.findall(text)]


def with_numbers(text: str, replacements: dict[int, str]) -> str:
    positions = iter(range(len(text)))
    return NUMBER.sub(lambda match: replacements.get(next(positions), match[0]), text)


def fit(sizes: Sequence[int], numbers: Sequence[float]) -> tuple[int, int] | None:
    """The whole numbers a and b such that each number is a * size + b, if there are any."""
    other = next((index for index, size in enumerate(sizes) if size != sizes[0]), None)
    slope = 0.0 if other is None else (numbers[other] - numbers[0]) / (sizes[other] - sizes[0])
    offset = float(numbers[0] - slope * sizes[0])
    if not (slope.is_integer() and offset.is_integer()):
        return None
    return (int(slope), int(offset)) if all(n == slope * s + offset for s, n in zip(sizes, numbers)) else None


def of_batch_size(slope: int, offset: int = 0) -> str:
    text = "batch_size" if slope == 1 else f"{slope} * batch_size"
    if offset:
        text += f" {'+' if offset > 0 else '-'} {abs(offset)}"
    return text if text == "batch_size" else f"({text})"
