"""What the recorder needs to know of an ATen operation, and how a write passes through a view."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ..torch_ops import TABLE
from ..torch_ops.call import Result, Translation
from ..values import Refusal, Value

IGNORED_KEYWORDS = frozenset(("layout", "device", "pin_memory", "memory_format", "non_blocking", "generator", "dtype"))
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_RESHAPES = frozenset(("view", "_unsafe_view", "_reshape_alias", "reshape", "squeeze", "unsqueeze", "flatten"))
_SPLITS = frozenset(("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes", "chunk"))


class Schema:
    def __init__(self, func: Any) -> None:
        schema = func._schema
        space, _, name = schema.name.partition("::")
        self.full_name = name if space == "aten" else f"{space}.{name}"
        self.is_foreach = name.startswith("_foreach_")
        self.name = self.full_name.removeprefix("_foreach_")
        if self.name.startswith("__i") and self.name.endswith("__") and schema.is_mutable:
            self.name = "__" + self.name[3:]
        elif not self.name.endswith("__"):
            self.name = self.name.removesuffix("_")
        self.overload = schema.overload_name
        self.translation: Translation | None = TABLE.get(f"{self.name}.{self.overload}") or TABLE.get(self.name)
        self.is_random = torch.Tag.nondeterministic_seeded in func.tags
        self.is_composite = space == "aten" and func.has_kernel_for_dispatch_key(_COMPOSITE)
        self.is_collective = space in ("c10d", "_c10d_functional")
        self.changes_layout = torch.Tag.inplace_view in func.tags
        aliased = [(index, x) for index, x in enumerate(schema.arguments) if x.alias_info is not None]
        written = [(index, x) for index, x in aliased if x.alias_info.is_write and not self.changes_layout]
        self.written = [x.name if x.kwarg_only else index for index, x in written if index == 0 or x.kwarg_only]
        self.outs = frozenset(key for key in self.written if isinstance(key, str))
        self.is_view = self.changes_layout or self.name in ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
        self.is_view |= bool(aliased) and not written
        self.returns_tensors = bool(written) or any("Tensor" in str(x.type) for x in schema.returns)


schema_of = functools.cache(Schema)


def tensors_in(items: Any) -> Iterator[torch.Tensor]:
    for item in items:
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, (list, tuple)):
            yield from tensors_in(item)


class Recipe(NamedTuple):
    """How a view is made from its parent."""

    schema: Schema
    arguments: tuple[Any, ...]  # After the parent.
    options: dict[str, Any]
    results: list[Result]
    index: int  # type: ignore[assignment]


def inverse(recipe: Recipe, parent: Value, new: Value) -> tuple[str, tuple[Any, ...]]:
    """The operation, and its arguments, that gives the parent once the view has a new value."""
    name, arguments = recipe.schema.name, recipe.arguments
    if name in _RESHAPES:
        return "view", (new, list(parent.shape))
    if name in ("slice", "select", "diagonal"):
        return f"{name}_scatter", (parent, new, *arguments)
    if name == "unbind":
        return "select_scatter", (parent, new, arguments[0] if arguments else 0, recipe.index)
    if name in _SPLITS:
        axis = arguments[1] if len(arguments) > 1 else 0
        start = sum(result.shape[axis] for result in recipe.results[: recipe.index])
        return "slice_scatter", (parent, new, axis, start, start + new.shape[axis])
    axes = list(range(parent.ndim))
    if name == "t":
        return "permute", (new, axes[::-1])
    if name == "transpose":
        first, second = arguments
        axes[first], axes[second] = axes[second], axes[first]
        return "permute", (new, axes)
    if name == "permute":
        return "permute", (new, sorted(axes, key=lambda axis: arguments[0][axis] % parent.ndim))
    raise Refusal(f"a write to the result of {name}")
