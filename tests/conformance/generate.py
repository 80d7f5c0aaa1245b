"""Runs the cases in real Keras 3 on TensorFlow, and writes runs.jsonl and expressions.jsonl.

Usage: python generate.py [PATTERN]. With a pattern, only the runs whose names match it and new ones are made again.
"""

import ast
import fnmatch
import functools
import json
import sys
import warnings
from pathlib import Path

import cases
import keras
import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
FUNCTIONS = {
    name: value for module in (keras.ops, keras.losses, keras.activations) for name, value in vars(module).items()
}


class ToKeras(ast.NodeTransformer):
    """Makes tensors of lists of numbers, apart from shapes and axes, and gives `@` the meaning of keras.ops.matmul."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult):
            return ast.Call(ast.Name("matmul", ast.Load()), [node.left, node.right], [])
        return node

    def visit_Call(self, node):
        tensors = 1 if node.func.id in ("reshape", "transpose") else len(node.args)
        node.args[:tensors] = map(self.visit, node.args[:tensors])
        return node

    def visit_List(self, node):
        if any(isinstance(part, ast.Name) for part in ast.walk(node)):
            return node
        return ast.Call(ast.Name("convert_to_tensor", ast.Load()), [node], [])


def evaluate(expression, **variables):
    """The expression language is Python's, with Keras's functions."""
    tree = ast.fix_missing_locations(ToKeras().visit(ast.parse(expression, mode="eval")))
    return eval(compile(tree, expression, "eval"), FUNCTIONS | variables)


def split(thing):
    options = {"type": thing} if isinstance(thing, str) else dict(thing)
    return options.pop("type"), options


def keras_class(module, kind):
    plain = kind.replace("_", "")
    return next(value for name, value in vars(module).items() if name.lower() == plain and isinstance(value, type))


def keras_layer(entry):
    kind, options = split(entry)
    options.pop("input", None)
    for key, value in options.items():
        if key == "activation" and isinstance(value, dict) and isinstance(value.get("axis"), list):
            options[key] = keras.layers.Softmax(value["axis"])
        elif key == "activation" and isinstance(value, dict):
            options[key] = functools.partial(keras.activations.get(value["type"]), **split(value)[1])
        elif key.endswith("regularizer") and isinstance(value, dict):
            options[key] = keras.regularizers.L1L2(**value)
        elif key.endswith("constraint"):
            options[key] = keras_class(keras.constraints, split(value)[0])(**split(value)[1])
    return keras_class(keras.layers, kind)(**options)


class Recorder(keras.Model):
    """A config's layers in order. It notes the tensors of each training step, under tapdbg's names."""

    def __init__(self, entries):
        super().__init__()
        self.entries = json.dumps(entries)
        self.parts = {str(n): keras_layer(entry) for n, entry in enumerate(entries, 1) if entry["type"] != "lambda"}

    def build(self, shape):
        """Leaves the layers to be built eagerly, by the first call."""

    def call(self, x, training=False):  # Keras hands `training` on to the layers.
        values = {"x": x, "input": x}
        for n, entry in enumerate(json.loads(self.entries), 1):
            layer = self.parts.get(str(n))
            output = layer(values[entry.get("input", "input")]) if layer else evaluate(entry["expr"], **values)
            values |= dict.fromkeys(["input", f"layer{n}", entry.get("name", "input")], output)
        return output

    def named_weights(self):
        return {f"layer{n}.{w.name}": w for n, layer in self.parts.items() for w in layer.weights if w.name != "count"}


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, expression):
        self.expression = expression

    def __call__(self, iterations):
        return evaluate(self.expression, step=tf.cast(iterations + 1, "float32"))


def compile_model(model, config):
    kind, options = split(config["optimizer"])
    if isinstance(options.get("learning_rate"), str):
        options["learning_rate"] = Schedule(options["learning_rate"])
    optimizer = keras_class(keras.optimizers, kind)(**options)
    loss = config["loss"]
    if isinstance(loss, dict):
        loss = keras_class(keras.losses, loss["type"])(**split(loss)[1])
    elif "(" in loss:
        loss = lambda y_true, y_pred: evaluate(config["loss"], y_true=y_true, y_pred=y_pred)  # noqa: E731
    # As metrics these two are known only as functions.
    metrics = [getattr(keras.losses, m) if m in ("huber", "log_cosh") else m for m in config.get("metrics", [])]
    model.compile(optimizer, loss, metrics=metrics, run_eagerly=True)


def train(case):
    """Returns the shapes of the starting weights, and tensors by name and step."""
    config, rows = case["config"], cases.TRAINING_ROWS
    x, y = cases.array(*case["x"]), cases.array(*case["y"])
    model = Recorder(config["model"])
    model(x)
    weights = model.named_weights()
    starting = {name: w.shape for name, w in weights.items() if not (case["adapt"] and "layer1" in name)}
    for name, shape in starting.items():
        weights[name].assign(cases.starting_weight(name, shape))
    for layer in model.parts.values():
        if isinstance(layer, keras.layers.Normalization):
            layer.adapt(x[:rows]) if case["adapt"] else layer.finalize_state()
    compile_model(model, config)

    batch_size = config.get("batch_size", cases.BATCH_SIZE)
    steps = -(-rows // batch_size)
    tensors, used = {}, {}
    compute_loss, apply_gradients = model.compute_loss, model.optimizer.apply_gradients

    def note(name, value, step=None):
        tensors.setdefault(name, {})[step or int(model.optimizer.iterations) + 1] = compact(value)

    def noting_loss(x, y, y_pred, sample_weight, training):
        loss = compute_loss(x, y, y_pred, sample_weight, training)
        if training and tf.executing_eagerly():
            note("loss", loss)
            if model.optimizer.iterations == steps - 1:
                note("y_pred", y_pred)
        return loss

    def noting_weights(batch, logs):
        used.update({name: weight.numpy() for name, weight in weights.items()})

    def noting_gradients(pairs):
        pairs = list(pairs)
        names = {id(weight): name for name, weight in weights.items()}
        for gradient, weight in pairs if model.optimizer.iterations == 0 else []:
            note(f"{names[id(weight)]}.grad", tf.convert_to_tensor(gradient))
        return apply_gradients(pairs)

    model.compute_loss, model.optimizer.apply_gradients = noting_loss, noting_gradients
    history = model.fit(
        x[:rows],
        y[:rows],
        batch_size=batch_size,
        epochs=cases.EPOCHS,
        shuffle=False,
        validation_data=(x[rows:], y[rows:]),
        class_weight={int(key): value for key, value in config.get("class_weight", {}).items()} or None,
        callbacks=[keras.callbacks.LambdaCallback(on_train_batch_begin=noting_weights)],
        verbose=0,
    )
    for name, value in used.items():
        note(name, value, steps * cases.EPOCHS)
    for name, means in history.history.items():
        for epoch, mean in enumerate(means, 1):
            note(name if name.startswith("val_") else f"epoch_{name}", mean, steps * epoch)
    return {"weights": {name: list(shape) for name, shape in starting.items()}, "tensors": tensors}


def differentiate(expression):
    names = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    variables = {name: tf.constant(value) for name, value in cases.VARIABLES.items() if name in names}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(variables)
        value = evaluate(expression, **variables)
        if value.dtype != tf.float32:
            return {"value": compact(value)}
        first = tape.gradient(value * cases.upstream(value.shape), variables, unconnected_gradients="zero")
        first = {name: tf.convert_to_tensor(gradient) for name, gradient in first.items()}
        squares = {name: tf.square(gradient) for name, gradient in first.items()}
    result = {"value": compact(value), "first": {name: compact(gradient) for name, gradient in first.items()}}
    if not names & {*cases.ROUGH, "softsign"}:  # TensorFlow has no second derivative of softsign.
        second = {n: tape.gradient(squares[n], variables[n], unconnected_gradients="zero") for n in variables}
        result["second"] = {name: compact(tf.convert_to_tensor(gradient)) for name, gradient in second.items()}
    return result


def compact(tensor):
    """Six digits are more than the tolerance needs."""
    tensor = np.asarray(tensor)
    if tensor.ndim:
        return [compact(part) for part in tensor]
    number = float(f"{float(tensor):.6g}")
    return int(number) if number.is_integer() and abs(number) < 1e6 else number


def write(name, results):
    lines = (json.dumps([key, result], separators=(",", ":")) + "\n" for key, result in results.items())
    (HERE / name).write_text("".join(lines))


def main():
    warnings.simplefilter("ignore")
    tf.get_logger().setLevel("ERROR")
    write("expressions.jsonl", {expression: differentiate(expression) for expression in cases.EXPRESSIONS})
    kept = dict(map(json.loads, (HERE / "runs.jsonl").read_text().splitlines())) if len(sys.argv) > 1 else {}
    kept = {name: result for name, result in kept.items() if not fnmatch.fnmatchcase(name, sys.argv[1])}
    write("runs.jsonl", {name: kept.get(name) or train(case) for name, case in cases.RUNS.items()})


if __name__ == "__main__":
    main()
