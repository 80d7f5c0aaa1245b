"""The user's lines and variables, also in the copies of functions that AutoGraph writes."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

from ..places import Place, is_users, place_of

_CONVERTED = "tf__"  # AutoGraph puts this before a function's name.
_BODY = re.compile(r"(loop|if|else)_body(_\d+)?")


class Frames:
    def __init__(self) -> None:
        self.boundary: CodeType | None = None  # Of the function that traces a graph.
        self._origins: dict[str, dict[int, Place]] = {}

    def add_source_map(self, source_map: Mapping[Any, Any]) -> None:
        for line, origin in source_map.items():
            if is_users(origin.loc.filename):
                self._origins.setdefault(line.filename, {})[line.lineno] = Place(origin.loc.filename, origin.loc.lineno)

    def running(self) -> tuple[list[FrameType], Place | None]:
        """The user's frames, as far out as the graph that is being traced, and the user's innermost line."""
        frames, place, inside = [], None, True
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and (inside or place is None):
            code = frame.f_code
            inside &= code is not self.boundary
            if code.co_filename in self._origins:
                place = place or self._origins[code.co_filename].get(frame.f_lineno)
                frames += [frame] * inside
            elif is_users(code.co_filename):
                place = place or place_of(frame)
                frames += [frame] * inside
            frame = frame.f_back
        return frames, place


class GraphVariables:
    """The frames that ran while a graph was traced. A frame that is held keeps its variables after it has returned."""

    def __init__(self) -> None:
        self._frames: dict[FrameType, FrameType] = {}  # Each with that of its function.

    def visit(self, frames: Sequence[FrameType]) -> None:
        """AutoGraph makes functions of the bodies of loops and branches. They belong to the function around them."""
        function = None
        for frame in reversed(frames):
            if function is None or not _BODY.fullmatch(frame.f_code.co_name):
                function = frame
            self._frames.setdefault(frame, function)

    def take(self) -> list[tuple[str, dict[str, object]]]:
        """Each function's name and variables."""
        frames, self._frames = self._frames, {}
        found: dict[FrameType, dict[str, object]] = {}
        for frame, function in frames.items():
            found.setdefault(function, {}).update(frame.f_locals)
            found[function].pop("retval_", None)
        named = [(function.f_code.co_name.removeprefix(_CONVERTED), variables) for function, variables in found.items()]
        return [(name, variables) for name, variables in named if name.isidentifier()]
