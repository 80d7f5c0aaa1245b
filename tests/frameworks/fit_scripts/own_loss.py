"""Two inputs and outputs, sample weights, a schedule, and a loss and metrics of the script's own."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

keras.utils.set_random_seed(0)
facts, words = np.random.randn(22, 3), np.random.randint(0, 9, (22, 5))
prices, kinds = facts[:, 0] * 2, np.eye(3)[words[:, 0] % 3]


def pinball(wanted, guess):
    error = wanted - guess
    return tf.reduce_mean(tf.maximum(0.9 * error, -0.1 * error), axis=-1)


class Focal(keras.losses.Loss):
    def call(self, y_true, y_pred):
        doubt = 1 - ops.sum(y_true * y_pred, axis=-1)
        return doubt * keras.losses.categorical_crossentropy(y_true, y_pred)


def worst(y_true, y_pred):
    gap = ops.abs(y_true - y_pred[:, 0])
    return ops.max(gap)


inputs = {"facts": keras.Input((3,), name="facts"), "words": keras.Input((5,), dtype="int32", name="words")}
read = layers.GRU(4)(layers.Embedding(9, 4, mask_zero=True)(inputs["words"]))
both = layers.concatenate([inputs["facts"], read])
model = keras.Model(inputs, [layers.Dense(1, name="price")(both), layers.Dense(3, "softmax", name="kind")(both)])
model.compile("sgd", [pinball, Focal()], loss_weights=[0.5, 2], metrics={"price": [worst, "mae"], "kind": ["accuracy"]})
history = model.fit(
    {"facts": facts, "words": words},
    [prices, kinds],
    sample_weight=[np.random.rand(22), np.random.rand(22)],
    validation_data=({"facts": facts[:7], "words": words[:7]}, [prices[:7], kinds[:7]]),
    callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 3)],
    batch_size=8,
    epochs=3,
    shuffle=False,
    verbose=0,
)
