"""Runs a script as Python would, with a recorder on each framework that it imports."""

from __future__ import annotations

import argparse
import builtins
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import traceback
import types
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .channel import Channel

if TYPE_CHECKING:
    from .session import Session

# By the module whose import they wait for.
RECORDERS = {"torch": "torch_recorder", **dict.fromkeys(("tensorflow", "keras", "tf_keras"), "tf_recorder")}


class _ImportHook(importlib.abc.MetaPathFinder):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting = dict(RECORDERS)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._waiting:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: types.ModuleType) -> None:
            execute(module)
            if recorder := self._waiting.pop(name, None):
                importlib.import_module(f"{__package__}.{recorder}").install(self._session)

        vars(spec.loader)["exec_module"] = execute_and_hook
        return spec


def _report_prints(session: Session) -> None:
    original = builtins.print

    def print(*items: object, **options: Any) -> None:
        session.names.printed(items)
        original(*items, **options)

    print.__module__, print.__qualname__ = "builtins", "print"
    builtins.print = print  # type: ignore[assignment]


def _run(script: str, arguments: Sequence[str]) -> str:
    """Returns how the script failed, if it did."""
    path = os.path.abspath(script)
    module = types.ModuleType("__main__")
    module.__dict__.update(__file__=path, __builtins__=builtins, __cached__=None)
    module.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
    sys.modules["__main__"] = module
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except SystemExit as request:
        if request.code not in (None, 0):
            return f"exited with {'status ' * isinstance(request.code, int)}{request.code!r}"
    except BaseException as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        advice = f" (in {sys.executable}; TAPDBG_PYTHON names another Python)" * isinstance(error, ModuleNotFoundError)
        return f"failed with {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{advice}"
    return ""


def main(words: Sequence[str]) -> NoReturn:
    parser = argparse.ArgumentParser()
    parser.add_argument("--channel", type=int)
    parser.add_argument("--tapdbg")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--first", type=int)
    parser.add_argument("--last", type=int)
    parser.add_argument("--until-nonfinite", action="store_true")
    own = words.index("--")
    flags, (script, *arguments) = parser.parse_args(words[:own]), words[own + 1 :]
    channel = Channel(flags.channel)
    if importlib.util.find_spec("numpy") is None:
        channel.fail(f"a capture needs a Python with NumPy, which {sys.executable} lacks; set TAPDBG_PYTHON", 3)
    from .keeper import Request
    from .session import Session

    steps = (flags.first, flags.last) if flags.first else None
    session = Session(Request(script, flags.folder.absolute(), flags.tapdbg, steps, flags.until_nonfinite), channel)
    sys.meta_path.insert(0, _ImportHook(session))
    _report_prints(session)
    process = os.getpid()
    failure = _run(script, arguments)
    if os.getpid() != process:  # The script forked, and this is the child.
        sys.exit(bool(failure))
    session.script_ended(failure)
