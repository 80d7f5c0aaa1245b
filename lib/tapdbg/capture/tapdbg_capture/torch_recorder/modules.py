"""Modules: whose operations are whose, their outputs and buffers, and the names of all that."""

from __future__ import annotations

import itertools
import re
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from ..places import Place, here
from ..values import ModelCall, Optimizer, Owner, Source, clock
from .boundary import wrap
from .operations import Operations

_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}


def snake_case(item: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", type(item).__name__).lower().strip("_")


class Modules:
    def __init__(self, operations: Operations) -> None:
        self.optimizers: dict[int, tuple[Any, list[Optimizer]]] = {}  # With their parameter groups.
        self.slots: dict[int, tuple[torch.Tensor, str]] = {}  # What a traced optimizer keeps: its weight, and its key.
        self._operations = operations
        self._owners: dict[int, tuple[nn.Module, Owner]] = {}
        self._called: set[int] = set()
        self._passing: dict[type, Owner] = {}
        self._variable_names: dict[int, str] = {}
        operations.session.names.owner_of = self._owner_of
        operations.session.names.notice = self._notice
        self._mode_set_at: Place | None = None
        self._made_at: weakref.WeakKeyDictionary[nn.Module, Place | None] = weakref.WeakKeyDictionary()
        wrap(nn.Module, "__init__", self._make)
        wrap(nn.Module, "_call_impl", self._call)
        wrap(nn.Module, "train", self._set_mode)
        nn.modules.module.register_module_module_registration_hook(self._registered)

    def _make(self, original: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        if _is_placed_by_maker(module):
            self._made_at[module] = here()

    def _registered(self, parent: nn.Module, name: str, module: nn.Module | None) -> None:
        """A model that is never called, as Lightning's, still gives its children their paths."""
        if self._operations.is_hooked and not self._operations.has_trained:
            self._owners.setdefault(id(parent), (parent, Owner(snake_case(parent))))

    def find_plain_weights(self) -> None:
        """A finished model's tensor that wants a gradient is a weight, even if `parameters()` overlooks it."""
        tensors = self._operations.tensors
        for module, _ in () if self._operations.has_trained else self._owners.values():
            for item in vars(module).values():
                is_weight = isinstance(item, torch.Tensor) and item.requires_grad and item.is_leaf
                if is_weight and id(item) not in tensors.variables:
                    tensors.make_variable(item, trained=True)

    def _owner_of(self, item: object) -> Owner | None:
        if not isinstance(item, nn.Module):
            return None
        if id(item) not in self._owners:
            if self._operations.has_trained and not item._parameters and not item._modules and not item._buffers:
                # It may be made anew at each step, as in nn.ReLU()(x), and must not be held.
                return self._passing.setdefault(type(item), Owner(snake_case(item)))
            self._owners[id(item)] = item, Owner(snake_case(item))
        return self._owners[id(item)][1]

    def _notice(self, name: str, item: object) -> None:
        if isinstance(item, nn.Module):
            self._owner_of(item)
        known = (
            id(item) in self._owners or id(item) in self.optimizers or id(item) in self._operations.tensors.variables
        )
        if known and name not in ("self", "_"):
            self._variable_names.setdefault(id(item), name)

    def _set_mode(self, original: Any, module: nn.Module, mode: bool = True) -> Any:
        if module.training and not mode:
            self._mode_set_at = here()
        return original(module, mode)

    def _model_call(self, model: nn.Module) -> ModelCall | None:
        """Single layers that are left in inference mode are so on purpose."""
        if not any(map(_has_modes, model.modules())):
            return None
        if any(part.training for part in model.modules()):
            return ModelCall(True, None)
        variables = self._operations.tensors.variables
        weights = frozenset(variables[id(weight)] for weight in model.parameters() if id(weight) in variables)
        return ModelCall(False, self._mode_set_at or here(), weights) if weights else None

    def _call(self, original: Any, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        operations = self._operations
        if not operations.is_on:
            return original(module, *args, **kwargs)
        owner, tensors = self._owner_of(module), operations.tensors
        assert owner is not None
        if module._parameters:
            self._called.add(id(module))
        buffers = {name: buffer for name, buffer in module._buffers.items() if buffer is not None}
        for buffer in itertools.filterfalse(nn.parameter.is_lazy, buffers.values()):
            view = tensors.find(buffer)
            if (
                view is None
                or view.variable is None
                and (not operations.has_trained or id(buffer) in tensors.variables)
            ):
                tensors.make_variable(buffer, trained=False)
        if not operations.owners:
            operations.trace.model_called_at = next(clock)
            operations.trace.call = self._model_call(module)
        operations.owners.append(owner)
        try:
            output = original(module, *args, **kwargs)
        finally:
            operations.owners.pop()
            if not operations.owners:
                operations.trace.call = None
        with operations.paused():
            for name, buffer in buffers.items():
                if (new := module._buffers.get(name)) is not buffer and new is not None:
                    tensors.replace(buffer, new)
            if type(module).__name__ not in _WRAPPERS:
                self._name_outputs(output, owner)
        return output

    def _name_outputs(self, output: object, owner: Owner) -> None:
        """The first tensor has the module's name. Others add their key or position."""
        trace = self._operations.trace
        parts = list(_parts(output, ""))
        if parts and not isinstance(output, Mapping):
            parts[0] = "", parts[0][1]
        for suffix, tensor in parts:
            if (value := self._operations.named_value(tensor)) is not None and value.variable is None:
                trace.name(value, Source.MODULE, suffix, owner)

    def settle_names(self) -> None:
        """Paths are PyTorch's own. With several models, each starts with the variable that holds its model."""
        variables = self._operations.tensors.variables
        modules = [module for module, _ in self._owners.values()]
        inner = {id(child) for module in modules for _, child in _children(module)}
        roots = [module for module in modules if id(module) not in inner]
        used = [root for root in roots if any(id(x) in self._called for x in root.modules() if x._parameters)]
        named: set[int] = set()
        for root in sorted(roots, key=lambda root: not any(root is other for other in used)):
            name = self._variable_names.get(id(root))
            while type(root).__name__ in _WRAPPERS:
                root = getattr(root, _WRAPPERS[type(root).__name__])
            name = name or self._variable_names.get(id(root)) or snake_case(root)
            is_alone = len(used) == 1 and any(root is x for x in used[0].modules())
            paths = [path for path, _ in _children(root)]
            self._name_tree(root, name, "" if is_alone and paths and not paths[0][0].isdigit() else f"{name}.", named)
        for key, variable in variables.items():
            if key not in self.slots:
                variable.name = variable.name or self._variable_names.get(
                    key, "weight" if variable.trained else "state"
                )
        for key, (weight, slot) in self.slots.items():
            if key in variables and id(weight) in variables:
                variables[key].name = f"{variables[id(weight)].name}.{slot}"
        for key, (optimizer, groups) in self.optimizers.items():
            name = self._variable_names.get(key, snake_case(optimizer))
            name = re.sub(r"^(optimizer|optim|opt)_|_(optimizer|optim|opt)$", "", name)
            for index, group in enumerate(groups):
                group.name = name if len(groups) == 1 else f"{'group' if len(self.optimizers) == 1 else name}{index}"

    def _name_tree(self, module: nn.Module, name: str, prefix: str, named: set[int]) -> None:
        if id(module) in named:
            return
        named.add(id(module))
        if id(module) in self._owners:
            self._owners[id(module)][1].name = name
        for key, item in (*module._parameters.items(), *module._buffers.items(), *vars(module).items()):
            variable = self._operations.tensors.variables.get(id(item))
            if variable is not None and not variable.name:
                variable.name = prefix + key
        for path, child in _children(module):
            self._name_tree(child, prefix + path, f"{prefix}{path}.", named)
            # A Sequential's entries have no line that calls each.
            is_placed = isinstance(module, nn.Sequential) or isinstance(child, nn.modules.batchnorm._BatchNorm)
            if is_placed and id(child) in self._owners:
                self._owners[id(child)][1].made_at = self._made_at.get(child)


def _is_placed_by_maker(module: nn.Module) -> bool:
    """Activations and batch normalization, whose faults are in the line that makes them."""
    is_activation = type(module).__module__ == nn.modules.activation.__name__
    return is_activation or isinstance(module, nn.modules.batchnorm._BatchNorm)


def _has_modes(module: nn.Module) -> bool:
    """Whether it computes something else in inference."""
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        return bool(module.track_running_stats)
    if isinstance(module, nn.modules.dropout._DropoutNd):
        return bool(module.p)
    return isinstance(module, (nn.MultiheadAttention, nn.RNNBase)) and bool(module.dropout)


def _children(module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """With those in plain lists and dictionaries, which PyTorch overlooks."""
    yield from ((name, child) for name, child in module._modules.items() if child is not None)
    for name, item in vars(module).items():
        if isinstance(item, (list, tuple, dict)) and not name.startswith("_"):
            entries = item.items() if isinstance(item, dict) else enumerate(item)
            yield from ((f"{name}.{key}", child) for key, child in entries if isinstance(child, nn.Module))


def _parts(output: object, suffix: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(output, torch.Tensor):
        yield suffix, output
    elif isinstance(output, (Mapping, list, tuple)):
        for key, part in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from _parts(part, f"{suffix}.{key}" if isinstance(key, str) else f"{suffix or '.output'}_{key}")
