"""Makes a random Keras model from each seed, and notes what Keras computes with it. It needs Keras and TensorFlow.

Usage: python random_models.py FOLDER FIRST_SEED END_SEED
FOLDER/SEED gets the saved model, its data, and keras.json. With TF_USE_LEGACY_KERAS=1 and tf_keras, it uses Keras 2.
"""

import json
import logging
import math
import os
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras

KERAS_2 = os.environ.get("TF_USE_LEGACY_KERAS") == "1"
ROWS, BATCH = 10, 4
L = keras.layers
ACTIVATIONS = ["linear", "relu", "tanh", "sigmoid", "elu", "selu", "gelu", "swish", "softplus", "softsign", "softmax"]
ACTIVATIONS += ["mish", "hard_sigmoid", "relu6", "leaky_relu", "log_softmax"]
if not KERAS_2:
    ACTIVATIONS += ["hard_swish", "celu", "squareplus", "log_sigmoid", "hard_tanh", "tanh_shrink", "sparse_plus"]
chance = random.Random()
pick = chance.choice


def some(**choices):
    """Options, each of which keeps its default half of the time."""
    return {name: pick(values) for name, values in choices.items() if chance.random() < 0.5}


def activation():
    if chance.random() < 0.15:
        return pick([L.LeakyReLU(0.1), L.ReLU(1.5, 0.1), L.ELU(0.5), L.Activation("tanh")])
    return pick(ACTIVATIONS)


def weighted(weight="kernel"):
    options = some(use_bias=[False], bias_initializer=["ones", "random_normal"])
    if not KERAS_2:  # It also counts those of frozen layers.
        options |= some(**{f"{weight}_regularizer": [None, "l2", keras.regularizers.L1L2(0.02, 0.03)]})
    options |= some(**{f"{weight}_constraint": [None, None, keras.constraints.MaxNorm(0.8)]})
    return options | some(trainable=[True, True, False], activation=[activation()])


def sizes(count, low, high):
    return tuple(chance.randint(low, high) for _ in range(count))


def rank(x):
    return len(x.shape)


def dense(x):
    return L.Dense(chance.randint(2, 4), **weighted(), **some(activity_regularizer=[None, "l2"]))(x)


def elementwise(x):
    return pick(
        [
            lambda: L.Activation(pick(ACTIVATIONS)),
            lambda: L.PReLU(keras.initializers.Constant(0.2), **some(shared_axes=[[1]])),
            lambda: L.ReLU(**some(max_value=[1.0, math.inf], negative_slope=[0.2], threshold=[0.1])),
            lambda: L.Softmax(**some(axis=[1, [1, -1][: rank(x) - 1]])),
            lambda: L.Rescaling(pick([0.5, [0.5 + i for i in range(x.shape[-1])]]), pick([0, -0.25])),
            lambda: pick([L.Dropout, L.GaussianNoise, L.GaussianDropout])(0.0),
            lambda: L.ActivityRegularization(l2=0.01),
            L.Identity,
        ]
    )()(x)


def normalization(x):
    affine = some(center=[False], scale=[False], epsilon=[0.01], gamma_initializer=["random_uniform"])
    layers = [
        lambda: L.BatchNormalization(**affine, **some(axis=[1], momentum=[0.5], trainable=[False])),
        lambda: L.LayerNormalization(**affine, **some(axis=[1, [1, -1][: rank(x) - 1]])),
        lambda: L.GroupNormalization(pick([1, 2 - x.shape[-1] % 2]), **affine),
        lambda: L.Normalization(mean=[0.1 * i for i in range(x.shape[-1])], variance=[2.0] * x.shape[-1]),
        L.UnitNormalization,
    ]
    return pick(layers if KERAS_2 else [*layers, L.RMSNormalization])()(x)


def branches(x):
    other = L.Dense(x.shape[-1], "tanh")(x)
    merges = [L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate]
    return pick(merges)()([x, other])


def shared(x):
    layer = pick([lambda: L.Dense(x.shape[-1], **weighted()), L.LayerNormalization, L.BatchNormalization, L.PReLU])()
    return layer(L.Add()([layer(x), x]))


