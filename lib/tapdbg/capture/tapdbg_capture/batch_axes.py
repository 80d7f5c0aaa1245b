"""Which sizes follow the batch, when all kept steps have one size of batch and so cannot tell.

This follows the batch from the fields through the shapes. It is a guess, and a wrong one changes nothing at that size.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from .numbers import NUMBER, numbers_of, of_batch_size
from .values import Shape, Value

_SHAPE = re.compile(r"\b(?:(reshape|broadcast_to)\((?:[^()]|\([^()]*\))*?, |(?:zeros|ones|full)\()\[([^\[\]]*)\]")
_PERMUTATION = re.compile(r"(swapaxes|transpose)\(\$0((?:, [-\d\[\](), ]*)?)\)")


class Position(NamedTuple):
    shape: Shape
    axis: int
    repeats: int = 1  # How often the batch comes round on that axis, as in [time * batch].


class BatchAxes:
    def __init__(self, size: int) -> None:
        self._size = size
        self._positions: dict[Value, Position] = {}

    def start(self, field: Value, axis: int) -> None:
        self._positions[field] = Position(field.shape, axis)

    def sizes_in(self, value: Value) -> dict[int, str]:
        """Expressions for the numbers of a value's text that follow the batch. Values must come in their order."""
        sources = [self._positions[operand] for operand in value.operands if operand in self._positions]
        position = next(filter(None, (self._moved(source, value) for source in sources)), None)
        if position is not None:
            self._positions[value] = position
        replacements = {}
        for shape in _SHAPE.finditer(value.text):
            sizes = numbers_of(shape[2])
            if position is not None and shape.start() == 0 and len(sizes) == len(position.shape):
                axis = position.axis
            elif self._size in sizes and (sources or shape[1] != "reshape"):
                axis = sizes.index(self._size)
                if not sources and tuple(sizes) == value.known_shape:
                    self.start(value, axis)
            else:
                continue
            if sizes[axis] > 0 and sizes[axis] % self._size == 0:
                index = len(NUMBER.findall(value.text[: shape.start(2)])) + axis
                replacements[index] = of_batch_size(int(sizes[axis]) // self._size)
        return replacements

    def _moved(self, source: Position, value: Value) -> Position | None:
        old, axis, shape = source.shape, source.axis, value.known_shape
        if shape is None:
            return source
        if value.text.startswith("reshape($0, ") and math.prod(old) == math.prod(shape):
            before = math.prod(old[:axis]) * source.repeats
            for new in range(len(shape)):
                if math.prod(shape[: new + 1]) >= before * self._size:
                    repeats, rest = divmod(before, math.prod(shape[:new]))
                    return None if rest else Position(shape, new, repeats)
        if permutation := _PERMUTATION.fullmatch(value.text):
            axes = [int(number) % len(old) for number in re.findall(r"-?\d+", permutation[2])]
            if permutation[1] == "swapaxes":
                return Position(shape, sum(axes) - axis if axis in axes else axis, source.repeats)
            return Position(shape, axes.index(axis) if axes else len(old) - 1 - axis, source.repeats)
        from_end = axis + len(shape) - len(old)
        fitting = [new for new, size in enumerate(shape) if size == old[axis]]
        if shape[: axis + 1] == old[: axis + 1] and not (len(shape) > len(old) and shape[-len(old) :] == old):
            fitting = [axis]
        elif from_end in fitting:
            fitting = [from_end]
        return Position(shape, fitting[0], source.repeats) if fitting else None
