"""One batch that the set-up reshaped, an adversarial change to it, a momentum encoder, and a queue of its keys."""

import copy

import torch
from torch import nn


class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(3, 2)
        self.key = copy.deepcopy(self.query).requires_grad_(False)
        self.register_buffer("queue", torch.randn(2, 12))
        self.position = 0

    def forward(self, rows):
        for ours, theirs in zip(self.key.parameters(), self.query.parameters(), strict=True):
            ours.data = 0.5 * ours.data + 0.5 * theirs.data
        queries, keys = self.query(rows), self.key(rows).detach()
        loss = (queries @ self.queue.clone()).logsumexp(1).mean() - (queries * keys).mean()
        self.queue[:, self.position : self.position + 4] = keys.T
        self.position = (self.position + 4) % 12
        return loss


torch.manual_seed(0)
model = Contrast()
optimizer = torch.optim.SGD(model.query.parameters(), lr=0.1)
rows = torch.linspace(-1, 1, 12).view(-1, 3)
for _ in range(5):
    change = torch.zeros(4, 3, requires_grad=True)
    model(rows + change).backward()
    change.data = change + 0.1 * change.grad.sign()
    optimizer.zero_grad()
    loss = model(rows + change.detach())
    loss.backward()
    optimizer.step()
    print("loss =", loss.item())
model.load_state_dict(Contrast().state_dict())  # This is no part of the last step.
