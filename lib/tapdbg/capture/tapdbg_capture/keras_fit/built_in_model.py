"""A model of Keras's own layers, as `model`, `loss` and `metrics`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..values import Refusal
from .arrays import Layout, Split, by_key, key_of
from .compiled import METRIC_LISTS, Output, is_own, metrics_by_key
from .draft import Draft, Fit, made_at, overridden
from .importer import Imported, run_import

_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance")


def _keys_of(nest: Any, names: list[str]) -> list[str]:
    """As `import` names a model's inputs or outputs."""
    keys = [key_of(name) for name in (sorted(nest) if isinstance(nest, Mapping) else names)]
    return keys if len(keys) > 1 else [""]


def describe_built_in(fit: Fit) -> Draft:
    model = fit.model
    if overridden(model, "call", "compute_loss", "compute_metrics"):
        raise Refusal("the model has methods of its own")
    is_chain = isinstance(model, fit.keras.Sequential)
    outputs = [""] if is_chain else _keys_of(model.output, list(model.output_names))
    losses, factors = (by_key(fit.compiled_with(name), outputs) for name in ("loss", "loss_weights"))
    metrics = {kind: metrics_by_key(fit, kind, outputs) for kind in METRIC_LISTS}
    compiled_with = {
        "loss": ["mse" if is_own(losses.get(key)) else losses.get(key) for key in outputs],
        "loss_weights": [float(factors.get(key, 1)) for key in outputs],
        **{kind: [[x for x in metrics[kind][key] if not is_own(x)] for key in outputs] for kind in METRIC_LISTS},
    }
    imported = run_import(fit, model, compiled_with)
    config = imported.config
    inputs = list(config["inputs"]) if len(config.get("inputs", ())) > 1 else [""]
    if list(config.get("outputs", [""])) != outputs or not losses:
        raise Refusal("its outputs or losses cannot be told apart")

    def fields(split: Split) -> list[dict[str, np.ndarray]]:
        is_shared = not tf.nest.is_nested(split.sample_weight)
        weights = by_key(split.sample_weight, [""] if is_shared else outputs)
        return [by_key(split.x, inputs), by_key(split.y, outputs), weights]

    draft = Draft(config, Layout(fields), imported.tensors, warnings=imported.warnings, notes=imported.notes)
    draft.trained = dict(_trained_weights(fit, imported))
    _place_layers(fit, draft)
    if fit.arguments["class_weight"]:
        config["class_weight"] = {str(int(key)): float(x) for key, x in fit.arguments["class_weight"].items()}
    is_weighted = "class_weight" in config or any(
        x and x.sample_weight is not None for x in (fit.train, fit.validation)
    )
    for key in outputs:
        output = Output(fit, draft, outputs, key, _logits_of(config, key))
        if is_own(losses.get(key)):
            (config["loss"] if key else config)[key or "loss"] = output.loss(losses[key], is_weighted)
        for kind in METRIC_LISTS:
            for metric in filter(is_own, metrics[kind][key]):
                output.add_metric(kind, metric)
    return draft


def _logits_of(config: Mapping[str, Any], key: str) -> str | None:
    outputs = config.get("outputs")
    name = outputs[key] if isinstance(outputs, dict) else key or config["model"][-1]["name"]
    entry: Mapping[str, Any] = next((x for x in config["model"] if x["name"] == name), {})
    return f"{name}.pre" if entry.get("activation") in ("sigmoid", "softmax") else None


def _trained_weights(fit: Fit, imported: Imported) -> Iterator[tuple[str, Any]]:
    """The file has all weights in Keras's order, so those that train are found by going through both."""
    frozen = tuple(f"{x['name']}." for x in imported.config["model"] if x.get("trainable") is False)
    names = (x for x in imported.tensors if not x.startswith(frozen) and x.rpartition(".")[2] not in _STATISTICS)
    for weight in fit.model.trainable_weights:
        contents = weight.numpy()
        name = next((x for x in names if np.array_equal(imported.tensors[x], contents, equal_nan=True)), None)
        if name is None:
            raise Refusal(f"its weight {weight.name} is not among those that were imported")
        yield name, weight


def _place_layers(fit: Fit, draft: Draft) -> None:
    """Gives each entry the line that made its layer, unless two layers have one name."""
    renamed = dict(re.findall(r"^layer '(.*)' is named (\w+)$", "\n".join(draft.notes), re.MULTILINE))
    layers = [x for x in fit.layers() if not isinstance(x, (fit.keras.Model, fit.keras.layers.InputLayer))]
    listed = {id(x) for model in fit.layers() if isinstance(model, fit.keras.Model) for x in model.layers}
    counts = Counter(layer.name for layer in layers if id(layer) in listed)
    by_name = {renamed.get(x.name, x.name): x for x in layers if id(x) in listed and counts[x.name] == 1}
    operations = {x.name: x for x in getattr(fit.model, "operations", ()) if not isinstance(x, fit.keras.layers.Layer)}
    for entry in draft.config["model"]:
        layer = by_name.get(entry["layer"] if entry["type"] == "shared" else entry["name"])
        entry.update(draft.code(made_at(operations.get(entry["name"]) if layer is None else layer)))
        if layer is not None and entry["type"] != "shared":
            draft.layers[entry["name"]] = layer
