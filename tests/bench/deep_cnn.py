"""An ordinary PyTorch loop, which writes its own median seconds a step to the file that it is given."""

import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

layers = []
for (inputs, filters), stride in zip(pairwise([3, 32, 32, 64, 64, 128]), [1, 1, 2, 1, 2], strict=True):
    layers += [nn.Conv2d(inputs, filters, 3, stride, 1, bias=False), nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
model.to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), fused=True)
images, labels = torch.randn(320, 32, 32, 3), torch.randint(0, 10, (320,))

times = []
for _ in range(5):
    start = time.perf_counter()
    for rows in torch.randperm(320).view(10, 32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows].permute(0, 3, 1, 2)), labels[rows]).backward()
        optimizer.step()
    times.append((time.perf_counter() - start) / 10)
Path(sys.argv[1]).write_text(str(statistics.median(times[1:])))
