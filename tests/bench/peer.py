"""Prints one framework's microseconds a step, without start-up and compiling. Usage: peer.py PEER WORKLOAD MODE DATA"""

import os
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import orjson
from workloads import WORKLOADS

STATS = ("min", "max", "mean", "std", "norm", "zeros", "nan", "inf")


def write(out, mode, step, watched):
    option = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    if mode == "values":
        out.write(orjson.dumps({"step": step, "name": "layer2", "value": watched}, option=option))
        return
    for name, row in enumerate(watched.tolist()):
        stats = dict(zip(STATS, row, strict=True))
        out.write(orjson.dumps({"step": step, "name": name, "stats": stats}, option=option))


def pytorch_loop(work, mode, x, y, out):
    """An eager loop with the fused optimizer."""
    import torch

    layers = torch.nn.ModuleList(torch.nn.Linear(a, b) for a, b in pairwise(work.widths))
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)
    x, y = torch.from_numpy(x), torch.from_numpy(y).long()

    def stats(t):
        counts = [t.numel() - t.count_nonzero(), t.isnan().sum(), t.isinf().sum()]
        return torch.stack([*t.aminmax(), t.mean(), t.std(correction=0), t.norm(), *counts])

    def epoch():
        for step, rows in enumerate(torch.randperm(len(x)).view(-1, work.batch)):
            outputs = [x[rows]]
            for layer in layers[:-1]:
                outputs.append(torch.relu(layer(outputs[-1])))
            outputs.append(layers[-1](outputs[-1]))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(outputs[-1], y[rows]).backward()
            optimizer.step()
            if mode == "values":
                write(out, mode, step, outputs[2].detach().numpy())
            elif mode == "stats":
                tensors = [t.detach() for t in outputs[1:]] + [layer.weight.grad for layer in layers]
                write(out, mode, step, torch.stack([stats(t) for t in tensors]))

    return epoch


def jax_scan(work, mode, x, y, out):
    """A whole epoch as one XLA program. What is watched is written only once the epoch has ended."""
    import jax
    import jax.numpy as jnp

    random = np.random.default_rng(0)
    weights = [
        (jnp.asarray(random.standard_normal((a, b), dtype=np.float32) / a**0.5), jnp.zeros(b))
        for a, b in pairwise(work.widths)
    ]
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = (weights, zeros, zeros, jnp.float32(0))
    x, y = jnp.asarray(x), jnp.asarray(y)

    def loss(weights, x, y):
        outputs = [x]
        for kernel, bias in weights[:-1]:
            outputs.append(jax.nn.relu(outputs[-1] @ kernel + bias))
        outputs.append(outputs[-1] @ weights[-1][0] + weights[-1][1])
        return -jnp.take_along_axis(jax.nn.log_softmax(outputs[-1]), y[:, None], 1).mean(), outputs

    def stats(t):
        counts = [(t == 0).sum(), jnp.isnan(t).sum(), jnp.isinf(t).sum()]
        return jnp.stack([t.min(), t.max(), t.mean(), t.std(), jnp.linalg.norm(t), *counts])

    @jax.jit
    def run(state, x, y, order):
        def step(state, rows):
            weights, m, v, t = state
            (watched, outputs), grads = jax.value_and_grad(loss, has_aux=True)(weights, x[rows], y[rows])
            t = t + 1
            m = jax.tree.map(lambda m, g: m + (g - m) * 0.1, m, grads)
            v = jax.tree.map(lambda v, g: v + (g * g - v) * 0.001, v, grads)
            rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, m, v)
            if mode == "stats":
                watched = jnp.stack([stats(t) for t in outputs[1:] + [kernel for kernel, _ in grads]])
            return (weights, m, v, t), outputs[2] if mode == "values" else watched

        return jax.lax.scan(step, state, order)

    def epoch():
        nonlocal state
        state, watched = run(state, x, y, random.permutation(len(x)).reshape(-1, work.batch))
        watched = np.asarray(watched)
        if mode != "plain":
            for step, value in enumerate(watched):
                write(out, mode, step, value)

    return epoch


def keras_fit(work, mode, x, y, out):
    """fit() in graph mode, with tf.print in a custom train_step."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import keras
    import tensorflow as tf

    def stats(t):
        counts = [tf.reduce_sum(tf.cast(c, tf.float32)) for c in (t == 0, tf.math.is_nan(t), tf.math.is_inf(t))]
        moments = [tf.reduce_mean(t), tf.math.reduce_std(t), tf.norm(t)]
        return tf.stack([tf.reduce_min(t), tf.reduce_max(t), *moments, *counts])

    class Watched(keras.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                outputs = self(batch[0], training=True)
                loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(batch[1], outputs[-1]))
            grads = tape.gradient(loss, self.trainable_variables)
            self.optimizer.apply(grads, self.trainable_variables)
            if mode != "plain":
                watched = outputs[1] if mode == "values" else tf.stack([stats(t) for t in outputs + grads[::2]])
                tf.print(watched, summarize=-1, output_stream=f"file://{out.name}")
            return {"loss": loss}

    outputs = [keras.Input((work.widths[0],))]
    for units in work.widths[1:-1]:
        outputs.append(keras.layers.Dense(units, "relu")(outputs[-1]))
    outputs.append(keras.layers.Dense(work.widths[-1], "softmax")(outputs[-1]))
    model = Watched(outputs[0], outputs[1:])
    model.compile(optimizer="adam", jit_compile=False)
    return lambda: model.fit(x, y, batch_size=work.batch, verbose=0)


def main():
    peer, name, mode, folder = *sys.argv[1:4], Path(sys.argv[4])
    work = WORKLOADS[name]
    prepare = {"pytorch": pytorch_loop, "jax": jax_scan, "keras": keras_fit}[peer]
    with open(folder / "peer.jsonl", "wb") as out:
        epoch = prepare(work, mode, np.load(folder / "x.npy"), np.load(folder / "y.npy"), out)
        epoch()
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            epoch()
            seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds) / work.steps * 1e6)


if __name__ == "__main__":
    main()
