"""What the script's variables, layers and optimizers are called."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..naming import Names, plain
from ..values import Optimizer, Owner, Tensor

_LABEL = "_tapdbg_label"


@dataclass(eq=False)
class Label:
    """It is kept on a variable's handle, since that is all that an operation sees."""

    name: str
    shape: tuple[int, ...]
    dtype: Any
    trainable: bool
    is_settled: bool = False  # Whether a layer or the script has named it.
    in_layer: bool = False
    is_tally: bool = False  # A sum of a metric.

    def is_state(self, in_kept_steps: bool) -> bool:
        """Counters, seeds, rates and tallies are changed outside the steps too, so what is read of them is stored."""
        if not in_kept_steps:
            return bool(self.dtype.is_floating or not self.shape)
        return bool(self.dtype.is_floating and (self.trainable or self.shape)) and not self.is_tally


def backing(variable: Any) -> Any:
    """The `tf.Variable` of a variable, which may be Keras's."""
    return getattr(variable, "_variable", variable) if isinstance(variable, tf.Variable) else variable._value


def is_variable(item: object) -> bool:
    """It asks nothing of other objects, which may answer to any attribute."""
    kinds = type(item).__mro__
    is_of_keras = any(kind.__name__ == "Variable" and kind.__module__.startswith("keras.") for kind in kinds)
    return tf.Variable in kinds or is_of_keras and vars(item).get("_value") is not None


def read(variable: Any) -> Tensor:
    """Its contents at this point, read so that no tape starts to watch it."""
    variable = backing(variable)
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)


def own_name(variable: Any) -> str:
    return str(variable.name).rpartition("/")[2].partition(":")[0]


def label_of(handle: Tensor) -> Label | None:
    return getattr(handle, _LABEL, None)


def label(variable: Any) -> Label:
    held = backing(variable)
    found = label_of(held.handle)
    if found is None:
        name = str(held.name).partition(":")[0].replace("/", ".")
        found = Label(name, tuple(held.shape if held.shape.rank else ()), held.dtype, held.trainable)
        setattr(held.handle, _LABEL, found)
    return found


class Registry:
    def __init__(self) -> None:
        self._owners: dict[int, Owner] = {}
        self._optimizers: dict[int, Optimizer] = {}
        self._names = Names(["x", "loss", "y_true", "y_pred"])

    def owner_of(self, layer: object) -> Owner | None:
        """A `tf.Module` has no call that could be hooked, so it and its variables are named when it is first seen."""
        if tf.Module in type(layer).__mro__ and not hasattr(layer, "weights") and id(layer) not in self._owners:
            module: Any = layer
            owner = self.add_layer(module, None)
            for path, variable in module._flatten(predicate=is_variable, with_path=True):
                if not label(variable).is_settled:
                    label(variable).name, label(variable).is_settled = ".".join(map(str, (owner.name, *path))), True
        return self._owners.get(id(layer))

    def optimizer_of(self, item: object) -> Optimizer | None:
        return self._optimizers.get(id(item))

    def add_optimizer(self, optimizer: object) -> Optimizer:
        if id(optimizer) not in self._optimizers:
            self._optimizers[id(optimizer)] = Optimizer(type(optimizer).__name__.lower())
            weakref.finalize(optimizer, self._optimizers.pop, id(optimizer))
        return self._optimizers[id(optimizer)]

    def add_layer(self, layer: Any, parent: Owner | None) -> Owner:
        """A layer goes by its own name, and with that of the layer around it if another has the same."""
        if id(layer) not in self._owners:
            name = plain(getattr(layer, "name", type(layer).__name__.lower())).replace(".", "_").lstrip("_")
            name = f"{parent.name}_{name}" if parent and not self._names.is_free(name) else name
            self._owners[id(layer)] = Owner(self._names.fresh(name))
            weakref.finalize(layer, self._owners.pop, id(layer))
        return self._owners[id(layer)]
