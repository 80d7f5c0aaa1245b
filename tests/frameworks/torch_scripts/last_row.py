"""A last batch of one row, for which `expand` changes nothing."""

import torch
from torch import nn

torch.manual_seed(7)
token = nn.Parameter(torch.randn(1, 1, 3))
out = nn.Linear(9, 1)
optimizer = torch.optim.Adagrad([token, *out.parameters()], lr=0.1)
for _ in range(2):
    for rows in torch.randn(7, 2, 3).split(3):
        joined = torch.cat([token.expand(len(rows), -1, -1), rows], 1)
        loss = out(joined.flatten(1)).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        print(f"loss = {loss.item()}\nnorm(token.grad) = {token.grad.norm().item()}")
        optimizer.step()
