"""A call of `fit`, and the config that is being made of it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..places import Place, here
from .arrays import Layout, Split

if TYPE_CHECKING:
    from ..tf_recorder.recorder import Recorder

_PLACE = "_tapdbg_made_at"


@dataclass
class Fit:
    recorder: Recorder
    keras: Any  # The package: keras or tf_keras.
    model: Any
    arguments: dict[str, Any]
    train: Split
    validation: Split | None
    place: Place | None = field(default_factory=here)

    @property
    def folder(self) -> Path:
        return self.recorder.session.request.folder

    @property
    def tapdbg(self) -> str:
        return self.recorder.session.request.tapdbg

    @property
    def batch_size(self) -> int:
        return int(self.arguments["batch_size"] or 32)

    @property
    def is_keras2(self) -> bool:
        return bool(self.keras.__name__ == "tf_keras")

    def layers(self) -> list[Any]:
        """The model, and all that is in it."""
        return [x for x in self.model._flatten_layers() if not isinstance(x, self.keras.metrics.Metric)]

    def compiled_with(self, name: str) -> Any:
        return self.model._compile_config.config.get(name)


@dataclass
class Draft:
    config: dict[str, Any]
    layout: Layout
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # Of the weights file.
    trained: dict[str, Any] = field(default_factory=dict)  # Keras's variables, by their names in the config.
    layers: dict[str, Any] = field(default_factory=dict)  # Likewise.
    own_metrics: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # The names of metrics.
    aliases: dict[str, str] = field(default_factory=dict)  # "" for a name that means several things.
    places: set[Place] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def code(self, place: Place | None) -> dict[str, str]:
        """The option that puts a statement on a line."""
        self.places.update([place] if place else [])
        return {"code": str(place)} if place else {}


def is_keras(item: Any) -> bool:
    """Whether a class or function is Keras's own."""
    return str(getattr(item, "__module__", "")).partition(".")[0] in ("keras", "tf_keras")


def overridden(item: Any, *methods: str) -> list[str]:
    return [name for name in methods if hasattr(item, name) and not is_keras(getattr(item, name))]


@contextlib.contextmanager
def replaced(item: Any, name: str, replacement: object) -> Iterator[None]:
    """Sets an attribute for a while, unseen by Keras, which tracks what is set in the usual way."""
    earlier = {name: vars(item)[name]} if name in vars(item) else {}
    vars(item)[name] = replacement
    try:
        yield
    finally:
        del vars(item)[name]
        vars(item).update(earlier)


def made_at(item: Any) -> Place | None:
    return getattr(item, "__dict__", {}).get(_PLACE)  # type: ignore[no-any-return]


def note_places(keras: Any) -> None:
    """Has each layer, operation, loss and optimizer remember the line that makes it."""
    for kind in (getattr(keras, "Operation", keras.layers.Layer), keras.losses.Loss, keras.optimizers.Optimizer):
        kind.__new__ = staticmethod(_noting_place(kind.__new__))


def _noting_place(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def make(kind: type, /, *arguments: Any, **options: Any) -> Any:
        item = original(kind) if original is object.__new__ else original(kind, *arguments, **options)
        vars(item)[_PLACE] = here()
        return item

    return make
