"""The neutral trace, to which a recorder reports what the framework does.

A recorder keeps a map from the framework's tensors to values, and for each operation does this:

    trace.at(place, owner)
    x = trace.use(known, tensor) if known else trace.outside(tensor, shape, dtype)   # Or trace.read(variable).
    y = trace.compute(f"maximum({x}, {literal(floor)})", shape, dtype, result)

It reports the forward pass only, and then `backward`, `optimize` and `assign`. It need not know where a step begins,
which operations matter, or what is constant. All that is worked out afterwards:

- Only what an event or a name depends on is written, so set-up and evaluation drop out, and a refused operation
  counts only if it is needed and depends on a variable. Otherwise its result is stored.
- Sizes and other numbers are written into expressions as they are. Where they differ between steps, the writer
  makes them follow `batch_size` or stores them for each step. So a translation should have the same form for every
  size of batch, and use -1 or name no size where it can.
- An outside value becomes a constant if it is the same at every step, and a field if not.

Tensors handed to the trace must not change afterwards. They are converted only when needed, by `Trace.to_array`.
"""

from __future__ import annotations

import json
import math
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .places import Place
from .values import (
    Assign,
    Backward,
    Effect,
    Event,
    Kind,
    ModelCall,
    Name,
    Optimize,
    Optimizer,
    Owner,
    Shape,
    Source,
    Tensor,
    Value,
    Variable,
    clock,
    mentioned,
)

OPERAND = re.compile(r"\$(\d+)")
SAMPLE_SIZE = 2048
_MOST_NAMED = 4096
_FEWEST_HELD, _MOST_HELD, _MOST_HELD_BYTES = 16, 2**17, 2**30  # Since the last backward pass.
_LARGEST_ALWAYS_COPIED = 2**14


def sample_stride(size: int) -> int:
    """The self-check compares every so-manyth element. The stride is odd, so as to meet every column."""
    return size // SAMPLE_SIZE | 1


