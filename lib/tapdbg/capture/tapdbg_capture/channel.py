"""Messages to the tapdbg that started this process, which words and prints them. capture.cpp reads them."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import NoReturn


class Channel:
    """A message is a letter, four bytes of length, and its text."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_inheritable(descriptor, False)

    def note(self, text: str) -> None:
        self._send("N", text)

    def warn(self, text: str) -> None:
        self._send("W", text)

    def fail(self, text: str, status: int = 2) -> NoReturn:
        """Status 2 blames the input, and 3 the environment."""
        self._send(str(status), text)
        os._exit(status)

    def leave(self, status: int, written: bool) -> NoReturn:
        self._send("D" if written else "E", "")
        os._exit(status)

    def _send(self, kind: str, text: str) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        body = text.encode(errors="replace")
        message = kind.encode() + len(body).to_bytes(4, "little") + body
        while message:
            message = message[os.write(self._descriptor, message) :]
