"""Follows the calls of Keras's layers."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..keras_fit.draft import made_at
from ..values import ModelCall, Owner, Source, Tensor
from .layer_kinds import RECURRENT, statement_of, weights_of
from .player import Player
from .recorder import Recorder, unconverted
from .registry import Label, is_variable, label, own_name, read
from .tensors import kind_of, shape_of

_UNUSED = object()


class _LayerCall(NamedTuple):
    owner: Owner
    statement: dict[str, Any]
    keys: list[str]  # The option that each input tensor goes to.
    weights: list[Label]
    changes: list[Label]
    suffixes: list[str]  # Of the outputs after the first.

    def play(self, player: Player, *groups: Sequence[Tensor]) -> None:
        inputs, contents, (output, *others) = groups
        statement, trace = dict(self.statement), player.trace
        for key in dict.fromkeys(self.keys):
            values = [player.value(tensor) for name, tensor in zip(self.keys, inputs) if name == key]
            statement[key] = values if len(values) > 1 or key == "initial_state" else values[0]
        weights = [player.variable(*pair) for pair in zip(self.weights, contents)]
        for weight in weights:
            weight.in_layer = True
        changes = list(map(player.variable, self.changes))
        value = trace.layer(self.owner, statement, shape_of(output), kind_of(output.dtype), weights, changes)
        player.bind(output, value)
        trace.observe(value, output)
        for suffix, tensor in zip(self.suffixes, others):
            player.bind(tensor, trace.part(value, suffix, shape_of(tensor)))


def _inputs_of(kind: str, arguments: dict[str, Any]) -> dict[str, list[Tensor]] | None:
    """The tensors for each option, or None if the built-in layer has no place for an argument."""
    given = {
        key: [x for x in tf.nest.flatten(item) if x is not None and x is not False] for key, item in arguments.items()
    }
    given.pop("training", None)
    inputs = {"input": given.pop(next(iter(given)))}
    if kind == "multi_head_attention":
        inputs["input"] += given.pop("value") + given.pop("key", [])
        given.pop("use_causal_mask", None)
    for key in ("mask", "initial_state") if kind in RECURRENT else ("attention_mask",):
        if given.get(key):
            inputs[key] = given.pop(key)[: 1 if key == "mask" else None]
    is_plain = all(isinstance(x, tf.Tensor) for tensors in inputs.values() for x in tensors)
    # tf_keras's attention finds masks on its inputs.
    hides_mask = kind == "multi_head_attention" and any(
        getattr(x, "_keras_mask", None) is not None for x in inputs["input"]
    )
    return inputs if is_plain and not hides_mask and not any(given.values()) else None


def _call_built_in(
    recorder: Recorder,
    layer: Any,
    statement: dict[str, Any],
    call: Callable[..., Any],
    /,
    *arguments: Any,
    **options: Any,
) -> Any:
    kind, named = statement["type"], dict(zip(inspect.signature(call).parameters, arguments), **options)
    inputs = _inputs_of(kind, named) if recorder.active else None
    training = named.get("training")
    if inputs is None or isinstance(training, tf.Tensor):
        with _unrolled(layer, arguments):
            return call(*arguments, **options)
    owner = recorder.scope.owners[-1]
    with recorder.muted():
        if hasattr(layer, "_build_from_signature") and not layer._built_from_signature:
            layer._build_from_signature(named["query"], named["value"], named.get("key"))
        weights = weights_of(layer, kind)
        contents = list(map(read, weights.values()))
        result = call(*arguments, **options)
    is_frozen = layer.__dict__.setdefault("_tapdbg_frozen", recorder.fitting and not layer.trainable)
    labels = {name: label(weight) for name, weight in weights.items()}
    for name, found in labels.items():
        found.name, found.is_settled, found.in_layer = f"{owner.name}.{name}", True, True
        found.trainable = not is_frozen and not name.startswith("moving_")
    statement = {**statement, "trainable": False} if is_frozen and weights else dict(statement)
    if kind == "batch_normalization":
        statement["training"] = bool(training and layer.trainable)
    if named.get("use_causal_mask"):
        statement["use_causal_mask"] = True
    if "mask" in inputs:
        statement["output_mask"] = False  # Keras works it out, and hands it to the layers that need it.
    changes = [found for name, found in labels.items() if name.startswith("moving_") and statement["training"]]
    outputs = tf.nest.flatten(result)
    suffixes = [".state_h", ".state_c"][: len(outputs) - 1]
    logits = getattr(outputs[0], "_keras_logits", None)  # A crossentropy works on these.
    if logits is not None and logits is not inputs["input"][0] and kind not in RECURRENT:
        outputs, suffixes = [*outputs, logits], [".pre"]
    keys = [key for key, tensors in inputs.items() for _ in tensors]
    note = _LayerCall(owner, statement, keys, list(labels.values()), changes, suffixes)
    recorder.note(note.play, tf.nest.flatten(list(inputs.values())), contents, outputs)
    return result


@contextlib.contextmanager
def _replaced(layer: Any, name: str, replacement: object) -> Iterator[None]:
    """Keras tracks what is set in the usual way."""
    earlier = layer.__dict__.get(name, _UNUSED)
    layer.__dict__[name] = replacement
    try:
        yield
    finally:
        layer.__dict__[name] = earlier
        if earlier is _UNUSED:
            del layer.__dict__[name]


def _unrolled(layer: Any, arguments: Sequence[Any]) -> contextlib.AbstractContextManager[None]:
    """A graph's loop cannot be followed, and the unrolled one computes and draws the same."""
    shape: Any = getattr(arguments[0], "shape", ()) if arguments and hasattr(layer, "unroll") else ()
    return _replaced(layer, "unroll", True) if len(shape) > 2 and shape[1] else contextlib.nullcontext()


