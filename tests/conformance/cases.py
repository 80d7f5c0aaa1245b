"""What is compared with Keras: short training runs and expressions, with their inputs. It needs only NumPy.

A case is written as tapdbg takes it. generate.py gives the same words to Keras, which uses the same names.
"""

import zlib

import numpy as np

TRAINING_ROWS, VALIDATION_ROWS, BATCH_SIZE, EPOCHS = 10, 5, 4, 2  # Both phases end on a short batch.
RUNS = {}


def random_for(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def array(kind, *shape):
    """The training rows and then the validation rows."""
    random, shape = random_for(f"{kind}{shape}"), (TRAINING_ROWS + VALIDATION_ROWS, *shape)
    makers = {
        "inputs": lambda: random.randn(*shape),
        "large": lambda: random.randn(*shape) * 40,
        "values": lambda: random.randn(*shape),
        "tokens": lambda: random.randint(0, 5, shape),
        "ids": lambda: random.randint(0, 3, shape),
        "padded_ids": lambda: np.sort(random.randint(0, 3, shape))[..., ::-1],
        "bits": lambda: random.randint(0, 2, shape),
        "signs": lambda: random.randint(0, 2, shape) * 2 - 1,
        "counts": lambda: random.poisson(2, shape),
        "fractions": lambda: random.rand(*shape),
        "one_hot": lambda: np.eye(shape[-1])[random.randint(0, shape[-1], shape[:-1])],
        "distributions": lambda: random.dirichlet(np.ones(shape[-1]), shape[:-1]),
    }
    return makers[kind]().astype("float32")


def starting_weight(name, shape):
    random = random_for(name)
    values = random.uniform(0.5, 1.5, shape) if name.endswith(("variance", "gamma")) else random.normal(0, 0.6, shape)
    return np.asarray(values, "float32")


def of(kind, **options):
    return {"type": kind, **options}


def dense(units, activation="linear", **options):
    return of("dense", units=units, activation=activation, **options)


def label(*things):
    """A name for a case, from its options."""
    words = []
    for thing in things:
        if isinstance(thing, dict):
            words += [label(value) if key == "type" else f"{key}={label(value)}" for key, value in thing.items()]
        else:
            words.append(str(thing).replace(" ", ""))
    return ",".join(words)


def run(name, model, loss="mse", optimizer=None, x=("inputs", 3), y=("values", 2), adapt=False, **keys):
    assert name not in RUNS, name
    optimizer = optimizer or of("sgd", learning_rate=0.1)
    RUNS[name] = {
        "x": x,
        "y": y,
        "adapt": adapt,
        "config": {"model": model, "loss": loss, "optimizer": optimizer, **keys},
    }


SLOW = of("sgd", learning_rate=0.001)  # For slopes so steep that a run would diverge, or magnify its rounding errors.

# Activations.
ACTIVATIONS = "linear relu leaky_relu elu selu gelu silu sigmoid tanh softplus softsign exponential softmax log_softmax"
ACTIVATIONS += " relu6 celu hard_silu mish hard_sigmoid log_sigmoid sparse_sigmoid hard_tanh sparse_plus squareplus"
ACTIVATIONS += " tanh_shrink hard_shrink soft_shrink"
ACTIVATIONS = ACTIVATIONS.split()
ACTIVATION_OPTIONS = [
    of("leaky_relu", negative_slope=0.3),
    of("relu", max_value=0.5),
    of("relu", max_value=6),
    of("relu", negative_slope=0.1),
    of("relu", threshold=0.5),
    of("relu", threshold=-0.5),
    of("relu", max_value=1, negative_slope=0.1, threshold=0.5),
    of("elu", alpha=0.5),
    of("gelu", approximate=True),
    of("softmax", axis=0),
    of("log_softmax", axis=0),
    of("celu", alpha=0.5),
    of("squareplus", b=1),
    of("hard_shrink", threshold=1),
    of("soft_shrink", threshold=1),
    of("threshold", threshold=0.5, default_value=-1),
]
for activation in ACTIVATIONS + ACTIVATION_OPTIONS:
    run(
        label("activation", activation), [dense(2, activation)], optimizer=SLOW if activation == "exponential" else None
    )

# Layers, each between two dense ones.
L1_L2, MAX_NORM = {"l1": 0.02, "l2": 0.05}, of("max_norm", max_value=0.8)
for layer in [
    dense(2, use_bias=False),
    dense(2, trainable=False),
    dense(2, kernel_regularizer={"l1": 0.05}),
    dense(2, kernel_regularizer="l2", bias_regularizer="l1"),
    dense(2, kernel_regularizer=L1_L2, trainable=False),
    dense(2, "tanh", activity_regularizer=L1_L2),
    dense(2, activity_regularizer=L1_L2, trainable=False),
    dense(2, kernel_constraint=MAX_NORM, bias_constraint="non_neg"),
    dense(2, kernel_constraint="unit_norm", bias_constraint="max_norm"),
    dense(2, kernel_constraint=of("unit_norm", axis=1)),
    dense(2, kernel_constraint=of("max_norm", max_value=0.8, axis=[0, 1])),
    dense(2, kernel_constraint=of("min_max_norm", min_value=0.7, max_value=0.8, rate=0.5)),
    dense(2, kernel_constraint=MAX_NORM, trainable=False),
    of("activation", activation="gelu"),
    of("activation", activation="tanh", activity_regularizer=L1_L2),
    of("dropout", rate=0),
    of("prelu"),
    of("prelu", alpha_regularizer=L1_L2, alpha_constraint="non_neg"),
    of("batch_normalization"),
    of("batch_normalization", momentum=0.6, epsilon=0.1),
    of("batch_normalization", center=False),
    of("batch_normalization", scale=False),
    of("batch_normalization", center=False, scale=False),
    of("batch_normalization", trainable=False),
    of("batch_normalization", gamma_regularizer=L1_L2, beta_regularizer="l2"),
    of("batch_normalization", gamma_constraint=MAX_NORM, beta_constraint="non_neg"),
    of("layer_normalization"),
    of("layer_normalization", epsilon=0.1, center=False),
    of("layer_normalization", scale=False),
    of("layer_normalization", rms_scaling=True),
    of("layer_normalization", rms_scaling=True, scale=False),
    of("layer_normalization", trainable=False),
    of("layer_normalization", gamma_regularizer=L1_L2, beta_constraint="non_neg"),
    of("normalization"),
    of("normalization", invert=True),
    of("normalization", axis=None),
    of("normalization", mean=0.5, variance=4),
    of("normalization", mean=[1, 0, -1], variance=[1, 4, 0.25]),
    of("lambda", expr="input * sigmoid(layer1) + x"),
]:
    run(label("layer", layer), [dense(3, "tanh"), layer, dense(2)])

for layer in [
    dense(3, "softmax"),
    dense(3, of("softmax", axis=1)),
    dense(3, of("softmax", axis=[1, 2])),
    dense(3, activity_regularizer=L1_L2),
    of("prelu"),
    of("prelu", shared_axes=[1]),
    of("prelu", shared_axes=[1, 2]),
    of("batch_normalization", momentum=0.6),
    of("batch_normalization", momentum=0.6, axis=1),
    of("batch_normalization", axis=1, trainable=False),
    of("layer_normalization"),
    of("layer_normalization", axis=1),
    of("layer_normalization", axis=[1, 2]),
    of("layer_normalization", axis=[-1, -2], rms_scaling=True),
    of("normalization"),
    of("normalization", axis=1),
    of("normalization", axis=[1, 2]),
    of("normalization", axis=1, mean=[1, -1], variance=[4, 0.25]),
    of("normalization", axis=[1, 2], mean=[1, 0, -1], variance=[1, 4, 0.25]),
    of("reshape", target_shape=[-1, 2]),
]:
    run(label("rank3", layer), [dense(3, "tanh"), layer, of("flatten"), dense(2)], x=("inputs", 2, 2))

for axis in (-1, 1, None, [1, 2]):
    model = [of("normalization", axis=axis), of("flatten"), dense(2)]
    run(label("adapted", axis), model, x=("large", 2, 2), adapt=True)
run(
    "branches",
    [dense(2, name="a"), dense(2, "tanh", input="x"), of("lambda", expr="concatenate([a, input], axis=-1)"), dense(2)],
)
run("scalar_rows", [of("flatten"), dense(2)], x=("inputs",))
run("one_row_batch_normalization", [dense(2), of("batch_normalization", momentum=0.5)], batch_size=3)

# Losses, after each kind of output.
BCE, CCE, SCCE = "binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"
FOCAL, CATEGORICAL_FOCAL = "binary_focal_crossentropy", "categorical_focal_crossentropy"
LOSSES = [
    ("mean_squared_error", ["linear"], ("values", 3)),
    (of("mean_squared_error", reduction="sum"), ["tanh"], ("values", 3)),
    (of("mean_squared_error", reduction="mean"), ["tanh"], ("values", 3)),
    ("mean_absolute_error", ["linear"], ("values", 3)),
    ("huber", ["linear"], ("values", 3)),
    (of("huber", delta=0.3), ["linear"], ("values", 3)),
    ("log_cosh", ["linear"], ("values", 3)),
    ("log_cosh", ["tanh"], ("large", 3)),
    ("hinge", ["linear"], ("bits", 3)),
    ("hinge", ["tanh"], ("signs", 3)),
    ("hinge", ["softsign"], ("fractions", 3)),
    ("kl_divergence", ["softmax", "linear"], ("distributions", 3)),
    ("kl_divergence", ["sigmoid"], ("one_hot", 3)),
    ("poisson", ["exponential", "softplus"], ("counts", 3)),
    ("cosine_similarity", ["linear", "relu"], ("values", 3)),
    (of("cosine_similarity", axis=0), ["linear"], ("bits", 3)),
    (BCE, ["sigmoid", "softmax", "softsign", "relu"], ("bits", 3)),
    (of(BCE, from_logits=True), ["linear", "sigmoid", "softmax"], ("bits", 3)),
    (of(BCE, label_smoothing=0.2), ["sigmoid", "softsign"], ("bits", 3)),
    (of(BCE, axis=0, reduction="sum"), ["sigmoid"], ("fractions", 3)),
    (CCE, ["softmax", "sigmoid", "softplus", "exponential", "softsign"], ("one_hot", 3)),
    (of(CCE, from_logits=True), ["linear", "softmax", "log_softmax"], ("one_hot", 3)),
    (of(CCE, from_logits=True), ["tanh"], ("distributions", 3)),
    (of(CCE, label_smoothing=0.2), ["softmax", "softplus"], ("one_hot", 3)),
    (of(CCE, label_smoothing=0.2, from_logits=True, reduction="sum"), ["linear"], ("one_hot", 3)),
    (SCCE, ["softmax", "sigmoid", "softplus", "softsign", of("softmax", axis=0)], ("ids",)),
    (of(SCCE, from_logits=True), ["linear", "softmax"], ("ids",)),
    (of(SCCE, from_logits=True), ["tanh"], ("ids", 1)),
    (of(SCCE, ignore_class=1), ["softmax", "softplus"], ("ids",)),
    (of(SCCE, ignore_class=1, from_logits=True, reduction="sum"), ["linear"], ("ids",)),
    ("mean_absolute_percentage_error", ["softsign"], ("large", 3)),
    ("mean_squared_logarithmic_error", ["linear", "softplus"], ("counts", 3)),
    ("squared_hinge", ["linear"], ("bits", 3)),
    ("categorical_hinge", ["linear"], ("one_hot", 3)),
    ("binary_focal_crossentropy", ["sigmoid", "softsign"], ("bits", 3)),
    (of(FOCAL, from_logits=True, apply_class_balancing=True, gamma=1.5, label_smoothing=0.1), ["linear"], ("bits", 3)),
    ("categorical_focal_crossentropy", ["softmax", "softplus"], ("one_hot", 3)),
    (of(CATEGORICAL_FOCAL, alpha=[0.2, 1, 0.5], from_logits=True, label_smoothing=0.1), ["linear"], ("one_hot", 3)),
    (of("categorical_generalized_cross_entropy", q=0.7), ["softmax"], ("ids",)),
    ("dice", ["sigmoid"], ("bits", 3)),
    (of("dice", axis=[1]), ["softmax"], ("one_hot", 3)),
    (of("tversky", alpha=0.3, beta=0.7), ["sigmoid"], ("bits", 3)),
    (of("circle", gamma=2), ["softmax"], ("ids",)),
    (of("circle", gamma=2, margin=0.2, remove_diagonal=False), ["softsign"], ("ids",)),
    ("mean(abs(y_true - y_pred) ** 1.5, axis=-1)", ["linear"], ("values", 3)),
    ("maximum(0.9 * (y_true - y_pred), 0.1 * (y_pred - y_true))", ["linear"], ("values", 3)),
    ("categorical_crossentropy(y_true, y_pred) + 0.1 * huber(y_true, y_pred)", ["softmax"], ("one_hot", 3)),
]
for loss, outputs, y in LOSSES:
    for output in outputs:
        run(label("loss", loss, output, y[0]), [dense(3, output)], loss, y=y)

run("loss,probabilities_past_one", [dense(3, "softplus")], BCE, SLOW, y=("fractions", 3))
run("loss,ctc,padded", [dense(3)], "ctc", x=("inputs", 5, 2), y=("padded_ids", 2))
# Multi-hot labels: TensorFlow's gradient takes it that each row of labels sums to 1.
run("loss,labels_not_normalized", [dense(3, "softmax")], CCE, y=("bits", 3))
for loss, output, y in [(BCE, "sigmoid", ("bits", 3)), (CCE, "softmax", ("one_hot", 3)), (SCCE, "softmax", ("ids",))]:
    saturating = ("large", 3)
    run(label("saturated", loss), [dense(3, output)], loss, SLOW, saturating, y)
    run(label("saturated_layer", loss), [dense(3), of("activation", activation=output)], loss, SLOW, saturating, y)
    run(label("saturated_lambda", loss), [dense(3), of("lambda", expr=f"{output}(input)")], loss, SLOW, saturating, y)
    run(label("clipped", loss), [dense(3, output), of("reshape", target_shape=[3])], loss, y=y)

for loss, output, y in [
    ("mean_squared_error", "linear", ("values", 2, 3)),
    (of("mean_absolute_error", reduction="sum"), "linear", ("values", 2, 3)),
    (of("cosine_similarity", axis=1), "linear", ("values", 2, 3)),
    (BCE, "sigmoid", ("bits", 2, 3)),
    (CCE, "softmax", ("one_hot", 2, 3)),
    (of(CCE, axis=1, label_smoothing=0.1), "softplus", ("fractions", 2, 3)),
    (SCCE, "softmax", ("ids", 2)),
    (of(SCCE, ignore_class=0), "softmax", ("ids", 2, 1)),
]:
    run(label("rank3_loss", loss), [dense(3, output)], loss, x=("inputs", 2, 2), y=y, metrics=["accuracy"])

# Labels with one axis fewer than a one-unit output.
for loss, output, kind in [
    ("mean_squared_error", "linear", "values"),
    ("huber", "linear", "values"),
    ("hinge", "linear", "bits"),
    ("poisson", "softplus", "counts"),
    (BCE, "sigmoid", "bits"),
]:
    run(label("flat_labels", loss), [dense(1, output)], loss, y=(kind,), metrics=["accuracy", "mae"])
    run(label("flat_labels_rank3", loss), [dense(1, output)], loss, x=("inputs", 2, 2), y=(kind, 2), metrics=["mae"])

CLASS_WEIGHT = {"0": 0.5, "1": 3}  # Class 2 is left at 1.
for loss, last, y in [
    (SCCE, dense(3, "softmax"), ("ids",)),
    (of(SCCE, reduction="sum"), dense(3, "softmax"), ("ids", 1)),
    (of(SCCE, ignore_class=2), dense(3, "softmax"), ("ids",)),
    (of(CCE, label_smoothing=0.1), dense(3, "softmax", kernel_regularizer=L1_L2), ("one_hot", 3)),
    (BCE, dense(1, "sigmoid"), ("bits",)),
    (of(BCE, from_logits=True), dense(1), ("bits", 1)),
    (BCE, dense(3, "sigmoid"), ("bits", 3)),
    (BCE, dense(1, "sigmoid"), ("fractions", 1)),
    ("mean_squared_error", dense(3), ("one_hot", 3)),
    ("mean(square(y_true - y_pred), axis=-1)", dense(1), ("bits", 1)),
]:
    run(label("class_weight", loss, y), [last], loss, y=y, class_weight=CLASS_WEIGHT, metrics=["accuracy"])

# Metrics.
for loss, last, y, metrics in [
    (BCE, dense(1, "sigmoid"), ("bits", 1), ["accuracy", "binary_accuracy", BCE, "mse", "hinge", "poisson"]),
    (BCE, dense(3, "sigmoid"), ("bits", 3), ["accuracy", "binary_accuracy", "categorical_accuracy"]),
    (CCE, dense(3, "softmax"), ("one_hot", 3), ["acc", "categorical_accuracy", CCE, "kl_divergence"]),
    (SCCE, dense(3, "softmax"), ("ids",), ["accuracy", "sparse_categorical_accuracy", SCCE]),
    (of(SCCE, from_logits=True), dense(3), ("ids", 1), ["accuracy", SCCE]),
    ("mse", dense(3), ("values", 3), ["accuracy", "mae", "mean_absolute_error", "huber", "log_cosh"]),
]:
    run(label("metrics", loss, y), [last], loss, y=y, metrics=metrics)

# Optimizers.
TWO_LAYERS = [dense(2, "tanh"), dense(2)]
OPTIMIZERS = {
    "sgd": [{"momentum": 0.9}, {"momentum": 0.9, "nesterov": True}, {"nesterov": True}],
    "adam": [{"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1}, {"beta_2": 0.6, "amsgrad": True}],
    "adamw": [{"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1, "amsgrad": True}],
    "rmsprop": [
        {"rho": 0.5, "epsilon": 0.1},
        {"momentum": 0.5},
        {"centered": True},
        {"momentum": 0.5, "centered": True},
    ],
    "adagrad": [{"initial_accumulator_value": 0, "epsilon": 0.1}],
    "adadelta": [{"rho": 0.5, "epsilon": 0.1}],
    "adamax": [{"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1}],
    "nadam": [{"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1}],
    "lion": [{"beta_1": 0.5, "beta_2": 0.6}],
    "lamb": [{"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1}],
    "adafactor": [
        {"beta_2_decay": -0.5, "epsilon_1": 0.1, "epsilon_2": 1, "clip_threshold": 0.5, "learning_rate": 0.6}
    ],
    "ftrl": [
        {"l1_regularization_strength": 0.3, "l2_regularization_strength": 0.5, "beta": 0.2},
        {"learning_rate_power": -0.3, "initial_accumulator_value": 1, "l2_shrinkage_regularization_strength": 0.2},
    ],
    "muon": [
        {"momentum": 0.5, "nesterov": False, "ns_steps": 2, "rms_rate": None, "adam_lr_ratio": 0.5, "adam_beta_1": 0.5}
    ],
}
FOR_ALL = [{"clipnorm": 0.3}, {"clipvalue": 0.1}, {"global_clipnorm": 0.5}, {"weight_decay": 0.5}]
FOR_ALL.append({"learning_rate": "0.2 * 0.7 ** step", "weight_decay": 0.5, "global_clipnorm": 1})
for kind, own in OPTIMIZERS.items():
    run(label("optimizer", kind), TWO_LAYERS, optimizer=kind)
    for options in own + FOR_ALL:
        rate = 20.0 if kind == "adadelta" and "rho" not in options else 0.1
        run(label("optimizer", kind, options), TWO_LAYERS, optimizer=of(kind, **({"learning_rate": rate} | options)))
    # Tokens repeat within a batch, and some are absent from it.
    model = [of("embedding", input_dim=5, output_dim=2), of("flatten"), dense(2)]
    run(label("embedding", kind), model, optimizer=of(kind, learning_rate=0.1), x=("tokens", 2))
for options in FOR_ALL[:4]:
    optimizer = of("sgd", learning_rate=0.1, momentum=0.5, **options)
    run(label("embedding", options), model, optimizer=optimizer, x=("tokens", 2))
    run(label("embedding,adam", options), model, optimizer=of("adam", learning_rate=0.1, **options), x=("tokens", 2))
    mixed = [
        dense(2, trainable=False),
        dense(2, kernel_regularizer=L1_L2, kernel_constraint=MAX_NORM),
        of("batch_normalization"),
    ]
    run(label("frozen_and_regularized", options), mixed, optimizer=optimizer)
for options in [
    {"embeddings_regularizer": L1_L2},
    {"embeddings_constraint": of("unit_norm", axis=1)},
    {"trainable": False},
]:
    model = [of("embedding", input_dim=5, output_dim=2, **options), of("flatten"), dense(2)]
    run(label("embedding,adam", options), model, optimizer=of("adam", learning_rate=0.1), x=("tokens", 2))

# Expressions. Each is compared with its gradient for every real variable that it names, and with the second derivative
# too unless it names one of those that sit on kinks and ties.
_random = random_for("variables")
VARIABLES = {
    "a": _random.randn(2, 3),
    "b": _random.randn(2, 3),
    "v": _random.randn(3),
    "c": _random.randn(2, 3, 2),
    "p": _random.uniform(0.1, 0.9, (2, 3)),
    "kinks": [[0, 1, 1, -1, 0.5, 6], [-0.5, 0, 2, 2, -1, -1]],
    "ties": [[0, 1, 2, -1, 1, 6], [1, 0, 2, -2, -1, 0]],
    "far": [-100, -30, -10, 1e-6, 10, 30, 80],
    "edges": [[0, 1, 0], [0, 0, 0], [1, 0, 0]],
}
VARIABLES = {name: np.asarray(value, "float32") for name, value in VARIABLES.items()}
ROUGH = {"kinks", "ties", "far", "edges"}


def call(options, *arguments):
    keywords = [f"{key}={value}" for key, value in options.items() if key != "type"]
    return f"{options['type']}({', '.join([*arguments, *keywords])})"


HOT, BITS, IDS = "[[0., 1, 0], [1, 0, 0]]", "[[0., 1, 1], [1, 0, 0]]", "[2, 0]"
EXPRESSIONS = [
    *(f"a {sign} {other}" for sign in "+-*/" for other in ("b", "v", "2")),
    *("-a", "2 - a", "2 / p", "-p ** 2", "2 ** -a", "p ** b", "a ** 2", "a ** 3", "a ** -1", "p ** 0.5", "p ** 2 ** a"),
    *("kinks ** 2", "kinks ** 1", "abs(kinks) ** 1.5", "a % 0.7", "a % -0.7", "a % p", "kinks % 2"),
    *("a @ v", "v @ v", "a @ transpose(b)", "c @ a", "a @ c", "v @ c", "c @ transpose(c, [0, 2, 1])"),
    *(f"kinks {sign} ties" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *("a[0]", "a[-1, 1]", "a[:, 1:]", "a[:, :-1]", "a[:, ::2]", "a[::-1, ::-2]", "a[:, 1:99]", "c[..., -1]"),
    *("c[1, ..., 0]", "a[:, None]", "a[None, ..., None]", "a[:, None] * a[..., None]"),
    *(f"{name}(a)" for name in ("abs", "exp", "square", "sin", "cos", "sign", "floor", "zeros_like", "ones_like")),
    *(f"{name}(p)" for name in ("log", "log1p", "sqrt")),
    *(f"{name}(kinks)" for name in ("abs", "sign", "floor")),
    *("sin(far)", "cos(far)", "log1p(abs(far))", "log1p(far[3]) * 1e6", "log(exp(far[1:]))"),
    *(
        "clip(a, -0.5, 0.5)",
        "clip(kinks, -1, 1)",
        "clip(a, -p, p)",
        "clip(kinks, ties, 6)",
        "clip(kinks, -1, abs(ties))",
    ),
    *(f"{name}({two})" for name in ("maximum", "minimum") for two in ("a, v", "kinks, ties", "kinks, 0", "0, kinks")),
    *("where(a > 0, a, b)", "where(v > 0, a, 2)", "where(kinks > ties, 1, kinks)", "a * stop_gradient(a)"),
    *("isnan(sqrt(kinks))", "isfinite(1 / kinks)", "isfinite(log(kinks))"),
    *(
        f"{name}({arguments})"
        for name in ("sum", "mean", "max", "min", "std", "var", "norm", "logsumexp")
        for arguments in ("a", "c, axis=1", "c, axis=-1, keepdims=True", "c, axis=[0, 2]", "kinks, axis=1")
    ),
    *(
        "max(kinks[1])",
        "min(kinks, axis=0)",
        "logsumexp(far * 10)",
        "var(a + 100)",
        "sum(c, 0)",
        "mean(a, keepdims=True)",
    ),
    *(
        f"{name}({rest})"
        for name in ("any", "all")
        for rest in ("kinks > 0", "kinks > 0, axis=0", "kinks, axis=0, keepdims=True")
    ),
    *(
        f"{name}({arguments})"
        for name in ("argmax", "argmin")
        for arguments in ("a", "c, axis=1", "kinks, axis=-1", "a, axis=0, keepdims=True")
    ),
    *(
        f"{name}({rest})"
        for name in ("sort", "argsort", "cumsum")
        for rest in ("a", "c, axis=1", "kinks, axis=-1", "a, axis=None")
    ),
    *("take(a, [4, 0, 4])", "take(a, [2, -1, 0], axis=1)", "take(c, [[0, 1], [1, 1]], axis=0)", "take(a, 1, axis=-1)"),
    *("take_along_axis(a, [[2, 2], [0, -1]], axis=1)", "take_along_axis(c, argsort(c, axis=1), axis=1)"),
    *("take_along_axis(a, [[1, 0, 1]], axis=0)", "take_along_axis(a, [[1]], axis=1)", "take_along_axis(a, [5, 0])"),
    *("one_hot([2, 0, -1, 3], 3)", "one_hot(argmax(c, axis=1), 3)", "one_hot([2, 0], 3, axis=0)"),
    *("concatenate([a, b])", "concatenate([a, b, a], axis=-1)", "stack([a, b])", "stack([a, b, a], axis=-1)"),
    *("reshape(c, [3, -1])", "reshape(a, [6])", "transpose(c)", "transpose(c, axes=[1, 2, 0])"),
    *(f"{name}({variable})" for name in ACTIVATIONS for variable in ("a", "kinks", "far")),
    *(call(options, variable) for options in ACTIVATION_OPTIONS for variable in ("a", "kinks")),
    *(
        f"{name}(b, a)"
        for name in ("mean_squared_error", "mean_absolute_error", "huber", "log_cosh", "cosine_similarity")
    ),
    *(f"{name}(ties, kinks)" for name in ("mean_absolute_error", "huber", "hinge")),
    *("huber(b, a, delta=0.5)", "log_cosh(0 * far, far)", f"hinge({BITS}, a)", "poisson(abs(b), p)"),
    *(f"kl_divergence({HOT}, p)", "kl_divergence(softmax(b), p)", "cosine_similarity(b, a, axis=0)"),
    *(f"{BCE}({BITS}, p)", f"{BCE}(p, sigmoid(a))", f"{BCE}(p, a, from_logits=True, label_smoothing=0.1)"),
    *(f"{BCE}(sign(abs(ties)), kinks, from_logits=True)", f"{BCE}(ones_like(far), far, from_logits=True)"),
    *(f"{CCE}({HOT}, p)", f"{CCE}({HOT}, softmax(a))", f"{CCE}(softmax(b), a, from_logits=True, label_smoothing=0.1)"),
    *(f"{SCCE}({IDS}, p)", f"{SCCE}({IDS}, softmax(a))", f"{SCCE}({IDS}, a, from_logits=True)"),
    *(
        f"{name}([[0., 1, 0], [1, 0, 0], [0, 0, 1]], edges)"
        for name in (BCE, "kl_divergence", "poisson", "cosine_similarity")
    ),
    *(f"{CCE}({HOT}, edges[::2] * [[1.], [2]])", f"{SCCE}([1, 0, 2], edges)"),
]


def upstream(shape):
    """Weights for a result's elements, so that a gradient tells them apart."""
    return (np.arange(np.prod(shape, dtype=int)) % 5 * 0.5 - 0.75).reshape(shape).astype("float32")