def inner_model(x):
    first, second = (f"{letter}{chance.getrandbits(20)}" for letter in "za")  # Not in sorted order.
    a, b = keras.Input(x.shape[1:], name=first), keras.Input(x.shape[1:], name=second)
    if chance.random() < 0.4:
        model = keras.Model(a, block(a))
        model.trainable = chance.random() < 0.8
        return L.Add()([model(x), model(L.Activation("tanh")(x))]) if chance.random() < 0.5 else model(x)
    model = keras.Model([a, b], [L.Subtract()([a, L.Dense(x.shape[-1])(b)]), L.Dense(x.shape[-1])(a)])
    other = L.Activation("tanh")(x)
    return L.Multiply()(model(pick([[x, other], {first: x, second: other}])))


def operation(x):
    constant = np.arange(1, x.shape[-1] + 1, dtype="float32")
    operators = [lambda: (x - constant) / (constant + 1), lambda: 1 - x * 0.5, lambda: x / 2.0, lambda: x[:, ::-1]]
    if KERAS_2:
        return pick([*operators, lambda: tf.reduce_mean(x, axis=-1, keepdims=True) + x, lambda: tf.nn.relu(x)])()
    ops = keras.ops
    functions = [
        lambda: -(ops.abs(x) ** 2),
        lambda: x - ops.mean(x, axis=-1, keepdims=True) * 0.5,
        lambda: x[..., None, ::-1][..., 0, :],
        lambda: ops.clip(x, -0.5, math.inf),
        lambda: ops.where(x > 0, x, ops.sin(x)),
        lambda: ops.concatenate([x, ops.square(x)], axis=-1),
        lambda: ops.subtract(*ops.split(ops.concatenate([x, ops.tanh(x)], -1), 2, axis=-1)),
        lambda: ops.pad(x, [(0, 0)] * (rank(x) - 1) + [(1, 0)]),
        lambda: ops.einsum("...a,ab->...b", x, np.outer(constant, [0.2, -0.1]).astype("float32")),
        lambda: ops.reshape(ops.gelu(x), (-1, *x.shape[1:])),
        lambda: ops.squeeze(ops.expand_dims(ops.cumsum(x, axis=1), 1), 1),
        lambda: ops.max(ops.stack([x, ops.erf(x)], 1), axis=1),
        lambda: ops.top_k(x, 1)[0] * ops.cast(x > 0, "float32"),
    ]
    return pick(operators + functions)()


def convolution(x):
    axes = rank(x) - 2
    kind = pick(["Conv{}D", "Conv{}D", "Conv{}DTranspose"] + ["DepthwiseConv{}D", "SeparableConv{}D"] * (axes < 3))
    options = {"kernel_size": sizes(axes, 1, 3), "padding": pick(["same", "same", "valid"])}
    options |= pick([{}, {"strides": 2}, {} if "Transpose" in kind else {"dilation_rate": 2}])
    if kind == "Conv{}D" and axes == 1:
        options |= some(padding=["causal"])
    if kind.startswith("Conv"):
        options |= weighted()
    else:
        options |= weighted("depthwise") | some(depth_multiplier=[2])
    if not kind.startswith("Depthwise"):
        options["filters"] = chance.randint(2, 3)
    return getattr(L, kind.format(axes))(**options)(x)


def resampling(x):
    axes = rank(x) - 2
    ends = pick([1, ((0, 1),) * axes if axes > 1 else (0, 1)])
    layers = [
        ("MaxPooling", {"pool_size": sizes(axes, 1, 3), **some(strides=[1, 2], padding=["same"])}),
        ("AveragePooling", {"pool_size": sizes(axes, 1, 3), **some(strides=[1, 2], padding=["same"])}),
        ("UpSampling", some(interpolation=["bilinear"]) if axes == 2 else {}),
        ("ZeroPadding", {"padding": ends}),
        ("Cropping", {"cropping": ends}),
        ("SpatialDropout", {"rate": 0.0}),
    ]
    if chance.random() < 0.1:
        return getattr(L, f"ZeroPadding{axes}D")(ends, **({} if KERAS_2 else {"data_format": "channels_first"}))(x)
    if axes == 2 and chance.random() < 0.2:
        return L.Resizing(*sizes(2, 3, 6))(x)
    kind, options = pick(layers)
    return getattr(L, f"{kind}{axes}D")(**options)(x)


