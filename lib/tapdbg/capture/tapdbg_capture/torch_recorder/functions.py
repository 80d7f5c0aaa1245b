"""Subclasses of autograd.Function, whose gradient is not that of their forward pass, and checkpointing."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from ..values import Value
from .boundary import nested_tensors
from .operations import Operations


def hook_functions(operations: Operations) -> None:
    method = inspect.getattr_static(torch.autograd.Function, "apply")  # Written in Python or in C, by release.

    def original(function: Any, *args: Any, **kwargs: Any) -> Any:
        return method.__get__(None, function)(*args, **kwargs)

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        if not operations.is_on or not torch.is_grad_enabled() or operations.keeps_gradients:
            return original(function, *args, **kwargs)
        # PyTorch's own, such as those of checkpoints and hooks, do not change what is computed.
        operations.keeps_gradients = function.__module__.startswith("torch.")
        try:
            result = original(function, *args, **kwargs)
        finally:
            is_plain, operations.keeps_gradients = operations.keeps_gradients, False
        return result if is_plain else _with_gradient(operations, args, result)

    torch.autograd.Function.apply = classmethod(apply)


def _with_gradient(operations: Operations, args: tuple[Any, ...], result: Any) -> Any:
    """Adds to each output a zero whose gradient is the function's `backward`.

    `backward` is linear in the gradients g that it gets. So for the inputs x, grad(sum(backward(g) * x), g) is a
    function of x that has it for its gradient. If it is not linear, the self-check says so.
    """
    trace, tensors = operations.trace, operations.tensors
    outputs = list(nested_tensors(result))
    context = next((output.grad_fn for output in outputs if output.grad_fn is not None), None)
    if context is None:
        return result
    with operations.paused():
        plain = [tensors.operand(output, with_gradient=False) for output in outputs]
        probes = [torch.ones_like(output) for output in outputs]
        seeds = [trace.compute(f"ones_like({value})", value.shape) for value in plain]
        for probe, seed in zip(probes, seeds):
            tensors.bind(probe, seed)
    with torch.no_grad():
        found = context.apply(*probes)
    with operations.paused():
        operations.locate()
        pairs: list[tuple[Value, Value]] = [
            (tensors.operand(gradient, with_gradient=True), tensors.operand(argument))
            for argument, gradient in zip(args, found if isinstance(found, tuple) else (found,))
            if gradient is not None and isinstance(argument, torch.Tensor) and argument.requires_grad
        ]
        total = trace.let(" + ".join(f"sum({gradient} * {x})" for gradient, x in pairs) or "0")
        replaced = {}
        for output, value, seed in zip(outputs, plain, seeds):
            if output.requires_grad and pairs:
                linear = trace.let(f"grad({total}, {seed})")
                # The output may share its storage with an input, whose value must stay as it is.
                copy = replaced[id(output)] = output.clone()
                text = f"{value} + ({linear} - stop_gradient({linear}))"
                tensors.bind(copy, trace.compute(text, value.shape), differentiable=True)
    if isinstance(result, tuple):
        return tuple(replaced.get(id(part), part) for part in result)
    return replaced.get(id(result), result)
