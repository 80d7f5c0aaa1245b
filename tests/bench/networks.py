"""Convolutional, recurrent and attention workloads: layers, then a dense softmax, trained by Adam on random rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

CLASSES, WORDS = 10, 1000


@dataclass(frozen=True)
class Network:
    sample: tuple[int, ...]  # One axis is a list of words.
    batch: int
    steps: int  # In one epoch.
    layers: list[dict] | str  # With Keras's names for types and options; or the name of one of keras.applications.

    def rows(self):
        random, shape = np.random.default_rng(0), (self.batch * self.steps, *self.sample)
        x = random.integers(0, WORDS, shape, np.int32) if len(shape) == 2 else random.standard_normal(shape, np.float32)
        return x, random.integers(0, CLASSES, len(x), np.int32)

    def write_data(self, folder):
        folder.mkdir(exist_ok=True)
        for name, array in zip("xy", self.rows(), strict=True):
            np.save(folder / f"{name}.npy", array)

    def config(self, folder: Path):
        return {
            "data": {"train": {"x": str(folder / "x.npy"), "y": str(folder / "y.npy")}},
            "model": [*self.layers, {"type": "dense", "units": CLASSES, "activation": "softmax"}],
            "loss": "sparse_categorical_crossentropy",
            "optimizer": "adam",
            "batch_size": self.batch,
        }

    def watching(self):
        """The statistics of every layer's output and every kernel's gradient."""
        layers = [f"--watch=layer{number}" for number in range(1, len(self.layers) + 2)]
        return [*layers, "--watch=**kernel.grad", "--show=stats"]


def pooled(filters):
    return [{"type": "Conv2D", "filters": filters, "kernel_size": 3, "activation": "relu"}, {"type": "MaxPooling2D"}]


def normalized(*filters_and_strides):
    convolution = {"type": "Conv2D", "kernel_size": 3, "padding": "same", "use_bias": False}
    rest = [{"type": "BatchNormalization"}, {"type": "Activation", "activation": "relu"}]
    return [
        each for n, stride in filters_and_strides for each in (convolution | {"filters": n, "strides": stride}, *rest)
    ]


ENCODER = [
    {"type": "Embedding", "input_dim": WORDS, "output_dim": 128, "name": "embedded"},
    {"type": "MultiHeadAttention", "num_heads": 4, "key_dim": 32},
    {"type": "lambda", "expr": "input + embedded"},
    {"type": "LayerNormalization", "name": "attended"},
    {"type": "Dense", "units": 256, "activation": "gelu"},
    {"type": "Dense", "units": 128},
    {"type": "lambda", "expr": "input + attended"},
    {"type": "LayerNormalization"},
]
DEEP_CNN = normalized((32, 1), (32, 1), (64, 2), (64, 1), (128, 2))

NETWORKS = {
    "cnn": Network((28, 28, 1), 128, 20, [*pooled(32), *pooled(64), {"type": "Flatten"}]),
    "deep-cnn": Network((32, 32, 3), 32, 10, [*DEEP_CNN, {"type": "GlobalAveragePooling2D"}]),
    "lstm": Network((50, 32), 64, 20, [{"type": "LSTM", "units": 128}]),
    "attention": Network((64,), 32, 20, [*ENCODER, {"type": "GlobalAveragePooling1D"}]),
}

LARGE_NETWORKS = {
    "resnet50": Network((224, 224, 3), 8, 1, "ResNet50"),
    "densenet121": Network((224, 224, 3), 8, 1, "DenseNet121"),
    "long-lstm": Network((1000, 32), 8, 1, [{"type": "LSTM", "units": 128}]),
}