def reshaping(x):
    if rank(x) == 2:
        return pick([L.RepeatVector(3), L.Reshape((-1, 1))])(x)
    order = chance.sample(range(1, rank(x)), rank(x) - 1)
    return pick([L.Permute(order), L.Reshape((-1, x.shape[-1]))])(x)


def recurrent_layer(**fixed):
    kind = pick([L.SimpleRNN, L.LSTM, L.GRU])
    options = some(activation=["softsign"], use_bias=[False], recurrent_regularizer=["l2"])
    if kind is not L.SimpleRNN:
        options |= some(recurrent_activation=["hard_sigmoid"])
    return kind(3, **options, **(some(reset_after=[False]) if kind is L.GRU else {}), **fixed)


def recurrence(x):
    form = chance.randrange(5)
    if form == 0:
        merge_mode = pick(["concat", "sum", "mul", "ave", None])
        y = L.Bidirectional(recurrent_layer(return_sequences=True), merge_mode=merge_mode)(x)
        return y if merge_mode else L.Subtract()(list(y))
    if form == 1:
        encoder = recurrent_layer(return_state=True)
        return type(encoder)(3, return_sequences=True)(x, initial_state=list(encoder(x)[1:]))
    if form == 2:
        return L.RNN(pick([L.GRUCell, L.LSTMCell])(2), return_sequences=True)(x)
    if form == 3:
        return L.Concatenate()(list(L.Bidirectional(recurrent_layer(return_state=True))(x)))
    return recurrent_layer(return_sequences=chance.random() < 0.7, **some(go_backwards=[True]))(x)


def attention(x):
    other = L.Dense(x.shape[-1])(x)
    call = some(use_causal_mask=[True], return_attention_scores=[True])
    if chance.random() < 0.6:
        layer = L.MultiHeadAttention(2, 2, **some(value_dim=[3], use_bias=[False], output_shape=[(3,)]))
        y = pick([lambda: layer(x, x, **call), lambda: layer(query=x, value=other, key=x, **call)])()
    else:
        layer = pick([L.AdditiveAttention(), L.Attention(**some(use_scale=[True], score_mode=["concat"]))])
        y = layer(pick([[x, other], [x, other, x]]), **call)
    if "return_attention_scores" not in call:
        return y
    return L.Concatenate()([y[0], L.Reshape((x.shape[1], -1))(y[1])])


def over_time(x):
    if chance.random() < 0.3:
        return L.EinsumDense("...b,bc->...c", 3, **some(bias_axes=["c"], activation=["tanh"]))(x)
    model = keras.Sequential([keras.Input(x.shape[2:]), L.Dense(2, "tanh"), L.Flatten(), L.Dense(3)])
    return L.TimeDistributed(pick([L.Dense(2, "tanh"), L.Flatten(), model]))(x)


def products(x):
    return L.Dot(axes=-1, **some(normalize=[True]))([x, L.Dense(x.shape[-1])(x)])


def block(x):
    blocks = [dense, dense, elementwise, normalization, branches, shared, inner_model, operation, reshaping]
    if rank(x) > 2:
        blocks += [convolution, convolution, resampling, over_time]
    if rank(x) == 3:
        blocks += [recurrence, recurrence, recurrence, attention, attention, products]
    if rank(x) > 3:
        blocks += [convolution, convolution, resampling]
    return pick(blocks)(x)


