"""An eager loop with a stateful layer, a cell, sampled actions, and gradients that are added up over two batches."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(6)
scaled = layers.Normalization()
scaled.adapt(3 * np.random.randn(9, 3, 2))
recurrent = [layers.LSTM(3, stateful=True, return_sequences=True), layers.RNN(layers.GRUCell(3))]
policy = keras.Sequential([keras.Input((3, 2), 4), scaled, *recurrent, layers.Dense(2)])
optimizer = keras.optimizers.SGD(0.3)
baseline = tf.reduce_mean(policy.layers[-1].kernel)

for epoch in range(2):
    optimizer.learning_rate.assign(0.3 / 2**epoch)
    for _ in range(2):
        parts = []
        for _ in range(2):
            with tf.GradientTape() as tape:
                logits = policy(np.random.randn(4, 3, 2))
                actions = tf.random.categorical(logits, 1)[:, 0]
                surprise = keras.losses.sparse_categorical_crossentropy(actions, logits, from_logits=True)
                cost = tf.reduce_mean(surprise * (tf.cast(actions, tf.float32) - baseline))
            parts.append(tape.gradient(cost, policy.trainable_weights))
        optimizer.apply([tf.add_n(pair) for pair in zip(*parts, strict=True)], policy.trainable_weights)
        print("cost =", cost.numpy())
