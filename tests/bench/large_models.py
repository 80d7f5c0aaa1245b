"""Large models in Keras. Usage: large_models.py save|time MODEL FOLDER

`save` writes model.keras, and a batch as x.npy and y.npy. `time` prints the seconds of the first step, which include
tracing but not making the model, and the median seconds of the later ones.
"""

import os
import statistics
import sys
import time
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
import keras
import numpy as np

BATCH, CLASSES = 8, 1000


def long_lstm():
    layers = [keras.Input((1000, 32)), keras.layers.LSTM(128), keras.layers.Dense(CLASSES, "softmax")]
    return keras.Sequential(layers)


MODELS = {
    "resnet50": lambda: keras.applications.ResNet50(weights=None),
    "densenet121": lambda: keras.applications.DenseNet121(weights=None),
    "long-lstm": long_lstm,
}


def main():
    action, name, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    model.compile("adam", "sparse_categorical_crossentropy")
    random = np.random.default_rng(0)
    x = random.standard_normal((BATCH, *model.input_shape[1:]), np.float32)
    y = random.integers(0, CLASSES, BATCH, np.int32)
    if action == "save":
        model.save(folder / "model.keras")
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", y)
        return
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        model.train_on_batch(x, y)
        seconds.append(time.perf_counter() - start)
    print(seconds[0], statistics.median(seconds[1:]))


if __name__ == "__main__":
    main()