def _name_weights(layer: Any, owner: Owner) -> None:
    """Those that it holds itself."""
    kinds = ("_trainable_variables", "_non_trainable_variables", "_trainable_weights", "_non_trainable_weights")
    for weight in (weight for kind in kinds for weight in layer.__dict__.get(kind, ())):
        if is_variable(weight) and not label(weight).is_settled:
            name = own_name(weight)
            if re.fullmatch(r"[Vv]ariable(_\d+)?", name):
                name = next((key for key, item in layer.__dict__.items() if item is weight), name)
            label(weight).name, label(weight).is_settled = f"{owner.name}.{name}", True


def _play_output(owner: Owner, player: Player, outputs: Sequence[Tensor]) -> None:
    for index, tensor in enumerate(outputs):
        player.name(tensor, Source.MODULE, f".{index}" if len(outputs) > 1 else "", owner)


def _play_mode(call: ModelCall, player: Player, outputs: Sequence[Tensor]) -> None:
    """In inference, dropout returns its input."""
    for value in filter(None, map(player.made, outputs)):
        value.call = call if value.call is None or call.is_training else value.call


def _sign_bit(original: Callable[..., Any], x: Any) -> Any:
    """Keras's own, which its argmax calls, looks at the bits."""
    x = tf.cast(x, tf.float32)
    return tf.logical_or(x < 0, 1 / x < 0)


def install(recorder: Recorder, keras: ModuleType) -> None:
    functions = sys.modules.get(f"{keras.__name__}.src.backend.tensorflow.numpy")
    if hasattr(functions, "signbit"):
        recorder.hook(functions, "signbit")(_sign_bit)
    recorder.mute(keras.layers.Layer, "_maybe_build")
    for name in ("adapt", "finalize_state"):
        recorder.mute(keras.layers.Normalization, name)

    @recorder.hook(keras.layers.Layer, "__call__")
    def call_layer(original: Callable[..., Any], layer: Any, /, *arguments: Any, **options: Any) -> Any:
        if not any(isinstance(x, (tf.Tensor, tf.Variable, np.ndarray)) for x in tf.nest.flatten((arguments, options))):
            with recorder.muted():  # A functional model is being put together.
                return original(layer, *arguments, **options)
        owners = recorder.scope.owners
        owner = recorder.registry.add_layer(layer, owners[-1] if owners else None)
        recorder.made_at[owner] = made_at(layer)
        if hasattr(layer, "activation") or isinstance(layer, keras.layers.Softmax):
            owner.made_at = made_at(layer)
        owner.is_trainable = owner.is_trainable or layer.trainable
        if not owners:
            recorder.model_called_at = recorder.frames.running()[1]
        if "_tapdbg_statement" not in layer.__dict__ or not layer.built:
            with recorder.muted():
                layer.__dict__["_tapdbg_statement"] = json.dumps(statement_of(layer))
        statement = json.loads(layer.__dict__["_tapdbg_statement"]) if recorder.built_in else None
        manner = _unrolled(layer, arguments)
        if statement is not None and "call" not in layer.__dict__:
            call = functools.partial(_call_built_in, recorder, layer, statement, layer.call)
            manner = _replaced(layer, "call", unconverted(functools.wraps(layer.call)(call)))
        owners.append(owner)
        try:
            with manner:
                result = original(layer, *arguments, **options)
        finally:
            owners.pop()
        _name_weights(layer, owner)
        outputs = [x for x in tf.nest.flatten(result) if isinstance(x, tf.Tensor)]
        if "Dropout" in type(layer).__name__ and getattr(layer, "rate", None) and layer.trainable and arguments:
            call_made = ModelCall(result is not arguments[0], recorder.model_called_at)
            recorder.note(functools.partial(_play_mode, call_made), outputs)
        if statement is None or len(outputs) == 1:
            recorder.note(functools.partial(_play_output, owner), outputs)
        return result
