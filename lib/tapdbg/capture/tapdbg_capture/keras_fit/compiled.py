"""The losses and metrics that a model is compiled with. The script's own become expressions."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..values import Refusal, Tensor
from .arrays import by_key, key_of, keyed
from .draft import Draft, Fit, is_keras, overridden
from .tracing import Lines, Tracer

METRIC_LISTS = ("metrics", "weighted_metrics")
_RESULT = "_result"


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
        lines = self._lines(function, f"loss.{self._key}." if self._key else "")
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
        try:
            is_class = isinstance(metric, self._fit.keras.metrics.Metric)
            if is_class and (_function_in(metric) is None or overridden(metric, "update_state", "result")):
                raise Refusal("it keeps a state of its own")
            function = _function_in(metric) if is_class else metric
            options = getattr(metric, "_fn_kwargs", {})
            plain_call = self._with_one_rank(function, options) if self._fit.is_keras2 else None
            lines = self._lines(plain_call or (lambda *pair: function(*pair, **options)), f"{whole_name}.", kind)
        except Refusal as refusal:
            draft.warnings.append(f"the metric {whole_name} is left out, because {refusal}")
            draft.left_out.append(whole_name)
            return
        lines.statements[-1] = lines.statements[-1].removeprefix(f"{_RESULT} = ")
        entry = {"name": name, "expr": lines.statements if len(lines.statements) > 1 else lines.statements[0]}
        if not lines.ranks[_RESULT]:
            entry["over"] = "steps"
        holder = draft.config.setdefault(kind, {}) if self._key else draft.config
        holder.setdefault(self._key or kind, []).append(entry)
        draft.own_metrics += [whole_name] * (kind == "metrics")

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

    def _lines(self, function: Callable[[Tensor, Tensor], Tensor], prefix: str, metrics: str = "") -> Lines:
        """`prefix` is what tapdbg puts before the names that are assigned."""
        fit, draft = self._fit, self._draft

        def prepare(rows: int, start: int) -> tuple[dict[str, Tensor], Callable[[], dict[str, Tensor]]]:
            x, y, _ = fit.train.tensors(rows, start)
            y_true = tf.cast(by_key(y, self._keys)[self._key], tf.float32)
            y_pred = by_key(fit.model(x, training=False), self._keys)[self._key]
            inputs = {"y_true": y_true, "y_pred": y_pred}
            if (logits := getattr(y_pred, "_keras_logits", None)) is not None:
                if self._logits or not metrics:
                    inputs[self._logits or "_logits"] = logits
                else:
                    del y_pred._keras_logits
            is_column = fit.is_keras2 and len(y_true.shape) == 1 and len(y_pred.shape) == 2
            return inputs, lambda: {_RESULT: function(y_true[:, None] if is_column else y_true, y_pred)}

        taken = ["x", "loss", "sample_weight", "input", *(x["name"] for x in draft.config.get("model", ()))]
        tracer = Tracer(fit, taken, dotted=False)
        lines = tracer.lines(prepare)
        if lines.variables or tracer.constants or any(re.search(r"\b_logits\b", x) for x in lines.statements):
            raise Refusal("it reads variables, or other arrays than y_true and y_pred")
        if metrics == "weighted_metrics" and not lines.ranks[_RESULT]:
            raise Refusal("it is weighted, and has no value for each sample")
        assigned = [line.partition(" = ")[0] for line in lines.statements if not line.startswith("_")]
        for alias, name in {**{name: name for name in assigned}, **lines.aliases}.items():
            target = keyed(name, self._key) if name in ("y_true", "y_pred") else name if "." in name else prefix + name
            draft.aliases[alias] = target if draft.aliases.get(alias, target) == target else ""
        draft.places |= lines.places
        return lines
