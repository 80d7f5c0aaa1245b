"""Which value each tensor holds.

Tensors are known by their storage and layout, so that all aliases of one agree. Those that share a storage form trees:
a root, and the views made from it. A write to a view is carried up to the root, and other views are then made again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..places import Place
from ..trace import Trace
from ..values import Kind, Owner, Value, Variable

_MOST_DATA_VIEWS = 256  # A data set is sliced without end.


def dtype_of(tensor: torch.Tensor) -> str:
    return "float" if tensor.is_floating_point() else "bool" if tensor.dtype is torch.bool else "int"


class Origin(NamedTuple):
    """What is known of contents that were not traced, for when they are first used."""

    place: Place | None = None
    owner: Owner | None = None
    hint: str = ""
    epoch: object = None  # Of a loader's batch.
    is_batched: bool = False
    is_from_python: bool = False


class View:
    """A tensor's layout in its storage. A root has no parent."""

    def __init__(self, value: Value | None, parent: View | None = None, recipe: Any = None) -> None:
        self.value = value  # None for a variable.
        self.parent = parent
        self.recipe = recipe  # How it is made from its parent.
        self.root: View = parent.root if parent else self
        self.made_from: Value | None = None  # The root's value when `value` was worked out.
        self.stopped: tuple[Value, Value] | None = None  # A value, and the same without its gradient.
        # These are of a root.
        self.variable: Variable | None = None
        self.tensor: torch.Tensor | None = None  # The variable's own.
        self.differentiable = False
        self.is_zero = False


class Storage:
    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.views: dict[object, View] = {}
        self.origin = Origin()
        self.detached_at: Place | None = None


def layout_of(tensor: torch.Tensor) -> object:
    if tensor.layout is not torch.strided:
        return None
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype


