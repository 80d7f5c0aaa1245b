"""Writes models.tar.xz: models saved by real Keras 3 and Keras 2 in mid-training, and how Keras carried on from each.

Usage: python make_models.py [PATTERN...], with tensorflow, keras and tf_keras installed. With patterns, only the files
whose names match them are made again.
"""

import fnmatch
import io
import json
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import tf_keras

ARCHIVE = Path(__file__).with_name("models.tar.xz")
BATCHES = [slice(0, 8), slice(8, 16), slice(16, 20)] * 2
random = np.random.RandomState(0)
DATA = {
    "table": random.randn(20, 4),
    "tokens": random.randint(0, 7, (20, 4)),
    "values": random.randn(20, 2),
    "classes": random.randint(0, 2, 20),
    "one_hot": np.eye(2)[random.randint(0, 2, 20)],
}
DATA = {name: array.astype("float32") for name, array in DATA.items()}
FILES = {}  # From a file's name to the function that saves it, and returns what Keras went on to compute, if anything.


def ready(model, optimizer="adam", loss="mse", x="table", y="values", **options):
    model.compile(optimizer=optimizer, loss=loss, run_eagerly=True, **options)
    return model, x, y


def sequential(k, *layers):
    return k.Sequential([k.Input((4,)), *layers])


def small(k):
    return sequential(k, k.layers.Dense(2, "tanh"), k.layers.Dense(2))


def my_loss(y_true, y_pred):
    return y_pred


def train(model, x, y, batches):
    losses = []
    for rows in batches:
        model.reset_metrics()
        losses.append(float(model.train_on_batch(DATA[x][rows], DATA[y][rows], return_dict=True)["loss"]))
    return losses


def add(name, formats, build, steps=4):
    """`build` returns what ready() does for a model that tapdbg takes, and a bare model for one that is only saved."""

    def make(k, path):
        k.backend.clear_session()
        k.utils.set_random_seed(1)
        built = build(k)
        if not isinstance(built, tuple):
            return built.save(path)
        model, x, y = built
        train(model, x, y, BATCHES[:steps])
        model.save(path)
        expected = {"x": x, "y": y, "loss": train(model, x, y, BATCHES)}
        expected["y_pred"] = model(DATA[x][:4], training=False).numpy().tolist()
        if name in SCHEDULES:
            schedule = getattr(k.optimizers.schedules, SCHEDULES[name][0])(*SCHEDULES[name][1:])
            expected["learning_rate"] = [float(f"{schedule(steps + step):.6g}") for step in range(150)]
        return expected

    for ending in formats.split():
        FILES[f"{name}-{ending}"] = lambda path, k=(keras if ending[0] == "3" else tf_keras): make(k, path)


def saved(formats="3.keras 3.h5 2.keras 2.h5", steps=4):
    return lambda build: add(build.__name__, formats, build, steps)


@saved()
def plain(k):
    layers = k.layers
    adapted = layers.Normalization()
    adapted.adapt(DATA["table"])
    model = sequential(
        k,
        adapted,
        layers.Rescaling(0.5, -0.25),
        layers.Dense(6, "swish", name="first", kernel_regularizer=k.regularizers.L1L2(0.01, 0.02)),
        layers.BatchNormalization(momentum=0.8, name="norm"),
        layers.Dropout(0.0),
        layers.Reshape((2, -1)),
        layers.LayerNormalization(axis=[1, 2], center=False),
        layers.Dense(2, use_bias=False, kernel_constraint=k.constraints.MaxNorm(0.7), kernel_initializer="he_normal"),
        layers.Flatten(),
        layers.Normalization(axis=None, mean=0.5, variance=4.0),
        layers.Dense(2, "softmax", name="last", activity_regularizer=k.regularizers.L2(0.1)),
    )
    return ready(model, k.optimizers.Adam(0.02), "sparse_categorical_crossentropy", y="classes", metrics=["accuracy"])


