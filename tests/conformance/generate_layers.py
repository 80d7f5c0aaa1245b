"""Runs the models of layer_cases.py in real Keras 3 on TensorFlow, and writes layers.jsonl.

Usage: python generate_layers.py [PATTERN]. With a pattern, only the cases that match it and new ones are made again.
"""

import fnmatch
import json
import sys
import warnings

import cases
import keras
import layer_cases
import tensorflow as tf
from generate import HERE, compact, evaluate, keras_class, split, write

CALL_FLAGS = ("use_causal_mask", "return_attention_scores")
CALL_TENSORS = ("mask", "attention_mask")


def keras_layer(entry):
    kind, options = split(entry)
    for key in ("input", "initial_state", *CALL_FLAGS, *CALL_TENSORS):
        options.pop(key, None)
    if kind == "model":
        model = keras.Sequential([keras_layer(inner) for inner in options["layers"]])
        model.trainable = options.get("trainable", True)
        return model
    options |= {key: keras_layer(options[key]) for key in ("layer", "backward_layer") if key in options}
    return keras_class(keras.layers, kind)(**options)


def named_weights(name, entry, layer):
    if entry["type"] == "model":
        parts = zip(entry["layers"], layer.layers, strict=True)
        parts = [(f"{name}.{inner.get('name', f'layer{n}')}", inner, part) for n, (inner, part) in enumerate(parts, 1)]
        return {key: weight for part in parts for key, weight in named_weights(*part).items()}
    if entry["type"] == "time_distributed":
        return named_weights(name, entry["layer"], layer.layer)
    if entry["type"] == "bidirectional":
        parts = {"forward": layer.forward_layer, "backward": layer.backward_layer}
    else:
        parts = {part.name: part for part in layer._layers if isinstance(part, keras.layers.EinsumDense)}
    weights = {f"{name}.{part}.{weight.name}": weight for part, inner in parts.items() for weight in inner.weights}
    return weights or {f"{name}.{weight.name}": weight for weight in layer.weights}


def output_names(entry):
    """The suffixes of a layer's outputs, in Keras's order."""
    if entry["type"] == "bidirectional":
        states = [f".{way}{state}" for way in ("forward", "backward") for state in output_names(entry["layer"])[1:]]
        return ["", *([".backward"] if entry.get("merge_mode", "concat") is None else []), *states]
    if entry.get("return_state"):
        return ["", ".state_h", ".state_c"][: 3 if entry["type"] == "lstm" else 2]
    return ["", ".scores"] if entry.get("return_attention_scores") else [""]


def call(layer, entry, values):
    sources = entry.get("input", "input")
    tensors = [values[source] for source in sources] if isinstance(sources, list) else values[sources]
    arguments = {key: entry[key] for key in CALL_FLAGS if key in entry}
    arguments |= {key: evaluate(entry[key], **values) for key in CALL_TENSORS if key in entry}
    if "initial_state" in entry:
        # Beside a second tensor, Keras finds the sequence's mask only if it is handed over.
        arguments |= {"initial_state": [values[state] for state in entry["initial_state"]], "mask": mask_of(tensors)}
    if entry["type"].endswith("attention") and not isinstance(tensors, list):
        tensors = [tensors, tensors]
    if entry["type"] in ("multi_head_attention", "group_query_attention"):
        return layer(*tensors, **arguments, training=True)
    return layer(tensors, **arguments, training=True)


def mask_of(tensor):
    return getattr(tensor, "_keras_mask", None)


class Network(keras.Layer):
    """A config's layers in order. One call of it gathers the penalties of all."""

    def __init__(self, entries):
        super().__init__()
        self.entries = json.dumps(entries)
        self.parts = {name: keras_layer(e) for name, e in self.named() if e["type"] not in ("lambda", "shared")}

    def named(self):
        return [(entry.get("name", f"layer{n}"), entry) for n, entry in enumerate(json.loads(self.entries), 1)]

    def build(self, shape):
        """Leaves the layers to be built eagerly, by the first call."""

    def call(self, x):
        values, masks = {"x": x, "input": x}, {}
        for name, entry in self.named():
            if entry["type"] == "lambda":
                outputs = evaluate(entry["expr"], **values)
            else:
                outputs = call(self.parts[entry["layer"] if entry["type"] == "shared" else name], entry, values)
            outputs = keras.tree.flatten(outputs)
            values |= {name + suffix: output for suffix, output in zip(output_names(entry), outputs, strict=True)}
            values["input"] = values["y_pred"] = outputs[0]
            masks = {} if mask_of(outputs[0]) is None else {f"{name}.output_mask": mask_of(outputs[0])}
        return values | masks


def train(case):
    """Returns the shapes of the starting weights, and tensors by name and step."""
    batches = tf.split(layer_cases.inputs(*case["x"]), layer_cases.STEPS)
    network = Network(case["model"])
    network(batches[0])
    weights = {}
    for name, entry in network.named():
        weights |= named_weights(name, entry, network.parts[name]) if name in network.parts else {}
    for name, weight in weights.items():
        weight.assign(cases.starting_weight(name, weight.shape))
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.RNN):
            layer.reset_state()

    trained = {name: weight for name, weight in weights.items() if weight.trainable}
    tensors = {}
    for step, x in enumerate(batches, 1):
        before = {name: weight.numpy() for name, weight in weights.items()}
        with tf.GradientTape() as tape:
            values = network(x)
            loss = evaluate(layer_cases.LOSS, y_pred=values["y_pred"]) + sum(network.losses)
        gradients = dict(zip(trained, map(tf.convert_to_tensor, tape.gradient(loss, [*trained.values()])), strict=True))
        noted = {"loss": loss} | {name: (values | before)[name] for name in case["also"]}
        if step == 1:
            noted |= {f"{name}.grad": gradient for name, gradient in gradients.items()}
            noted |= {name: value for name, value in values.items() if name.endswith(("y_pred", ".output_mask"))}
        for name, value in noted.items():
            tensors.setdefault(name, {})[step] = compact(value)
        for name, gradient in gradients.items():
            trained[name].assign_sub(layer_cases.LEARNING_RATE * gradient)
    return {"weights": {name: list(weight.shape) for name, weight in weights.items()}, "tensors": tensors}


def main():
    warnings.simplefilter("ignore")
    tf.get_logger().setLevel("ERROR")
    kept = dict(map(json.loads, (HERE / "layers.jsonl").read_text().splitlines())) if len(sys.argv) > 1 else {}
    kept = {name: result for name, result in kept.items() if not fnmatch.fnmatchcase(name, sys.argv[1])}
    write("layers.jsonl", {name: kept.get(name) or train(case) for name, case in layer_cases.MODELS.items()})


if __name__ == "__main__":
    main()