def model_input(name, arrays):
    """An Input, the first tensor made of it, and its data."""
    forms = ["table", "sequence", "image", "image", "grey", "counts", "volume"]
    form = pick(
        forms + (["sequence"] * 2 if KERAS_2 else ["padded", "tokens", "tokens"])
    )  # Its masks follow other rules.
    shapes = {
        "table": (4,),
        "counts": (3,),
        "tokens": (5,),
        "image": (5, 6, 2),
        "grey": (5, 5, 1),
        "volume": (3, 4, 3, 2),
    }
    shape = shapes.get(form, (5, 3))
    x = keras.Input(shape, name=name, dtype="int32" if form in ("tokens", "counts") else "float32")
    data = arrays.randn(ROWS, *shape)
    if form in ("tokens", "padded"):
        data = arrays.randint(1, 6, data.shape) if form == "tokens" else data
        for row in data:
            row[chance.randint(2, 5) :] = 0
        return x, (L.Embedding(6, 3, **some(mask_zero=[True])) if form == "tokens" else L.Masking())(x), data
    if form == "counts":
        return x, L.Rescaling(0.5)(x), data * 3
    return x, x, data[..., 0] if form == "grey" and chance.random() < 0.5 else data


def flattened(x):
    if rank(x) == 2:
        return x
    axes = rank(x) - 2
    return pick([L.Flatten, getattr(L, f"GlobalAveragePooling{axes}D"), getattr(L, f"GlobalMaxPooling{axes}D")])()(x)


def model_output(x, name, arrays):
    """An output, its labels, its loss and its metrics."""
    losses, metrics = keras.losses, keras.metrics
    task = pick(["values", "binary", "ids", "one_hot"])
    shape = (ROWS, *x.shape[1:-1])
    if task == "values":
        loss = pick(
            ["mse", "mae", "huber", "log_cosh", "msle", losses.MeanSquaredError(reduction="sum"), "squared_hinge"]
        )
        shown = ["mae", "cosine_similarity", metrics.RootMeanSquaredError(), metrics.MeanSquaredError(name="error")]
        return L.Dense(2, name=name)(x), arrays.randn(*shape, 2), loss, shown
    logits = chance.random() < 0.3
    if task == "binary":
        kind = pick([losses.BinaryCrossentropy, losses.BinaryFocalCrossentropy])
        loss = kind(from_logits=logits, **some(label_smoothing=[0.1]))
        y = L.Dense(1, None if logits else "sigmoid", name=name)(x)
        shown = ["accuracy", metrics.BinaryAccuracy(threshold=0.4)]
        if not logits:
            shown += [metrics.AUC(name="area"), metrics.Precision(name="precision")]
            loss = pick([loss, loss, "crossentropy" if not KERAS_2 else loss])
        return y, arrays.randint(0, 2, (*shape, 1)), loss, shown
    y, ids = L.Dense(3, None if logits else "softmax", name=name)(x), arrays.randint(0, 3, shape)
    if task == "ids":
        loss, labels = losses.SparseCategoricalCrossentropy(from_logits=logits), ids
        shown = ["accuracy", metrics.SparseTopKCategoricalAccuracy(2, name="top2")]
    else:
        kind = pick([losses.CategoricalCrossentropy, losses.CategoricalFocalCrossentropy])
        loss, labels = kind(from_logits=logits, **some(label_smoothing=[0.1])), np.eye(3)[ids]
        shown = ["accuracy", "categorical_accuracy", "mse"]
    return y, labels, loss if logits or KERAS_2 else pick([loss, loss, "crossentropy"]), shown


def optimizer():
    """Epsilon is large, so that a gradient of pure rounding error does not become a whole step."""
    kinds = keras.optimizers
    rate = pick([0.02, 0.02, kinds.schedules.ExponentialDecay(0.03, 2, 0.5)])
    common = pick([{}, {}, {"clipnorm": 0.5}, {"global_clipnorm": 0.5}, {"clipvalue": 0.1}, {"weight_decay": 0.1}])
    adaptive = [kinds.Adam, kinds.AdamW, kinds.RMSprop, kinds.Adagrad, kinds.Adamax, kinds.Nadam]
    if chance.random() < 0.1:
        return pick([kinds.Ftrl(rate), kinds.Adadelta(rate, epsilon=1e-3), kinds.Adafactor(0.02, epsilon_1=1e-6)])
    if chance.random() < 0.3:
        return kinds.SGD(rate, **some(momentum=[0.9]), **common)
    return pick(adaptive if KERAS_2 else [*adaptive, kinds.Lamb])(rate, epsilon=1e-3, **common)