@saved()
def activations(k):
    layers = k.layers
    model = sequential(
        k,
        layers.Dense(4, layers.LeakyReLU(0.1)),
        layers.ELU(0.5),
        layers.Dense(4, "leaky_relu"),
        layers.PReLU(k.initializers.Constant(0.2)),
        layers.ReLU(max_value=0.6, negative_slope=0.2, threshold=0.1),
        layers.LeakyReLU(),
        layers.Activation("gelu"),
        layers.Reshape((2, 2)),
        layers.PReLU(shared_axes=[1]),
        layers.Softmax(axis=1),
        layers.Softmax(axis=[1, 2]),
        layers.Flatten(),
        layers.Rescaling([8.0, 2.0, -3.0, 4.0]),
        layers.Identity(),
        layers.Dense(2),
        layers.Softmax(),
    )
    loss = k.losses.CategoricalCrossentropy(label_smoothing=0.1)
    metrics = [k.metrics.CategoricalAccuracy(), "mae", k.metrics.AUC()]
    return ready(model, k.optimizers.SGD(0.5), loss, y="one_hot", metrics=metrics)


@saved()
def merges(k):
    layers = k.layers
    x = k.Input((4,))
    relu = layers.ReLU()
    a = relu(layers.Dense(2, name="loss")(x))
    b = relu(layers.Dense(2, name="2nd-branch")(x))
    c = layers.Dense(2, "tanh", name="layer1")(x)
    across_ranks = layers.Flatten()(layers.Add()([layers.Reshape((2, 2))(x), c]))
    parts = [layers.Add()([a, b, c]), layers.Subtract()([a, c]), layers.Multiply()([b, c]), layers.Average()([a, b, c])]
    y = layers.Dense(2)(layers.Concatenate()([*parts, across_ranks, x]))
    delta = 1.0 if k is keras else 0.5  # Keras 3 does not save it.
    return ready(k.Model(x, y), k.optimizers.RMSprop(0.01), [k.losses.Huber(delta, reduction="sum")])


@saved()
def nested(k):
    layers = k.layers
    frozen = sequential(k, layers.Dense(3, name="hidden"), layers.BatchNormalization(), layers.Dense(3, "tanh"))
    frozen.trainable = False
    a, b = k.Input((3,)), k.Input((4,))
    inner = k.Sequential([layers.Dense(3, trainable=False), layers.BatchNormalization(), layers.Dense(3)], name="inner")
    joined = layers.Add()([inner(a), layers.Dense(3, name="hidden")(b)])
    pair = k.Model([a, b], [joined, layers.Dense(3)(joined)], name="pair")
    head = k.Input((3,))
    head = k.Model(head, layers.Dense(2)(head))
    x = k.Input((4,))
    y = head(layers.Multiply()(pair([frozen(x, training=False), x])))
    return ready(k.Model(x, y), k.optimizers.Adam(0.02), k.losses.mean_absolute_error)


@saved()
def shared(k):
    x = k.Input((4,))
    twice = k.layers.Dense(4, "tanh", kernel_regularizer="l2")
    tower = sequential(k, k.layers.Dense(4, "relu"), k.layers.Dense(2))
    return ready(k.Model(x, k.layers.Subtract()([tower(twice(twice(x))), tower(x)])), k.optimizers.Adam(0.02))


@saved("3.keras 3.h5 2.h5")
def embedding(k):
    layers = [k.layers.Embedding(7, 2, mask_zero=True), k.layers.Flatten(), k.layers.Dense(1, "sigmoid")]
    model = k.Sequential([k.Input((4,), dtype="int32"), *layers])
    return ready(model, k.optimizers.SGD(0.5), "binary_crossentropy", "tokens", "classes", metrics=["acc"])


@saved("3.keras")
def operators(k):
    x = k.Input((4,))
    a, b = k.layers.Dense(2)(x), k.layers.Dense(2, "sigmoid")(x)
    return ready(k.Model(x, (1 - a) * b + a / (b + 2.0)), k.optimizers.SGD(0.1))


