"""What the kept steps have in common, and what differs between them.

The first step is the pattern. Each later one is walked beside it, from the events back to the data. Where two steps
make a value differently and its contents are at hand, as in the set-up or in augmentation, the value is stored and
what lies behind it is dropped. Anywhere else a difference ends the capture.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .numbers import fit, form_of, numbers_of, with_numbers
from .places import Place
from .steps import Step, values_of, walk
from .values import Assign, Backward, Event, Kind, Optimize, Shape, Source, Tensor, Value, Variable

SCHEDULED = ("learning_rate", "momentum", "beta_1")  # The options of an optimizer that may change.
_RESHAPES = re.compile(r"(reshape|broadcast_to)\(\$0, \[[^\[\]]*\]\)")
_SELECTS = re.compile(r"take\(\$0|\$0\[")


class Difference(Exception):
    """A step does not follow the pattern."""

    def __init__(self, what: str, place: Place | None, value: Value | None = None) -> None:
        super().__init__(f"{what} at {place}" if place else what)
        self.value = value  # Of the pattern.


@dataclass(eq=False)
class Instance:
    """One step, by the values of the pattern."""

    number: int
    epoch: int
    options: list[dict[str, Any]]  # Of each Optimize.
    updates: list[dict[Variable, np.ndarray]]  # Likewise, samples of the new weights.
    texts: dict[Value, str] = field(default_factory=dict)  # Those that differ from the pattern's.
    shapes: dict[Value, Shape] = field(default_factory=dict)  # Likewise.
    data: dict[Value, Tensor] = field(default_factory=dict)
    seen: dict[Value, np.ndarray] = field(default_factory=dict)

    def shape(self, value: Value) -> Shape:
        return self.shapes.get(value, value.shape)


class Program:
    def __init__(self, first: Step, to_array: Callable[[Tensor], np.ndarray]) -> None:
        self.events = first.events
        self.extras = dict(first.extras)
        self.to_array = to_array
        self.instances: list[Instance] = []
        self.stored: set[Value] = set()  # Beside the outside values.
        self._batch: Value | None = None  # Its first axis is the batch, once that has been seen to change.
        self._added_to: list[set[Variable]] | None = None
        self._by_shapes: dict[object, Instance] = {}  # One step for each set of shapes.
        self._constants: dict[Value, bool] = {}
        self.stored.update(x for x in walk(self._roots()) if x.kind is Kind.REFUSED and x.data is not None)
        self.add(first)

    def is_stored(self, value: Value) -> bool:
        return value.kind is Kind.OUTSIDE or value in self.stored

    def values(self, roots: Iterable[Value] | None = None) -> list[Value]:
        return walk(self._roots() if roots is None else roots, lambda value: value not in self.stored)

    def refused(self) -> list[Value]:
        needed = self.values(value for event in self.events for value in values_of(event))
        return [value for value in needed if value.kind is Kind.REFUSED and value not in self.stored]

    def add(self, step: Step) -> None:
        """Takes a further step, or raises a Difference and stays as it was."""
        self._compare_events(step)
        before = set(self.stored), dict(self.extras), self._batch
        while True:
            holders: dict[Value, Value | None] = {}
            try:
                instance = self._match(step, holders)
                break
            except Difference as difference:
                if not self._give_way(difference.value, holders):
                    self.stored, self.extras, self._batch = before
                    raise
        self.instances.append(instance)
        self._by_shapes.setdefault(tuple(instance.shapes.items()), instance)
        if len(self.instances) == 2:
            # The first step may have had no gradient to add to, which is the same as adding to zeros.
            self._added_to = [set(event.added_to) for event in step.events if isinstance(event, Backward)]
        if len(self.instances) in (2, 8):
            self.settle()

    def added_to(self, event: Backward) -> set[Variable]:
        passes = [other for other in self.events if isinstance(other, Backward)]
        return self._added_to[passes.index(event)] if self._added_to else set(event.added_to)

    def settle(self) -> None:
        """Stores batches in place of the data set that they were picked from, and drops extras that cannot be had."""
        self._constants.clear()
        for value in self.values():
            if value.kind is Kind.EXPRESSION and value.operands and self._can_store(value) and self._picks_rows(value):
                self.stored.add(value)
        for key, extra in list(self.extras.items()):
            if any(value.kind is Kind.REFUSED and value not in self.stored for value in self.values([extra])):
                del self.extras[key]

    def is_constant(self, value: Value) -> bool:
        """Whether a stored value is the same at every step."""
        if value not in self._constants:
            tensors = iter({id(tensor): tensor for tensor in (step.data[value] for step in self.instances)}.values())
            first = next(tensors)
            self._constants[value] = all(
                np.array_equal(self.to_array(first), self.to_array(tensor), equal_nan=True) for tensor in tensors
            )
        return self._constants[value]

    def bytes_per_step(self) -> int:
        stored = [value for value in self.values() if self.is_stored(value)]
        fields = [value for value in stored if not self.is_constant(value)] or stored
        return 4 * sum(value.size for value in fields)

    def batch_sizes(self) -> list[int]:
        if self._batch is not None:
            return [step.shape(self._batch)[0] for step in self.instances]
        stored = [value for value in self.values() if self.is_stored(value) and value.ndim and not value.is_per_step]
        known = [value.shape[value.batch_axis] for value in stored if value.batch_axis is not None]
        changing = [value for value in stored if not self.is_constant(value)] or stored
        fed = [value for value in changing if not any(name.source is Source.HINT for name in value.names)] or changing
        # A sequence may have its time first, and then only the second axis is common to all.
        sizes = [*(x.shape[0] for x in fed), *(x.shape[1] for x in fed if x.ndim > 2 and x.shape[1] != x.shape[0])]
        sizes = known or [size for size in sizes if size > 1] or [1]
        return [max(1, Counter(sizes).most_common(1)[0][0])] * len(self.instances)

    def _roots(self) -> list[Value]:
        return [*(value for event in self.events for value in values_of(event)), *self.extras.values()]

    def _can_store(self, value: Value) -> bool:
        return value.data is not None and not self.is_stored(value) and all(value in x.data for x in self.instances)

    def _picks_rows(self, value: Value) -> bool:
        source = value.operands[0]
        if value.learned or not _SELECTS.search(value.text):
            return False
        texts = [step.texts.get(value, value.text) for step in self.instances]
        if len(set(texts)) > 1:
            sizes = self.batch_sizes()
            if not all(fit(sizes, column) for column in zip(*map(numbers_of, texts))):
                return True
        other_rows = "take(" in value.text or source.known_shape is None or value.shape[:1] != source.shape[:1]
        return other_rows and all(self.is_constant(x) for x in self.values([source]) if self.is_stored(x))

    def _give_way(self, value: Value | None, holders: dict[Value, Value | None]) -> bool:
        """Stores the nearest value that hides a difference, or else drops the extras that need it."""
        if value is None:
            return False
        if (holder := holders.get(value)) is not None:
            self.stored.add(holder)
            return True
        if value in self.values(x for event in self.events for x in values_of(event)):
            return False
        count = len(self.extras)
        self.extras = {key: extra for key, extra in self.extras.items() if value not in self.values([extra])}
        return len(self.extras) < count

    def _compare_events(self, step: Step) -> None:
        passes = 0
        for ours, theirs in zip(self.events, step.events):
            if _outline(ours) != _outline(theirs):
                raise Difference("runs other operations", theirs.place)
            if isinstance(theirs, Optimize) and theirs.is_disturbed and self.instances:
                raise Difference("finds the optimizer's state changed by the script", theirs.place)
            if isinstance(ours, Backward) and isinstance(theirs, Backward):
                added_to = set(theirs.added_to)
                if added_to != self._added_to[passes] if self._added_to else not added_to >= set(ours.added_to):
                    raise Difference("clears other gradients before the backward pass", theirs.place)
                passes += 1
        for event in self.events[len(step.events) :]:
            raise Difference("leaves out the operation", event.place)
        for event in step.events[len(self.events) :]:
            raise Difference("runs a further operation", event.place)

    def _match(self, step: Step, holders: dict[Value, Value | None]) -> Instance:
        updates = [event for event in step.events if isinstance(event, Optimize)]
        instance = Instance(step.number, step.epoch, [x.options for x in updates], [x.seen for x in updates])
        pairs: dict[Value, Value] = {}
        for ours, theirs in zip(self.events, step.events):
            for pair in zip(values_of(ours), values_of(theirs)):
                self._pair(*pair, pairs, holders)
        absent = [extra for key, extra in self.extras.items() if key not in step.extras]
        for key, extra in self.extras.items():
            if key in step.extras:
                try:
                    self._pair(extra, step.extras[key], pairs, holders)
                except Difference as difference:
                    if difference.value is None or holders.get(difference.value) is None:
                        holders[extra], difference.value = None, extra
                    raise
        for mine, other in pairs.items():
            if mine.text != other.text and not self.is_stored(mine):
                instance.texts[mine] = other.text
            if mine.known_shape != other.known_shape:
                instance.shapes[mine] = other.shape
            if mine.data is not None and other.data is not None and mine.kind is not Kind.VARIABLE:
                instance.data[mine] = other.data
            if other.seen is not None:
                instance.seen[mine] = other.seen
            if mine.kind is Kind.VARIABLE and other.data is not None and len(self.instances) < 3:
                instance.data[mine] = other.data
        for extra in absent:  # As what is computed for a log now and then.
            own = [value for value in self.values([extra]) if value not in pairs]
            if own and (instance.shapes or any(map(self.is_stored, own))):
                holders[extra] = None
                raise Difference("", None, extra)
        if tuple(instance.shapes.items()) not in self._by_shapes:
            self._compare_shapes(instance, list(pairs))
        return instance

    def _pair(self, ours: Value, theirs: Value, pairs: dict[Value, Value], holders: dict[Value, Value | None]) -> None:
        pending: list[tuple[Value, Value, Value | None]] = [(ours, theirs, None)]
        while pending:
            ours, theirs, holder = pending.pop()
            stored = self.is_stored(ours)
            if not stored and not _alike(ours, theirs):
                theirs = _with_idle_reshape(ours, theirs, pairs.get(ours))
            if pairs.get(ours) is theirs:
                continue
            at_hand = theirs.data is not None and theirs.kind is not Kind.VARIABLE
            if at_hand and ours.kind is not Kind.VARIABLE and not stored and self._can_store(ours):
                holder = ours
            holders[ours] = holder
            if ours in pairs and ours.kind is not Kind.VARIABLE or not (at_hand if stored else _alike(ours, theirs)):
                if ours in pairs and holder is ours:
                    holders[ours] = None
                raise Difference("runs other operations", theirs.place or ours.place, ours)
            if len(ours.known_shape or ()) != len(theirs.known_shape or ()):
                raise Difference("has other shapes", theirs.place or ours.place, ours)
            pairs[ours] = theirs
            if not stored:
                pending.extend((mine, other, holder) for mine, other in zip(ours.operands, theirs.operands))

    def _compare_shapes(self, instance: Instance, values: list[Value]) -> None:
        """Every size must stay, or follow the batch; and a stored value must hold the same amount for each sample."""
        steps = [*self._by_shapes.values(), instance]
        changed = sorted((x for x in values if any(x in step.shapes for step in steps)), key=lambda x: x.time)
        fields = [x for x in changed if self.is_stored(x) and len({step.shape(x)[0] for step in steps}) > 1]
        self._batch = min(fields, key=lambda x: (x.batch_axis != 0, x.shape[0])) if fields else None
        sizes = [step.shape(self._batch)[0] if self._batch else 1 for step in steps]
        for value in changed:
            lines = [fit(sizes, column) for column in zip(*(step.shape(value) for step in steps))]
            moving = [line for line in lines if line is None or line[0]]
            if None in moving or self.is_stored(value) and (len(moving) > 1 or any(x and x[1] for x in moving)):
                found, expected = list(instance.shape(value)), list(value.shape)
                raise Difference(f"has the shape {found} in place of {expected}", self._place(value), value)
            if self.is_stored(value) and not math.prod(instance.shape(value)):
                raise Difference("has an empty batch", self._place(value), value)

    def _place(self, value: Value) -> Place | None:
        users: Iterator[Value] = (user for user in self.values() if value in user.operands)
        return value.place or next((user.place for user in users), None)


def _alike(ours: Value, theirs: Value) -> bool:
    if (ours.kind, ours.variable, len(ours.operands)) != (theirs.kind, theirs.variable, len(theirs.operands)):
        return False
    if ours.kind is Kind.EXPRESSION:
        return ours.text == theirs.text or form_of(ours.text) == form_of(theirs.text)
    return ours.text == theirs.text and (ours.kind is not Kind.LAYER or ours.owner is theirs.owner)


def _with_idle_reshape(ours: Value, theirs: Value, paired: Value | None) -> Value:
    """With a batch of one, a reshape or a broadcast may change nothing, and so be missing. This puts it back."""
    if paired is not None:
        return paired if paired.operands == (theirs,) and _RESHAPES.fullmatch(ours.text) else theirs
    sizes = numbers_of(ours.text)
    if (
        not _RESHAPES.fullmatch(ours.text)
        or theirs.known_shape in (None, ours.known_shape)
        or len(sizes) != theirs.ndim
    ):
        return theirs
    text = with_numbers(ours.text, {index: str(size) for index, size in enumerate(theirs.shape) if sizes[index] > 0})
    return Value(Kind.EXPRESSION, text, [theirs], theirs.shape, theirs.dtype)


def _outline(event: Event) -> object:
    if isinstance(event, Assign):
        return event.variable
    if isinstance(event, Backward):
        return list(event.gradients)
    if isinstance(event, Optimize):
        fixed = {key: option for key, option in event.options.items() if key not in SCHEDULED}
        return event.optimizer, list(event.gradients), fixed, list(event.options)
    return None
