"""A model with code of the script's own, as a `step` and a `test_step` on ordinary data."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util.nest import flatten_with_tuple_paths

from ..naming import plain
from ..tf_recorder.registry import label
from ..values import Refusal, Tensor
from .arrays import Layout, Split, key_of, keyed
from .compiled import METRIC_LISTS, Output, is_own, metrics_by_key, name_of
from .draft import Draft, Fit, overridden
from .importer import run_import
from .tracing import Lines, Tracer

_STEMS = ("x", "y_true", "sample_weight")


def _fields(nest: Any) -> dict[str, Any]:
    leaves = [(path, leaf) for path, leaf in flatten_with_tuple_paths(nest) if leaf is not None]
    return {key_of("_".join(map(str, path))) if len(leaves) > 1 else "": leaf for path, leaf in leaves}


def _with_class_weights(split: Split, class_weight: Mapping[int, float]) -> Split:
    if not isinstance(split.y, np.ndarray) or split.y.ndim > 2 or split.sample_weight is not None:
        raise Refusal("it has class weights, and several targets or sample weights")
    is_one_hot = split.y.ndim == 2 and split.y.shape[1] > 1
    classes = split.y.argmax(-1) if is_one_hot else np.round(split.y.reshape(-1)).astype(int)
    return split._replace(sample_weight=np.array([class_weight.get(x, 1) for x in classes.tolist()], np.float32))


def _prepare(
    fit: Fit, training: bool, rows: int, start: int
) -> tuple[dict[str, Tensor], Callable[[], dict[str, Tensor]]]:
    model, split = fit.model, fit.train if training else fit.validation or fit.train._replace(sample_weight=None)
    x, y, sample_weight = batch = split.tensors(rows, start)

    def call() -> dict[str, Tensor]:
        takes_phase = fit.is_keras2 or model._call_has_training_arg
        y_pred = model(x, training=training) if takes_phase else model(x)
        if fit.is_keras2:
            loss = model.compute_loss(x, y, y_pred, sample_weight)
        else:
            loss = model._compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, training=training)
        if len(loss.shape):
            raise Refusal("its loss is not reduced to one number")
        return {**{keyed("y_pred", key): item for key, item in _fields(y_pred).items()}, "loss": loss}

    return {keyed(stem, key): item for stem, nest in zip(_STEMS, batch) for key, item in _fields(nest).items()}, call


@contextlib.contextmanager
def _trying(fit: Fit) -> Iterator[None]:
    """Calls in training mode move running statistics and the states of seeds, which are put back."""
    held = [(variable, variable.numpy()) for variable in fit.model.non_trainable_variables]
    fit.recorder.fitting = True
    try:
        yield
    finally:
        fit.recorder.fitting = False
        for variable, contents in held:
            variable.assign(contents)


def describe_traced(fit: Fit) -> Draft:
    model = fit.model
    if int(model.optimizer.iterations):
        raise Refusal("its optimizer has trained before, and the model has code of its own")
    if any(getattr(weight, "constraint", None) for weight in model.trainable_weights):
        raise Refusal("the model has constraints, and code of its own")
    if any(getattr(layer, "stateful", False) for layer in fit.layers()):
        raise Refusal("the model is stateful, and has code of its own")
    if fit.arguments["class_weight"]:
        fit.train = _with_class_weights(fit.train, fit.arguments["class_weight"])
        fit.arguments = {**fit.arguments, "class_weight": None}
    x, y, _ = fit.train.tensors(2)
    y_pred = model(x, training=False)
    model.compute_loss(x, y, y_pred)  # Keras builds its losses at the first call.

    draft = _with_optimizer_and_metrics(fit, y_pred)
    tracer = Tracer(fit, _STEMS)
    with _trying(fit):
        step, test_step = (tracer.lines(functools.partial(_prepare, fit, training)) for training in (True, False))
    assigned = [x["name"] if isinstance(x, dict) else x.partition(" = ")[0] for x in step.statements]
    # Such as dropout, which is only another name for its input there.
    test_step.statements += [f"{name} = {test_step.aliases[name]}" for name in assigned if name in test_step.aliases]
    _add_variables(fit, draft, step, test_step, tracer.constants)
    code = draft.code(fit.place)
    every = {name for name, variable in step.variables.items() if variable.trained}
    weights = "**" if every == set(draft.trained) else list(draft.trained)
    draft.config["step"] = [*step.statements, {"backward": "loss", "weights": weights, **code}]
    draft.config["step"].append({"optimize": weights, **code})
    if test_step.statements != step.statements:
        draft.config["test_step"] = test_step.statements
    draft.aliases.update(step.aliases)
    draft.places |= step.places | test_step.places
    owners = ((fit.recorder.registry.owner_of(layer), layer) for layer in fit.layers())
    draft.layers = {owner.name: layer for owner, layer in owners if owner and owner.name in assigned}
    return draft


def _with_optimizer_and_metrics(fit: Fit, y_pred: Any) -> Draft:
    """`import` translates those of a model that has nothing else."""
    keras = fit.keras
    metrics = {kind: metrics_by_key(fit, kind, [""])[""] for kind in METRIC_LISTS}
    is_plain = not tf.nest.is_nested(y_pred) and getattr(y_pred, "_keras_mask", None) is None
    is_plain &= isinstance(fit.train.y, np.ndarray) and not overridden(fit.model, "compute_metrics")
    layers = [keras.Input((1,), name="only_input"), keras.layers.Activation("linear", name="only_layer")]
    built_in = {kind: [x for x in metrics[kind] if is_plain and not is_own(x)] for kind in METRIC_LISTS}
    imported = run_import(fit, keras.Sequential(layers, name="empty"), {"loss": "mse", **built_in})
    config = {key: imported.config[key] for key in ("weights", "optimizer", *METRIC_LISTS) if key in imported.config}
    draft = Draft(config, Layout(lambda split: list(map(_fields, split))), warnings=imported.warnings)
    for kind in METRIC_LISTS:
        for metric in metrics[kind]:
            if not is_plain:
                reason = "the model has code of its own, and a mask or not just one output"
                draft.warnings.append(f"the metric {name_of(metric)} is left out, because {reason}")
                draft.left_out.append(name_of(metric))
            elif is_own(metric):
                Output(fit, draft, [""], "").add_metric(kind, metric)
    return draft


def _add_variables(fit: Fit, draft: Draft, step: Lines, test_step: Lines, constants: Mapping[str, np.ndarray]) -> None:
    variables = {**test_step.variables, **step.variables}
    if changed := sorted((step.changed | test_step.changed) & variables.keys()):
        raise Refusal(f"the model assigns to its variable {changed[0]}")
    trained = {plain(label(weight).name): weight for weight in fit.model.trainable_weights}
    draft.trained = {name: weight for name, weight in trained.items() if name in step.variables}
    draft.tensors.update(constants)
    draft.config.update(parameters={}, buffers={name: list(array.shape) for name, array in constants.items()})
    owned = {plain(label(weight).name): weight for weight in fit.model.weights}
    for name, variable in variables.items():
        draft.tensors[name] = np.asarray(owned[name].numpy() if name in owned else variable.fetch())
        if not variable.in_layer:
            variable.trained = name in trained
            draft.config["parameters" if variable.trained else "buffers"][name] = list(variable.shape)
