"""DistributedDataParallel. A rank's capture has its own batches, and stores the other ranks' share of each gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ..values import Source, Value
from .boundary import wrap
from .operations import Operations


class Ranks:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._count = 1  # Of the ranks over which the next gradients are averaged.
        self._local: dict[int, torch.Tensor] = {}
        for name in ("__init__", "_pre_forward", "_post_forward"):
            wrap(DistributedDataParallel, name, self._untraced)

    def watch(self, weight: torch.Tensor) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            weight.register_post_accumulate_grad_hook(self._before_averaging)

    def local(self, weight: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        """This rank's own gradient."""
        return self._local.pop(id(weight), gradient)

    def averaged(self, gradient: Value, local: torch.Tensor, mean: torch.Tensor) -> Value:
        if local is mean:
            return gradient
        trace = self._operations.trace
        # Where this rank's share is not finite, the others' cannot be told, and does not matter.
        share = torch.where(local.isfinite(), mean - local / self._count, 0)
        others = trace.outside(share, gradient.shape)
        others.is_per_step = True
        trace.name(others, Source.HINT, "other_ranks")
        return trace.compute(f"{gradient} / {self._count} + {others}", gradient.shape)

    def _before_averaging(self, weight: torch.Tensor) -> None:
        if self._count > 1:
            self._local[id(weight)] = weight.grad.detach().clone()

    def _untraced(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        with self._operations.paused():
            result = original(model, *args, **kwargs)
        self._count = model.process_group.size() if model.require_backward_grad_sync else 1
        return result
