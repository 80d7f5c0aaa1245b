"""Hooks for single operations, for variables, and for what the script prints."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.framework import op_callbacks, op_def_library, op_def_registry, ops

from ..fold import written_out
from ..values import Tensor
from .player import Operation, Player
from .recorder import Recorder
from .registry import label, label_of

_BRANCHES_AND_LOOPS = ("If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase", "ReduceDataset")
_IGNORED = ("Placeholder", "NoOp", "VarHandleOp", "DestroyResourceOp", "DisableCopyOnRead", "VariableShape")


@functools.cache
def _defaults(name: str) -> dict[str, Any]:
    definition = op_def_registry.get(name)
    defaults = {}
    for attribute in definition.attr if definition else ():
        kind = attribute.default_value.WhichOneof("value")
        if kind in ("s", "i", "f", "b", "list"):
            default = getattr(attribute.default_value, kind)
            defaults[attribute.name] = list(default.i) if kind == "list" else default
    return defaults


def _describe(name: str, given: dict[str, Any], count: int) -> Operation:
    """`count` is that of the inputs, with lists flattened. At most one input of a translated operation is a list."""
    attributes = {**_defaults(name), **{key: item for key, item in given.items() if item is not None}}
    attributes = {key: x.decode(errors="replace") if isinstance(x, bytes) else x for key, x in attributes.items()}
    attributes = {key: float(str(np.float32(x))) if isinstance(x, float) else x for key, x in attributes.items()}
    definition = op_def_registry.get(name)
    inputs = definition.input_arg if definition else ()
    lengths = [count - len(inputs) + 1 if x.number_attr or x.type_list_attr else None for x in inputs]
    return Operation(name, attributes, lengths)


def _read(handle: Tensor, dtype: Any) -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def install(recorder: Recorder) -> None:
    before: list[Tensor] = []  # What the variable of the running operation held.

    def on_operation(
        name: Any, inputs: Sequence[Tensor], attributes: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        name = tf.compat.as_str(name)
        if not recorder.active or name in _IGNORED:
            return
        if name == "Const":
            return note_filled(outputs[0])
        if graph is None:
            given = dict(zip(attributes[::2], attributes[1::2])) if attributes else {}
        else:
            made = graph.get_operation_by_name(op_name)
            given = {key: made.get_attr(key) for key in made.node_def.attr}
            if name in _BRANCHES_AND_LOOPS and "AssertGuard" not in op_name or name.startswith("TensorList"):
                recorder.scope.obstacle = f"branches or loops on a tensor at {recorder.frames.running()[1]}"
        operation, outputs = _describe(name, given, len(inputs)), list(outputs or ())
        if before or name == "ReadVariableOp":
            held, before[:] = list(before), []
            recorder.note(lambda player, *groups: player.access(operation, *groups), inputs, outputs, held)
        else:
            recorder.note(lambda player, *groups: player.operation(operation, *groups), inputs, outputs)

    def note_filled(constant: Tensor) -> None:
        """A graph that knows its shapes has a constant where another has `ones_like`. Both must give the same step."""
        array = tf.get_static_value(constant) if constant.dtype.is_floating and constant.shape.rank else None
        if array is not None and array.size and (array == array.flat[0]).all():
            text = f"full({list(array.shape)}, {written_out(np.asarray(array.flat[0]))})"
            recorder.note(lambda player, made: player.make(made[0], text), [constant])

    def look_before(name: str, handle: Any) -> None:
        """An operation that changes or gathers from a variable does not tell what that held."""
        found = label_of(handle) if name.startswith(("Assign", "Resource")) else None
        if found is not None and found.is_state(recorder.player.session is not None):
            with recorder.muted():
                before[:] = [_read(handle, found.dtype)]

    op_callbacks.add_op_callback(on_operation)

    @recorder.hook(pywrap_tfe, "TFE_Py_FastPathExecute")
    def execute(original: Callable[..., Any], context: Any, name: str, title: Any, *arguments: Any) -> Any:
        """The fast path would read variables without telling the callback."""

        def converted(item: Any) -> Any:
            if type(item) in (list, tuple) and any(isinstance(x, tf.Variable) for x in item):
                return list(map(converted, item))
            return tf.convert_to_tensor(item) if isinstance(item, tf.Variable) else item

        given = list(map(converted, arguments))
        look_before(name, given[0] if given else None)
        return original(context, name, title, *given)

    @recorder.hook(op_def_library, "_apply_op_helper")
    def add_to_graph(original: Callable[..., Any], kind: str, /, *arguments: Any, **options: Any) -> Any:
        look_before(kind, options.get("resource", options.get("var", options.get("ref"))))
        return original(kind, *arguments, **options)

    @recorder.hook(type(tf.Variable), "__call__", always=True)
    def make_variable(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        with recorder.muted():
            variable = original(*arguments, **options)
            if isinstance(variable, tf.Variable) and hasattr(variable, "_handle") and variable.shape.is_fully_defined():
                label(variable)
        return variable

    @recorder.hook(ops._EagerTensorBase, "_copy")
    def copy(original: Callable[..., Any], tensor: Tensor, *arguments: Any, **options: Any) -> Any:
        """`tf.identity` runs no operation in eager code."""
        result = original(tensor, *arguments, **options)
        identity = _describe("Identity", {}, 1)
        recorder.note(lambda player, *groups: player.operation(identity, *groups), [tensor], [result])
        return result

    @recorder.hook(ops._EagerTensorBase, "_numpy")
    def export(original: Callable[..., Any], tensor: Tensor) -> Any:
        array, value = original(tensor), recorder.player.made(tensor)
        if value is not None and value.known_shape == () and tensor.dtype.is_floating:
            recorder.player.names.exported(value, float(array))
        elif value is not None and value.learned and recorder.scope.tapes:
            recorder.player.exported.append((value, array, recorder.frames.running()[1]))
        return array

    @recorder.hook(tf, "print")
    def print_tensors(original: Callable[..., Any], *items: Any, **options: Any) -> Any:
        words = [None if isinstance(item, tf.Tensor) else item if isinstance(item, str) else "?" for item in items]

        def play(player: Player, tensors: Sequence[Tensor]) -> None:
            player.names.printed(tensor if word is None else word for word, tensor in zip(words, tensors))

        recorder.note(play, [item if word is None else None for word, item in zip(words, items)])
        with recorder.muted():
            return original(*items, **options)
