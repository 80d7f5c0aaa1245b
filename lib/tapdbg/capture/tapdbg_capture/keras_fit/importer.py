"""Has `tapdbg import` translate what is Keras's own."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..files import CONFIG_FILE, WEIGHTS_FILE
from ..values import Refusal
from .draft import Fit, replaced

_EXCLUSIONS = ("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern", "_exclude_from_weight_decay_names")


class Imported(NamedTuple):
    config: dict[str, Any]
    tensors: dict[str, np.ndarray]  # In Keras's order.
    warnings: list[str]
    notes: list[str]


def _serialized(fit: Fit, item: Any) -> Any:
    if isinstance(item, list):
        return [_serialized(fit, part) for part in item]
    entry = fit.keras.saving.serialize_keras_object(item)
    for option in ("delta", "axis"):  # Keras does not save these.
        if option in getattr(item, "_fn_kwargs", ()):
            entry["config"].setdefault(option, item._fn_kwargs[option])
    return entry


def _read_weights(path: Path) -> dict[str, np.ndarray]:
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        dtype = "<i8" if entry["dtype"] == "I64" else "<f4"
        tensors[name] = np.frombuffer(contents[start + begin : start + end], dtype).reshape(entry["shape"])
    return tensors


def run_import(fit: Fit, model: Any, compiled_with: Mapping[str, Any]) -> Imported:
    """`model` is taken to be compiled with these arguments, and with the optimizer of the one that is fitted."""
    optimizer = fit.model.optimizer
    if any(getattr(optimizer, name, None) for name in _EXCLUSIONS):
        raise Refusal("the optimizer excludes some weights from its decay")
    training = {key: _serialized(fit, item) for key, item in {**compiled_with, "optimizer": optimizer}.items()}
    with tempfile.TemporaryDirectory(dir=fit.folder) as name:
        saved, imported = Path(name), Path(name, "imported")
        with replaced(model, "get_compile_config", dict):
            description = {**fit.keras.saving.serialize_keras_object(model), "compile_config": training}
        (saved / "config.json").write_text(json.dumps(description))
        (saved / "metadata.json").write_text(json.dumps({"keras_version": fit.keras.__version__}))
        model.save_weights(str(saved / "model.weights.h5"))
        command = [fit.tapdbg, "import", name, "-o", str(imported)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Refusal("the model " + " ".join(done.stderr.rpartition(f"{name}: ")[2].split()))
        lines = done.stderr.splitlines()
        return Imported(
            json.loads((imported / CONFIG_FILE).read_text("utf-8")),
            _read_weights(imported / WEIGHTS_FILE),
            [line.partition("warning: ")[2] for line in lines if "warning: " in line],
            [line[line.index("layer '") :] for line in lines if "layer '" in line and "' is named " in line],
        )
