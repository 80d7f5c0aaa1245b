"""Trains a network for one epoch for each line of its input, and prints the seconds a step and its peak megabytes.

Usage: network_peer.py pytorch|keras-tensorflow|keras-jax NETWORK [MODEL.keras]
"""

import os
import resource
import sys
import time

from networks import CLASSES, LARGE_NETWORKS, NETWORKS


def keras_model(network):
    import keras

    if isinstance(network.layers, str):
        return getattr(keras.applications, network.layers)(weights=None)
    x = inputs = keras.Input(network.sample, dtype="int32" if len(network.sample) == 1 else "float32")
    outputs = {}
    for layer in network.layers:
        options = {key: value for key, value in layer.items() if key != "type"}
        if layer["type"] == "lambda":
            x = x + outputs[layer["expr"].split()[-1]]
        elif layer["type"] == "MultiHeadAttention":
            x = keras.layers.MultiHeadAttention(**options)(x, x)
        else:
            x = outputs[layer.get("name")] = getattr(keras.layers, layer["type"])(**options)(x)
    return keras.Model(inputs, keras.layers.Dense(CLASSES, "softmax")(x))


def keras_epoch(network, path=None):
    """fit(), with a whole epoch in each call of the compiled step. One step needs no dataset."""
    model = keras_model(network)
    model.compile("adam", "sparse_categorical_crossentropy", steps_per_execution=network.steps)
    if path:
        model.save(path)
    x, y = network.rows()
    if network.steps == 1:
        return lambda: model.train_on_batch(x, y)
    return lambda: model.fit(x, y, network.batch, verbose=0)


def pytorch_epoch(name):
    """An eager loop at its fastest: channels last, the fused optimizer and the built-in encoder layer."""
    import torch
    import torch_networks

    model = torch_networks.model_of(name, written_out=False).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    x, y = torch_networks.rows_of(name)
    return lambda: torch_networks.train(model, optimizer, x, y, NETWORKS[name].batch)


def main():
    peer, name, *saved = sys.argv[1:]
    network = (NETWORKS | LARGE_NETWORKS)[name]
    os.environ |= {"KERAS_BACKEND": peer.removeprefix("keras-"), "TF_CPP_MIN_LOG_LEVEL": "3"}
    epoch = pytorch_epoch(name) if peer == "pytorch" else keras_epoch(network, *saved)
    for _ in sys.stdin:
        start = time.perf_counter()
        epoch()
        seconds = (time.perf_counter() - start) / network.steps
        time.sleep(0.25)  # Its threads spin for a while, and would slow down whoever is next.
        print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, flush=True)


if __name__ == "__main__":
    main()