@saved("3.keras 3.h5 2.h5")
def constants(k):
    """The Input drops the fractions of the data."""
    x = k.Input((4,), dtype="int32")
    z = k.layers.Rescaling(1.5)(x)
    z = (z - np.array([1, 2, 3, 4], "float32")) / np.array([2, 2, 4, 0.5], "float32") / 2.0
    z = k.layers.ReLU(float("inf"), 0.5)(z[:, ::-1])
    return ready(k.Model(x, k.layers.Dense(2)(z)), k.optimizers.SGD(0.01), metrics=["cosine_similarity"])


@saved("3.keras")
def lost_logits(k):
    """After Flatten, Keras clips the probabilities."""
    saturated = k.layers.Dense(1, "sigmoid", bias_initializer=k.initializers.Constant(-40))
    return ready(sequential(k, saturated, k.layers.Flatten()), "sgd", "crossentropy", y="classes")


@saved("3.keras")
def squeezed_logits(k):
    """So it does when it drops the output's last axis to match the labels."""
    saturated = k.layers.Dense(1, "sigmoid", bias_initializer=k.initializers.Constant(-40))
    return ready(sequential(k, k.layers.Reshape((2, 2)), saturated), "sgd", "binary_crossentropy", y="one_hot")


@saved("3.keras")
def subclass(k):
    class Mine(k.Model):
        pass

    x, z, a = k.Input((4,)), k.Input((4,), name="z"), k.Input((4, 1), name="a")
    inner = k.Model([z, a], k.layers.Dense(2, "softmax")(z - k.layers.Flatten()(a * a)))
    y = inner({"a": k.layers.LayerNormalization(axis=[-1])(x), "z": x})
    return ready(Mine(x, y), "adam", "crossentropy", y="classes")


@saved()
def images(k):
    layers = k.layers
    model = sequential(
        k,
        layers.Reshape((2, 2, 1)),
        layers.Conv2DTranspose(2, 3, 2, "same", activation="tanh"),
        layers.ZeroPadding2D(((0, 1), (1, 1))),
        layers.DepthwiseConv2D(2, depth_multiplier=2, depthwise_regularizer="l2"),
        layers.SeparableConv2D(2, (1, 2), use_bias=False),
        layers.MaxPooling2D(),
        layers.LayerNormalization(axis=[1, -1]),
        layers.Conv2D(2, 1),
        layers.GlobalAveragePooling2D(),
    )
    return ready(model, k.optimizers.Adam(0.02, epsilon=1e-3))


@saved()
def sequences(k):
    layers = k.layers
    x = k.Input((4,), dtype="int32")
    words = layers.Embedding(7, 2, mask_zero=True)(x)
    both, *states = layers.Bidirectional(layers.GRU(2, return_sequences=True, return_state=True))(words)
    z = layers.LSTM(2, return_sequences=True)(both, initial_state=states)
    z = layers.Add()([z, layers.MultiHeadAttention(2, 2)(z, z, use_causal_mask=True)])
    z = layers.Attention(use_scale=True)([z, layers.TimeDistributed(layers.Dense(2))(words)])
    # Keras 2's Adam treats a repeated token otherwise.
    optimizer = k.optimizers.Adam(0.02, epsilon=1e-3) if k is keras else k.optimizers.SGD(0.1, 0.5)
    return ready(k.Model(x, layers.SimpleRNN(2)(z)), optimizer, x="tokens")


@saved("3.keras")
def tied(k):
    x = k.Input((4,))
    both = k.layers.Dense(4, "tanh", name="both")
    return ready(k.Model(x, sequential(k, both, k.layers.Dense(2))(sequential(k, k.layers.Dense(4), both)(x))))


@saved("3.keras 2.h5")
def inference_call(k):
    """Keras 2 honours `training=False` in a call during fit(). Keras 3 overrides it."""
    x = k.Input((4,))
    layer = k.layers.BatchNormalization() if k is keras else k.layers.Dropout(0.5)
    return ready(k.Model(x, k.layers.Dense(2)(layer(x, training=False))), k.optimizers.SGD(0.1))


