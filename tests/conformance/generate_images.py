"""Runs the cases of image_cases.py in real Keras 3 on TensorFlow, and writes images.jsonl."""

import cases
import image_cases
import keras
import tensorflow as tf
from generate import compact, keras_layer, write


def differentiate(result, variables):
    """The result, and the gradients of the cases' loss where TensorFlow has them."""
    with tf.GradientTape() as tape:
        tape.watch(list(variables.values()))
        value = result()
        loss = tf.reduce_sum(tf.sin(value + 1))
    try:
        gradients = tape.gradient(loss, variables)
    except LookupError:
        gradients = {}
    return {"y_pred": value} | {f"{name}.grad": part for name, part in gradients.items() if part is not None}


def digests(result, variables):
    try:
        tensors = differentiate(result, variables)
    except tf.errors.OpError:  # On a CPU, only XLA has channels first, or a dilated transposed convolution.
        tensors = tf.function(lambda: differentiate(result, variables), jit_compile=True, autograph=False)()
    found = {name: image_cases.digest(tf.convert_to_tensor(tensor)) for name, tensor in tensors.items()}
    return {name: [shape, compact(numbers)] for name, (shape, numbers) in found.items()}


def run_layer(case):
    layer, x = keras_layer(case["layer"]), tf.constant(case["x"])
    layer.build(tuple(x.shape))
    weights = {f"layer1.{weight.name}": weight.value for weight in layer.weights}
    for name, weight in weights.items():
        weight.assign(cases.starting_weight(name, weight.shape))
    return digests(lambda: layer(x), {"x": x} | weights)


def run_expression(expression):
    variables = {name: tf.constant(image_cases.VARIABLES[name]) for name in image_cases.operands(expression)}
    return digests(lambda: eval(expression, vars(keras.ops.image) | vars(keras.ops) | variables), variables)


if __name__ == "__main__":
    results = {name: run_layer(case) for name, case in image_cases.LAYERS.items()}
    write("images.jsonl", results | {text: run_expression(text) for text in image_cases.EXPRESSIONS})
