"""Plays notes, with eager tensors, into a trace."""

from __future__ import annotations

import math
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..places import Place
from ..session import Session
from ..tf_ops import TABLE
from ..tf_ops.call import Call, Operand
from ..tf_ops.draws import is_draw
from ..trace import Trace
from ..values import Owner, Refusal, Source, Tensor, Value, Variable
from ..variable_names import VariableNames
from .registry import Label, Registry, is_variable, label, label_of
from .tensors import Tensors, is_real, kind_of, shape_of

_OF_SHAPE = ("Shape", "ShapeN", "Size", "Rank", "VariableShape", "VarIsInitializedOp")
_FEEDS = ("IteratorGetNext", "IteratorGetNextSync", "OptionalGetValue")
_CALLS_NUMPY = ("PyFunc", "PyFuncStateless")
_ASSIGNMENTS = {"AssignVariableOp": "{1}", "AssignAddVariableOp": "{0} + {1}", "AssignSubVariableOp": "{0} - {1}"}


class Operation(NamedTuple):
    name: str
    attributes: Mapping[str, Any]
    lengths: Sequence[int | None]  # Of each input that is a list.


class Player(Tensors):
    def __init__(self, trace: Trace, registry: Registry, session: Session | None = None) -> None:
        super().__init__(trace, session)
        self.names = session.names if session else VariableNames(trace)
        self.names.value_of, self.names.owner_of, self.names.notice = self._observed, registry.owner_of, self._notice
        self.wholes: weakref.WeakKeyDictionary[Value, Value] = weakref.WeakKeyDictionary()  # Of sparse gradients.
        self._registry = registry
        self._variables: dict[Label, Variable] = {}

    def at(self, place: Place | None, owner: Owner | None, tapes: frozenset[object]) -> None:
        self.trace.at(place, owner)
        self.tapes = tapes

    def variable(self, given: Any, contents: Tensor = None) -> Variable:
        """For a variable or its label. A graph has run by the time it is played, so notes bring the `contents`."""
        found = given if isinstance(given, Label) else label(given)
        if found not in self._variables:
            fetch = getattr(given, "numpy", lambda: None)
            self._variables[found] = Variable(found.name, found.shape, fetch, found.trainable, kind_of(found.dtype))
        variable = self._variables[found]
        if self.session:  # A label may have changed since.
            variable.name, variable.trained, variable.in_layer = found.name, found.trainable, found.in_layer
        if contents is not None:
            contents = contents._copy_to_device(contents.device)
            variable.fetch = lambda: contents
        return variable

    def name(self, tensor: Tensor, source: Source, text: str, owner: Owner | None) -> None:
        if (value := self._observed(tensor)) is not None:
            self.trace.name(value, source, text, owner)

    def make(self, tensor: Tensor, expression: str) -> Value:
        value = self.trace.compute(expression, shape_of(tensor), kind_of(tensor.dtype), tensor)
        self.bind(tensor, value)
        return value

    def feed(self, tensors: Sequence[Tensor], is_batch: bool = False) -> None:
        for tensor in tensors:
            if is_real(tensor.dtype) and shape_of(tensor) and self.made(tensor) is None:
                self.enter(tensor, is_loose=False).batch_axis = 0 if is_batch else None

    def require_finite(self, total: Sequence[Tensor]) -> None:
        if self.session and not all(math.isfinite(tensor) for tensor in total):
            self.session.nonfinite()

    def operation(self, operation: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        name = operation.name
        if name in _OF_SHAPE:
            return
        if name in _FEEDS:
            self.feed(outputs, is_batch=True)
        elif name in _CALLS_NUMPY or self.session and is_draw(name):
            sources = [value for value in map(self.traced, inputs) if value] if name in _CALLS_NUMPY else []
            hint = "numpy" if name in _CALLS_NUMPY else "draw"
            for tensor in outputs:
                self.bind(tensor, self.trace.outside(tensor, shape_of(tensor), kind_of(tensor.dtype), hint, sources))
        elif is_draw(name) or not self._is_bookkeeping(name, inputs, outputs):
            self._translate(operation, inputs, outputs)

    def access(
        self, operation: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor], before: Sequence[Tensor]
    ) -> None:
        """An operation whose first input is a variable, which held `before`."""
        found = label_of(inputs[0])
        if operation.name == "ReadVariableOp":
            before = outputs
        if found is None or not found.is_state(self.session is not None):
            return
        variable = self.variable(found, before[0])
        self.bind(before[0], self.trace.read(variable))
        if operation.name == "ReadVariableOp":
            return
        if outputs:
            return self.operation(operation, [*before, *inputs[1:]], outputs)
        operands = [self._operand(tensor) for tensor in (*before, *inputs[1:])]
        if operation.name in _ASSIGNMENTS:
            value = self.trace.compute(_ASSIGNMENTS[operation.name].format(*operands), variable.shape, variable.dtype)
        else:
            value = self.trace.refuse(operation.name, [operands[0].value], variable.shape, variable.dtype)
        self.trace.assign(variable, value)
        if self.session and self.session.request.until_nonfinite and variable.trained:
            self.require_finite([np.sum(np.asarray(inputs[-1]), dtype=np.float64)])

    def _is_bookkeeping(self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        """Whether it only works on shapes, numbers or files. Its outputs come from outside, if they are ever used."""
        if name == "Range" or not all(map(self.is_loose, inputs)):
            return False
        if name not in TABLE or not all(is_real(tensor.dtype) for tensor in (*inputs, *outputs)):
            return True
        return all(len(shape_of(tensor)) <= 2 * tensor.dtype.is_integer for tensor in inputs) and all(
            not shape_of(x) or x.dtype.is_integer and (name in ("Pack", "ConcatV2") or len(shape_of(x)) == 1)
            for x in outputs
        )

    def _operand(self, tensor: Tensor) -> Operand:
        return Operand(tensor, shape_of(tensor), kind_of(tensor.dtype), self.traced(tensor), self.enter)

    def _translate(self, operation: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if not outputs:
            return
        operands = [self._operand(tensor) for tensor in inputs]
        call = Call(self.trace, operation.attributes, list(map(shape_of, outputs)), kind_of(outputs[0].dtype))
        what, results = operation.name, [None] * len(outputs)
        try:
            if not all(is_real(tensor.dtype) for tensor in (*inputs, *outputs)):
                raise Refusal(next(x.dtype.name for x in (*inputs, *outputs) if not is_real(x.dtype)) + " tensors")
            if what in TABLE:
                rest = iter(operands)
                grouped = [next(rest) if n is None else [next(rest) for _ in range(n)] for n in operation.lengths]
                translated: Any = TABLE[what](call, *grouped)
                results = translated if isinstance(translated, list) else [translated]
        except Refusal as refusal:
            what += f" with {refusal}"
        for tensor, shape, result in zip(outputs, call.shapes, results):
            dtype = kind_of(tensor.dtype)
            if result is None:
                value = self.trace.refuse(what, [x.traced for x in operands if x.traced], shape, dtype, tensor)
            elif not isinstance(result, Operand):
                value = self.trace.compute(str(result), shape, dtype, tensor)
            elif shape or result.traced:
                value = result.value
            else:
                continue
            self.bind(tensor, value)

    def _observed(self, item: Any) -> Value | None:
        value = self.made(item)
        if value is None or not is_real(item.dtype):
            return None
        if value.learned and value.time > self.trace.closed_at:
            self.trace.observe(value, item)
        return value

    def _notice(self, name: str, item: object) -> None:
        """An optimizer, and a variable outside layers, go by the script's names for them."""
        if (optimizer := self._registry.optimizer_of(item)) is not None and name not in ("self", "optimizer", "opt"):
            optimizer.name = re.sub(r"_?opt(imizer|im)?$|^opt(imizer|im)?_", "", name) or name
        if is_variable(item) and not label(item).is_settled:
            label(item).name, label(item).is_settled = name, True
            if label(item) in self._variables:
                self.variable(item)