@saved("3.keras 3.h5 2.h5", steps=0)
def untrained(k):
    return ready(small(k), "adagrad")


OPTIMIZERS = {
    "sgd": ("SGD", {"momentum": 0.9, "nesterov": True, "clipvalue": 0.1}),
    "adam": ("Adam", {"amsgrad": True, "beta_2": 0.6, "clipnorm": 0.3}),
    "adamw": ("AdamW", {"weight_decay": 0.3, "global_clipnorm": 0.3}),
    "rmsprop": ("RMSprop", {"momentum": 0.5, "centered": True}),
    "adagrad": ("Adagrad", {"initial_accumulator_value": 0.3}),
    "adadelta": ("Adadelta", {"epsilon": 0.01}),
    "adamax": ("Adamax", {}),
    "nadam": ("Nadam", {}),
}
for name, (kind, options) in OPTIMIZERS.items():
    add(name, "3.keras 3.h5 2.h5", lambda k, c=kind, o=options: ready(small(k), getattr(k.optimizers, c)(0.05, **o)))
    if name not in ("adamw", "nadam"):
        add(
            f"old_{name}",
            "2.h5",
            lambda k, c=kind, o=options: ready(small(k), getattr(k.optimizers.legacy, c)(0.05, decay=0.2, **o)),
        )

SCHEDULES = {
    "exponential": ("ExponentialDecay", 0.2, 3, 0.5),
    "staircase": ("ExponentialDecay", 0.2, 3, 0.5, True),
    "piecewise": ("PiecewiseConstantDecay", [2, 5, 7], [0.3, 0.2, 0.05, 0.1]),
    "polynomial": ("PolynomialDecay", 0.2, 7, 0.02, 2.0),
    "cycle": ("PolynomialDecay", 0.2, 3, 0.02, 0.5, True),
    "inverse_time": ("InverseTimeDecay", 0.2, 2, 0.5),
    "inverse_staircase": ("InverseTimeDecay", 0.2, 2, 0.5, True),
    "cosine": ("CosineDecay", 0.2, 7, 0.1),
    "warmup": ("CosineDecay", 0.01, 2, 0.1, "warmup", 0.2, 6),
    "restarts": ("CosineDecayRestarts", 0.2, 2, 2.0, 0.8, 0.1),
    "triple_restarts": ("CosineDecayRestarts", 0.2, 1, 3.0),
    "even_restarts": ("CosineDecayRestarts", 0.2, 3, 1.0, 0.8),
}


def scheduled(kind, *arguments):
    return lambda k: ready(small(k), k.optimizers.SGD(getattr(k.optimizers.schedules, kind)(*arguments)))


for name, schedule in SCHEDULES.items():
    add(name, "3.keras 3.h5 2.h5" if name == "exponential" else "3.keras", scheduled(*schedule))
add("fresh_cycle", "3.keras", scheduled(*SCHEDULES["cycle"]), steps=0)


@saved("3.keras 2.h5")
def uncompiled(k):
    return sequential(k, k.layers.Dense(3, name="hidden"), k.layers.Dropout(0.25, seed=3), k.layers.Dense(2))


@saved("3.keras 3.h5 2.h5")
def own_loss(k):
    model = small(k)
    model.compile(k.optimizers.Adam(0.25), my_loss)
    return model


