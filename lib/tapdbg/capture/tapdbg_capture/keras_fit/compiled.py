"""The losses and metrics that a model is compiled with. The script's own become expressions."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..values import Refusal, Tensor
from .arrays import by_key, key_of, keyed
from .draft import Draft, Fit, is_keras, overridden
from .tracing import Lines, Tracer

METRIC_LISTS = ("metrics", "weighted_metrics")
_RESULT = "_result"
_MOST_GATHERED = 2**24  # The limit of "over": "epoch".
_LONGEST_METRIC = 4000


def _function_in(item: Any) -> Any:
    """What one of Keras's wrappers calls."""
    return getattr(item, "fn", None) or getattr(item, "_fn", None)


def is_own(item: Any) -> bool:
    """Whether the script has written a loss or metric."""
    if item is None or isinstance(item, str):
        return False
    if type(item).__name__ in ("MeanMetricWrapper", "LossFunctionWrapper"):
        return is_own(_function_in(item))
    return not is_keras(item)


def metrics_by_key(fit: Fit, kind: str, keys: Sequence[str]) -> dict[str, list[Any]]:
    given = fit.compiled_with(kind)
    is_flat = isinstance(given, (list, tuple)) and not any(map(tf.nest.is_nested, given))
    if not given or len(keys) == 1 or is_flat and fit.is_keras2:
        return {key: tf.nest.flatten(given or []) for key in keys}
    found = by_key(given, keys)
    return {key: [x for x in tf.nest.flatten(found.get(key)) if x is not None] for key in keys}


def name_of(metric: Any) -> str:
    name = metric if isinstance(metric, str) else getattr(metric, "name", getattr(metric, "__name__", None))
    return key_of(name or re.sub("(?<=[a-z])(?=[A-Z])", "_", type(metric).__name__).lower())


