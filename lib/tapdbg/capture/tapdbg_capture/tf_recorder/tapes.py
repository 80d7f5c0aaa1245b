"""Follows `tf.GradientTape`: when each records, and the gradients that are taken from it."""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import custom_gradient

from ..places import is_users
from ..steps import walk
from ..values import Tensor, Value
from .player import Player
from .recorder import Recorder
from .registry import Label, is_variable, label, read

_FLAT = re.compile(r"(stop_gradient|sign|floor|ceil|rint)\(\$0\)")
_MOST_ROWS = 64
_SPARSE = "the parts of a sparse gradient that does not come from a single lookup"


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


def _passes_gradients(value: Value) -> bool:
    return value.dtype == "float" and not _FLAT.fullmatch(value.text)


def _play_parts(player: Player, objective: Value, table: Value | None, whole: Value, parts: Tensor) -> None:
    """A sparse gradient has one part for each row that was looked up, which is that row's gradient."""
    since, shape = player.trace.closed_at, tuple(parts.shape)
    lookups = [x for x in walk([objective], lambda x: x.time > since) if table in x.operands]
    if len(lookups) == 1 and lookups[0].size == math.prod(shape):
        value = player.make(parts, f"reshape(grad({objective}, {lookups[0]}), {[-1, *shape[1:]]})")
        player.wholes[value] = whole
    else:
        player.bind(parts, player.trace.refuse(_SPARSE, [whole], shape, "float"))


def _play(labels: Sequence[Label | None], player: Player, *groups: Sequence[Tensor]) -> None:
    """`labels` has None for a source that is a tensor. The `sources` of the others are their contents."""
    targets, factors, sources, gradients, sparse_values, total = groups
    objective, trace = _objective(player, targets, factors), player.trace
    weights = [player.variable(found, contents) if found else None for found, contents in zip(labels, sources)]
    of_weights = {}
    if player.session and any(weights):
        for variable in filter(None, weights):
            trace.read(variable)
        reached = {value.variable for value in walk([objective], _passes_gradients)}
        of_weights = trace.backward(objective, [weight for weight in weights if weight and weight in reached])
        player.require_finite(total)
    for weight, source, gradient, values in zip(weights, sources, gradients, sparse_values):
        if weight and weight in of_weights:
            value = of_weights[weight]
            trace.observe(value, gradient)
        elif weight and player.session and np.any(gradient):
            what = f"a gradient for {weight.name} through code that is not followed, such as a loaded function"
            value = trace.refuse(what, [objective, trace.read(weight)], weight.shape, "float")
        elif weight and player.session:  # TensorFlow gives zeros, and an optimizer goes on with its momentum.
            value = trace.compute(f"zeros_like({trace.read(weight)})", weight.shape)
        else:
            of = trace.read(weight) if weight else player.made(source) or player.value(source)
            value = trace.compute(f"grad({objective}, {of})", of.known_shape, result=gradient)
        player.bind(gradient, value)
        if values is not None:
            _play_parts(player, objective, trace.read(weight) if weight else None, value, values)


def _play_jacobian(batch_axes: int, player: Player, tensors: Sequence[Tensor]) -> None:
    """One gradient for each element of a sample's target."""
    target, source, result = tensors
    y, x = player.made(target) or player.value(target), player.made(source) or player.value(source)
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


def _play_custom_gradient(player: Player, *groups: Sequence[Tensor]) -> None:
    """Adds to each output a zero that passes gradients back as the user's function does, if that is linear."""
    inputs, outputs, upstream, gradients = groups
    pairs = [(player.value(x), player.value(gradient)) for x, gradient in zip(inputs, gradients)]
    products = [f"sum({gradient} * ({x} - stop_gradient({x})))" for x, gradient in pairs if x.learned]
    total = player.trace.let(" + ".join(products), shape=()) if products else None
    for output, ones in zip(outputs, upstream):
        passed = f" + grad({total}, {player.value(ones)})" if total else ""
        player.make(output, f"stop_gradient({player.value(output)}){passed}")


def _follow_custom_gradient(recorder: Recorder, original: Callable[..., Any], function: Any, *call: Any) -> Any:
    """TensorFlow's own custom gradients equal the usual ones."""
    if not is_users(getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")):
        return original(function, *call)
    backwards = []

    def forward(*arguments: Any, **options: Any) -> Any:
        result, backward = function(*arguments, **options)
        backwards.append(backward)
        return result, backward

    result = original(forward, *call)
    if "variables" in inspect.signature(backwards[0]).parameters:
        return result
    inputs = [x for x in tf.nest.flatten(call[0]) if isinstance(x, (tf.Tensor, tf.Variable))]
    outputs = tf.nest.flatten(result)
    upstream = [tf.raw_ops.OnesLike(x=output) for output in outputs]
    pairs = zip(inputs, tf.nest.flatten(backwards[0](*upstream)))
    given = [[tf.convert_to_tensor(x) for x in pair] for pair in pairs if pair[1] is not None]
    recorder.note(_play_custom_gradient, [x for x, _ in given], outputs, upstream, [x for _, x in given])
    return result


def install(recorder: Recorder) -> None:
    for decorator in ("_eager_mode_decorator", "_graph_mode_decorator"):
        recorder.hook(custom_gradient, decorator)(functools.partial(_follow_custom_gradient, recorder))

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

    @recorder.hook(tf.GradientTape, "watch")
    def watch(original: Callable[..., Any], tape: Any, tensor: Any) -> None:
        original(tape, tensor)
        recorder.note(Player.watch, [x for x in tf.nest.flatten(tensor) if isinstance(x, tf.Tensor)])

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
        play = functools.partial(_play, labels)
        recorder.note(play, targets, factors, contents, gradients, sparse_values, total)
        return result

    @recorder.hook(tf.GradientTape, "batch_jacobian")
    def batch_jacobian(
        original: Callable[..., Any], tape: Any, target: Any, source: Any, *rest: Any, **options: Any
    ) -> Any:
        with recorder.muted():
            result = original(tape, target, source, *rest, **options)
        if result is not None:
            recorder.note(functools.partial(_play_jacobian, 1), [target, source, result])
        return result

    @recorder.hook(tf.GradientTape, "jacobian")
    def jacobian(original: Callable[..., Any], tape: Any, target: Any, sources: Any, *rest: Any, **options: Any) -> Any:
        with recorder.muted():
            result = original(tape, target, sources, *rest, **options)
        for source, found in zip(tf.nest.flatten(sources), tf.nest.flatten(result)):
            if found is not None:
                tensors = [target, tf.convert_to_tensor(source), found]
                recorder.note(functools.partial(_play_jacobian, 0), tensors)
        return result
