"""Built-in layers, class weights, a validation split, and callbacks that act."""

import keras
import numpy as np
from keras import callbacks, layers

keras.utils.set_random_seed(0)
rows = np.random.randn(50, 4)
kinds = (rows[:, 0] + np.random.randn(50) > 0).astype(int) + (rows[:, 1] > 1)

model = keras.Sequential()
model.add(layers.Dense(8, activation="tanh", name="hidden"))
model.add(layers.BatchNormalization(momentum=0.5))
model.add(layers.Dense(3, activation="softmax"))
model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(
    rows,
    kinds,
    batch_size=16,
    epochs=30,
    validation_split=0.25,
    class_weight={0: 1, 1: 2, 2: 0.5},
    shuffle=False,
    callbacks=[
        callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=0.01),
        callbacks.EarlyStopping(patience=3, min_delta=0.01),
        callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: print("done with", epoch)),
    ],
    verbose=0,
)
