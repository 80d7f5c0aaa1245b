"""Runs the calls of function_cases.py in real Keras 3, TensorFlow and Keras 2's backend, and writes functions.jsonl."""

import function_cases
import tensorflow as tf
from cases import upstream
from generate import compact, write
from keras import ops


def differentiate(expression):
    variables = {name: tf.constant(value) for name, value in function_cases.VARIABLES.items()}
    names = function_cases.REAL.keys() & compile(expression, "", "eval").co_names
    real = {name: variables[name] for name in sorted(names)}
    with tf.GradientTape() as tape:
        tape.watch(real)
        value = tf.convert_to_tensor(eval(expression, {"ops": ops, "tf": tf, "K": tf.keras.backend} | variables))
        if expression in function_cases.ROUGH:
            return {"value": compact(value)}
        weighted = value * upstream(value.shape)
    gradients = tape.gradient(weighted, real, unconnected_gradients="zero")
    return {"value": compact(value), "first": {n: compact(tf.convert_to_tensor(g)) for n, g in gradients.items()}}


if __name__ == "__main__":
    write("functions.jsonl", {call: differentiate(call) for call in function_cases.SMOOTH + function_cases.ROUGH})