@saved("3.keras 3.h5 2.h5")
def unsupported(k):
    class Halving(k.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.5

        def get_config(self):
            return {}

    def my_activation(x):
        return x

    layers = k.layers
    model = sequential(
        k,
        layers.Lambda(lambda x: x * 2, name="doubled"),
        layers.Reshape((4, 1, 1)),
        k.Sequential([layers.RandomCrop(2, 1, name="crop"), layers.GlobalMaxPooling2D()]),
        layers.Dense(2, my_activation, name="odd_activation"),
        layers.Dense(2, name="odd_regularizer", kernel_regularizer=k.regularizers.OrthogonalRegularizer()),
        layers.Dense(2, name="half_precision", dtype="float16"),
        layers.Dense(2, name="fine"),
    )
    model.compile(k.optimizers.Adam(Halving(), use_ema=True), my_loss)
    return model


@saved("3.keras")
def impostors(k):
    """The user's own class, under the name of one of Keras's."""

    class Dense(k.layers.Dense):
        pass

    model = sequential(k, Dense(2, name="own_class"))
    model.compile(k.optimizers.LossScaleOptimizer(k.optimizers.SGD()), "mse")
    return model


@saved("3.keras")
def two_ends(k):
    a, b = k.Input((1,), name="the size"), k.Input((), name="age")
    both = k.layers.Concatenate()([a, k.layers.Reshape((1,))(b)])
    model = k.Model([a, b], {"price": k.layers.Dense(1)(both), "kind": k.layers.Dense(2, "softmax")(both)})
    model.compile("sgd", {"price": "mse", "kind": "crossentropy"}, loss_weights={"price": 0.5, "kind": 1.0})
    return model


@saved("3.h5 2.h5")
def shared_across_models(k):
    x = k.Input((4,))
    tied = k.layers.BatchNormalization(name="tied")
    model = k.Model(x, sequential(k, tied)(sequential(k, k.layers.Dense(4), tied)(x)))
    model(DATA["table"], training=True)
    return model


def tampered(change):
    """A legacy file whose first kernel `change` puts back in another form. The files that it points to are absent."""

    def make(path):
        sequential(keras, keras.layers.Dense(2, name="only")).save(path)
        with h5py.File(path, "r+") as file:
            group = file["model_weights/only"]
            name = group.attrs["weight_names"][0]
            del group[name]
            change(group, name)

    return make


def virtual(group, name):
    layout = h5py.VirtualLayout((4, 2), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "kernel", (4, 2))
    group.create_virtual_dataset(name, layout)


for name, change in {
    "external_link": lambda group, name: group.__setitem__(name, h5py.ExternalLink("other.h5", "kernel")),
    "external_storage": lambda group, name: group.create_dataset(name, (4, 2), "f4", external="other.bin"),
    "virtual": virtual,
    "oversized": lambda group, name: group.create_dataset(name, (1 << 30, 2), "f4", chunks=(64, 2)),
    "compressed": lambda group, name: group.create_dataset(name, data=np.ones((4, 2), ">f4"), compression="gzip"),
}.items():
    FILES[f"{name}.h5"] = tampered(change)


def respelled(rename):
    """A .keras file whose layers' groups are named as another version or system names them."""

    def make(path):
        expected = FILES["plain-2.keras"](path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with h5py.File(weights := io.BytesIO(parts["model.weights.h5"]), "r+") as file:
            for name in list(file["layers"]):
                file.move(f"layers/{name}", rename(name))
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (parts | {"model.weights.h5": weights.getvalue()}).items():
                archive.writestr(name, content)
        return expected

    return make


FILES["from_2_14.keras"] = respelled(lambda name: f"_layer_checkpoint_dependencies/{name}")
FILES["from_windows.keras"] = respelled(lambda name: f"layers\\{name}")
FILES["only.weights.h5"] = lambda path: small(keras).save_weights(path)


def main():
    patterns = sys.argv[1:] or ["*"]
    with tarfile.open(ARCHIVE) as archive:
        kept = [member for member in archive if member.name.removesuffix(".json") in FILES]
        content = {member.name: archive.extractfile(member).read() for member in kept}
    for name, array in DATA.items():
        np.save(buffer := io.BytesIO(), array)
        content[f"{name}.npy"] = buffer.getvalue()
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for pattern in patterns for name in fnmatch.filter(FILES, pattern)):
            path = Path(folder, name)
            if expected := FILES[name](str(path)):
                content[f"{name}.json"] = json.dumps(expected).encode()
            content[name] = path.read_bytes()
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for name, data in sorted(content.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main()
