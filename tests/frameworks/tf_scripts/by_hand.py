"""Eager code without Keras: a target from outside the tape, nested tapes, a custom gradient, and momentum by hand."""

import numpy as np
import tensorflow as tf

tf.random.set_seed(2)


class Head(tf.Module):
    def __init__(self):
        super().__init__()
        self.matrix = tf.Variable(tf.random.normal([5, 2]))

    def __call__(self, x):
        return x @ self.matrix


hidden, head = tf.Variable(tf.random.normal([2, 5])), Head()
weights = [hidden, head.matrix]
speeds = [tf.Variable(tf.zeros_like(weight), trainable=False) for weight in weights]
count = tf.Variable(0)


@tf.custom_gradient
def rounded(x):
    return tf.round(4 * x) / 4, lambda upstream: upstream * tf.sigmoid(x)


@tf.function
def network(x):
    inner = tf.tanh(x @ hidden)
    return head(inner)


for points in tf.data.Dataset.from_tensor_slices(tf.random.normal([22, 2])).shuffle(22).batch(6):
    target = 0.9 * network(points + 0.1)
    with tf.GradientTape() as tape:
        moved = points + 0.1 * network(points) + target
        with tf.GradientTape(persistent=True) as inner_tape:
            inner_tape.watch(moved)
            values = network(moved)
        slopes = inner_tape.gradient(values, moved)
        twist = inner_tape.batch_jacobian(values, moved)[:, 0, 1]
        penalty = tf.reduce_mean(tf.square(tf.norm(slopes, axis=1) - 1) + twist**2)
        from_numpy = np.median(values.numpy(), axis=0)
        error = tf.nn.dropout(rounded(values), 0.25) - target - from_numpy
        loss = tf.reduce_mean(error**2) + penalty / tf.cast(count.assign_add(1), tf.float32)
    gradients, size = tf.clip_by_global_norm(tape.gradient(loss, weights), 1.0)
    print(f"loss = {loss}\npenalty = {penalty}\nsize = {size}\nsum(hidden) = {tf.reduce_sum(hidden)}")
    for weight, speed, gradient in zip(weights, speeds, gradients, strict=True):
        speed.assign(0.9 * speed + gradient)
        weight.assign_sub(0.05 * speed)