class Tensors:
    """Its methods must be called with the recorder paused, as it is within an operation."""

    def __init__(self, trace: Trace, copy: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.variables: dict[int, Variable] = {}  # By the id of the tensor, which the variable holds.
        self.holders: dict[int, torch.Tensor] = {}  # Those tensors.
        self.remake: Callable[[View, Value], Value]  # A view's value, from its parent's.
        self.carry_up: Callable[[View, Value, Value], Value]  # The parent's new value, from its old one and the view's.
        self.adopt: Callable[[torch.Tensor, Origin], Value]  # The value of contents that were not traced.
        self._trace = trace
        self.copy = copy
        self._generation = 0

    def storage(self, tensor: torch.Tensor) -> Storage:
        holder = tensor.untyped_storage() if tensor.layout is torch.strided else tensor
        storage = holder.__dict__.get("_tapdbg")
        if storage is None:
            storage = holder.__dict__["_tapdbg"] = Storage(self._generation)
        elif storage.generation != self._generation:
            storage.generation = self._generation
            self._drop_values(storage)
        return storage

    def find(self, tensor: torch.Tensor) -> View | None:
        view = self.storage(tensor).views.get(layout_of(tensor))
        if isinstance(tensor, torch.nn.Parameter) and (view is None or view.root.variable is None):
            return self.make_variable(tensor, trained=tensor.requires_grad)
        return view

    def view_of(self, tensor: torch.Tensor) -> View:
        """As `find`, but contents that were not traced become a value now."""
        view, storage = self.find(tensor), self.storage(tensor)
        if view is not None and self._numpy_changed(view, tensor):
            storage.views.clear()
            view = None
        if view is None:
            hidden = [other.root for other in storage.views.values() if other.root.differentiable]
            if hidden and tensor.requires_grad:
                what = "a view that was made where tapdbg could not see it"
                value = self._trace.refuse(what, [self.value(hidden[0])], tensor.shape, dtype_of(tensor))
            else:
                value = self.adopt(tensor, storage.origin)
            view = self._put(tensor, View(value))
        return view

    def is_learned(self, view: View) -> bool:
        return view.root.value is None or view.root.value.learned

    def value(self, view: View) -> Value:
        """With its gradient, if it has one."""
        root = view.root
        latest = self._trace.read(root.variable) if root.variable else root.value
        assert latest is not None
        if view.parent is None:
            return latest
        if view.made_from is not latest or view.value is None:
            view.value, view.made_from = self.remake(view, self.value(view.parent)), latest
        return view.value

    def carried(self, view: View, tensor: torch.Tensor) -> Value:
        """The value, with a copy of its contents if it comes from before the last update."""
        value = self.value(view)
        if value.time < self._trace.updated_at and value.data is None and value.variable is None:
            self._trace.use(value, self.copy(tensor))
        return value

    def operand(self, tensor: torch.Tensor, with_gradient: bool | None = None) -> Value:
        """The value as an operation gets it: without its gradient, if PyTorch would pass none."""
        view = self.view_of(tensor)
        value = self.carried(view, tensor)
        root = view.root
        if with_gradient is None:
            with_gradient = torch.is_grad_enabled() and self.is_attached(view, tensor)
        if with_gradient or not (root.differentiable or root.tensor is not None and root.tensor.requires_grad):
            return value
        is_detached = not tensor.requires_grad or tensor.is_leaf and tensor is not root.tensor
        place = self.storage(tensor).detached_at if is_detached else None
        is_current = view.stopped is not None and view.stopped[0] is value and place in (None, view.stopped[1].place)
        if view.stopped is None or not is_current or value.variable is not None:
            view.stopped = value, self._trace.compute(f"stop_gradient({value})", value.known_shape, value.dtype)
            view.stopped[1].data = None if value.variable else value.data
            view.stopped[1].place = place or self._trace.place
        return view.stopped[1]

    def is_attached(self, view: View, tensor: torch.Tensor) -> bool:
        return tensor.requires_grad and (not tensor.is_leaf or tensor is view.root.tensor)

    def bind(self, tensor: torch.Tensor, value: Value, differentiable: bool = False) -> View:
        """For a tensor with contents of its own."""
        view = self._put(tensor, View(value))
        view.differentiable = differentiable
        return view

    def bind_view(self, tensor: torch.Tensor, value: Value, parent: View, recipe: Any) -> None:
        known = self.storage(tensor).views.get(layout_of(tensor))
        ancestor: View | None = parent
        # logits.view(-1, V) has the layout of the product behind the logits, but its gradient must pass through them.
        if known is not parent and parent.root.differentiable and parent.root.variable is None:
            ancestor = None
        while ancestor is not None:
            if ancestor is known:
                return
            ancestor = ancestor.parent
        view = self._put(tensor, View(value, parent, recipe))
        view.made_from = self.value(view.root)

    def write(self, tensor: torch.Tensor, value: Value, differentiable: bool = False) -> None:
        """For a change in place. The tensor must have been an operand since the last one."""
        view, storage = self.find(tensor), self.storage(tensor)
        if view is None:
            self._drop_data(storage, None)
            self.bind(tensor, value, differentiable)
            return
        written, whole = view, value
        while (parent := view.parent) is not None:
            view, whole = parent, self.carry_up(view, self.value(parent), whole)
        if view.variable is not None:
            self._trace.assign(view.variable, whole)
            return
        self._drop_data(storage, view)
        for other in storage.views.values():
            if other.made_from is view.value and _are_other_parts(other, written):
                other.made_from = whole
        view.value, view.is_zero = whole, False
        view.differentiable |= differentiable
        if written is not view:
            written.value, written.made_from = value, whole

    def forget(self, tensor: torch.Tensor, origin: Origin) -> None:
        """For a tensor that has been filled or changed without being traced."""
        storage = self.storage(tensor)
        self._drop_values(storage)
        storage.origin = origin

    def forget_all(self) -> None:
        self._generation += 1
        for variable in self.variables.values():
            variable.latest = None

    def make_variable(self, tensor: torch.Tensor, trained: bool, variable: Variable | None = None) -> View:
        """Makes the tensor a variable, or the new home of one."""
        variable = variable or self.variables.get(id(tensor)) or Variable("", (), lambda: None, trained)
        variable.shape, variable.dtype, variable.latest = tuple(tensor.shape), dtype_of(tensor), None
        variable.fetch = lambda: self.copy(tensor)
        self.variables[id(tensor)], self.holders[id(tensor)] = variable, tensor
        view = self._put(tensor, View(None))
        view.variable, view.tensor = variable, tensor
        return view

    def replace(self, old: torch.Tensor, new: torch.Tensor) -> None:
        """For `self.average = f(self.average)`: the variable takes a new value, and moves to the new tensor."""
        variable = self.variables.get(id(old))
        if variable is None or id(new) in self.variables or new.shape != old.shape:
            return
        self._trace.assign(variable, self.operand(new, with_gradient=False))
        self.storage(old).views.clear()
        del self.variables[id(old)], self.holders[id(old)]
        self.make_variable(new, variable.trained, variable)

    def _put(self, tensor: torch.Tensor, view: View) -> View:
        views = self.storage(tensor).views
        if len(views) > _MOST_DATA_VIEWS and not self.is_learned(view):
            for key in [key for key, other in views.items() if not self.is_learned(other)]:
                del views[key]
        views[layout_of(tensor)] = view
        return view

    def _numpy_changed(self, view: View, tensor: torch.Tensor) -> bool:
        """An array that shares its memory with a tensor may be filled anew for each step."""
        value = view.value
        if value is None or value.kind is not Kind.OUTSIDE or value.time > self._trace.updated_at or view.parent:
            return False
        if value.data is None or tensor.layout is not torch.strided or tensor.untyped_storage().resizable():
            return False
        return not torch.equal(value.data, tensor)

    def _drop_values(self, storage: Storage) -> None:
        storage.views = {key: view for key, view in storage.views.items() if view.root.variable}
        for view in storage.views.values():
            if view.variable:
                view.variable.latest = None

    def _drop_data(self, storage: Storage, root: View | None) -> None:
        """Other roots of the storage may overlap the one that is written."""
        storage.views = {key: x for key, x in storage.views.items() if x.root is root or self.is_learned(x)}


def _are_other_parts(one: View, other: View) -> bool:
    """Whether one split made both, so that they do not overlap."""
    return one is not other and bool(one.recipe and other.recipe) and one.recipe.results is other.recipe.results
