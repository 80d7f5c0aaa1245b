"""What a translation is given beside the operation's own arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Union

import numpy as np

from ..trace import Trace
from ..values import Shape, Tensor, Value

Expression = Union[str, Value]
Translation = Callable[..., Union[Expression, Sequence[Union[Expression, None]]]]


class Result(NamedTuple):
    """A tensor that PyTorch returned."""

    shape: Shape
    dtype: str  # "float", "int" or "bool".
    tensor: Tensor  # None when a view is worked out again.


class Call:
    """One call of an operation."""

    def __init__(self, trace: Trace, name: str, overload: str, results: Sequence[Result]) -> None:
        self.name = name  # As in the table: "add" for aten.add_.Tensor.
        self.overload = overload  # "Tensor" for that.
        self.results = results  # With lists flattened, and without the results that are None.
        self.writes: list[tuple[Value, Expression]] = []
        self._trace = trace

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def dtype(self) -> str:
        return self.results[0].dtype

    def let(self, expression: str, hint: str = "", shape: Shape | None = None, dtype: str = "float") -> Value:
        """An intermediate result that is used twice. With a hint, it can be watched as MODULE.HINT."""
        return self._trace.let(expression, hint, shape, dtype)

    def constant(self, array: Any, hint: str = "") -> Value:
        """An array that is too large to write out, such as a table of indices. It must not follow the batch's size."""
        array = np.asarray(array)
        dtype = {"b": "bool", "f": "float"}.get(array.dtype.kind, "int")
        return self._trace.outside(array, array.shape, dtype, hint)

    def drawn(self, index: int, hint: str) -> Value:
        """A result that holds a random draw, such as native_dropout's mask, to be stored as it is."""
        result = self.results[index]
        return self._trace.outside(result.tensor.clone(), result.shape, result.dtype, hint)

    def write(self, argument: Value, expression: Expression) -> None:
        """Changes an argument that is not a result, such as a running mean."""
        self.writes.append((argument, expression))
