"""Steps that a graph cannot run, or tapdbg cannot follow there: `.numpy()` in `train_step`, and a loop on a tensor."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(4)


@tf.function
def settle(x):
    for _ in tf.range(3):
        x = tf.tanh(x) + 0.5 * x
    return x


class Ranked(keras.Model):
    def __init__(self):
        super().__init__()
        self.score = keras.layers.Dense(2)

    def call(self, rows):
        return self.score(rows)

    def train_step(self, batch):
        rows, wanted = batch
        with tf.GradientTape() as tape:
            errors = tf.reduce_sum(tf.square(self(rows) - wanted), axis=1)
            ranks = np.argsort(np.argsort(errors.numpy())).astype("float32")
            loss = tf.reduce_mean(ranks * settle(errors))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        print("loss =", loss.numpy())
        return {"loss": loss}


def batches():
    for _ in range(5):
        yield np.random.randn(4, 3).astype("float32"), np.random.randn(4, 2).astype("float32")


model = Ranked()
model.compile(optimizer=keras.optimizers.RMSprop(0.01, momentum=0.5, centered=True))
model.fit(batches(), verbose=0)
