"""Runs fit_cases.py in Keras 3 on TensorFlow, and writes keras.json. Usage: python ask_keras.py"""

import json
from pathlib import Path

import fit_cases as cases
import keras
import numpy as np


def make(module, spec, **more):
    return getattr(module, spec["type"])(**{key: value for key, value in spec.items() if key != "type"}, **more)


def numbers(value):
    return np.vectorize(lambda number: float(f"{number:.7g}"))(np.asarray(value, np.float64)).tolist()


def epoch_value(spec, labels, predictions, weights):
    is_iou = "IoU" in spec["type"]
    metric = make(keras.metrics, spec)
    for first in range(0, cases.ROWS, cases.BATCH):
        rows = slice(first, first + cases.BATCH)
        own = None if weights is None else weights[rows]
        if is_iou and own is not None:  # Keras wants a whole number for each pixel.
            own = np.repeat(own * 4, labels.shape[1]).astype(int)
        metric.update_state(labels[rows], predictions[rows], sample_weight=own)
    return numbers(metric.result())


def course_of(spec):
    """The rate in each epoch, and the epoch whose weights the model is left with."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.stop_training = False
    callback = make(keras.callbacks, spec, monitor="course")
    callback.set_model(model)
    callback.on_train_begin()
    rates = []
    for epoch, value in enumerate(cases.COURSE):
        rates.append(float(model.optimizer.learning_rate))
        model.set_weights([np.full((1, 1), epoch + 1)])
        callback.on_epoch_end(epoch, {"course": float(np.float32(value))})
        if model.stop_training:
            break
    callback.on_train_end()
    return {"rates": numbers(rates), "weights_of_epoch": int(model.get_weights()[0].item())}


def main():
    tables = cases.tables()
    answers = {
        name: [
            [epoch_value(spec, *tables[name], weights) for weights in (None, cases.sample_weights())] for spec in specs
        ]
        for name, specs in cases.METRICS.items()
    }
    answers["callbacks"] = [course_of(spec) for spec in cases.CALLBACKS]
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in answers.items())
    Path(__file__).with_name("keras.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
