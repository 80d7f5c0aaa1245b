"""The ways in and out of PyTorch: data loaders, NumPy, and `tensor.data = ...`."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ..places import here
from ..trace import is_same
from ..values import Value
from .operations import Operations
from .tensors import Origin, dtype_of


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function by one that gets the original before its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def nested_tensors(item: object) -> Iterator[torch.Tensor]:
    if isinstance(item, torch.Tensor):
        yield item
    elif isinstance(item, (Mapping, list, tuple)):
        for part in item.values() if isinstance(item, Mapping) else item:
            yield from nested_tensors(part)


def hook_boundary(operations: Operations) -> None:
    _hook_loaders(operations)
    _hook_numpy(operations)
    _hook_data(operations)


def _hook_loaders(operations: Operations) -> None:
    """A loader's work is not traced: its batches come from outside, and each pass over it is an epoch."""

    def begin(original: Any, loader: Any) -> Any:
        with operations.paused():
            iterator = original(loader)
        iterator.tapdbg_pass = object(), loader.batch_size
        return iterator

    def fetch(original: Any, iterator: Any) -> Any:
        with operations.paused():
            batch = original(iterator)
        epoch, size = getattr(iterator, "tapdbg_pass", (None, None))
        if operations.is_on:
            place = here()
            for tensor in nested_tensors(batch):
                is_batched = bool(size and tensor.ndim) and (len(tensor) == size or size not in tensor.shape[1:2])
                operations.tensors.forget(tensor, Origin(place, epoch=epoch, is_batched=is_batched))
        if operations.is_hooked and torch.is_grad_enabled():
            operations.session.epoch = epoch
        return batch

    wrap(DataLoader, "__iter__", begin)
    wrap(_BaseDataLoaderIter, "__next__", fetch)


def _hook_numpy(operations: Operations) -> None:
    """What comes back from NumPy unchanged has only lost its gradient. Anything else is stored."""
    trace, tensors = operations.trace, operations.tensors
    exported: deque[tuple[Value, torch.Tensor]] = deque(maxlen=8)
    numbers: deque[tuple[Value, float]] = deque(maxlen=8)

    def export_number(original: Any, tensor: torch.Tensor) -> Any:
        number = original(tensor)
        if operations.is_on and tensor.grad_fn is not None:
            with operations.paused():
                if (view := tensors.find(tensor)) is not None:
                    numbers.append((tensors.value(view), number))
        return number

    def export(original: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        view = tensors.find(tensor) if operations.is_on else None
        with operations.paused():
            if view is not None and tensors.is_learned(view) and not view.root.variable:
                exported.append((tensors.value(view), operations.copy(tensor)))
            return original(tensor, *args, **kwargs)

    def adopt(tensor: torch.Tensor, origin: Origin) -> Value:
        if origin.epoch is not None and torch.is_grad_enabled():
            operations.session.epoch = origin.epoch
        recent = [entry for entry in exported if origin.is_from_python and entry[0].time > trace.updated_at]
        same = [x for x, contents in recent if is_same(operations.to_array(contents), operations.to_array(tensor))]
        if origin.is_from_python and tensor.requires_grad and not tensor.ndim:  # A loss, made anew from its number.
            same = [x for x, number in numbers if x.time > trace.updated_at and number == tensor.item()]
        place, owner = trace.place, trace.owner
        trace.place, trace.owner = origin.place or place, origin.owner or owner
        if same:
            value = trace.compute(f"stop_gradient({same[-1]})", tensor.shape, dtype_of(tensor))
        else:
            sources = trace.left_behind(source for source, _ in recent)
            value = trace.outside(operations.copy(tensor), tensor.shape, dtype_of(tensor), origin.hint, sources)
            value.batch_axis = 0 if origin.is_batched else None
        trace.place, trace.owner = place, owner
        return value

    tensors.adopt = adopt
    wrap(torch.Tensor, "numpy", export)
    wrap(torch.Tensor, "tolist", export)
    wrap(torch.Tensor, "item", export_number)


def _hook_data(operations: Operations) -> None:
    """Setting `.data` moves a tensor to other contents without any operation."""
    tensors, data = operations.tensors, torch._C.TensorBase.data

    def read(tensor: torch.Tensor) -> torch.Tensor:
        if operations.is_on and not torch.nn.parameter.is_lazy(tensor):
            tensors.storage(tensor).detached_at = here()
            tensors.find(tensor)  # A parameter must be known before its alias is.
        with operations.paused():
            return data.__get__(tensor)

    def write(tensor: torch.Tensor, new: torch.Tensor) -> None:
        was_on = operations.is_on and not torch.nn.parameter.is_lazy(tensor)
        with operations.paused():
            if was_on:
                operations.locate()
                operations.on_write(tensor)
            variable = tensors.variables.get(id(tensor))
            moves = variable is not None and tensors.storage(tensor) is not tensors.storage(new)
            # Before any training it is set-up, unless a model moves its own average, as a momentum encoder does.
            counts = operations.has_trained or operations.owners and not tensor.requires_grad
            if variable is not None and moves and was_on and counts and tensor.shape == new.shape:
                operations.trace.assign(variable, tensors.operand(new, with_gradient=False))
            if moves:
                tensors.storage(tensor).views.clear()
            data.__set__(tensor, new)
            if variable is not None and moves:
                tensors.make_variable(tensor, variable.trained)
                operations.on_written(tensor)

    torch.Tensor.data = property(read, write)
