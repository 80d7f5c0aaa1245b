"""Releases of PyTorch differ in the gradient at a tie, so the one at hand is asked."""

from __future__ import annotations

import torch

from ..torch_ops.elementwise import TIE_SHARES


def measure_ties() -> None:
    for name, bound_is_tensor in TIE_SHARES:
        x = torch.ones(1, requires_grad=True)
        result = getattr(torch, name)(x, torch.ones(1) if bound_is_tensor else 1.0)
        # Calling the node itself starts none of autograd's threads, which a script that forks could not have.
        gradients = result.grad_fn(torch.ones(1))
        TIE_SHARES[name, bound_is_tensor] = float(gradients[0] if isinstance(gradients, tuple) else gradients)
