"""Writes through views, a trip through NumPy, a straight-through function, and a checkpoint."""

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(2)
first, second = nn.Linear(4, 6), nn.Linear(6, 6)
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
refilled = np.zeros((5, 4), np.float32)
shared = torch.from_numpy(refilled)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -context.factor * gradient, None


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0] ** 2


for turn in range(5):
    refilled[:] = np.random.default_rng(turn).normal(size=(5, 4))
    hidden = first(shared)
    corner = hidden[:, 1:3]
    hidden[:, 0] = 0.5
    hidden.t()[2].mul_(3)
    table = torch.zeros(5, 6)
    table[:, :2] = corner
    table[1:, 3] += hidden[:-1, 4].detach()
    ranks = torch.tensor(np.argsort(hidden.detach().numpy(), axis=1), dtype=torch.float32)
    mixed = checkpoint(second, hidden + table, use_reentrant=turn >= 0)
    loss = (
        (mixed * ranks).mean() + (Reversed.apply(hidden, 0.1 * turn + 0.1) * hidden).mean() + Cube.apply(mixed).mean()
    )
    optimizer.zero_grad(set_to_none=False)
    loss.backward()
    print(f"loss = {loss.item()}\nsum(corner) = {corner.sum().item()}")
    print(f"norm(first.weight.grad) = {first.weight.grad.norm().item()}")
    optimizer.step()
