"""An ordinary PyTorch loop, which writes its own median seconds a step to the file that it is given."""

import statistics
import sys
import time
from pathlib import Path

import torch
from networks import NETWORKS
from torch_networks import deep_cnn, rows_of, train

network = NETWORKS["deep-cnn"]
model = deep_cnn().to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), fused=True)
images, labels = rows_of("deep-cnn")

times = []
for _ in range(5):
    start = time.perf_counter()
    train(model, optimizer, images, labels, network.batch)
    times.append((time.perf_counter() - start) / network.steps)
Path(sys.argv[1]).write_text(str(statistics.median(times[1:])))
