"""The JSON Schema, the config reference and the program agree on what a config may say."""

import copy
import json
import random
import re

import jsonschema
import pytest
from conftest import ROOT, output_of

EVERY_KEY = {
    "$schema": "tapdbg.schema.json",
    "seed": 1,
    "data": {
        "train": ["iris.csv"],
        "target": -1,
        "features": [0, 1, 2],
        "labels": "ids",
        "header": True,
        "separator": ",",
        "decimal": ".",
        "categorical": [],
        "missing": "drop",
        "validation": {"last": 0.2},
        "normalize": "minmax",
        "preprocess": ["x = x / 2"],
        "shuffle": False,
        "memory": "500MB",
    },
    "model": [
        {"type": "normalization", "axis": None, "mean": 0, "variance": 1},
        {"type": "Dense", "units": 4, "name": "a", "kernel_regularizer": {"l2": 0.1}, "bias_constraint": "NonNeg"},
        {"type": "activation", "activation": {"type": "relu", "max_value": 6}, "input": "a"},
        {"type": "dropout", "rate": 0.5, "noise_shape": [None, 1]},
        {"type": "batch_normalization", "gamma_initializer": {"type": "constant", "value": 2}, "trainable": False},
        {"type": "reshape", "target_shape": [-1, 2]},
        "flatten",
        {"type": "lambda", "expr": "input + 1"},
        {"type": "dense", "units": 3, "kernel_initializer": "he_normal"},
    ],
    "loss": {"type": "SparseCategoricalCrossentropy", "from_logits": True},
    "class_weight": {"0": 2},
    "optimizer": {"type": "adam", "learning_rate": "0.1 / step", "beta_1": 0.5, "clipnorm": 1},
    "metrics": ["acc", {"name": "worst", "expr": "max(loss.per_sample)"}],
    "epochs": 2,
    "batch_size": 16,
    "watch": ["loss", {"expr": "a", "name": "b", "every": "epoch", "show": ["stats"]}],
}


@pytest.fixture(scope="module")
def schema():
    return json.loads(output_of("generate", "schema"))


@pytest.fixture(scope="module")
def validator(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def example(path):
    return json.loads(re.sub(r"^ *//.*", "", path.read_text(), flags=re.MULTILINE))


def places(value):
    """Each list or object in a document, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def accepts(tapdbg, config):
    tapdbg.config("tried.json", **config)
    result = tapdbg("train", "tried.json", "--max-steps", 1, "--on-nonfinite", "continue", status=None)
    assert result.status in (0, 2), result.stderr
    return result.status == 0


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.json")), ids=lambda path: path.stem)
def test_the_examples_are_valid(validator, path):
    validator.validate(example(path))


def reference():
    return "".join((ROOT / f"docs/{page}.md").read_text() for page in ("config", "layers"))


def test_the_configs_of_the_reference_are_valid(validator):
    blocks = re.findall(r"```json\n(.*?)```", reference(), re.DOTALL)
    assert blocks
    for block in blocks:
        validator.validate(json.loads(block))


@pytest.mark.parametrize("start", [EVERY_KEY, example(ROOT / "configs/custom-step.json")], ids=["model", "step"])
def test_what_the_program_accepts_the_schema_accepts(tapdbg, validator, start):
    tapdbg("init")
    assert accepts(tapdbg, start) and validator.is_valid(start)
    values = [None, True, 0, 1, 2, 3, "relu", 0.1, -1, 0.5, 1.5, "", "1", "tanh", "MAE", "Sgd", [], [1], ["loss"], {}]
    draws = random.Random(0)
    accepted = 0
    for _ in range(100):
        config = copy.deepcopy(start)
        owner, key = draws.choice([place for place in places(config) if not list(places(place[0][place[1]]))])
        owner[key] = draws.choice(values)
        if accepts(tapdbg, config):
            accepted += 1
            assert validator.is_valid(config), f"{key}: {owner[key]!r}"
    assert accepted >= 5


def test_both_refuse_an_unknown_key_in_any_object(tapdbg, validator):
    tapdbg("init")
    config = copy.deepcopy(EVERY_KEY)
    for owner in [config, *(owner[key] for owner, key in places(config) if isinstance(owner[key], dict))]:
        owner["unheard_of"] = 1
        assert not accepts(tapdbg, config) and not validator.is_valid(config), owner
        del owner["unheard_of"]


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 4.5},
        {"batch_size": 0},
        {"optimizer": "adm"},
        {"optimizer": {"type": "sgd", "beta_1": 0.9}},
        {"optimizer": {"type": "adam", "beta_1": 1}},
        {"model": []},
        {"model": ["dense"]},
        {"model": [{"units": 3}]},
        {"model": [{"type": "dense", "units": "3"}]},
        {"model": [{"type": "dense", "units": 3, "activation": "rleu"}]},
        {"loss": {"from_logits": True}},
        {"metrics": ["acuracy"]},
        {"watch": [{"expr": "loss", "every": "often"}]},
        {"data": {"target": "species"}},
    ],
    ids=json.dumps,
)
def test_both_refuse_a_wrong_value(tapdbg, validator, change):
    tapdbg("init")
    config = example(ROOT / "configs/iris.json") | change
    assert not accepts(tapdbg, config) and not validator.is_valid(config)


def test_the_reference_has_every_key_and_type(schema):
    text = reference() + (ROOT / "docs/data.md").read_text()
    text = "".join(text.replace("#d", f"{rank}d") for rank in (1, 2, 3))
    documented = set(re.findall(r"[\w$]+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    names = {name for owner, key in places(schema) if key == "properties" for name in owner[key]}
    names |= {owner[key] for owner, key in places(schema) if key == "const"}
    assert len(names) > 150
    # The reference says once that each weight has these three.
    assert {re.sub("_(initializer|regularizer|constraint)$", "", name) for name in names - documented} <= documented
