"""Follows `tf.GradientTape`: when each records, and the gradients that are taken from it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..values import Tensor, Value
from .player import Player
from .recorder import Recorder
from .registry import Label, is_variable, label, read

_MOST_ROWS = 64
_SPARSE = "the values of a sparse gradient; tf.convert_to_tensor(gradient) makes it dense"


def dense(gradient: Any) -> Tensor:
    """The tensor that stands for a gradient, which may be an `IndexedSlices`."""
    return getattr(gradient, "_tapdbg_dense", gradient)


def total_for_check(recorder: Recorder, tensors: Sequence[Tensor]) -> list[Tensor]:
    """For `--until nonfinite`, one number that is finite if they all are. It is computed where they are."""
    if not recorder.session.request.until_nonfinite or not tensors:
        return []
    return [tf.add_n([tf.cast(tf.reduce_sum(tensor * 0), tf.float32) for tensor in tensors])]


def _objective(player: Player, targets: Sequence[Tensor], factors: Sequence[Tensor]) -> Value:
    """What is differentiated: the sum of the targets, each times the gradient that is given for it."""
    values = [player.made(target) or player.value(target) for target in targets]
    if len(values) == 1 and factors[0] is None:
        player.trace.observe(values[0], targets[0])
        return values[0]
    pairs = zip(values, factors)
    terms = [f"sum({x})" if by is None else f"sum({x} * stop_gradient({player.value(by)}))" for x, by in pairs]
    return player.trace.compute(" + ".join(terms), ())


def _play(tape: object, labels: Sequence[Label | None], player: Player, *groups: Sequence[Tensor]) -> None:
    """`labels` has None for a source that is a tensor. The `sources` of the others are their contents."""
    targets, factors, sources, gradients, sparse_values, total = groups
    objective, trace = _objective(player, targets, factors), player.trace
    weights = [found and player.variable(found, contents) for found, contents in zip(labels, sources)]
    of_weights = {}
    if player.session and any(weights):
        for weight in filter(None, weights):
            trace.read(weight)
        of_weights = trace.backward(objective, filter(None, weights))
        player.require_finite(total)
    for weight, source, gradient, values in zip(weights, sources, gradients, sparse_values):
        if weight in of_weights:
            value = of_weights[weight]
            trace.observe(value, gradient)
        else:
            of = trace.read(weight) if weight else player.traced(source, frozenset([tape])) or player.value(source)
            value = trace.compute(f"grad({objective}, {of})", of.known_shape, result=gradient)
        player.bind(gradient, value)
        if values is not None:
            player.bind(values, trace.refuse(_SPARSE, [value], tuple(values.shape), "float"))


def install(recorder: Recorder) -> None:
    def token(tape: Any) -> object:
        return tape.__dict__.setdefault("_tapdbg_token", object())

    @recorder.hook(tf.GradientTape, "_push_tape")
    def push(original: Callable[..., Any], tape: Any) -> None:
        original(tape)
        recorder.scope.tapes |= {token(tape)}

    @recorder.hook(tf.GradientTape, "_pop_tape", always=True)
    def pop(original: Callable[..., Any], tape: Any) -> None:
        original(tape)
        recorder.scope.tapes -= {token(tape)}

    @recorder.hook(tf.GradientTape, "gradient")
    def gradient(
        original: Callable[..., Any],
        tape: Any,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        *rest: Any,
        **options: Any,
    ) -> Any:
        with recorder.muted():
            result = original(tape, target, sources, output_gradients, *rest, **options)
            pairs = [pair for pair in zip(tf.nest.flatten(sources), tf.nest.flatten(result)) if pair[1] is not None]
            for _, found in pairs:
                if isinstance(found, tf.IndexedSlices):
                    found._tapdbg_dense = tf.math.unsorted_segment_sum(
                        found.values, found.indices, found.dense_shape[0]
                    )
            targets = [tf.convert_to_tensor(x) for x in tf.nest.flatten(target)]
            factors = [None] * len(targets) if output_gradients is None else tf.nest.flatten(output_gradients)
            factors = [None if x is None else tf.convert_to_tensor(x) for x in factors]
            labels = [label(source) if is_variable(source) else None for source, _ in pairs]
            for known in filter(None, labels):
                known.trainable = True
            contents = [read(source) if is_variable(source) else source for source, _ in pairs]
            gradients = [dense(found) for _, found in pairs]
            total = total_for_check(recorder, [*targets, *gradients])
        sparse_values = [found.values if isinstance(found, tf.IndexedSlices) else None for _, found in pairs]
        play = functools.partial(_play, token(tape), labels)
        recorder.note(play, targets, factors, contents, gradients, sparse_values, total)
        return result

    @recorder.hook(tf.GradientTape, "batch_jacobian")
    def batch_jacobian(
        original: Callable[..., Any], tape: Any, target: Any, source: Any, *rest: Any, **options: Any
    ) -> Any:
        with recorder.muted():
            result = original(tape, target, source, *rest, **options)
        if result is not None:
            recorder.note(functools.partial(_play_jacobian, token(tape), 1), [target, source, result])
        return result

    @recorder.hook(tf.GradientTape, "jacobian")
    def jacobian(original: Callable[..., Any], tape: Any, target: Any, sources: Any, *rest: Any, **options: Any) -> Any:
        with recorder.muted():
            result = original(tape, target, sources, *rest, **options)
        for source, found in zip(tf.nest.flatten(sources), tf.nest.flatten(result)):
            if found is not None:
                tensors = [target, tf.convert_to_tensor(source), found]
                recorder.note(functools.partial(_play_jacobian, token(tape), 0), tensors)
        return result


def _play_jacobian(tape: object, batch_axes: int, player: Player, tensors: Sequence[Tensor]) -> None:
    """One gradient for each element of a sample's target."""
    target, source, result = tensors
    y, x = player.made(target) or player.value(target), player.traced(source, frozenset([tape])) or player.value(source)
    count, shape = math.prod(y.shape[batch_axes:]), tuple(result.shape)
    if count > _MOST_ROWS:
        value = player.trace.refuse(f"a Jacobian of more than {_MOST_ROWS} rows", [y, x], shape, "float", result)
    else:
        columns = player.trace.let(f"reshape({y}, [-1, {count}])")
        rows = ", ".join(f"grad({columns}[:, {index}], {x})" for index in range(count))
        value = player.trace.compute(
            f"reshape(stack([{rows}], axis={batch_axes}), {list(shape)})", shape, result=result
        )
    player.bind(result, value)
