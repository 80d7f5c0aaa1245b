"""Sees every ATen operation, below autograd, and reports its translation."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode, _push_mode

from ..places import place_of, user_frames
from ..session import Session
from ..torch_ops.call import Result
from ..values import Owner, Value
from .schemas import Recipe, Schema, schema_of, tensors_in
from .tensors import Origin, Tensors, dtype_of
from .ties import measure_ties
from .translator import Translator

_LARGEST_TRACED_DATA = 2**22  # Operations on larger data are left untraced, since tracing copies it.
_MOST_TRACED_PARTS = 64
_ALIASES = frozenset(("detach", "alias", "lift_fresh", "resize", "set", "record_stream"))
_LOOKS = frozenset(("_local_scalar_dense", "isnan", "isinf", "eq", "ne"))  # How a script tests its loss.
_UNFILLED = frozenset(("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"))
_HALF_TYPES = {torch.float16: "float16", torch.bfloat16: "bfloat16"}


class Operations(TorchDispatchMode):
    def __init__(self, session: Session) -> None:
        measure_ties()
        super().__init__()
        self.session, self.trace = session, session.trace
        self.tensors = Tensors(self.trace, self.copy)
        self._translator = Translator(self.trace, self.tensors, self._resumed)
        self.owners: list[Owner] = []  # Of the modules that are running.
        self.has_trained = False
        self.keeps_gradients = False  # Even where grad mode is off, since the code will be run again with it on.
        self.on_write: Callable[[torch.Tensor], None] = lambda tensor: None  # Before a change in place.
        self.on_written: Callable[[torch.Tensor], None] = lambda tensor: None
        self.on_leaf: Callable[[torch.Tensor], None] = lambda tensor: None  # One that wants a gradient is used.
        self._thread: int | None = threading.get_ident()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @property
    def is_on(self) -> bool:
        return _get_current_dispatch_mode() is self

    @property
    def is_hooked(self) -> bool:
        """Whether this is the thread that is recorded, be it paused or not."""
        return self._thread == threading.get_ident()

    def start(self) -> None:
        if self.is_hooked and not self.is_on:
            _push_mode(self)

    def suspend(self) -> None:
        if self.is_on:
            _pop_mode()

    def stop(self) -> None:
        self.suspend()
        self._thread = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_on = self.is_on
        self.suspend()
        try:
            yield
        finally:
            if was_on:
                self.start()

    @contextlib.contextmanager
    def _resumed(self) -> Iterator[None]:
        self.start()
        try:
            yield
        finally:
            self.suspend()

    def copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self.is_on:
            return tensor.detach().clone()
        with self.paused():
            return tensor.detach().clone()

    def to_array(self, tensor: Any) -> np.ndarray:
        if not isinstance(tensor, torch.Tensor):
            return np.asarray(tensor)
        with self.paused():
            tensor = tensor.detach().cpu().to_dense()
            return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).resolve_conj().numpy()

    def named_value(self, item: object) -> Value | None:
        """The value of a Python variable, if it is a tensor that has been traced."""
        if not isinstance(item, torch.Tensor) or isinstance(item, torch.nn.Parameter):
            return None
        view = self.tensors.find(item)
        if view is None or view.root.variable is not None and view.made_from is not view.root.variable.latest:
            return None
        value = self.tensors.value(view)
        if view.stopped is not None and view.stopped[0] is value and not item.requires_grad:
            value = view.stopped[1]
        if self.trace.keeping and value.learned and value.time > self.trace.closed_at:
            self.trace.observe(value, item)
        return value

    def locate(self) -> None:
        """Tells the trace where the script is."""
        frames = user_frames()
        self.session.names.visit(frames)
        self.trace.at(place_of(frames[0]) if frames else None, self.owners[-1] if self.owners else None)

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        schema = schema_of(func)
        if schema.name in _LOOKS and self.session.request.until_nonfinite:
            self._look_at(args[0])
        if not schema.returns_tensors or schema.name in _ALIASES or schema.name in _UNFILLED:
            return self._pass(schema, func, args, kwargs)
        if schema.is_composite and schema.translation is None:  # Autograd splits these, where it is at work.
            with self._resumed():
                return func.decompose(*args, **kwargs)
        inputs = list(tensors_in([*args, *kwargs.values()]))
        written = list(tensors_in(kwargs[key] if isinstance(key, str) else args[key] for key in schema.written))
        self.locate()
        if not self._is_traced(schema, inputs, written):
            result = func(*args, **kwargs)
            is_new = not schema.is_view and not schema.is_collective
            hint = ("keep" if schema.name == "bernoulli" else "draw") if schema.is_random else ""
            for tensor in inputs if schema.is_collective else written or tensors_in([result] if is_new else []):
                self.tensors.forget(tensor, Origin(self.trace.place, self.trace.owner, hint))
            return result
        if schema.is_view:
            return self._view(schema, func, args, kwargs)
        for tensor in written:
            self.on_write(tensor)
        attached = True if self.keeps_gradients else None
        operands = {id(tensor): self.tensors.operand(tensor, attached) for tensor in inputs}
        wants_gradient = self.keeps_gradients or torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
        for tensor in inputs:
            value = operands[id(tensor)]
            if wants_gradient and tensor.requires_grad and tensor.is_leaf:
                self.on_leaf(tensor)
            elif wants_gradient and not tensor.requires_grad and value.data is None and not value.variable:
                # Later steps may show that it must be stored: features from the set-up, or an agent's past actions.
                value.data = None if self.trace.updated_at and value.dtype == "float" else self.copy(tensor)
        # What is changed behind autograd's back keeps the gradient that it had.
        hidden = [x for x in written if x.grad_fn is not None and not wants_gradient and x._base is None]
        passing = {id(tensor): self.tensors.operand(tensor, with_gradient=True) for tensor in hidden}
        spare = {id(x): x.detach().clone() for x in inputs} if schema.translation is None else {}
        result = func(*args, **kwargs)
        outputs = written or list(tensors_in([result]))
        for tensor, value in self._translator.values(schema, func, args, kwargs, operands, outputs, spare):
            if tensor.dtype in _HALF_TYPES:
                self.session.half_precision(_HALF_TYPES[tensor.dtype])
            if (old := passing.get(id(tensor))) is not None:
                value = self.trace.compute(f"{value} + ({old} - stop_gradient({old}))", value.shape)
            if id(tensor) in operands:
                self.tensors.write(tensor, value, wants_gradient and tensor.is_floating_point())
                self.tensors.view_of(tensor).is_zero = schema.name == "zero"
                self.on_written(tensor)
            else:
                self.tensors.bind(tensor, value, wants_gradient and tensor.is_floating_point())
        return result

    def _look_at(self, tensor: torch.Tensor) -> None:
        view = self.tensors.find(tensor) if tensor.numel() == 1 else None
        if view is not None and view.root.differentiable and not tensor.isfinite():
            value = self.tensors.value(view)
            if value.time > self.trace.updated_at:
                self.session.doubt(value)

    def _pass(self, schema: Schema, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """For operations that compute no tensor."""
        if schema.name in _ALIASES:
            self.tensors.find(args[0])  # A parameter must be known before its alias is.
        result = func(*args, **kwargs)
        if schema.name in ("detach", "lift_fresh"):
            frames = user_frames()
            place = place_of(frames[0]) if frames else None
            storage = self.tensors.storage(result)
            if schema.name == "detach":
                storage.detached_at = place
            else:
                storage.origin = Origin(place, self.owners[-1] if self.owners else None, is_from_python=True)
        elif isinstance(result, float) and (view := self.tensors.find(args[0])) and self.tensors.is_learned(view):
            self.session.names.exported(self.tensors.value(view), result)
        return result

    def _is_traced(self, schema: Schema, inputs: list[torch.Tensor], written: list[torch.Tensor]) -> bool:
        views = [self.tensors.find(tensor) for tensor in inputs]
        if schema.is_collective:
            return False
        if written and not self.has_trained and not self.owners and not torch.is_grad_enabled():
            targets = [self.tensors.find(tensor) for tensor in written]
            if all(view is not None and view.root.variable is not None for view in targets):
                return False  # Weights are being initialized or loaded.
        if schema.is_random and schema.translation is None:
            return any((view := self.tensors.find(x)) is not None and view.root.variable for x in written)
        if any(view and self.tensors.is_learned(view) for view in views) or any(x.requires_grad for x in inputs):
            return True
        return schema.translation is not None and all(tensor.numel() <= _LARGEST_TRACED_DATA for tensor in inputs)

    def _view(self, schema: Schema, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A view is made from its parent with the gradient, since all tensors of one layout share it."""
        parent = self.tensors.view_of(args[0])
        source = self.tensors.carried(parent, args[0])
        if args[0].requires_grad and args[0].is_leaf:
            self.on_leaf(args[0])
        result = func(*args, **kwargs)
        outputs = list(tensors_in([result]))
        if source.learned or len(outputs) <= _MOST_TRACED_PARTS:
            results = [Result(tuple(x.shape), dtype_of(x), x) for x in outputs]
            values = self._translator.translate(schema, (source, *args[1:]), kwargs, results, [source])[0]
            shapes = [entry._replace(tensor=None) for entry in results]
            for index, (tensor, value) in enumerate(zip(outputs, values)):
                self.tensors.bind_view(tensor, value, parent, Recipe(schema, tuple(args[1:]), kwargs, shapes, index))
        return result
