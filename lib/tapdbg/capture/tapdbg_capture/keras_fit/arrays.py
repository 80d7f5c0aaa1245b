"""The arrays that `fit` is given, and the fields of a config that they become."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..naming import plain
from ..values import Refusal

DATA_FILE = "data.npz"
_LARGEST_WHOLE = 2**24


def is_on_arrays(x: Any) -> bool:
    return all(hasattr(leaf, "__array__") for leaf in tf.nest.flatten(x))


def _as_array(leaf: Any) -> np.ndarray | None:
    if leaf is None:
        return None
    array = np.asarray(leaf)
    if array.dtype.kind == "O" or array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise Refusal("its data is not arrays of numbers")
    if array.dtype.kind in "iu" and max(int(array.max(initial=0)), -int(array.min(initial=0))) > _LARGEST_WHOLE:
        raise Refusal("its data has whole numbers beyond 2^24")
    return array[:, None] if type(leaf).__name__ == "Series" else array  # As Keras does.


class Split(NamedTuple):
    """Each is an array, a list or dictionary of them, or None."""

    x: Any
    y: Any = None
    sample_weight: Any = None

    @property
    def rows(self) -> int:
        return len(tf.nest.flatten(self.x)[0])

    def map(self, function: Callable[[Any], Any]) -> Split:
        return Split(*tf.nest.map_structure(lambda leaf: None if leaf is None else function(leaf), tuple(self)))

    def first(self, count: int, start: int = 0) -> Split:
        """It goes round if there are too few."""
        return self.map(lambda array: array[np.arange(start, start + count) % len(array)])

    def tensors(self, count: int, start: int = 0) -> Split:
        return self.first(count, start).map(tf.constant)


def splits_of(arguments: Mapping[str, Any]) -> tuple[Split, Split | None]:
    train = Split(arguments["x"], arguments["y"], arguments["sample_weight"]).map(_as_array)
    given = arguments["validation_data"]
    if given is not None:
        if not isinstance(given, (list, tuple)) or not is_on_arrays(given[0]):
            raise Refusal("its validation_data is not arrays")
        return train, Split(*given).map(_as_array)
    if not arguments["validation_split"]:
        return train, None
    kept = math.floor(train.rows * (1.0 - arguments["validation_split"]))
    return train.map(lambda array: array[:kept]), train.map(lambda array: array[kept:])


def by_key(nest: Any, keys: Sequence[str]) -> dict[str, Any]:
    """What a nest has for each of a model's inputs or outputs, by name or by position. A lone one has the key ""."""
    if isinstance(nest, Mapping) and (len(keys) > 1 or len(nest) > 1):
        named = {key_of(name): item for name, item in nest.items()}
        if not named.keys() & set(keys):
            raise Refusal(f"its arguments are named {', '.join(named)}, unlike the model's inputs or outputs")
        return {key: named[key] for key in keys if named.get(key) is not None}
    items = tf.nest.flatten(nest) if len(keys) == 1 or not isinstance(nest, (list, tuple)) else nest
    items = list(items) * len(keys) if not tf.nest.is_nested(nest) else items
    if len(items) != len(keys):
        raise Refusal("its arguments are not nested as the model's inputs or outputs are")
    return {key: item for key, item in zip(keys, items) if item is not None}


def key_of(name: object) -> str:
    return plain(str(name)).replace(".", "_")


def keyed(stem: str, key: str) -> str:
    return f"{stem}.{key}" if key else stem


@dataclass
class Layout:
    fields: Callable[[Split], Sequence[Mapping[str, np.ndarray]]]  # The x, y and sample_weight of a split, by key.

    def data(self, train: Split, validation: Split | None, file: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The `data` of a config, and the arrays for its file."""
        data: dict[str, Any] = {}
        arrays = {}
        for name, split in (("train", train), ("validation", validation)):
            for stem, fields in zip(Split._fields, self.fields(split) if split else ()):
                entries = {}
                for key, array in fields.items():
                    stored = "_".join(filter(None, (name, stem, key)))
                    arrays[stored] = array if array.dtype == np.uint8 else array.astype(np.float32, copy=False)
                    entries[key] = f"{file}:{stored}"
                if entries:
                    data.setdefault(name, {})[stem] = entries.get("", entries)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            data["missing"] = "keep"
        return data, arrays
