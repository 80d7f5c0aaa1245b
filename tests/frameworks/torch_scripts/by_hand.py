"""Plain tensors as weights, updated by hand, with all the data in every step."""

import torch

torch.manual_seed(3)
points = torch.randn(12, 3)
points = (points - points.mean(0)) / points.std(0)
wanted = points.sum(1, keepdim=True)
slope = torch.randn(3, 1, requires_grad=True)
offset = torch.zeros(1, requires_grad=True)
for epoch in range(5):
    loss = (points @ slope + offset - wanted).pow(2).mean()
    loss.backward()
    print(f"loss = {loss.item()}\nsum(slope) = {slope.sum().item()}\nepoch = {epoch + 1}")
    with torch.no_grad():
        slope -= 0.1 / (epoch + 1) * slope.grad
    offset.data = offset.data - 0.1 * offset.grad
    slope.grad = None
    offset.grad.zero_()
