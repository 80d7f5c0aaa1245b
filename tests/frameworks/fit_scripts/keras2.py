"""tf_keras, with a loss of the script's own."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

keras.utils.set_random_seed(0)
images = np.random.rand(20, 6, 6, 1)
sizes = images.mean(axis=(1, 2, 3))


def cubic(y_true, y_pred):
    error = tf.abs(y_true - y_pred)
    return tf.reduce_mean(error**3)


model = keras.Sequential([keras.layers.Conv2D(2, 3, activation="relu"), keras.layers.Flatten(), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.01), cubic, metrics=["mae"])
stop = keras.callbacks.EarlyStopping("loss", min_delta=1, patience=2)
history = model.fit(images, sizes, 8, epochs=9, validation_split=0.25, callbacks=[stop], shuffle=False, verbose=0)
