"""Which files are the user's own, and where in them the script is."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

_LIBRARIES = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), os.path.dirname(__file__))
)
_START = os.getcwd()  # The script may change its folder.


class Place(NamedTuple):
    """A line of one of the user's files, whose path is as Python has it."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{shown_path(self.file)}:{self.line}"


@functools.cache
def is_users(file: str) -> bool:
    """Whether a file is neither Python's, nor an installed package's, nor generated."""
    path = os.path.realpath(os.path.join(_START, file))
    parts = path.split(os.sep)
    if "site-packages" in parts or "dist-packages" in parts or parts[-1].startswith("__autograph_generated"):
        return False
    return not path.startswith(_LIBRARIES) and os.path.isfile(path)


@functools.cache
def shown_path(file: str) -> str:
    """The path from the folder in which the capture began, or the whole path of a file outside it."""
    path = os.path.normpath(os.path.join(_START, file))
    relative = os.path.relpath(path, _START)
    return path if relative.startswith(os.pardir) else relative


def user_frames() -> list[FrameType]:
    """The running frames of the user's files, from the innermost."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def place_of(frame: FrameType) -> Place:
    return Place(frame.f_code.co_filename, frame.f_lineno)


def here() -> Place | None:
    """The innermost running line of the user's files."""
    frames = user_frames()
    return place_of(frames[0]) if frames else None
