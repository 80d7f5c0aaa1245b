"""Compares the models of tests/conformance/layer_cases.py with what real Keras computed for them."""

import json

import numpy as np
import pytest
from test_conformance import CONFORMANCE, assert_agrees, cases, save_weights

import layer_cases  # isort: skip

KERAS = dict(map(json.loads, (CONFORMANCE / "layers.jsonl").read_text().splitlines()))


def test_keras_has_run_every_case():
    assert KERAS.keys() == layer_cases.MODELS.keys()


@pytest.mark.parametrize("name", layer_cases.MODELS)
def test_training_agrees_with_keras(tapdbg, name):
    case, keras = layer_cases.MODELS[name], KERAS[name]
    np.save("x.npy", layer_cases.inputs(*case["x"]))
    save_weights("start", {key: cases.starting_weight(key, shape) for key, shape in keras["weights"].items()})
    last = case["model"][-1].get("name", f"layer{len(case['model'])}")
    tapdbg.config(
        data={"train": {"x": "x.npy"}, "shuffle": False},
        model=[*case["model"], {"type": "identity", "output_mask": False}],
        loss=layer_cases.LOSS,
        optimizer={"type": "sgd", "learning_rate": layer_cases.LEARNING_RATE},
        batch_size=layer_cases.BATCH_SIZE,
        weights="start",
        watch=["**"],
    )

    ours = {(record["name"], record["step"]): record["value"] for record in tapdbg("train").records}
    assert ((f"{last}.output_mask", 1) in ours) == (f"{last}.output_mask" in keras["tensors"])
    expected = [(int(step), watch, value) for watch, steps in keras["tensors"].items() for step, value in steps.items()]
    for step, watch, value in sorted(expected, key=lambda item: item[0]):
        assert_agrees(ours[watch, step], value, f"{watch} at step {step}")
