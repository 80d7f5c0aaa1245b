"""Keras's layers in a graph: masks, states, attention, dropout, regularizers, a constraint and a schedule."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(1)
tokens, images = keras.Input((6,), dtype="int32"), keras.Input((6, 6, 2))
words = layers.Embedding(9, 4, mask_zero=True)(tokens)
both = layers.Bidirectional(layers.GRU(2, return_sequences=True))(words)
attended = layers.LayerNormalization()(both + layers.MultiHeadAttention(2, 2, dropout=0.1)(both, both))
read, hidden, cell = layers.LSTM(3, return_state=True)(attended)
noisy = layers.LSTM(3, dropout=0.2, recurrent_dropout=0.2)(words, initial_state=[hidden, cell])
maps = layers.SeparableConv2D(3, 3, padding="same", pointwise_regularizer="l2", use_bias=False)(images)
maps = layers.ReLU()(layers.BatchNormalization(momentum=0.8, name="norm")(maps))
maps = layers.Conv2DTranspose(2, 3, 2)(
    layers.DepthwiseConv2D(2)(layers.MaxPooling2D()(layers.SpatialDropout2D(0.2)(maps)))
)
rows = layers.Reshape((5, 10))(maps)
rows = layers.MultiHeadAttention(2, 3, name="causal")(rows, rows, use_causal_mask=True)
rows = layers.TimeDistributed(layers.Dense(2))(layers.Lambda(lambda x: x * tf.sigmoid(x))(rows))
joined = layers.Concatenate()(
    [read, noisy, layers.GlobalAveragePooling1D()(rows), layers.GlobalAveragePooling1D()(words)]
)
features = layers.Dense(5, activity_regularizer="l1", kernel_constraint=keras.constraints.MaxNorm(0.9))(joined)
model = keras.Model([tokens, images], layers.Dense(3, "softmax")(layers.PReLU()(layers.GaussianNoise(0.1)(features))))
optimizer = keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.01, 8))
criterion, accuracy = keras.losses.SparseCategoricalCrossentropy(), keras.metrics.SparseCategoricalAccuracy()


@tf.function(reduce_retracing=True)
def train_step(inputs, labels):
    with tf.GradientTape() as tape:
        chances = model(inputs, training=True)
        loss = criterion(labels, chances) + tf.add_n(model.losses)
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_weights), 0.5)
    optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
    accuracy.update_state(labels, chances)
    return loss


for epoch in range(2):
    accuracy.reset_state()
    for size in (4, 4, 3):
        ids = np.random.randint(1, 9, (size, 6)) * (np.arange(6) < np.random.randint(2, 7, (size, 1)))
        batch = [ids.astype("int32"), np.random.randn(size, 6, 6, 2).astype("float32")]
        print("norm.moving_mean[0] =", float(model.get_layer("norm").moving_mean[0]))
        print("loss =", float(train_step(batch, np.random.randint(3, size=size))))
    model(batch)
    print(f"epoch {epoch} has the accuracy {accuracy.result():.2f}")
