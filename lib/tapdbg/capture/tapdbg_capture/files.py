"""The files of a capture."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

CONFIG_FILE = "tapdbg.json"
WEIGHTS_FILE = "weights.safetensors"


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    """With a line for each statement, variable and option."""

    def spread(item: Any, indent: str) -> str:
        text = json.dumps(item, ensure_ascii=False)
        if len(indent + text) <= 100 or not isinstance(item, (dict, list)):
            return text
        inner = indent + "  "
        if isinstance(item, list):
            if not any(isinstance(part, (str, dict)) for part in item):
                return text
            return "[\n" + ",\n".join(inner + json.dumps(x, ensure_ascii=False) for x in item) + f"\n{indent}]"
        entries = (f"{inner}{json.dumps(key)}: {spread(part, inner)}" for key, part in item.items())
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"

    (folder / CONFIG_FILE).write_text(spread(dict(config), "") + "\n", encoding="utf-8")


def write_weights(folder: Path, tensors: Mapping[str, np.ndarray]) -> None:
    """As safetensors: counts of steps in int64, and all else in float32."""
    header, offset = {}, 0
    types = {name: ("I64", "<i8") if name.endswith("optimizer.iterations") else ("F32", "<f4") for name in tensors}
    for name, array in tensors.items():
        end = offset + array.size * np.dtype(types[name][1]).itemsize
        header[name] = {"dtype": types[name][0], "shape": list(array.shape), "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(folder / WEIGHTS_FILE, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, array in tensors.items():
            file.write(array.astype(types[name][1]).tobytes())