def random_model(arrays):
    """A compiled model, with its inputs' and outputs' data by name."""
    inputs, tensors, x, y, outputs, loss, metrics = [], [], {}, {}, [], {}, {}
    for name in ["photo", "facts"][: pick([1, 1, 1, 2])]:
        first, tensor, x[name] = model_input(name, arrays)
        for _ in range(chance.randint(1, 3)):
            tensor = block(tensor)
        inputs.append(first)
        tensors.append(tensor)
    if len(tensors) > 1:
        tensors = [L.Concatenate()([flattened(tensor) for tensor in tensors])]
    for name in ["price", "kind"][: pick([1, 1, 1, 2])]:
        per_step = rank(tensors[0]) == 3 and chance.random() < 0.5
        output, y[name], loss[name], shown = model_output(
            tensors[0] if per_step else flattened(tensors[0]), name, arrays
        )
        outputs.append(output)
        metrics[name] = [pick(shown)]
    model = keras.Model(inputs if len(x) > 1 else inputs[0], outputs if len(y) > 1 else outputs[0])
    if len(y) == 1:
        model.compile(optimizer(), loss["price"], metrics=metrics["price"], run_eagerly=True)
    else:
        loss, weights = pick([(loss, {"price": 0.5, "kind": 2.0}), (list(loss.values()), [1.0, 0.3])])
        model.compile(optimizer(), loss, loss_weights=weights, metrics=metrics, run_eagerly=True)
    return model, *({name: data.astype("float32") for name, data in end.items()} for end in (x, y))


def batch(data, start, stop):
    arrays = [array[start:stop] for array in data.values()]
    return list(map(tf.constant, arrays)) if len(arrays) > 1 else tf.constant(arrays[0])


def train(model, x, y, rows):
    """One epoch, as fit() would run it but for the time that it takes to start. Returns the epoch's logs."""
    model.reset_metrics()
    for start in range(0, rows, BATCH):
        logs = model.train_step((batch(x, start, start + BATCH), batch(y, start, start + BATCH)))
    # Outside fit()'s graph, an output's own loss is averaged in another way.
    return {name: float(value) for name, value in logs.items() if not name.endswith("_loss")}


def run_in_keras(folder, seed):
    model, x, y = random_model(np.random.RandomState(seed))
    train(model, x, y, BATCH)  # So that the optimizer has a state.
    file = pick(["model.keras", "model.keras", "model.h5"])
    model.save(folder / file)
    for name, array in (x | y).items():
        np.save(folder / f"{name}.npy", array)
    predicted = tf.nest.flatten(model(batch(x, 0, ROWS), training=False))
    logs = train(model, x, y, ROWS)
    return {
        "file": file,
        "inputs": list(x),
        "y_pred": {name: value.numpy().tolist() for name, value in zip(y, predicted, strict=True)},
        "logs": logs,
        "layers": sorted({type(layer).__name__ for layer in model._flatten_layers()}),
    }


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for seed in range(int(sys.argv[2]), int(sys.argv[3])):
        folder = Path(sys.argv[1], str(seed))
        folder.mkdir(parents=True)
        chance.seed(seed)
        failures = []
        while not (folder / "keras.json").exists():
            keras.backend.clear_session(**({} if KERAS_2 else {"free_memory": False}))
            keras.utils.set_random_seed(seed)
            try:
                computed = run_in_keras(folder, seed)
            except Exception as error:  # Keras refuses some draws, such as a window that is larger than its input.
                failures.append(f"{type(error).__name__}: {error}"[:300])
                if len(failures) == 10:
                    raise
            else:
                (folder / "keras.json").write_text(json.dumps(computed | {"refused draws": failures}))


if __name__ == "__main__":
    main()
