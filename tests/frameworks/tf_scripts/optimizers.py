"""Each weight has another optimizer, and the last two are followed operation by operation."""

import keras
import numpy as np
import tensorflow as tf
from keras import optimizers

keras.utils.set_random_seed(5)
chosen = [
    optimizers.SGD(0.05, momentum=0.9, nesterov=True, clipvalue=0.1),
    optimizers.Adam(0.01, amsgrad=True, clipnorm=0.2),
    optimizers.Nadam(0.01),
    optimizers.Adamax(0.01, weight_decay=0.1),
    optimizers.Adagrad(0.1),
    optimizers.Adadelta(1.0),
    optimizers.RMSprop(0.01, centered=True),
    optimizers.Lion(0.01),
    optimizers.Lamb(0.01),
    optimizers.Ftrl(0.1),
    optimizers.Adam(0.01, use_ema=True),
]
weights = [keras.Variable(np.random.randn(3, 3).astype("float32"), name=f"w{n}") for n in range(len(chosen))]


@tf.function
def train_step(x):
    with tf.GradientTape() as tape:
        for weight in weights:
            x = x + tf.sin(x @ weight) / 4
        loss = tf.reduce_mean(x**2)
    for optimizer, weight, gradient in zip(chosen, weights, tape.gradient(loss, weights), strict=True):
        optimizer.apply([gradient], [weight])
    return loss


for _ in range(7):
    print("loss =", train_step(np.random.randn(5, 3).astype("float32")).numpy())
