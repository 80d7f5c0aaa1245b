"""Runs one step and a validation, in tapdbg and in Keras, with the same draws in both."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe

from ..files import CONFIG_FILE, WEIGHTS_FILE, write_config
from ..self_check import Comparison, Judge, root_mean_square, run_tapdbg
from ..tf_ops.draws import is_draw
from ..trace import sample_stride
from ..values import Refusal, Tensor
from .arrays import DATA_FILE
from .draft import Draft, Fit, made_at, replaced
from .tracing import DRAW

# Built-in layers draw nothing once these options are 0. Draws in expressions are made constant.
_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout", "drop_path_rate")
_PINNED = {"uniform": 0.96875, "normal": 0.5}
_OPEN_DRAW = re.compile(DRAW.pattern + r"(\[[^\[\]]*\])\)")
_TRUNCATED = re.compile(r"erfinv\(uniform\((\[[^\[\]]*\]), [^()]*\)\)")


def _without_noise(entry: Any) -> Any:
    if isinstance(entry, list):
        return list(map(_without_noise, entry))
    if isinstance(entry, dict):
        return {key: 0 if key in _NOISE else _without_noise(item) for key, item in entry.items()}
    return entry


def _with_pinned_draws(entry: Any) -> Any:
    text = _TRUNCATED.sub(r"zeros(\1)", json.dumps(entry))
    text = _OPEN_DRAW.sub(lambda match: f"full({match[2]}, {_PINNED[match[1]]})", text)
    if DRAW.search(text) or "argsort(full(" in text:
        raise Refusal("it draws whole numbers or shuffles")
    return json.loads(text)


def _pinning(execute: Callable[..., Any], position: int) -> Callable[..., Any]:
    """`execute` runs an eager operation, whose name is its argument at `position`."""

    def pinned(name: str, result: Any) -> Any:
        if not isinstance(result, tf.Tensor) or not result.dtype.is_floating:
            return result
        number = 0 if "Truncated" in name else _PINNED["normal" if "Normal" in name else "uniform"]
        return tf.constant(number, result.dtype, result.shape)

    def run(*arguments: Any) -> Any:
        name, results = tf.compat.as_str(arguments[position]), execute(*arguments)
        return tf.nest.map_structure(lambda x: pinned(name, x), results) if is_draw(name) else results

    return run


class Check:
    """Making one runs tapdbg, and changes nothing. Only `against` trains the script's model."""

    def __init__(self, fit: Fit, draft: Draft) -> None:
        self._fit, self._draft = fit, draft
        rows = min(fit.batch_size, fit.train.rows)
        self._train = fit.train.first(rows)
        others = fit.validation or fit.train._replace(sample_weight=None)
        self._validation = others.first(others.rows % rows or rows)
        self._ours = self._run_tapdbg(self._shapes())

    def _shapes(self) -> dict[str, int]:
        """The size of each tensor that is compared; 0 if only the batch tells it."""
        weights = {name: int(np.prod(weight.shape)) for name, weight in self._draft.trained.items()}
        return {
            **dict.fromkeys(self._draft.layers, 0),
            **dict.fromkeys(["loss", *self._draft.own_metrics, "val_loss"], 1),
            **{f"{name}.{part}": size for name, size in weights.items() for part in ("grad", "update")},
        }

    def _run_tapdbg(self, sizes: dict[str, int]) -> dict[str, np.ndarray]:
        fit, config = self._fit, dict(self._draft.config)
        for key in config.keys() & {"loss", "metrics", "weighted_metrics", "step", "test_step"}:
            config[key] = _with_pinned_draws(config[key])
        if "model" in config:
            config["model"] = _without_noise(config["model"])
        data, arrays = self._draft.layout.data(self._train, self._validation, DATA_FILE)
        config.update(data={**data, "shuffle": False}, weights=str(fit.folder / WEIGHTS_FILE), epochs=1)
        with tempfile.TemporaryDirectory(dir=fit.folder) as folder:
            np.savez(Path(folder, DATA_FILE), **arrays)
            write_config(Path(folder), config)
            command = [fit.tapdbg, "list", str(Path(folder, CONFIG_FILE)), "--quiet"]
            listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            unreached = [name for name in self._draft.trained if json.dumps(f"{name}.grad") not in listed]
            zeros = {f"{name}.{part}": f"{name} * 0" for name in unreached for part in ("grad", "update")}
            watches = {x: f"reshape({zeros.get(x, x)}, [-1])[::{_stride(size)}]" for x, size in sizes.items()}
            results = run_tapdbg(fit.tapdbg, Path(folder), list(watches.values()), 1)
        return {name: results[1, watch] for name, watch in watches.items()}

    def against(self, original_fit: Callable[..., Any]) -> str:
        """Returns a sentence about the agreement, or raises a Mismatch with the first tensor that differs."""
        draft, judge = self._draft, Judge(1)
        before = {name: weight.numpy() for name, weight in draft.trained.items()}
        outputs, gradients, logs = self._run_keras(original_fit)
        largest = max(map(root_mean_square, gradients.values()), default=0)

        def compare(kind: str, name: str, theirs: Any, floor: float, weight: Any = None, index: int = 0) -> None:
            theirs = np.asarray(theirs, np.float64).reshape(-1)
            stride = _stride(theirs.size * (name not in draft.layers))
            place = made_at(draft.layers.get(name.partition(".")[0])) or self._fit.place
            judge.compare(
                Comparison(kind, name, place, theirs[::stride], stride, weight, floor), self._ours[name], 1, index
            )

        for name, calls in outputs.items():
            if len(calls) == 2 and isinstance(calls[0], tf.Tensor):  # One call in training, and one in validation.
                compare("output", name, calls[0], 1e-6)
        for name in ("loss", *draft.own_metrics):
            compare("loss" if name == "loss" else "output", name, logs[name], 1e-6)
        for name in draft.trained:
            gradient = gradients.get(name, np.zeros_like(before[name]))
            compare("gradient", f"{name}.grad", gradient, 1e-5 * largest, name)
        for name, weight in draft.trained.items():
            change = weight.numpy().astype(np.float64) - before[name]
            compare("update", f"{name}.update", change, 3e-7 * root_mean_square(before[name]), name)
        compare("loss", "val_loss", logs["val_loss"], 1e-6, index=1)
        return f"{judge.count} tensors of a first step agree with Keras's: {judge.agreement()}"

    def _run_keras(
        self, original_fit: Callable[..., Any]
    ) -> tuple[dict[str, list[Tensor]], dict[str, np.ndarray], dict[str, float]]:
        fit, draft, model = self._fit, self._draft, self._fit.model
        outputs: dict[str, list[Tensor]] = defaultdict(list)
        gradients: dict[str, np.ndarray] = {}
        names = {id(weight): name for name, weight in draft.trained.items()}
        apply = model.optimizer.apply_gradients

        def noting_gradients(pairs: Any, *arguments: Any, **options: Any) -> Any:
            pairs = list(pairs)
            found = ((names.get(id(weight)), gradient) for gradient, weight in pairs if gradient is not None)
            gradients.update({name: tf.convert_to_tensor(x).numpy() for name, x in found if name})
            return apply(pairs, *arguments, **options)

        def noting_output(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
            def noting(*arguments: Any, **options: Any) -> Any:
                result = call(*arguments, **options)
                outputs[name].append(result)
                return result

            return noting

        if "model" in draft.config:
            for layer in fit.layers():
                vars(layer).update({key: 0.0 for key in _NOISE if isinstance(vars(layer).get(key), (int, float))})
        model.jit_compile, model.run_eagerly = False, True
        model.train_function = model.test_function = None
        schedulers = [
            x for x in tf.nest.flatten(fit.arguments["callbacks"]) if type(x).__name__ == "LearningRateScheduler"
        ]
        first_epoch = fit.arguments["initial_epoch"]
        with contextlib.ExitStack() as stack:
            for name, position in (("TFE_Py_FastPathExecute", 1), ("TFE_Py_Execute", 2)):
                stack.enter_context(replaced(pywrap_tfe, name, _pinning(getattr(pywrap_tfe, name), position)))
            stack.enter_context(replaced(model.optimizer, "apply_gradients", noting_gradients))
            for name, layer in draft.layers.items():
                stack.enter_context(replaced(layer, "call", noting_output(name, layer.call)))
            history = original_fit(
                model,
                **self._train._asdict(),
                batch_size=fit.batch_size,
                class_weight=fit.arguments["class_weight"],
                validation_data=tuple(self._validation),
                callbacks=schedulers,
                initial_epoch=first_epoch,
                epochs=first_epoch + 1,
                shuffle=False,
                verbose=0,
            )
        return outputs, gradients, {name.strip("_"): numbers[0] for name, numbers in history.history.items()}


def _stride(size: int) -> int:
    return sample_stride(size) if size else 11
