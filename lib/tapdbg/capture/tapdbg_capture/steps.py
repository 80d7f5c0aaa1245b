"""One step, cut out of the trace: its events, and a copy of the values that they and the script's names need."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .values import Assign, Backward, Effect, Event, Kind, ModelCall, Optimize, Source, Value

_LEAVES = (Kind.OUTSIDE, Kind.VARIABLE, Kind.GRADIENT)


@dataclass(eq=False)
class Step:
    number: int
    epoch: int
    events: list[Event]
    extras: dict[object, Value]  # Values that no event needs, each under a key that is the same at every step.

    def call_in_inference_mode(self) -> ModelCall | None:
        """A call of a model that is being trained, if no model of the step runs in training mode."""
        losses = [event.loss for event in self.events if isinstance(event, Backward)]
        calls = [value.call for value in walk(losses) if value.call is not None]
        if any(call.is_training for call in calls):
            return None
        updated = {weight for event in self.events if isinstance(event, Optimize) for weight in event.gradients}
        updated.update(event.variable for event in self.events if isinstance(event, Assign))
        return next((call for call in calls if not call.weights or call.weights & updated), None)

    def has_state(self) -> bool:
        """Whether the state before it was copied."""
        values = walk([*(value for event in self.events for value in values_of(event)), *self.extras.values()])
        starts = {value.variable: value for value in reversed(values) if value.kind is Kind.VARIABLE}
        passes = [event for event in self.events if isinstance(event, Backward)]
        kept = [gradient for event in passes[:1] for gradient in event.added_to.values()]
        return all(tensor is not None for tensor in [*kept, *(value.data for value in starts.values())])


def walk(roots: Iterable[Value], enter: Callable[[Value], bool] = lambda value: True) -> list[Value]:
    """The roots and what they are computed from, oldest first. It stops at values that it may not enter."""
    found = set(roots)
    pending = list(found)
    while pending:
        value = pending.pop()
        if value.operands and enter(value):
            for operand in value.operands:
                if operand not in found:
                    found.add(operand)
                    pending.append(operand)
    return sorted(found, key=lambda value: value.time)


def values_of(event: Event) -> list[Value]:
    if isinstance(event, Assign):
        return [event.value, event.before]
    if isinstance(event, Backward):
        return [event.loss, *event.gradients.values()]
    if isinstance(event, Optimize):
        return [*event.gradients.values(), *event.before.values()]
    return [event.value]


def start_of(loss: Value, after: int) -> int | None:
    """When a model or a variable was first used for this loss, since the time `after`."""
    for value in walk([loss], lambda value: value.time > after):
        is_of_model = value.kind is Kind.LAYER or value.kind is Kind.EXPRESSION and value.began < value.time
        if value.time > after and (is_of_model or any(x.kind is Kind.VARIABLE for x in value.operands)):
            return max(value.began, after + 1)
    return None


def cut_out(events: list[Event], named: Iterable[Value], after: int, until: int) -> tuple[list[Event], dict]:
    """Copies a step's events and extras. What was computed before the time `after` enters it from outside.

    The originals up to the time `until` forget their operands, or a list of losses would hold every batch.
    """

    def is_computed(value: Value) -> bool:
        return value.kind not in _LEAVES and (value.time > after or value.data is None)

    live = walk((value for event in events for value in values_of(event)), is_computed)
    extras = dict(_extras(live, [x for x in named if x.learned or x.time < until], after, is_computed))
    copies: dict[Value, Value] = {}
    for value in walk([*live, *extras.values()], is_computed) if extras else live:
        copy = copies[value] = object.__new__(Value)
        copy.__dict__.update(value.__dict__)
        if value.kind is Kind.OUTSIDE or value.kind not in _LEAVES and not is_computed(value):
            copy.kind, copy.text, copy.operands, copy.learned = Kind.OUTSIDE, "", (), False
        elif value.operands:
            copy.operands = tuple(copies[operand] for operand in value.operands)
            copy.learned = value.kind is Kind.LAYER or any(operand.learned for operand in copy.operands)
        if value.time < until and value.kind not in (Kind.VARIABLE, Kind.GRADIENT):
            value.kind, value.operands, value.seen = Kind.OUTSIDE, (), None
    events = [_copied(event, copies) for event in events]
    for value in _passing_gradients(events):
        value.data = None  # It was used after the update, as for a log. To store it would cut the gradient off.
    return events, {key: copies[value] for key, value in extras.items()}


def _passing_gradients(events: list[Event]) -> set[Value]:
    """The values between a loss and its weights."""

    def passes(value: Value) -> bool:
        return value.learned and value.dtype == "float" and not value.text.startswith("stop_gradient(")

    backwards = [event for event in events if isinstance(event, Backward)]
    weights = {weight for event in backwards for weight in event.gradients}
    found: set[Value] = set()
    for value in filter(passes, walk((event.loss for event in backwards), passes)):
        if any(x in found or x.variable in weights for x in value.operands):
            found.add(value)
    return found


def _extras(
    live: list[Value], named: Iterable[Value], after: int, is_computed: Callable[[Value], bool]
) -> Iterator[tuple[object, Value]]:
    """What the step handed to NumPy, and named values that belong to the step and not to an evaluation beside it."""
    sources = [x for value in live if value.kind is Kind.OUTSIDE and value.time > after for x in value.operands]
    yield from enumerate(sources)
    inside = set(live)
    candidates = [value for value in named if value not in inside]
    uses: dict[Value, set[str]] = {}
    for value in walk(candidates, lambda value: value not in inside and value.time > after):
        if value.kind is Kind.VARIABLE:
            uses[value] = {"variable"}
        elif value in inside:
            uses[value] = {"result" if value.learned else "batch"}
        elif value.kind is Kind.GRADIENT:
            uses[value] = {"result"}
        elif value.operands and value.time > after:
            uses[value] = set().union(*(uses[operand] for operand in value.operands))
        else:
            uses[value] = set() if is_computed(value) else {"other data"}
    for value in sorted(candidates, key=lambda value: value.time):
        if value.kind is not Kind.VARIABLE and ("result" in uses[value] or uses[value] in ({"variable"}, {"batch"})):
            yield from ((name, value) for name in value.names if name.source in (Source.VARIABLE, Source.PRINTED))


def _copied(event: Event, copies: dict[Value, Value]) -> Event:
    if isinstance(event, Assign):
        return dataclasses.replace(event, value=copies[event.value], before=copies[event.before])
    if isinstance(event, Effect):
        return dataclasses.replace(event, value=copies[event.value])
    gradients = {weight: copies[value] for weight, value in event.gradients.items()}
    if isinstance(event, Backward):
        return dataclasses.replace(event, loss=copies[event.loss], gradients=gradients)
    before = {weight: copies[value] for weight, value in event.before.items()}
    return dataclasses.replace(event, gradients=gradients, before=before)
