"""Two optimizers, a critic that trains twice for each turn, a gradient penalty, and clamped weights."""

import torch
from torch import nn

torch.manual_seed(1)
generator = nn.Sequential(nn.Linear(3, 6, bias=False), nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.Linear(6, 2))
critic = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Dropout(0.2), nn.Linear(5, 1, bias=False))
generator_optimizer = torch.optim.RMSprop(generator.parameters(), lr=0.003)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.05, momentum=0.5)


def penalty(real, fake):
    share = torch.rand(len(real), 1)
    between = (share * real + (1 - share) * fake).requires_grad_(True)
    scores = critic(between)
    (slope,) = torch.autograd.grad(scores, between, torch.ones_like(scores), create_graph=True)
    return ((slope.norm(dim=1) - 1) ** 2).mean()


for size in (6, 6, 4, 6):
    real = torch.randn(size, 2)
    for _ in range(2):
        with torch.no_grad():
            fake = generator(torch.randn(size, 3))
        critic_optimizer.zero_grad()
        critic_loss = critic(fake).mean() - critic(real).mean() + penalty(real, fake)
        critic_loss.backward()
        critic_optimizer.step()
        for weight in critic.parameters():
            weight.data.clamp_(-0.6, 0.6)
    generator_optimizer.zero_grad()
    generator_loss = -critic(generator(torch.randn(size, 3))).mean()
    generator_loss.backward()
    generator_optimizer.step()
    print(f"critic_loss = {critic_loss.item()}\ngenerator_loss = {generator_loss.item()}")
