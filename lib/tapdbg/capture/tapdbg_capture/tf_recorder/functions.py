"""Follows `tf.function`s. Each gets a twin, whose graphs also return the tensors of their notes.

The function itself stays as it was, for whatever exports it or calls it unseen.
"""

from __future__ import annotations

import functools
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.util import tf_decorator

from ..values import Owner, Source, Tensor
from .player import Player
from .recorder import Note, Recorder, Scope

_NEEDS_NUMPY = re.compile(
    r"has no attribute 'numpy'|Cannot convert a symbolic|numpy\(\) is only available|symbolic `tf.Tensor` as a Python"
)


class _Obstacle(Exception):
    """A graph cannot be followed."""


class _Traced(NamedTuple):
    notes: list[Note]
    fetched: list[Tensor]  # The graph's further outputs.
    constants: dict[int, Tensor]  # Eager tensors, by the identity of the graph's.
    results: list[Any]  # What the function returned, flattened.


def _play_name(text: str, owner: Owner, player: Player, tensors: Sequence[Tensor]) -> None:
    player.name(tensors[0], Source.VARIABLE, text, owner)


def _with_names(recorder: Recorder, scope: Scope) -> list[Note]:
    """A tensor is named right after the first note that has it."""
    first = {id(x): i for i, note in reversed(list(enumerate(scope.notes))) for group in note.groups for x in group}
    names = defaultdict(list)
    for function, variables in scope.variables.take():
        owner = recorder.registry.owner_of(variables.get("self")) or recorder.player.names.function(function)
        for text, item in variables.items():
            recorder.player.names.notice(text, item)
            if isinstance(item, tf.Tensor) and id(item) in first and not text.startswith("_"):
                play = functools.partial(_play_name, text, owner)
                names[first[id(item)]].append(Note(play, [[item]], None, None, frozenset()))
    return [note for index, own in enumerate(scope.notes) for note in (own, *names[index])]


def _finish(recorder: Recorder, scope: Scope, results: list[Any]) -> _Traced:
    notes = _with_names(recorder, scope)
    tensors = {id(x): x for group in (results, *(group for note in notes for group in note.groups)) for x in group}
    traced = _Traced(notes, [], {}, results)
    for key, tensor in tensors.items():
        if not tf.is_symbolic_tensor(tensor) or tensor.graph is not scope.graph or tensor.op.type == "Placeholder":
            continue
        if tensor.op.type == "Const":
            array = tf.get_static_value(tensor)
            with tf.init_scope():
                traced.constants[key] = tf.constant(array, tensor.dtype)
        elif tensor.dtype != tf.resource:
            traced.fetched.append(tensor)
    return traced


class _Functions:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._is_twin: weakref.WeakSet[Any] = weakref.WeakSet()
        self._run_eagerly: weakref.WeakSet[Any] = weakref.WeakSet()
        self._finished: list[Note] = []  # Of the call that has just returned.
        self._obstacle = ""
        self._reported: set[str] = set()
        recorder.frames.boundary = self._trace.__code__

    def call(self, original: Callable[..., Any], function: Any, /, *arguments: Any, **options: Any) -> Any:
        recorder, is_outermost = self._recorder, self._recorder.scope.graph is None
        if tf.config.functions_run_eagerly():
            return original(function, *arguments, **options)
        if not is_outermost or function not in self._run_eagerly:
            if function not in self._twins:
                self._twins[function] = function._clone(function.python_function)
                self._is_twin.add(self._twins[function])
            try:
                with recorder.muted():
                    result = original(self._twins[function], *arguments, **options)
            except Exception as error:
                if self._twins[function]._no_variable_creation_config is None:
                    del self._twins[function]  # A failed first trace leaves it half made.
                if not is_outermost or not (self._obstacle or _NEEDS_NUMPY.search(str(error))):
                    raise
                self._give_up(function)
            else:
                notes, self._finished = self._finished, []
                recorder.take(notes)
                return result
        arguments, options = tf.nest.map_structure(
            lambda x: tf.convert_to_tensor(x) if isinstance(x, (np.ndarray, np.generic)) else x, (arguments, options)
        )
        return function.python_function(*arguments, **options)

    def tracing_options(self, original: Callable[..., Any], function: Any, *arguments: Any) -> Any:
        options = original(function, *arguments)
        if function in self._is_twin:
            body = options.python_function
            options.python_function = tf_decorator.make_decorator(body, lambda *a, **k: self._trace(body, a, k))
        return options

    def initialize(self, original: Callable[..., Any], function: Any, *arguments: Any, **options: Any) -> None:
        """If the first trace fails, the variables that it made still get their values, for the eager run."""
        try:
            original(function, *arguments, **options)
        except Exception:
            if function in self._is_twin and options.get("add_initializers_to"):
                function._initialize_uninitialized_variables(options["add_initializers_to"])
            raise

    def run(self, original: Callable[..., Any], concrete: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
        traced: _Traced | None = getattr(concrete.graph, "_tapdbg_traced", None)
        if traced is None:
            return original(concrete, tensor_inputs, captured_inputs)
        result, fetched = original(concrete, tensor_inputs, captured_inputs)
        outer = dict(traced.constants)
        outer.update(zip(map(id, concrete.graph.inputs), (*tensor_inputs, *captured_inputs)))
        outer.update(zip(map(id, traced.fetched), fetched))
        notes = [Note(Player.feed, [tensor_inputs], None, None, frozenset())]
        notes += [x._replace(groups=[[outer.get(id(t), t) for t in group] for group in x.groups]) for x in traced.notes]
        pairs = [
            (x, outer[id(inner)]) for x, inner in zip(tf.nest.flatten(result), traced.results) if id(inner) in outer
        ]
        if pairs:
            notes.append(Note(Player.same, list(zip(*pairs)), None, None, frozenset()))
        self._finished = notes
        return result

    def _trace(self, body: Callable[..., Any], arguments: Any, options: Any) -> Any:
        recorder, graph = self._recorder, tf.compat.v1.get_default_graph()
        with recorder.entering(Scope(graph)) as scope:
            result = body(*arguments, **options)
            if scope.obstacle:
                self._obstacle = scope.obstacle
                raise _Obstacle
            with recorder.muted():
                graph._tapdbg_traced = _finish(recorder, scope, tf.nest.flatten(result))
                # Zeros would be passed back through further outputs, and zero times infinity is NaN.
                return result, [tf.raw_ops.StopGradient(input=tensor) for tensor in graph._tapdbg_traced.fetched]

    def _give_up(self, function: Any) -> None:
        reason, self._obstacle = self._obstacle or "needs the contents of a tensor, which a graph cannot give", ""
        self._run_eagerly.add(function)
        if reason not in self._reported:
            self._recorder.session.note(
                f"a tf.function {reason}, so it is run eagerly; tf.random draws other numbers there"
            )
        self._reported.add(reason)


def install(recorder: Recorder) -> None:
    functions = _Functions(recorder)
    recorder.hook(Function, "__call__")(functions.call)
    recorder.hook(Function, "_generate_tracing_options", always=True)(functions.tracing_options)
    recorder.hook(Function, "_initialize", always=True)(functions.initialize)
    recorder.hook(ConcreteFunction, "_call_flat", always=True)(functions.run)

    @recorder.hook(autograph, "_convert_actual", always=True)
    def convert(original: Callable[..., Any], *arguments: Any) -> Any:
        converted = original(*arguments)
        recorder.frames.add_source_map(converted.ag_source_map)
        return converted
