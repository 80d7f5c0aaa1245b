"""Turns one ATen operation into values, by the table or by PyTorch's own decomposition."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from ..torch_ops import TABLE
from ..torch_ops.call import Call, Expression, Result
from ..trace import Trace
from ..values import Kind, Refusal, Value, literal
from .schemas import IGNORED_KEYWORDS, Schema, inverse, tensors_in
from .tensors import Origin, Tensors, View, dtype_of


class Translator:
    def __init__(self, trace: Trace, tensors: Tensors, recording: Callable[[], AbstractContextManager[None]]) -> None:
        self.trace, self.tensors, self._recording = trace, tensors, recording
        tensors.remake, tensors.carry_up = self.remake, self.carry_up

    def remake(self, view: View, parent: Value) -> Value:
        schema, arguments, options, results, index = view.recipe
        return self.translate(schema, (parent, *arguments), options, results, [parent])[0][index]

    def carry_up(self, view: View, parent: Value, new: Value) -> Value:
        try:
            name, arguments = inverse(view.recipe, parent, new)
            call = Call(self.trace, name, "", [Result(parent.shape, parent.dtype, None)])
            return self.trace.compute(str(TABLE[name](call, *arguments)), parent.shape, parent.dtype)
        except Refusal as refusal:
            return self.trace.refuse(str(refusal), [parent, new], parent.shape, parent.dtype)

    def values(
        self,
        schema: Schema,
        func: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        operands: dict[int, Value],
        outputs: list[torch.Tensor],
        spare: dict[int, torch.Tensor],
    ) -> Iterable[tuple[torch.Tensor, Value]]:
        """Each tensor that the operation made or changed, with its value. `spare` has copies of the operands."""
        options = {key: _replaced(item, operands) for key, item in kwargs.items() if key not in schema.outs}
        arguments, inputs = _replaced(args, operands), list(operands.values())
        results = [Result(tuple(x.shape), dtype_of(x), x) for x in outputs]
        if schema.name == "_amp_foreach_non_finite_check_and_unscale":
            self.tensors.forget(args[1], Origin())
            unscaled = (self.trace.compute(f"{x} * {arguments[2]}", x.shape) for x in arguments[0])
            return list(zip(outputs, unscaled))
        if schema.is_foreach:
            values = []
            for index, entry in enumerate(results):
                each = [item[index] if isinstance(item, (list, tuple)) else item for item in arguments]
                values += self.translate(schema, each, options, [entry], [each[0]])[0]
            return list(zip(outputs, values))
        if schema.is_random and schema.translation is None:
            return [(x, self.trace.outside(self.tensors.copy(x), x.shape, dtype_of(x), "draw")) for x in outputs]
        if schema.translation is None and (parts := self._decompose(func, args, kwargs, operands, spare)):
            return list(zip(outputs, parts))
        values, writes = self.translate(schema, arguments, options, results, inputs)
        by_value = {operands[id(x)]: x for x in tensors_in([*args, *kwargs.values()])} if writes else {}
        changes = ((by_value[x], self.trace.compute(literal(text), x.shape, x.dtype)) for x, text in writes)
        return itertools.chain(zip(outputs, values), changes)

    def translate(
        self, schema: Schema, arguments: Sequence[Any], options: dict[str, Any], results: list[Result], inputs: list
    ) -> tuple[list[Value], list[tuple[Value, Expression]]]:
        """The values of the results, and the new values of other arguments."""
        call = Call(self.trace, schema.name, schema.overload, results)
        options = {key: item for key, item in options.items() if key not in IGNORED_KEYWORDS}
        what = schema.full_name
        try:
            if schema.translation is None:
                raise Refusal(what)
            if any(entry.tensor is not None and entry.tensor.is_complex() for entry in results):
                raise Refusal(f"{what} with complex numbers")
            texts = schema.translation(call, *arguments, **options)
        except Refusal as refusal:
            what, texts = str(refusal), [None] * len(results)
        except Exception as error:  # It must not reach the script, whose step may not even need this operation.
            what, texts = f"{what}.{schema.overload} with these arguments ({error!r})", [None] * len(results)
        values = []
        for text, entry in zip(texts if isinstance(texts, (list, tuple)) else [texts], results):
            if text is None:
                value = self.trace.refuse(what, inputs, entry.shape, entry.dtype, entry.tensor)
            elif isinstance(text, Value) and text.known_shape == entry.shape and text.variable is None:
                values.append(text)
                continue
            else:
                value = self.trace.compute(literal(text), entry.shape, entry.dtype, entry.tensor)
            if value.data is not None:
                value.data = self.tensors.copy(value.data)
            values.append(value)
        return values, call.writes

    def _decompose(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], operands: dict[int, Value], spare: dict[int, Any]
    ) -> list[Value]:
        """Runs PyTorch's own definition of an operation, on copies. Nothing if that needs what has no translation."""
        from torch._decomp import decomposition_table

        start = self.trace.let("0").time
        for key, tensor in spare.items():
            self.tensors.bind(tensor, operands[key])
        arguments, options = _replaced(args, spare), {key: _replaced(item, spare) for key, item in kwargs.items()}
        try:
            with self._recording():
                result = decomposition_table.get(func, func.decompose)(*arguments, **options)
        except Exception:  # Many definitions are only for the compiler's tensors.
            return []
        values = [self.tensors.operand(tensor, with_gradient=True) for tensor in tensors_in([result])]
        if any(x.learned for x in operands.values()) and not any(x.learned for x in values):
            return []  # It gave only the shapes.
        pending = list(values)
        for value in pending:
            if value.time > start and value.kind is Kind.REFUSED and value.learned:
                return []
            pending += [x for x in value.operands if x.time > start and x not in pending]
        return values


def _replaced(item: Any, replacements: dict[int, Any]) -> Any:
    if isinstance(item, torch.Tensor):
        return replacements[id(item)]
    return [_replaced(part, replacements) for part in item] if isinstance(item, (list, tuple)) else item
