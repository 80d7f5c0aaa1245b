"""A subclassed model with a custom layer, a Lambda, add_loss, a regularizer and a frozen layer."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

keras.utils.set_random_seed(0)
rows = np.random.randn(21, 6)
labels = (rows.sum(axis=1) > 0).astype(int)


class Gate(layers.Layer):
    def build(self, shape):
        self.slope = self.add_weight(name="slope", shape=shape[-1:], initializer="ones", regularizer="l2")

    def call(self, signal):
        opening = ops.sigmoid(signal * self.slope)
        self.add_loss(0.1 * ops.sum(opening) / ops.cast(ops.shape(signal)[0], "float32"))
        return tf.reshape(signal * opening, [tf.shape(signal)[0], 2, 4])


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.fixed = layers.Dense(6, name="fixed", trainable=False)
        self.hidden = layers.Dense(8, use_bias=False, name="hidden")
        self.norm = layers.BatchNormalization(momentum=0.6, name="norm")
        self.gate = Gate(name="gate")
        self.fold = layers.Lambda(lambda pairs: tf.reduce_max(pairs, axis=1), name="fold")
        self.out = layers.Dense(1, activation="sigmoid", name="out")

    def call(self, batch, training=False):
        return self.out(self.fold(self.gate(self.norm(self.hidden(self.fixed(batch)), training=training))))


def sureness(y_true, y_pred):
    return ops.abs(y_pred - 0.5)


model = Net()
model.compile(keras.optimizers.Adam(0.02, clipnorm=1), "binary_crossentropy", metrics=["accuracy", sureness])
history = model.fit(
    rows, labels, 6, epochs=3, validation_split=0.2, class_weight={0: 1, 1: 3}, shuffle=False, verbose=0
)
