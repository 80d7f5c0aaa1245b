"""What a translation is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

from ..fold import written_out
from ..steps import walk
from ..trace import Trace
from ..values import Kind, Refusal, Shape, Tensor, Value, literal


@dataclass(eq=False)
class Operand:
    """An input of an operation. In an f-string it stands for itself."""

    tensor: Tensor
    shape: Shape
    dtype: str
    traced: Value | None  # None if it comes from outside, as a constant does, and has not been used yet.
    enter: Callable[[Tensor], Value]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> Value:
        if self.traced is None:
            self.traced = self.enter(self.tensor)
        return self.traced

    @property
    def known(self) -> Any:
        """Its contents as Python's numbers, for sizes and axes."""
        if self.traced is not None and self.traced.learned:
            raise Refusal("a size or position that depends on the weights")
        if self.traced is not None and any(x.kind is Kind.OUTSIDE and x.data is None for x in walk([self.traced])):
            raise Refusal("a size or position that depends on the batch")  # Of a function that is traced by itself.
        return np.asarray(self.tensor).tolist()

    def __str__(self) -> str:
        return written_out(np.asarray(self.tensor)) if self.traced is None and not self.shape else str(self.value)

    __repr__ = __str__


Expression = Union[str, Value, Operand]
Translation = Callable[..., Union[Expression, Sequence[Union[Expression, None]]]]


@dataclass
class Call:
    trace: Trace
    attributes: Mapping[str, Any]
    shapes: Sequence[Shape]  # Of the outputs.
    dtype: str  # Of the first output: "float", "int" or "bool".

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    def let(self, expression: str) -> Value:
        """An intermediate result that is used twice."""
        return self.trace.let(expression)


def formula(template: str) -> Translation:
    """An operation whose inputs, and attributes by name, only have to be filled in."""

    def translate(call: Call, *operands: Operand) -> str:
        named = {key: literal(item) for key, item in call.attributes.items() if f"{{{key}}}" in template}
        return template.format(*operands, **named)

    return translate


def with_numbers(template: str, *positions: int) -> Translation:
    """A formula whose inputs at `positions` are sizes or axes."""
    fill = formula(template)
    return lambda call, *inputs: fill(call, *(literal(x.known) if i in positions else x for i, x in enumerate(inputs)))


def same(call: Call, x: Operand, *others: Operand) -> Operand:
    return x
