"""What is timed: ReLU networks with a softmax output, trained by Adam on random rows."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]  # Features first, classes last.
    batch: int
    steps: int  # In one epoch.

    @property
    def flops(self):
        """Of the matrix products in one step. The first layer needs no gradient for its input."""
        sizes = [a * b for a, b in pairwise(self.widths)]
        return 2 * self.batch * (3 * sum(sizes) - sizes[0])

    @property
    def timed_steps(self):
        """About a third of a second of them."""
        return int(3e10 / (self.flops + 5e5))

    def write_data(self, folder):
        folder.mkdir(exist_ok=True)
        random = np.random.default_rng(0)
        rows = self.batch * self.steps
        np.save(folder / "x.npy", random.standard_normal((rows, self.widths[0]), dtype=np.float32))
        np.save(folder / "y.npy", random.integers(0, self.widths[-1], rows, dtype=np.int32))

    def config(self, folder: Path):
        hidden = [{"type": "dense", "units": units, "activation": "relu"} for units in self.widths[1:-1]]
        return {
            "data": {"train": {"x": str(folder / "x.npy"), "y": str(folder / "y.npy")}},
            "model": [*hidden, {"type": "dense", "units": self.widths[-1], "activation": "softmax"}],
            "loss": "sparse_categorical_crossentropy",
            "optimizer": "adam",
            "batch_size": self.batch,
        }

    def watching(self, mode):
        layers = [f"layer{number}" for number in range(1, len(self.widths))]
        names = {"plain": [], "stats": layers + [f"{name}.kernel.grad" for name in layers], "values": ["layer2"]}[mode]
        return [f"--watch={name}" for name in names] + ([f"--show={mode}"] if names else [])


WORKLOADS = {
    "tiny": Workload((4, 10, 10, 3), batch=32, steps=1000),
    "tabular": Workload((32, 128, 64, 32, 2), batch=64, steps=500),
    "mnist": Workload((784, 256, 128, 10), batch=128, steps=200),
    "wide": Workload((1024, 1024, 1024, 10), batch=256, steps=30),
}

# What is written at every step: nothing, the statistics of each layer's output and kernel gradient, or all of the
# second layer's values.
MODES = ("plain", "stats", "values")
