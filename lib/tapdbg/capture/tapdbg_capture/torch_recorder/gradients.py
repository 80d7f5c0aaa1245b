"""Backward passes. They are not traced, since tapdbg differentiates the step itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..values import Backward, Kind, Value, Variable
from .boundary import nested_tensors, wrap
from .functions import hook_functions
from .operations import Operations
from .ranks import Ranks


def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    dense = [tensor.detach().to_dense() for tensor in tensors]
    by_device: dict[torch.device, list[torch.Tensor]] = {}
    for tensor in dense:
        by_device.setdefault(tensor.device, []).append(tensor.sum(dtype=torch.float32))
    # A sum is quick, and is finite unless an element is not, or it overflows.
    if all(torch.stack(sums).isfinite().all() for sums in by_device.values()):
        return True
    return all(tensor.isfinite().all() for tensor in dense)


class Gradients:
    def __init__(self, operations: Operations) -> None:
        self._operations, self._tensors, self._trace = operations, operations.tensors, operations.trace
        self._session = operations.session
        self.optimized: set[Variable] = set()  # The weights that some optimizer has.
        self._weights: dict[int, torch.Tensor] = {}  # All that have been used with a gradient.
        self._leaves: dict[int, torch.Tensor] = {}  # Tensors that want a gradient and are no variables, as yet.
        self._loose: dict[int, tuple[torch.Tensor, Value, Backward]] = {}  # Those that the last pass gave one.
        self._ranks = Ranks(operations)
        self._is_running = False
        self._scales_loss = False
        operations.on_leaf, operations.on_write, operations.on_written = self._on_leaf, self._on_write, self._on_written
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._grad)
        wrap(torch.amp.GradScaler, "scale", self._scale)
        hook_functions(operations)

    def check_finite(self, tensors: Iterable[torch.Tensor], own: bool = True) -> None:
        if self._session.request.until_nonfinite and not are_finite(tensors):
            self._session.nonfinite(own)

    def settle_frozen(self) -> None:
        """A parameter that was frozen after it was made, and has never been given a gradient, is a buffer."""
        for key, tensor in self._tensors.holders.items():
            if key in self._tensors.variables and key not in self._weights and not tensor.requires_grad:
                self._tensors.variables[key].trained = False

    def _scale(self, original: Any, scaler: Any, outputs: Any) -> Any:
        self._scales_loss |= scaler.is_enabled()  # Then gradients overflow by design, and the update is skipped.
        return original(scaler, outputs)

    def _on_leaf(self, tensor: torch.Tensor) -> None:
        if id(tensor) not in self._tensors.variables:
            self._leaves[id(tensor)] = tensor
            if len(self._leaves) > 1024:
                del self._leaves[next(iter(self._leaves))]
        elif id(tensor) not in self._weights:
            self._weights[id(tensor)] = tensor
            self._tensors.variables[id(tensor)].trained = True
            self._ranks.watch(tensor)

    def _on_write(self, tensor: torch.Tensor) -> None:
        """A plain tensor that is changed after it got a gradient turns out to be a weight, updated by hand."""
        view = self._tensors.find(tensor) if self._loose else None
        for key, (leaf, gradient, event) in list(self._loose.items()):
            if event.time > self._trace.updated_at and not self.optimized.isdisjoint(event.gradients):
                continue  # It is on the way to an optimizer's update, as an adversarial example is.
            if view is not None and self._tensors.find(leaf) is view:
                value = self._tensors.value(view)
                variable = self._tensors.make_variable(leaf, trained=True).variable
                assert variable is not None
                value.data = variable.fetch()
                for each, kind in ((value, Kind.VARIABLE), (gradient, Kind.GRADIENT)):
                    each.kind, each.text, each.operands, each.variable, each.learned = kind, "", (), variable, True
                variable.latest, event.gradients[variable] = value, gradient
                order = list(self._tensors.variables.values())
                event.gradients = dict(sorted(event.gradients.items(), key=lambda entry: order.index(entry[0])))
                self._weights[key] = leaf
                del self._loose[key]

    def _on_written(self, tensor: torch.Tensor) -> None:
        view = self._tensors.find(tensor) if self._session.request.until_nonfinite else None
        if view is not None and view.root.variable is not None and view.root.variable.trained:
            self.check_finite([tensor])

    def _loss(self, outputs: Any, upstream: Any) -> Value:
        """The scalar whose gradient is taken."""
        outputs = list(nested_tensors(outputs))
        factors = list(upstream) if isinstance(upstream, (list, tuple)) else [upstream] * len(outputs)
        tensors = self._tensors
        values = [tensors.operand(x, tensors.is_attached(tensors.view_of(x), x)) for x in outputs]
        if len(values) == 1 and factors[0] is None:
            self._trace.observe(values[0], outputs[0])
            return values[0]
        weights = [None if x is None else self._tensors.operand(x, with_gradient=False) for x in factors]
        terms = [f"sum({x} * {weight})" if weight else f"sum({x})" for x, weight in zip(values, weights)]
        return self._trace.compute(" + ".join(terms), ())

    def _backward(self, original: Any, tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> None:
        operations, trace = self._operations, self._trace
        if self._is_running or not operations.is_hooked:
            return original(tensors, grad_tensors, *args, **kwargs)
        if not operations.is_on:
            original(tensors, grad_tensors, *args, **kwargs)
            trace.backward(trace.compute("0", ()), [])
            return None
        with operations.paused():
            operations.locate()
            loss = self._loss(tensors, grad_tensors)
            wanting = [*self._weights.values(), *self._leaves.values()]
            before = {id(x): (x.grad, x.grad._version) for x in wanting if x.grad is not None}
            kept = {key: self._kept(gradient) for key, (gradient, _) in before.items() if not self._is_clear(gradient)}
            self._is_running = True
            try:
                original(tensors, grad_tensors, *args, **kwargs)
            finally:
                self._is_running = False
            reached = [x for x in wanting if x.grad is not None and _has_changed(x.grad, before.get(id(x)))]
            self._report(loss, {x: x.grad for x in reached}, kept, list(nested_tensors(tensors)))
        return None

    def _grad(
        self, original: Any, outputs: Any, inputs: Any, grad_outputs: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        operations = self._operations
        if not operations.is_on:
            return original(outputs, inputs, grad_outputs, *args, **kwargs)
        with operations.paused():
            results = original(outputs, inputs, grad_outputs, *args, **kwargs)
            operations.locate()
            loss = self._loss(outputs, grad_outputs)
            found = {x: result for x, result in zip(nested_tensors(inputs), results) if result is not None}
            if all(id(x) in self._weights and not result.requires_grad for x, result in found.items()):
                self._report(loss, found, {}, list(nested_tensors(outputs)))
                return results
            for tensor, result in found.items():
                self._tensors.bind(result, self._gradient_of(loss, tensor, result.requires_grad), result.requires_grad)
        return results

    def _gradient_of(self, loss: Value, tensor: torch.Tensor, differentiable: bool = False) -> Value:
        attached = self._tensors.is_attached(self._tensors.view_of(tensor), tensor)
        text = f"grad({loss}, {self._tensors.operand(tensor, attached)})"
        return self._trace.compute(text if differentiable else f"stop_gradient({text})", tuple(tensor.shape))

    def _report(
        self,
        loss: Value,
        found: dict[torch.Tensor, torch.Tensor],
        kept: dict[int, Any],
        outputs: Sequence[torch.Tensor],
    ) -> None:
        trace, variables = self._trace, self._tensors.variables
        order = {key: index for index, key in enumerate(variables)}
        weights = sorted((x for x in found if id(x) in self._weights), key=lambda x: order[id(x)])
        added_to: dict[Variable, Any] = {variables[id(x)]: kept[id(x)] for x in weights if id(x) in kept}
        self._operations.has_trained = True
        gradients = trace.backward(loss, [variables[id(x)] for x in weights], added_to)
        local = [self._ranks.local(weight, found[weight]) for weight in weights]
        for weight, own in zip(weights, local):
            gradient = gradients[variables[id(weight)]]
            trace.observe(gradient, own)
            self._tensors.forget(found[weight], self._tensors.storage(found[weight]).origin)
        for weight, own in zip(weights, local):
            gradient = gradients[variables[id(weight)]]
            self._tensors.bind(found[weight], self._ranks.averaged(gradient, own, found[weight]))
        event = trace.events[-1]
        assert isinstance(event, Backward)
        self._loose = {id(x): (x, self._gradient_of(loss, x), event) for x in found if id(x) not in self._weights}
        for leaf, gradient, _ in self._loose.values():
            self._tensors.bind(found[leaf], gradient)
            self._tensors.view_of(leaf).root.differentiable = True  # As it will be once it is known for a weight.
        self._leaves.clear()
        self.check_finite(outputs if self._scales_loss else [*outputs, *local])
        if any(own is not found[weight] for weight, own in zip(weights, local)) and not self._scales_loss:
            self.check_finite(found.values(), own=False)

    def _is_clear(self, gradient: torch.Tensor) -> bool:
        view = self._tensors.find(gradient)
        return view.is_zero if view is not None else not gradient.to_dense().any()

    def _kept(self, gradient: torch.Tensor) -> torch.Tensor | None:
        return self._operations.copy(gradient) if self._trace.keeping else None


def _has_changed(gradient: torch.Tensor, before: tuple[torch.Tensor, int] | None) -> bool:
    return before is None or before[0] is not gradient or before[1] != gradient._version
