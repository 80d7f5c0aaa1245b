"""Gradients that nobody clears, and clipping; parameter groups, a scheduler, and a weight that the optimizer lacks."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(4)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = [nn.Linear(4, 5)]
        self.middle, self.out = nn.Linear(5, 5), nn.Linear(5, 3)
        self.register_buffer("centre", torch.zeros(5))

    def forward(self, x):
        features = self.middle(self.hidden[0](x).tanh())
        if self.training:
            self.centre = 0.9 * self.centre + 0.1 * features.mean(0).detach()
        return self.out(features - self.centre)


model = Net()
groups = [{"params": model.middle.parameters(), "weight_decay": 0}, {"params": model.out.parameters()}]
optimizer = torch.optim.AdamW(groups, lr=0.01)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.05, 0.02], total_steps=9)
data = TensorDataset(torch.randn(10, 4), torch.randint(0, 3, (10,)))
for lap in range(3):
    model.train()
    for rows, kinds in DataLoader(data, batch_size=4, shuffle=True):
        loss = nn.functional.cross_entropy(model(rows), kinds)
        loss.backward()
        print(f"loss = {loss.item()}\nnorm(out.weight.grad) = {model.out.weight.grad.norm().item()}")
        print(f"norm(hidden.0.weight.grad) = {model.hidden[0].weight.grad.norm().item()}\nepoch = {lap + 1}")
        nn.utils.clip_grad_norm_(model.parameters(), 0.7)
        optimizer.step()
        scheduler.step()
    model.eval()
    with torch.no_grad():
        for rows, kinds in DataLoader(data, batch_size=5):
            accuracy = (model(rows).argmax(1) == kinds).float().mean()
