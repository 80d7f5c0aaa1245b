"""The data of a capture: which stored values are fields, which are constants, and which numbers change."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .batch_axes import BatchAxes
from .fold import is_small, written_out
from .naming import Names
from .numbers import fit, numbers_of, of_batch_size, with_numbers
from .program import Program
from .values import Refusal, Source, Value, literal

STEPS_FILE = "steps.npz"
_LARGEST_WHOLE = 2**24
_WINDOW = re.compile(r"\$0\[((?::, )*)(\d+)(:\d+)?(?:, :)*\]")  # An index or a slice, along one axis.


class Fields:
    def __init__(self, program: Program, names: Names) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.sizes = program.batch_sizes()
        self._program, self._names = program, names
        self._keys = Names()
        self._batched: list[str] = []
        self._series: dict[tuple[float, ...], str] = {}
        self._axes = BatchAxes(self.sizes[0])
        stored = [value for value in program.values() if program.is_stored(value)]
        self._one_batch = not any(self._axis(x) is not None and not program.is_constant(x) for x in stored)

    def read(self, value: Value) -> str:
        """Stores a value, and returns the expression that reads it."""
        steps, axis = self._program.instances, self._axis(value)
        is_fed = axis is not None and (value.batch_axis is not None or self._one_batch and axis == 0)
        if not is_fed and self._program.is_constant(value):
            array = self._array(value, 0)
            if not array.size:
                return f"zeros({literal(array.shape)})"
            if is_small(array):
                return written_out(array)
            name = self._names.fresh(f"constant.{self._stem(value)}")
            self.constants[name] = array
            return name
        key = self._keys.fresh(self._stem(value))
        arrays = [self._array(value, index) for index in range(len(steps))]
        if axis is None:
            self.arrays[key] = np.stack(arrays)
            return f"per_step.{key}"
        self._batched.append(key)
        self._axes.start(value, axis)
        before, after = value.shape[:axis], value.shape[axis + 1 :]
        each = value.shape[axis] // self.sizes[0]
        inner = (each,) * (each > 1)
        parts = [np.moveaxis(x.reshape(*before, n, *inner, *after), axis, 0) for x, n in zip(arrays, self.sizes)]
        self.arrays[key] = np.concatenate(parts)
        text = f"moveaxis(x.{key}, 0, {axis})" if axis else f"x.{key}"
        if inner:
            return f"reshape({text}, {[*before, -1, *after]})"
        return text if value.ndim > 1 else f"reshape({text}, [-1])"

    def template(self, value: Value) -> str:
        """A value's expression, with the numbers that differ between steps replaced."""
        texts = [step.texts.get(value, value.text) for step in self._program.instances]
        if moving := self._moving_window(value, texts):
            return moving
        replacements = self._axes.sizes_in(value) if len(set(self.sizes)) == 1 and self.sizes[0] > 1 else {}
        if len(set(texts)) > 1:
            for index, numbers in enumerate(zip(*map(numbers_of, texts))):
                if len(set(map(str, numbers))) > 1:
                    line = fit(self.sizes, numbers)
                    replacements[index] = of_batch_size(*line) if line else self.series(numbers, "number")
        return with_numbers(value.text, replacements) if replacements else value.text

    def series(self, numbers: Sequence[float], stem: str) -> str:
        """The name of a number that is stored for each step."""
        if tuple(numbers) not in self._series:
            key = self._series[tuple(numbers)] = self._keys.fresh(stem)
            self.arrays[key] = np.array(numbers, np.float32)
        return f"per_step.{self._series[tuple(numbers)]}"

    def section(self) -> dict[str, Any]:
        """The config's `data`."""
        steps = self._program.instances
        if not self._batched:  # A step that reads no batch still needs rows to be counted by.
            self._batched.append(self._keys.fresh("unused"))
            self.arrays[self._batched[0]] = np.zeros((sum(self.sizes), 1), np.uint8)
        sources = {key: f"{STEPS_FILE}:{key}" for key in self.arrays}
        epochs = itertools.groupby(zip(steps, self.sizes), lambda pair: pair[0].epoch)
        sizes = [[size for _, size in epoch] for _, epoch in epochs]
        section: dict[str, Any] = {"train": {"x": {key: sources.pop(key) for key in self._batched}}}
        if sources:
            section["per_step"] = sources
        section["batches"] = {"first_step": steps[0].number, "first_epoch": steps[0].epoch, "sizes": sizes}
        return {**section, "missing": "keep"}

    def _moving_window(self, value: Value, texts: list[str]) -> str:
        """A subscript must be known before the run, so one that moves from step to step becomes a `take`."""
        window = _WINDOW.fullmatch(value.text)
        if window is None or len(set(texts)) == 1:
            return ""
        starts, axis = [numbers_of(text)[0] for text in texts], window[1].count(":")
        if fit(self.sizes, starts):
            return ""
        places = self.series(starts, "start")
        if window[3]:
            lengths = [step.shape(value)[axis] for step in self._program.instances]
            line = fit(self.sizes, lengths)
            places += f" + arange({of_batch_size(*line) if line and line[0] else lengths[0]})"
        return f"take($0, {places}, axis={axis})"

    def _axis(self, value: Value) -> int | None:
        if value.is_per_step:
            return None
        shapes = [step.shape(value) for step in self._program.instances]
        if len(set(self.sizes)) > 1:
            return next((axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1), None)
        if value.batch_axis is not None and value.shape[value.batch_axis] == self.sizes[0]:
            return value.batch_axis
        if self.sizes[0] in value.shape:
            return value.shape.index(self.sizes[0])
        return 0 if value.size and value.ndim and value.shape[0] % self.sizes[0] == 0 else None

    def _stem(self, value: Value) -> str:
        hints = [name.text for name in value.names if name.source is Source.HINT]
        return re.sub(r"\W", "_", [*self._names.of[value], *hints, "input"][0]).lstrip("_") or "input"

    def _array(self, value: Value, index: int) -> np.ndarray:
        array = np.asarray(self._program.to_array(self._program.instances[index].data[value]))
        where = f" at {value.place}" if value.place else ""
        if array.dtype.kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > _LARGEST_WHOLE:
            raise Refusal(f"the whole numbers{where} go beyond 2^24, and float32 would round them")
        if array.dtype.kind in "cOSU":
            raise Refusal(f"the tensor{where} holds {array.dtype}, and not real numbers")
        if array.dtype.kind == "b" or array.dtype == np.uint8:
            return array.astype(np.uint8)
        return array.astype(np.int32 if array.dtype.kind in "iu" else np.float32)
