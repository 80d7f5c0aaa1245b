"""Which value of the trace an eager tensor stands for."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..places import Place
from ..session import Session
from ..trace import Trace, is_same
from ..values import Shape, Tensor, Value

_ENTRY = "_tapdbg_entry"


@dataclass(eq=False)
class _Entry:
    trace: Trace
    value: Value
    tapes: frozenset[object]  # Those that saw it being made.
    is_loose: bool  # It came from outside, and may be a shape as well as data.
    stopped: Value | None = None


def shape_of(tensor: Tensor) -> Shape:
    return tuple(tensor._shape_tuple())


def is_real(dtype: Any) -> bool:
    return bool(dtype.is_floating or dtype.is_integer or dtype.is_bool)


def kind_of(dtype: Any) -> str:
    return "bool" if dtype.is_bool else "int" if dtype.is_integer else "float"


class Tensors:
    def __init__(self, trace: Trace, session: Session | None) -> None:
        self.trace, self.session = trace, session
        self.tapes: frozenset[object] = frozenset()  # Those that record the present note.
        self.exported: deque[tuple[Value, np.ndarray, Place | None]] = deque(
            maxlen=8
        )  # What went to NumPy under a tape.

    def bind(self, tensor: Tensor, value: Value, is_loose: bool = False) -> None:
        setattr(tensor, _ENTRY, _Entry(self.trace, value, self.tapes, is_loose))
        self._part(value, tensor)
        if self.session and tensor.dtype.is_floating and tensor.dtype.size == 2:
            self.session.half_precision(tensor.dtype.name)

    def same(self, copies: list[Tensor], originals: list[Tensor]) -> None:
        for copy, original in zip(copies, originals):
            if (entry := self._entry(original)) is not None:
                setattr(copy, _ENTRY, entry)

    def made(self, item: object) -> Value | None:
        """The value that a tensor was made as."""
        entry = self._entry(item)
        return entry.value if entry else None

    def is_loose(self, tensor: Tensor) -> bool:
        entry = self._entry(tensor)
        return entry is None or entry.is_loose

    def traced(self, tensor: Tensor) -> Value | None:
        """What an operation uses for a tensor. No gradient passes back to what its tapes did not see."""
        entry = self._entry(tensor)
        if entry is None:
            return None
        value = self.trace.use(entry.value, tensor)
        self._part(value, tensor)
        if not value.learned or value.dtype != "float" or not self.tapes or self.tapes & entry.tapes:
            return value
        if entry.stopped is None or entry.stopped.time < self.trace.updated_at:
            entry.stopped = self.trace.compute(f"stop_gradient({value})", value.known_shape)
            entry.stopped.data = tensor  # It is stored if it turns out to be from the set-up.
            self._part(entry.stopped, tensor)
        return entry.stopped

    def watch(self, tensors: Sequence[Tensor]) -> None:
        """From now on the tapes see these, though not how they were made."""
        for tensor in tensors:
            self.bind(tensor, self.value(tensor))

    def value(self, tensor: Tensor) -> Value:
        return self.traced(tensor) or self.enter(tensor)

    def enter(self, tensor: Tensor, hint: str = "", is_loose: bool = True) -> Value:
        """Takes a tensor from outside. TensorFlow shares its constant scalars, so these are taken anew each time."""
        value = self.made(tensor) or self._from_outside(tensor, hint)
        if value.ndim or not is_loose:
            self.bind(tensor, value, is_loose)
        return value

    def _from_outside(self, tensor: Tensor, hint: str) -> Value:
        """What comes back from NumPy unchanged has only lost its gradient. Anything else is stored."""
        trace, shape, dtype = self.trace, shape_of(tensor), kind_of(tensor.dtype)
        recent = [entry for entry in self.exported if entry[0].time > trace.updated_at and shape and dtype == "float"]
        same = [value for value, array, _ in recent if is_same(array, trace.to_array(tensor))]
        place, trace.place = trace.place, recent[-1][2] if recent else trace.place
        stops = (
            [trace.compute(f"stop_gradient({same[-1]})", shape)] if same else trace.left_behind(x[0] for x in recent)
        )
        trace.place = place
        return stops[0] if same else trace.outside(tensor, shape, dtype, hint, stops)

    def _entry(self, item: object) -> _Entry | None:
        entry = getattr(item, _ENTRY, None) if type(item).__name__ == "EagerTensor" else None
        return entry if entry is not None and entry.trace is self.trace else None

    @staticmethod
    def _part(value: Value, tensor: Tensor) -> None:
        """Gives the value another tensor on the same memory, or the two would keep each other alive."""
        if value.data is tensor:
            value.data = tensor._copy_to_device(tensor.device)