class Trace:
    """The values and events of a script. One made by itself, with no session, serves to trace a single function."""

    def __init__(self, to_array: Callable[[Tensor], np.ndarray] = np.asarray) -> None:
        self.to_array = to_array
        self.keeping = True  # Whether a capture may start at, or will check, this step. If not, copy no state.
        self.events: list[Event] = []
        self.named: deque[Value] = deque(maxlen=_MOST_NAMED)  # Worth writing even if no event needs them.
        self.place: Place | None = None
        self.owner: Owner | None = None
        self.call: ModelCall | None = None
        self.updated_at = 0  # The time of the latest update of weights.
        self.model_called_at = 0  # A recorder may set this at each call of an outermost module.
        self.closed_at = 0  # Values from before this time belong to steps that have been cut off.
        self.listener: Callable[[Event], None] = lambda event: None
        self._intermediates: list[Value] = []
        self._held: deque[tuple[weakref.ref[Value], int]] = deque()
        self._held_bytes = 0

    def at(self, place: Place | None, owner: Owner | None = None) -> None:
        """Sets the line, and the layer or module, of what is reported next."""
        self.place, self.owner = place, owner
        self._intermediates.clear()

    # Values.

    def compute(self, expression: str, shape: Shape | None, dtype: str = "float", result: Tensor = None) -> Value:
        """The value of an expression. Give the framework's `result` if there is one: it is held if it may be stored."""
        return self._make(Kind.EXPRESSION, *_template(expression), shape, dtype, result)

    def let(self, expression: str, hint: str = "", shape: Shape | None = None, dtype: str = "float") -> Value:
        """An intermediate result that is used more than once. It lives until the next `at`, even if only in text."""
        value = self.compute(expression, shape, dtype)
        self._intermediates.append(value)
        if hint:
            self.name(value, Source.HINT, hint, self.owner)
        return value

    def outside(
        self, data: Tensor, shape: Shape, dtype: str = "float", hint: str = "", sources: Sequence[Value] = ()
    ) -> Value:
        """A batch, a draw, a constant, or a result of NumPy. `sources` are the values that it was made from."""
        value = self._make(Kind.OUTSIDE, "", sources, shape, dtype, data)
        self._intermediates.append(value)
        if hint:
            self.name(value, Source.HINT, hint, self.owner)
        return value

    def left_behind(self, exported: Iterable[Value]) -> list[Value]:
        """The `sources` of a result of NumPy, from what has gone there: the latest value of each line, latest first."""
        latest = {value.place: value for value in exported if _has_gradient(value)}
        values = sorted(latest.values(), key=lambda value: -value.time)
        return [self.compute(f"stop_gradient({x})", x.known_shape, x.dtype) for x in values]

    def refuse(self, what: str, operands: Sequence[Value], shape: Shape, dtype: str, result: Tensor = None) -> Value:
        """The result of an operation that has no translation."""
        return self._make(Kind.REFUSED, what, operands, shape, dtype, result)

    def layer(
        self,
        owner: Owner,
        statement: Mapping[str, Any],
        shape: Shape,
        dtype: str = "float",
        weights: Sequence[Variable] = (),
        changes: Sequence[Variable] = (),
    ) -> Value:
        """A call of a built-in layer, such as {"type": "dense", "units": 3, "input": x}. Values may be anywhere in it.

        The writer adds the name, and makes later calls `shared`: these keep "input", "training", and the options that
        hold values. `weights` are all the layer's variables, and `changes` those that this call changes.
        """
        text, operands = _template(json.dumps(statement, default=str))
        value = self._make(Kind.LAYER, text, [*operands, *map(self.read, weights)], shape, dtype, None)
        value.owner, value.learned = owner, True
        self.name(value, Source.MODULE, "", owner)
        for variable in changes:
            variable.latest = None
        if changes:
            self._add(Effect(next(clock), self.place, value))
        return value

    def part(self, call: Value, suffix: str, shape: Shape, dtype: str = "float") -> Value:
        """A further result of a layer call, which tapdbg names by the call and a suffix such as ".state_h"."""
        return self._make(Kind.PART, suffix, [call], shape, dtype, None)

    def read(self, variable: Variable) -> Value:
        """A variable as it is now. Call this before the framework changes it."""
        if variable.latest is None:
            variable.latest = self._of_variable(Kind.VARIABLE, variable)
        # Running statistics are small, and have changed by the time that a step turns out to be wanted.
        is_cheap = not variable.trained and variable.latest.size <= _LARGEST_ALWAYS_COPIED
        if (self.keeping or is_cheap) and variable.latest.data is None:
            variable.latest.data = variable.fetch()
        return variable.latest

    def use(self, value: Value, tensor: Tensor) -> Value:
        """What to use for a known value. One that is carried over from an earlier step will have to be stored."""
        if value.time < self.updated_at and value.data is None and value.kind is not Kind.VARIABLE:
            value.data = tensor
        return value

    # Names, and the framework's own results.

    def name(self, value: Value, source: Source, text: str, owner: Owner | None = None) -> None:
        """Names a value. See `variable_names` for Python's variables and for printed labels."""
        if value.time < self.closed_at:
            return
        if source in (Source.VARIABLE, Source.PRINTED) and Name(source, text, owner) not in value.names:
            self.named.append(value)
        value.names[Name(source, text, owner)] = next(clock)

    def observe(self, value: Value, tensor: Tensor) -> None:
        """Notes what the framework got for a layer's output, a named value or a gradient, if this step is checked.

        A scalar is noted at every step: always report the loss.
        """
        if value.seen is None and (self.keeping or value.known_shape == ()):
            value.seen = self.sample(tensor)

    def sample(self, tensor: Tensor) -> np.ndarray:
        flat = self.to_array(tensor).reshape(-1)
        return flat[:: sample_stride(flat.size)].astype(np.float32)

    # Events.

    def assign(self, variable: Variable, value: Value) -> None:
        """Call this, or `read`, before the framework changes the variable. A parameter's change is an update."""
        before = self.read(variable)
        variable.latest = None
        self._add(Assign(next(clock), self.place, variable, value, before))

    def backward(
        self, loss: Value, weights: Iterable[Variable], added_to: Mapping[Variable, Tensor | None] | None = None
    ) -> dict[Variable, Value]:
        """The gradients of a loss, for the weights that it reaches. For other tensors, compute `grad(y, x)`.

        `added_to` has the weights whose gradient so far is not cleared, each with that gradient while `keeping`. The
        first call after an update ends the step before, so it does not return if the capture is then complete.
        """
        event = Backward(next(clock), self.place, loss, {}, dict(added_to or {}))
        event.gradients = {weight: self._of_variable(Kind.GRADIENT, weight) for weight in weights}
        self._held.clear()
        self._held_bytes = 0
        self._add(event)
        return event.gradients

    def optimize(
        self,
        optimizer: Optimizer,
        options: Mapping[str, Any],
        gradients: Mapping[Variable, Value],
        state: Callable[[], Mapping[tuple[Variable | None, str], Tensor]],
    ) -> Optimize:
        """Call this before a built-in optimizer's update, and `updated` after it.

        `options` are as in a config, with this step's learning rate as a number. `state` gives the slots by weight
        and name, as (kernel, "momentum"), and the count as (None, "iterations"). Those left out start as in a new run.
        """
        before = {weight: self.read(weight) for weight in gradients}
        slots = dict(state()) if self.keeping else {}
        return Optimize(next(clock), self.place, optimizer, dict(options), dict(gradients), before, slots)

    def updated(self, *events: Optimize) -> None:
        """Completes one call of an optimizer, which has an event for each parameter group."""
        for event in events:
            for weight in event.gradients:
                weight.latest = None
                if event.before[weight].data is not None:
                    event.seen[weight] = self.sample(weight.fetch())
        for event in events:
            self._add(event)

    def _add(self, event: Event) -> None:
        self.listener(event)
        self.events.append(event)

    def _of_variable(self, kind: Kind, variable: Variable) -> Value:
        value = self._make(kind, "", (), variable.shape, variable.dtype, None)
        value.variable, value.learned = variable, True
        return value

    def _make(
        self, kind: Kind, text: str, operands: Sequence[Value], shape: Shape | None, dtype: str, data: Tensor
    ) -> Value:
        value = Value(kind, text, operands, None if shape is None else tuple(shape), dtype)
        value.place, value.owner, value.call = self.place, self.owner, self.call
        if self.owner is not None and self.model_called_at:
            value.began = self.model_called_at
        value.learned = kind is not Kind.OUTSIDE and any(operand.learned for operand in operands)
        # It may have to be stored if all that it learned was carried over from earlier steps.
        is_new = any(x.learned and (x.time > self.updated_at or x.variable is not None) for x in operands)
        if data is not None and not (value.learned and is_new):
            self._hold(value, data)
        return value

    def _hold(self, value: Value, data: Tensor) -> None:
        """An evaluation that keeps its results would keep every batch too, so what is far from any step is let go."""
        value.data = data
        self._held.append((weakref.ref(value), 4 * math.prod(value.known_shape or ())))
        self._held_bytes += self._held[-1][1]
        while self._held_bytes > _MOST_HELD_BYTES and len(self._held) > _FEWEST_HELD or len(self._held) > _MOST_HELD:
            reference, size = self._held.popleft()
            self._held_bytes -= size
            if (old := reference()) is not None and old.variable is None:
                old.data = None
                if old.kind is Kind.OUTSIDE:
                    old.kind, old.text = Kind.REFUSED, "data from long before the step"


def _template(expression: str) -> tuple[str, list[Value]]:
    """Numbers the values that an expression mentions from 0."""
    numbers: dict[str, int] = {}
    text = OPERAND.sub(lambda match: f"${numbers.setdefault(match[1], len(numbers))}", expression)
    return text, [mentioned[int(time)] for time in numbers]


def _has_gradient(value: Value) -> bool:
    """The results of an evaluation have none, and were not meant for the next batch."""
    pending, seen = [value], {value}
    for each in pending:
        if each.variable is not None and each.variable.trained:
            return True
        if not each.text.startswith("stop_gradient("):
            pending += [x for x in each.operands if x not in seen and x.learned]
            seen.update(each.operands)
    return False


def is_same(left: np.ndarray, right: np.ndarray) -> bool:
    """Arrays of one number may be equal by chance."""
    return left.shape == right.shape and left.size > 1 and np.array_equal(left, right) and left.min() != left.max()
