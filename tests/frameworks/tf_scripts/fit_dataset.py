"""A subclassed model with `add_loss`, in `fit` on a dataset. Its argument names the package, keras or tf_keras."""

import importlib
import sys

import numpy as np
import tensorflow as tf

keras = importlib.import_module(sys.argv[1] if sys.argv[1:] else "keras")
layers = keras.layers
keras.utils.set_random_seed(3)


class Sampler(layers.Layer):
    def call(self, code):
        center, log_variance = tf.split(code, 2, axis=-1)
        divergence = tf.reduce_mean(center**2 + tf.exp(log_variance) - log_variance - 1) / 2
        self.add_loss(0.1 * divergence)
        return center + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(center))


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.words = layers.Embedding(7, 4, name="words")
        self.frozen = layers.Conv1D(4, 2, padding="causal", trainable=False)
        self.norm = layers.BatchNormalization()
        self.recurrence = layers.GRU(4)
        self.drop = layers.Dropout(0.2)
        self.sampler = Sampler()
        self.head = layers.Dense(1, activation="sigmoid", kernel_regularizer="l2", name="head")

    def call(self, tokens, training=None):
        read = self.recurrence(self.norm(self.frozen(self.words(tokens)), training=training))
        return self.head(self.sampler(self.drop(read, training=training)))

    def compute_loss(self, *arguments, **options):
        total = super().compute_loss(*arguments, **options)
        if options.get("training", True) and self.is_fitting:
            tf.print("loss =", total)
        return total


tokens = np.random.randint(7, size=(14, 5))
data = tf.data.Dataset.from_tensor_slices((tokens, (tokens[:, :1] > 3).astype("float32"))).shuffle(14).batch(5)
model = Classifier()
model.is_fitting = True
model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
halve = keras.callbacks.LearningRateScheduler(lambda epoch: 0.02 / 2**epoch)
model.fit(data, epochs=3, class_weight={0: 1.0, 1: 2.0}, callbacks=[halve], verbose=0)
