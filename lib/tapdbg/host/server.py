"""Serves host functions to tapdbg over descriptor 3. Arguments: FILE FUNCTION pairs.

Every message is its length, a count of integers, those integers, and then bytes; all integers are native int64.
A request's integers are the function, the input whose gradient is wanted or -1, and then each array's type, rank and
shape. A reply's are a status and then a shape; unless the status is 0, its bytes are a message.
"""

import importlib.machinery
import importlib.util
import math
import os
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

DONE, BAD_INPUT, FAILED = 0, 2, 3
CHANNEL = 3


class Refusal(Exception):
    """A fault that a traceback would not explain."""


def reply(integers: Sequence[int], payload: bytes = b"") -> None:
    size = 8 * (1 + len(integers)) + len(payload)
    unsent = memoryview(struct.pack(f"{2 + len(integers)}q", size, len(integers), *integers) + payload)
    while unsent:
        unsent = unsent[os.write(CHANNEL, unsent) :]


def report(error: BaseException, status: int) -> None:
    if isinstance(error, Refusal):
        return reply([status], str(error).encode(errors="replace"))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    lines = traceback.format_list(frames) + traceback.format_exception_only(type(error), error)
    text = "raised an exception\nTraceback (most recent call last):\n" + "".join(lines).rstrip()
    reply([FAILED], text.encode(errors="replace"))


def load(path: str) -> ModuleType:
    name = os.path.splitext(os.path.basename(path))[0]
    while name in sys.modules:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, path)
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=path))
    module.__file__ = path
    sys.modules[name] = module
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    loader.exec_module(module)
    return module


def find_functions(arguments: list[str]) -> list[tuple[Callable[..., Any], Any]]:
    modules = {path: load(path) for path in dict.fromkeys(arguments[::2])}
    functions = []
    for path, name in zip(arguments[::2], arguments[1::2]):  # noqa: B905 (strict= needs Python 3.10)
        if not callable(getattr(modules[path], name, None)):
            raise Refusal(f"{path} has no function '{name}'")
        functions.append((getattr(modules[path], name), getattr(modules[path], name + "_grad", None)))
    return functions


def read_arrays(integers: Sequence[int], message: bytearray, offset: int) -> list[Any]:
    arrays = []
    while integers:
        kind, rank = integers[:2]
        shape, integers = integers[2 : 2 + rank], integers[2 + rank :]
        array = np.frombuffer(message, np.int64 if kind == 1 else np.float32, math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
        arrays.append(array != 0 if kind == 2 else array)
    return arrays


def as_float32(result: Any) -> Any:
    array = np.asarray(result)
    if array.dtype.kind == "c":
        raise Refusal("returned complex numbers; return np.abs(result), or its real and imaginary parts stacked")
    if array.dtype.kind not in "fiub":
        raise Refusal(f"returned {type(result).__name__}, expected an array of real numbers")
    return array.astype(np.float32, copy=False)


def one_gradient(gradients: Any, inputs: int, wanted: int) -> Any:
    if inputs == 1 and not isinstance(gradients, tuple):
        return gradients
    if not isinstance(gradients, (tuple, list)) or len(gradients) != inputs:
        raise Refusal(f"must return a tuple with a gradient for each of its {inputs} inputs")
    return gradients[wanted]


def serve(functions: list[tuple[Callable[..., Any], Any]]) -> None:
    with open(CHANNEL, "rb", closefd=False) as requests:
        while header := requests.read(8):
            message = bytearray(int.from_bytes(header, sys.byteorder))
            requests.readinto(message)  # type: ignore[attr-defined]
            count = struct.unpack_from("q", message)[0]
            index, wanted, *shapes = struct.unpack_from(f"{count}q", message, 8)
            arrays = read_arrays(shapes, message, 8 * (1 + count))
            function, gradient = functions[index]
            try:
                result = function(*arrays) if wanted < 0 else one_gradient(gradient(*arrays), len(arrays) - 1, wanted)
                result = as_float32(result)
            except BaseException as error:  # sys.exit() in a host function is a fault like any other.
                report(error, FAILED)
            else:
                reply([DONE, *result.shape], result.tobytes())


def main() -> None:
    os.set_inheritable(CHANNEL, False)
    try:
        functions = find_functions(sys.argv[1:])
    except BaseException as error:
        return report(error, BAD_INPUT)
    reply([DONE, *(gradient is not None for _, gradient in functions)])
    serve(functions)


if __name__ == "__main__":
    main()