class Output:
    """One output of the model. `logits` is the name that the config has for them, if it has one."""

    def __init__(self, fit: Fit, draft: Draft, keys: Sequence[str], key: str, logits: str | None = None) -> None:
        self._fit, self._draft, self._keys, self._key, self._logits = fit, draft, keys, key, logits

    def loss(self, loss: Any, is_weighted: bool) -> list[str]:
        reduction = getattr(loss, "reduction", "mean")
        if reduction not in ("mean", "auto", "sum_over_batch_size", "sum"):
            raise Refusal(f"its loss has the reduction {reduction}")
        is_class = isinstance(loss, self._fit.keras.losses.Loss)
        if is_class and overridden(loss, "__call__"):
            raise Refusal("its loss has its own __call__")
        wrapped = _function_in(loss) if is_class else loss
        function = loss.call if wrapped is None else self._with_one_rank(wrapped, getattr(loss, "_fn_kwargs", {}))
        lines = self._lines(function, is_loss=True)
        self._keep(lines, f"loss.{self._key}." if self._key else "")
        *assignments, last = lines.statements
        text, mark, place = last.removeprefix(f"{_RESULT} = ").partition("  # ")
        if reduction == "sum":
            assignments.append(last)
            text = f"{_RESULT} * size({_RESULT})"
        if is_weighted and not lines.ranks[_RESULT]:
            text = f"broadcast_to({text}, [batch_size])"
        return [*assignments, text + mark + place]

    def add_metric(self, kind: str, metric: Any) -> None:
        name, draft = name_of(metric), self._draft
        whole_name = f"{self._key}_{name}" if self._key else name
        is_class = isinstance(metric, self._fit.keras.metrics.Metric)
        try:
            if is_class and (_function_in(metric) is None or overridden(metric, "update_state", "result")):
                entry = self._over_epoch(kind, metric)
            else:
                entry = self._mean_of(kind, metric, _function_in(metric) if is_class else metric, f"{whole_name}.")
        except Refusal as refusal:
            draft.warnings.append(f"the metric {whole_name} is left out, because {refusal}")
            draft.left_out.append(whole_name)
            return
        finally:
            if is_class:
                metric.reset_state()
        holder = draft.config.setdefault(kind, {}) if self._key else draft.config
        holder.setdefault(self._key or kind, []).append({"name": name, **entry})
        draft.own_metrics += [whole_name] * (kind == "metrics")

    def _mean_of(self, kind: str, metric: Any, function: Any, prefix: str) -> dict[str, Any]:
        options = getattr(metric, "_fn_kwargs", {})
        call: Callable[..., Tensor] = functools.partial(function, **options)
        if self._fit.is_keras2:
            call = self._with_one_rank(function, options)
        lines = self._lines(call, is_loss=False)
        if kind == "weighted_metrics" and not lines.ranks[_RESULT]:
            raise Refusal("it is weighted, and has no value for each sample")
        self._keep(lines, prefix)
        *assignments, last = lines.statements
        last = last.removeprefix(f"{_RESULT} = ")
        return {
            "expr": [*assignments, last] if assignments else last,
            **({} if lines.ranks[_RESULT] else {"over": "steps"}),
        }

    def _over_epoch(self, kind: str, metric: Any) -> dict[str, Any]:
        """A metric that keeps totals gives the same for all rows at once, so it needs no state in the config."""

        def result(*batches: Sequence[Tensor]) -> Tensor:
            metric.reset_state()
            for y_true, y_pred in batches:
                metric.update_state(y_true, y_pred)
            value = metric.result()
            if tf.nest.is_nested(value) or len(tf.convert_to_tensor(value).shape):
                raise Refusal("it is not one number")
            return tf.convert_to_tensor(value)

        y_true, y_pred = self._batch(20, 0)
        y_true = y_true[:, None] if self._is_column(y_true, y_pred) else y_true
        in_parts = result((y_true[:7], y_pred[:7]), (y_true[7:], y_pred[7:]))
        if kind == "weighted_metrics" or not np.allclose(
            in_parts, result((y_true, y_pred)), 1e-4, 1e-7, equal_nan=True
        ):
            raise Refusal("it is weighted, or depends on how the rows are batched")
        rows = max(split.rows for split in (self._fit.train, self._fit.validation) if split)
        if rows * (np.prod(y_true.shape[1:]) + np.prod(y_pred.shape[1:])) > _MOST_GATHERED:
            raise Refusal("the rows of an epoch are too many to gather")
        texts = {"batch_size": "y_pred.shape[0]"}
        for line in self._lines(lambda *pair: result(pair), is_loss=False, is_stateful=True).statements:
            name, _, text = line.partition("  # ")[0].partition(" = ")
            text = re.sub(r"(?<![\w.'\"])[A-Za-z_]\w*\b(?!\(|=[^=])", lambda word: texts.get(word[0], word[0]), text)
            texts[name] = f"({text})"
            if len(text) > _LONGEST_METRIC:
                raise Refusal("it is too long for one expression")
        return {"expr": texts[_RESULT][1:-1], "over": "epoch"}

    def _with_one_rank(self, function: Any, options: Mapping[str, Any]) -> Callable[[Tensor, Tensor], Tensor]:
        """Keras adds or drops a last axis of 1 before it calls a function."""

        def call(y_true: Tensor, y_pred: Tensor) -> Tensor:
            if self._fit.is_keras2:
                match = importlib.import_module("tf_keras.src.utils.losses_utils").squeeze_or_expand_dimensions
                y_pred, y_true = match(y_pred, y_true)
            else:
                match = importlib.import_module("keras.src.losses.loss").squeeze_or_expand_to_same_rank
                y_true, y_pred = match(y_true, y_pred)
            return function(y_true, y_pred, **options)

        return call

    def _batch(self, rows: int, start: int, is_loss: bool = False) -> tuple[Tensor, Tensor]:
        x, y, _ = self._fit.train.tensors(rows, start)
        y_true = by_key(y, self._keys)[self._key]
        if is_loss or self._fit.is_keras2:
            y_true = tf.cast(y_true, tf.float32)
        return y_true, by_key(self._fit.model(x, training=False), self._keys)[self._key]

    def _is_column(self, y_true: Tensor, y_pred: Tensor) -> bool:
        """Keras 2 makes a column of a vector of targets."""
        return self._fit.is_keras2 and len(y_true.shape) == 1 and len(y_pred.shape) == 2

    def _lines(self, function: Callable[[Tensor, Tensor], Tensor], is_loss: bool, is_stateful: bool = False) -> Lines:
        def prepare(rows: int, start: int) -> tuple[dict[str, Tensor], Callable[[], dict[str, Tensor]]]:
            y_true, y_pred = self._batch(rows, start, is_loss)
            inputs = {"y_true": y_true, "y_pred": y_pred}
            if (logits := getattr(y_pred, "_keras_logits", None)) is not None:
                if self._logits or is_loss:
                    inputs[self._logits or "_logits"] = logits
                else:
                    del y_pred._keras_logits
            is_column = self._is_column(y_true, y_pred)
            return inputs, lambda: {_RESULT: function(y_true[:, None] if is_column else y_true, y_pred)}

        taken = ["x", "loss", "sample_weight", "input", *(x["name"] for x in self._draft.config.get("model", ()))]
        tracer = Tracer(self._fit, taken, dotted=False, follows_assignments=is_stateful)
        lines = tracer.lines(prepare)
        if lines.variables or tracer.constants or any(re.search(r"\b_logits\b", x) for x in lines.statements):
            raise Refusal("it reads variables, or other arrays than y_true and y_pred")
        return lines

    def _keep(self, lines: Lines, prefix: str) -> None:
        """Adds their places and aliases to the config. `prefix` is what tapdbg puts before the names they assign."""
        aliases = self._draft.aliases
        assigned = [line.partition(" = ")[0] for line in lines.statements if not line.startswith("_")]
        for alias, name in {**{name: name for name in assigned}, **lines.aliases}.items():
            target = keyed(name, self._key) if name in ("y_true", "y_pred") else name if "." in name else prefix + name
            aliases[alias] = target if aliases.get(alias, target) == target else ""
        self._draft.places |= lines.places
