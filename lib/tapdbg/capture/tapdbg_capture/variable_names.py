"""The names that a script gives its tensors: Python variables, and labels that it prints."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import CodeType, FrameType

import numpy as np

from .trace import Trace
from .values import Owner, Source, Value

_LABEL = r"(?:^|(?<=[\s,;|]))([A-Za-z_]\w*)\s*[=:]?\s*"
_LABEL_AT_END = re.compile(_LABEL + "$")
_LABELLED_NUMBER = re.compile(_LABEL + r"(?<=[\s=:])(-?(?:\d+\.(\d+)(?:e([-+]?\d+))?|nan|inf))(?![\w.])")


class VariableNames:
    """Reads the variables of the user's frames. A frame that is held keeps its variables after it has returned.

    A recorder sets `value_of` and `owner_of`, and calls `visit` with `places.user_frames()` at each operation.
    """

    def __init__(self, trace: Trace) -> None:
        self.value_of: Callable[[object], Value | None] = lambda item: None  # Of a tensor that has been traced.
        self.owner_of: Callable[[object], Owner | None] = lambda item: None  # Of a `self` that is a layer or module.
        self.notice: Callable[[str, object], None] = lambda name, item: None  # Of each variable of any type.
        self._trace = trace
        self._frames: dict[CodeType, FrameType] = {}
        self._functions: dict[str, Owner] = {}
        self._numbers: deque[tuple[Value, float]] = deque(maxlen=64)

    def visit(self, frames: Iterable[FrameType]) -> None:
        for frame in frames:
            earlier = self._frames.get(frame.f_code)
            if earlier is not frame:
                if earlier is not None:
                    self._read(earlier)
                self._frames[frame.f_code] = frame

    def collect(self) -> None:
        """Names what the visited frames hold now, and lets go of them. The session calls this at each event."""
        frames, self._frames = self._frames, {}
        for frame in frames.values():
            self._read(frame)

    def name_all(self, variables: Mapping[str, object], owner: Owner) -> None:
        for text, item in list(variables.items()):
            self.notice(text, item)
            value = self.value_of(item)
            if value is not None and text.isidentifier() and not text.startswith("_"):
                self._trace.name(value, Source.VARIABLE, text, owner)

    def function(self, name: str) -> Owner:
        """The owner of the variables of a plain function."""
        if name not in self._functions:
            self._functions[name] = Owner(name)
        return self._functions[name]

    def exported(self, value: Value, number: float) -> None:
        """Notes that a scalar became a Python number, which the script may print."""
        self._numbers.append((value, number))

    def printed(self, items: Iterable[object]) -> None:
        """Names the tensors and exported numbers that come right after a label. The runner reports each `print`."""
        text = ""
        for item in items:
            value = item if isinstance(item, Value) else self.value_of(item)
            label = _LABEL_AT_END.search(text[-200:]) if value is not None else None
            if value is not None and label:
                self._trace.name(value, Source.PRINTED, label[1])
            text += f"{item} " if isinstance(item, (str, float, np.floating)) else "? "
        for match in _LABELLED_NUMBER.finditer(text[:2000]):
            last_digit = 10.0 ** (int(match[4] or 0) - len(match[3] or ""))
            for value, number in reversed(self._numbers):
                if str(number) == match[2] or abs(number - float(match[2])) <= 0.5 * last_digit:
                    self._trace.name(value, Source.PRINTED, match[1])
                    break
        if self._numbers and _LABELLED_NUMBER.search(text[:2000]):
            self._numbers.clear()

    def _read(self, frame: FrameType) -> None:
        code, variables = frame.f_code, frame.f_locals
        if code.co_name == "<module>":
            self.name_all(variables, self.function(Path(code.co_filename).stem))
        elif code.co_name.isidentifier():
            self.name_all(variables, self.owner_of(variables.get("self")) or self.function(code.co_name))
