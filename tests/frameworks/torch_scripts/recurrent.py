"""A state that is carried from step to step, accumulated batches, and an optimizer of the script's own."""

import torch
from torch import nn

torch.manual_seed(5)


class Lion(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["average"] = torch.zeros_like(weight)
                weight.add_((0.9 * state["average"] + 0.1 * weight.grad).tanh(), alpha=-group["lr"])
                state["average"].lerp_(weight.grad, 0.3)


model = nn.ModuleDict({"cell": nn.GRU(2, 4), "out": nn.Linear(4, 2)})
optimizer = Lion(model.parameters(), lr=0.5)
state = torch.zeros(1, 3, 4)
total = 0
for turn in range(8):
    signal = torch.randn(6, 3, 2)
    outputs, state = model["cell"](signal[:-1], state.detach())
    loss = nn.functional.mse_loss(model["out"](outputs), signal[1:])
    loss.backward()
    total = total + loss.detach()
    if turn % 2:
        print(f"loss = {loss.item()}\nnorm(cell.weight_hh_l0.grad) = {model['cell'].weight_hh_l0.grad.norm().item()}")
        optimizer.step()
        optimizer.zero_grad()
