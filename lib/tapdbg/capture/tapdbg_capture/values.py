"""What a trace is made of: values, the variables that they read, and the events that change those."""

from __future__ import annotations

import enum
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Union

import numpy as np

from .places import Place

Shape = tuple[int, ...]
Tensor = Any  # A framework's tensor, or a NumPy array.

clock = itertools.count(1)  # Orders values and events.
mentioned: weakref.WeakValueDictionary[int, Value] = weakref.WeakValueDictionary()


class Refusal(Exception):
    """Something that cannot be captured. Its text says what, as in "conv with circular padding"."""


@dataclass(eq=False)
class Owner:
    """A layer, module or function. Its name is not read until the config is written."""

    name: str
    is_trainable: bool | None = None  # Of a Keras layer: whether it was so in any call.
    made_at: Place | None = None  # Only if that line says more about its faults than the line that calls it.


@dataclass(eq=False)
class Variable:
    """A tensor that lasts from step to step. Its name is not read until the config is written."""

    name: str
    shape: Shape
    fetch: Callable[[], Tensor]  # Its present contents, in a tensor that nothing will change.
    trained: bool = True  # A parameter, and not a buffer.
    dtype: str = "float"
    in_layer: bool = False  # A built-in layer declares it, so the config need not.
    latest: Value | None = None  # The trace's own.


@dataclass(eq=False)
class Optimizer:
    """An optimizer, or one of its parameter groups. Its name is not read until the config is written."""

    name: str
    made_at: Place | None = None
    schedule_made_at: Place | None = None
    schedule_stepped_at: Place | None = None


class ModelCall(NamedTuple):
    """A call of a model that has dropout or batch normalization, and so a mode."""

    is_training: bool
    place: Place | None  # The line that chose the mode.
    weights: frozenset[Variable] = frozenset()  # Empty if they are not known.


class Kind(enum.Enum):
    EXPRESSION = enum.auto()  # `text`, in which $0, $1... are the operands.
    LAYER = enum.auto()  # A call of a built-in layer: `text` is its statement in JSON, with $0, $1...
    PART = enum.auto()  # A further result of the layer call $0, whose name is that call's and then `text`.
    OUTSIDE = enum.auto()  # `data`: a batch, a draw, a constant. Operands are what it was made from, if known.
    VARIABLE = enum.auto()  # `variable`, as it was between two changes.
    GRADIENT = enum.auto()  # The gradient of `variable`, as a backward pass left it.
    REFUSED = enum.auto()  # `text` says what could not be translated.


class Source(enum.IntEnum):
    """Where a name comes from. Of a value's names, the earliest kind here is the one that statements use."""

    MODULE = 0  # The output of `owner`.
    VARIABLE = 1  # A Python variable of `owner`.
    PRINTED = 2  # A label that the script printed before the value.
    HINT = 3  # What a translation calls it, such as "keep" or "mean". It is put after the name of the owner.


class Name(NamedTuple):
    source: Source
    text: str
    owner: Owner | None


class Value:
    """A tensor of the traced program. It never changes: an operation in place makes a new one.

    In an f-string it stands for itself, so `f"maximum({x}, 0)"` is an expression for `Trace.compute`. Values point
    only to their operands, so those that nothing uses are freed.
    """

    def __init__(self, kind: Kind, text: str, operands: Sequence[Value], shape: Shape | None, dtype: str) -> None:
        self.time = next(clock)
        self.began = self.time  # Or when the model was called in which it was made.
        self.kind = kind
        self.text = text
        self.operands = tuple(operands)
        self.known_shape = shape  # None for an intermediate result of a translation.
        self.dtype = dtype  # "float", "int" or "bool". Whole numbers are float32 in tapdbg.
        self.place: Place | None = None
        self.owner: Owner | None = None
        self.call: ModelCall | None = None  # In which it was made.
        self.variable: Variable | None = None
        self.learned = False  # Whether it depends on a variable. If not, it may be stored in place of being computed.
        self.data: Tensor | None = None  # Its contents, for values that may have to be stored.
        self.seen: np.ndarray | None = None  # A sample of the framework's result, for the self-check.
        self.batch_axis: int | None = None  # Of an outside value, if the recorder knows it.
        self.is_per_step = False  # Of an outside value that has no batch axis, whatever its shape.
        self.names: dict[Name, int] = {}  # With the time at which each was given.

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise Refusal("an intermediate result whose shape is unknown")
        return self.known_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        mentioned[self.time] = self
        return f"${self.time}"

    __repr__ = __str__  # So that a list of values can stand in an f-string too.


def literal(item: object) -> str:
    """A number, truth value, value or list of such, as an operand that needs no further parentheses."""
    if isinstance(item, (np.ndarray, np.generic)):
        item = item.tolist()
    if isinstance(item, (list, tuple)):
        return f"[{', '.join(map(literal, item))}]"
    if isinstance(item, bool):
        return "true" if item else "false"
    if isinstance(item, complex):
        raise Refusal("complex numbers")
    text = str(item)
    return f"({text})" if text.startswith("-") else text


@dataclass(eq=False)
class Assign:
    time: int
    place: Place | None
    variable: Variable
    value: Value
    before: Value  # The variable until now.


@dataclass(eq=False)
class Backward:
    time: int
    place: Place | None
    loss: Value
    gradients: dict[Variable, Value]
    added_to: dict[Variable, Tensor | None]  # The gradients so far that it adds to, with contents if they are kept.


@dataclass(eq=False)
class Optimize:
    time: int
    place: Place | None
    optimizer: Optimizer
    options: dict[str, Any]
    gradients: dict[Variable, Value]
    before: dict[Variable, Value]  # The weights until now.
    state: dict[tuple[Variable | None, str], Tensor]  # Before the update, if it is kept.
    seen: dict[Variable, np.ndarray] = field(default_factory=dict)  # Samples of the weights after it.
    is_disturbed: bool = False  # The script has changed the optimizer's state since its last update.
    idle: list[Variable] = field(default_factory=list)  # The optimizer's weights that have no gradient.


@dataclass(eq=False)
class Effect:
    """A call of a built-in layer that changes the layer's own variables."""

    time: int
    place: Place | None
    value: Value


Event = Union[Assign, Backward, Optimize, Effect]
