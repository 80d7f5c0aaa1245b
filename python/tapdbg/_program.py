"""Calls the program that the wheel installed."""

from __future__ import annotations

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator

from tapdbg._stream import Stream, read


class Error(Exception):
    """The program refused or failed. The message is its own."""


def replay(run: str | os.PathLike[str], watch: str | Iterable[str] = (), **flags: object) -> Stream:
    """Runs `tapdbg replay RUN`, and reads what it emits.

    Each keyword is a flag: `steps="40:42"`, `every="epoch"`, `on_nonfinite="continue"`, `break_="loss > 2"`. A list
    repeats its flag, and True gives it with no value. A check that fails is no error, but an entry of `stops`.
    """
    flags = {"watch": watch, "show": "stats,values", **flags, "format": "jsonl", "out": "-"}
    command = [_program(), "replay", *_words(flags), "--", os.fspath(run)]
    # With `pip install --user` no Python stands beside the program.
    environment = {"TAPDBG_PYTHON": sys.executable, **os.environ}
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as messages:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, env=environment) as process:
            try:
                stream = read(process.stdout or ())
            except BaseException:  # A notebook's interrupt does not reach the program.
                process.terminate()
                raise
        messages.seek(0)
        said = messages.read()
    if process.returncode not in (0, 1):
        raise Error(said.strip() or f"tapdbg ended with status {process.returncode}")
    sys.stderr.write(said)
    return stream


def _program() -> str:
    [file] = [file for file in importlib.metadata.files("tapdbg") or () if file.parts[-2:] == ("bin", "tapdbg")]
    return str(file.locate())


def _words(flags: dict[str, object]) -> Iterator[str]:
    for keyword, given in flags.items():
        flag = "--" + keyword.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield f"{flag}={value}"
