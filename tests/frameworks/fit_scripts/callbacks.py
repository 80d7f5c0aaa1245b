"""Built-in layers, class weights, a validation split, a metric with a state, and callbacks that act."""

import keras
import numpy as np
from keras import callbacks, layers, ops

keras.utils.set_random_seed(0)
rows = np.random.randn(50, 4)
kinds = (rows[:, 0] + np.random.randn(50) > 0).astype(int) + (rows[:, 1] > 1)


class Missed(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="missed")
        self.wrong = self.add_weight(name="wrong", initializer="zeros")
        self.seen = self.add_weight(name="seen", initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        differs = ops.not_equal(ops.cast(y_true, "int32"), ops.argmax(y_pred, axis=-1))
        self.wrong.assign_add(ops.sum(ops.cast(differs, "float32")))
        self.seen.assign_add(ops.cast(ops.shape(y_true)[0], "float32"))

    def result(self):
        return ops.sqrt(self.wrong / self.seen)


model = keras.Sequential()
model.add(layers.Dense(8, activation="tanh", name="hidden"))
model.add(layers.BatchNormalization(momentum=0.5))
model.add(layers.Dense(3, activation="softmax"))
model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["accuracy", Missed()])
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
