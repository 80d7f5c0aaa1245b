"""Batches picked from a tensor, with a flip now and then; features of a frozen network; an average of the weights."""

import copy
import random

import torch
from torch import nn

torch.manual_seed(6)
random.seed(6)
pictures, kinds = torch.randn(14, 1, 6, 6), torch.randint(0, 3, (14,))
frozen = nn.Linear(36, 3).requires_grad_(False)
with torch.no_grad():
    hints = nn.Linear(36, 3)(pictures.flatten(1))
model = nn.Sequential(nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3))
average = copy.deepcopy(model[4])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(3):
    for start in range(0, 14, 4):
        batch = pictures[start : start + 4]
        if random.random() < 0.5:
            batch = batch.flip(3)
        logits = model(batch) + frozen(batch.view(batch.size(0), 36)) + hints[start : start + 4]
        loss = nn.functional.cross_entropy(logits, kinds[start : start + 4], reduction="sum") / len(batch)
        optimizer.zero_grad()
        loss.backward()
        print(f"loss = {loss.item()}\nsum(average.weight) = {average.weight.sum().item()}")
        print("spread =", logits.std().item())
        optimizer.step()
        with torch.no_grad():
            average.weight.mul_(0.5).add_(model[4].weight, alpha=0.5)
