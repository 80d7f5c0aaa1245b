"""Follows `fit`, which tells where steps and epochs begin, and leaves out evaluation and metrics."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import tensorflow as tf

from .. import keras_fit
from ..places import here
from ..values import Assign, Source, Tensor
from .player import Player
from .recorder import Recorder
from .registry import is_variable, label


def _marker(recorder: Recorder, keras: ModuleType) -> Any:
    session, has_stepped = recorder.session, False

    def begin_epoch(*_: Any, **__: Any) -> None:
        session.epoch = object()

    def begin_step(*_: Any, **__: Any) -> None:
        """What a callback has done to the weights makes this another step than the last."""
        changes = [event for event in session.trace.events if isinstance(event, Assign) and has_stepped]
        session.begin_step()
        session.trace.events += changes

    def end_step(*_: Any, **__: Any) -> None:
        nonlocal has_stepped
        has_stepped = True
        with recorder.muted():
            session.end_step()

    methods = {"on_epoch_begin": begin_epoch, "on_train_batch_begin": begin_step, "on_train_batch_end": end_step}
    return type("Steps", (keras.callbacks.Callback,), methods)()


def _play_names(names: Sequence[str], player: Player, tensors: Sequence[Tensor]) -> None:
    for name, tensor in zip(names, tensors):
        player.name(tensor, Source.PRINTED, name, None)


def install(recorder: Recorder, keras: ModuleType) -> None:
    keras_fit.note_places(keras)
    for name in ("evaluate", "predict", "test_on_batch", "predict_on_batch", "save", "export", "compute_metrics"):
        if hasattr(keras.Model, name):
            recorder.mute(keras.Model, name)

    @recorder.hook(keras.Model, "fit")
    def fit(original: Callable[..., Any], model: Any, /, *given: Any, **options: Any) -> Any:
        bound = inspect.signature(original).bind(model, *given, **options)
        bound.apply_defaults()
        if recorder.session.may_take_whole_run:
            with recorder.muted():
                keras_fit.capture(recorder, keras, original, model, bound.arguments)
        callbacks, marker = bound.arguments["callbacks"], _marker(recorder, keras)
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks.callbacks.insert(0, marker)
        else:
            bound.arguments["callbacks"] = [marker, *tf.nest.flatten(callbacks or [])]
        # Several steps in one execution would be a loop in the graph.
        if hasattr(model, "_configure_steps_per_execution"):
            model._configure_steps_per_execution(1)
        else:
            model.steps_per_execution = 1
        recorder.fitting, recorder.fit_place = True, here()
        try:
            return original(*bound.args, **bound.kwargs)
        finally:
            recorder.fitting, recorder.fit_place = False, None

    @recorder.hook(keras.Model, "compute_loss")
    def compute_loss(original: Callable[..., Any], model: Any, /, *given: Any, **options: Any) -> Any:
        arguments = dict(zip(("x", "y", "y_pred"), given), **options)
        tensors = {"x": arguments.get("x"), "y_true": arguments.get("y"), "y_pred": arguments.get("y_pred")}
        tensors = {name: tensor for name, tensor in tensors.items() if isinstance(tensor, tf.Tensor)}
        recorder.note(functools.partial(_play_names, list(tensors)), list(tensors.values()))
        return original(model, *given, **options)

    @recorder.hook(keras.metrics.Metric, "add_weight" if keras.__name__ == "tf_keras" else "add_variable", always=True)
    def add_sum(original: Callable[..., Any], /, *given: Any, **options: Any) -> Any:
        variable = original(*given, **options)
        if is_variable(variable):
            label(variable).is_tally = True
        return variable
