"""Traces a Python function of a batch into statements that hold for any batch."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from ..fold import Folder, Statement, refusals, written_out
from ..naming import Names, plain
from ..numbers import fit as fit_line
from ..numbers import form_of, numbers_of, of_batch_size, with_numbers
from ..places import Place, here
from ..steps import walk
from ..tf_recorder.player import Player
from ..tf_recorder.tensors import kind_of, shape_of
from ..trace import Trace
from ..values import Assign, Effect, Kind, Refusal, Tensor, Value, Variable
from .draft import Fit, made_at

# A function is traced on two batches. What differs must follow from their sizes, or it was read by Python or NumPy.
_SIZES = (13, 22)
_LARGEST_WRITTEN = 64
_ONLY_LOOK = ("__repr__", "__str__", "__format__", "_binary_assert", "Assert", "numpy_text")
DRAW = re.compile(r"(?<![\w.])(uniform|normal)\(")

# For a number of rows and the first of them: the inputs by name, and a call that returns the outputs by name.
Prepare = Callable[[int, int], tuple[Mapping[str, Tensor], Callable[[], Mapping[str, Tensor]]]]


@dataclass
class Lines:
    statements: list[Statement]
    aliases: dict[str, str]
    variables: dict[str, Variable]
    changed: set[str]  # The variables that the function assigns.
    places: set[Place]
    ranks: dict[str, int]  # Of the outputs.


@dataclass
class Tracer:
    fit: Fit
    taken: Iterable[str]
    dotted: bool = True  # Whether statements may assign names that have dots.
    follows_assignments: bool = False  # Whether a variable that has been assigned stands for what it was assigned.
    constants: dict[str, np.ndarray] = field(default_factory=dict)  # Those that are too large to write out.

    def lines(self, prepare: Prepare) -> Lines:
        first, second = (self._trace(*prepare(size, index)) for index, size in enumerate(_SIZES))
        if first.variables.keys() != second.variables.keys():  # The first call has told their names.
            first = self._trace(*prepare(_SIZES[0], 0))
        if len(first.statements) != len(second.statements):
            raise Refusal("the model or its loss runs other operations for another batch")
        first.statements = list(map(_for_any_batch, first.statements, second.statements))
        return first

    def _trace(self, inputs: Mapping[str, Tensor], call: Callable[[], Mapping[str, Tensor]]) -> Lines:
        trace, leaves = Trace(), {}
        with self.fit.recorder.tracing(trace) as player:
            of_layer, losses = player.names.owner_of, self.fit.keras.losses.Loss
            named = player.names.function
            player.names.owner_of = lambda x: (
                named(x.name or type(x).__name__) if isinstance(x, losses) else of_layer(x)
            )
            for name, tensor in inputs.items():
                value = trace.outside(None, shape_of(tensor), kind_of(tensor.dtype))
                player.bind(tensor, value)
                leaves[value] = f'cast({name}, "bool")' if tensor.dtype.is_bool else name
            # Without a tape around it, one that a layer opens would seem to be the only one.
            with self._refusing_reads(player, leaves), tf.GradientTape():
                results = call()
            outputs = {name: player.value(tf.convert_to_tensor(tensor)) for name, tensor in results.items()}
        return self._fold(trace, leaves, outputs)

    @contextlib.contextmanager
    def _refusing_reads(self, player: Player, inputs: Mapping[Value, str]) -> Iterator[None]:
        """An `if` on a tensor would otherwise be taken to go the same way for ever."""
        original, places = ops._EagerTensorBase._numpy, []

        def read(tensor: Tensor) -> Any:
            value = player.made(tensor) if self.fit.recorder.active else None
            if (
                value
                and not _only_looks()
                and any(x.learned or x in inputs or DRAW.search(x.text) for x in walk([value]))
            ):
                places.append(here())
            return original(tensor)

        ops._EagerTensorBase._numpy = read
        try:
            yield
        finally:
            ops._EagerTensorBase._numpy = original
        if places:
            raise Refusal(f"Python reads the contents of a tensor at {places[0]}")

    def _fold(self, trace: Trace, leaves: dict[Value, str], outputs: Mapping[str, Value]) -> Lines:
        if self.follows_assignments:
            _follow_assignments(trace, outputs.values())
        effects = [event.value for event in trace.events if isinstance(event, Effect)]
        named = [x for x in trace.named if not any(map(_is_untranslated, walk([x]))) and x.known_shape is not None]
        values = walk([*outputs.values(), *effects, *named])
        if refused := [x for x in values if x.kind is Kind.REFUSED]:
            raise Refusal(f"these operations have no translation:\n{refusals(refused)}")
        if called := next(filter(_is_untranslated, values), None):
            raise Refusal(f"NumPy is called at {called.place}")
        variables = {plain(x.variable.name): x.variable for x in values if x.variable is not None}
        if len(variables) < len({x.variable for x in values} - {None}):
            raise Refusal("two of its variables have one name")
        names = Names([*self.taken, *leaves.values(), *outputs, *variables])
        names.choose(values)
        aliases = {name: text for x, text in leaves.items() for name in names.of.pop(x, ()) if "(" not in text}
        names.outputs -= leaves.keys()
        made = {self.fit.recorder.registry.owner_of(layer): made_at(layer) for layer in self.fit.layers()}
        for value in values:
            own = names.of[value]
            if value.place == self.fit.place and value.owner:
                value.place = made.get(value.owner) or value.place
            if value.variable is not None:
                leaves[value] = plain(value.variable.name)
            elif value.kind is Kind.OUTSIDE and value not in leaves:
                leaves[value] = self._constant(np.asarray(value.data))
            elif value.kind is Kind.LAYER and not self.dotted:
                raise Refusal("it calls a layer")
            if own and "." in own[0] and not self.dotted:
                own.insert(0, names.fresh("_" + own[0].rpartition(".")[2]))
        if not self.dotted:
            names.outputs.clear()
            for value in values:
                value.owner = None
        shared = [x for x in outputs.values() if any(x in other.operands for other in values)]
        folder = Folder(values, names, leaves, lambda value: value.text, shared)
        for value in values:
            folder.add(value)
        for name, value in outputs.items():
            folder.write(f"{name} = {folder.text[value]}", value.place)
        changed = {plain(event.variable.name) for event in trace.events if isinstance(event, Assign)}
        places = {x.place for x in values if x.place}
        ranks = {name: value.ndim for name, value in outputs.items()}
        return Lines(folder.statements, {**aliases, **folder.aliases}, variables, changed, places, ranks)

    def _constant(self, array: np.ndarray) -> str:
        if 0 < array.size <= _LARGEST_WRITTEN:
            return written_out(array)
        same = (name for name, other in self.constants.items() if np.array_equal(array, other, equal_nan=True))
        name = next(same, f"_constant_{len(self.constants) + 1}")
        self.constants[name] = array
        return f'cast({name}, "bool")' if array.dtype == bool else name


def _follow_assignments(trace: Trace, results: Iterable[Value]) -> None:
    assignments = [event for event in trace.events if isinstance(event, Assign)]
    for value in walk([*results, *trace.named, *(event.value for event in assignments)]):
        earlier = [event.value for event in assignments if event.variable is value.variable and event.time < value.time]
        if earlier:
            value.kind, value.text, value.operands, value.variable = Kind.EXPRESSION, "$0", (earlier[-1],), None


def _is_untranslated(value: Value) -> bool:
    return value.kind is Kind.REFUSED or value.kind is Kind.OUTSIDE and bool(value.operands)


def _only_looks() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name not in _ONLY_LOOK:
        frame = frame.f_back
    return frame is not None


def _for_any_batch(first: Statement, second: Statement) -> Statement:
    one, other = json.dumps(first), json.dumps(second)
    pairs = zip(numbers_of(one), numbers_of(other))
    lines = {index: fit_line(_SIZES, pair) for index, pair in enumerate(pairs) if str(pair[0]) != str(pair[1])}
    following = {index: of_batch_size(*line) for index, line in lines.items() if line and abs(line[1]) <= 2}
    if form_of(one) != form_of(other) or len(following) < len(lines):
        place = first.rpartition("# ")[2] if isinstance(first, str) else first.get("code")
        raise Refusal(f"what is computed at {place} depends on the batch by way of Python or NumPy")
    return json.loads(with_numbers(one, following))
