"""`doctor`: each rule fires on a fault and not on its absence, and what it prescribes works."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, dense
from test_doctor_steps import STEP_RULES


def write_table(name, x, y):
    header = ",".join([f"x{i}" for i in range(x.shape[1])] + ["y"])
    np.savetxt(name, np.c_[x, y], delimiter=",", fmt="%.5g", header=header, comments="")


@pytest.fixture
def patient(tapdbg):
    """Writes a healthy config, which tells the inside of a ring from the outside, and tables to swap in."""
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 2))
    outside = (x**2).sum(axis=1) > 1.4
    order = np.argsort(outside, kind="stable")
    gaps = x.copy()
    gaps[7, 1] = np.nan
    write_table("ring.csv", x, outside)
    write_table("gaps.csv", gaps, outside)
    write_table("far.csv", x * 100 + 1000, outside)
    write_table("leak.csv", np.c_[x, 3 * outside], outside)
    np.savetxt("bare.csv", np.c_[x, 3 * outside, outside], delimiter=",")
    write_table("hint.csv", np.c_[x, outside + x[::-1, 0] / 4], outside)
    write_table("infinite.csv", np.nan_to_num(gaps, nan=np.inf), outside)
    write_table("sorted.csv", x[order], outside[order])
    write_table("from-one.csv", x, outside + 1)
    write_table("three.csv", x, np.digitize(x[:, 0], [-0.5, 0.5]))
    write_table("rare.csv", x, x[:, 0] + random.normal(size=200) * 2 > 2.8)
    write_table("sum.csv", x, x.sum(axis=1))
    write_table("prices.csv", x, x.sum(axis=1) * 1e4 + 1e5)
    write_table("noisy.csv", x, x.sum(axis=1) + random.normal(size=200))
    write_table("noise.csv", np.ones_like(x), outside)
    write_table("many.csv", np.tile(x, (5, 1)), np.tile(outside, 5))
    write_table("coded.csv", np.where(np.isnan(gaps), -999, x), outside)
    write_table("flagged.csv", np.c_[x, np.arange(200) == 7], outside)
    words = random.integers(1, 5, (200, 40))
    write_table("words.csv", words, words[:, 0] > 2)
    write_table("padded.csv", words * (np.arange(40) < 2), words[:, 0] > 2)
    tapdbg.config(
        data={"train": "ring.csv", "target": "y"},
        model=[dense(12, "relu"), dense(1, "sigmoid")],
        loss="binary_crossentropy",
        optimizer={"type": "adam", "learning_rate": 0.03},
        epochs=30,
    )
    return tapdbg


def flags(changes):
    return [word for change in changes for word in ("--set", change)]


def model(*layers):
    return "model=" + json.dumps(layers)


def doctor(tapdbg, *changes, more=(), status=1):
    return tapdbg("doctor", "--budget", 3, *flags(changes), *more, status=status)


def suspects(result):
    """The rules that fired on the config as it was given."""
    return re.findall(r"suspect ([a-z-]+):", re.split("tried |taking ", result.stderr)[0])


HIDDEN, OUTPUT = dense(12, "relu"), dense(1, "sigmoid")
SUMS = ["data.train=sum.csv", "loss=mse", "model.layer2.activation=linear"]
THREE = ["data.train=three.csv", "loss=sparse_categorical_crossentropy"]
SGD = 'optimizer={"type": "sgd", "learning_rate": 0.1}'


def reader(cell, **options):
    return model({"type": "embedding", "input_dim": 5, "output_dim": 4, **options}, {"type": cell, "units": 4}, OUTPUT)


# The rule, the key that it blames, and the changes that make the healthy config ill.
FAULTS = [
    ("missing-values", "data.missing", ["data.train=gaps.csv"]),
    ("missing-values", "data.missing", ["data.train=gaps.csv", "data.missing=keep"]),
    ("missing-values", "data.preprocess", ["data.train=infinite.csv", "data.missing=keep"]),
    ("missing-codes", "data.missing_codes", ["data.train=coded.csv"]),
    ("target-leak", "data.features", ["data.train=leak.csv"]),
    ("target-leak", "data.features", ["data.train=bare.csv", "data.target=-1"]),
    ("validation-classes", "data.validation", ["data.train=sorted.csv", "data.validation.last=0.6"]),
    ("validation-scale", "data.validation", ["data.validation=far.csv"]),
    ("unscaled-inputs", "data.normalize", ["data.train=far.csv"]),
    ("unscaled-targets", "data.preprocess", [*SUMS, "data.train=prices.csv"]),
    ("class-imbalance", "class_weight", ["data.train=rare.csv", "optimizer.learning_rate=0.003"]),
    ("sorted-rows", "data.shuffle", ["data.train=sorted.csv", "data.shuffle=false", "batch_size=2", "epochs=2"]),
    ("output-width", "model.layer2.units", ["data.train=three.csv"]),
    ("softmax-on-one-unit", "model.layer2.activation", ["model.layer2.activation=softmax"]),
    ("label-range", "data.preprocess", ["data.train=from-one.csv"]),
    (
        "stacked-activations",
        "model.layer2.activation",
        [model(HIDDEN, dense(1, "sigmoid"), {"type": "activation", "activation": "sigmoid"})],
    ),
    ("loss-mismatch", "loss", ["loss=categorical_crossentropy"]),
    ("custom-loss", "loss", ["loss=-square(y_true - y_pred)"]),
    ("output-activation", "model.layer2.activation", [*SUMS, "data.train=three.csv", "loss=poisson"]),
    ("logits-as-probabilities", "model.layer2.activation", [*THREE, model(HIDDEN, dense(3))]),
    ("probabilities-as-logits", "loss.from_logits", ["loss.from_logits=true", "epochs=2"]),
    ("output-range", "model.layer2.activation", [*SUMS, "model.layer2.activation=relu"]),
    (
        "output-activation",
        "model.layer2.activation",
        [
            "loss=mse",
            model(HIDDEN, dense(1, "relu", kernel_initializer={"type": "random_uniform", "minval": -0.5, "maxval": 0})),
        ],
    ),
    ("output-dropout", "model.layer3.rate", [*SUMS, model(HIDDEN, dense(1), {"type": "dropout", "rate": 0.6})]),
    ("output-normalization", "model.layer3", [*SUMS, model(HIDDEN, dense(1), {"type": "layer_normalization"})]),
    ("shape-mismatch", "model", [*THREE, 'data.preprocess=["x = x[..., None]"]', model(HIDDEN, dense(3, "softmax"))]),
    ("loss-broadcast", "loss", [*SUMS, "loss=square(y_true - y_pred[:, 0])"]),
    ("metric-mismatch", "metrics", [*SUMS, 'metrics=["accuracy"]']),
    ("unmasked-padding", "model.layer1.mask_zero", ["data.train=padded.csv", reader("gru"), "epochs=3"]),
    ("equal-weights", "model.layer1.kernel_initializer", ["model.layer1.kernel_initializer=zeros"]),
    (
        "large-weights",
        "model.layer1.kernel_initializer",
        ['model.layer1.kernel_initializer={"type": "random_normal", "stddev": 300}'],
    ),
    (
        "small-weights",
        "model.layer1.kernel_initializer",
        [SGD, model(*[dense(12, "relu", kernel_initializer="random_uniform")] * 4, OUTPUT)],
    ),
    ("no-nonlinearity", "model.layer1.activation", ["model.layer1.activation=linear"]),
    ("no-nonlinearity", "model", [model(OUTPUT)]),
    ("hidden-softmax", "model.layer1.activation", [SGD, "model.layer1.activation=softmax"]),
    ("no-bias", "model.layer1.use_bias", [model(dense(12, "tanh", use_bias=False), OUTPUT | {"use_bias": False})]),
    ("narrow-normalization", "model.layer1", [model({"type": "layer_normalization"}, HIDDEN, OUTPUT)]),
    ("heavy-dropout", "model.layer2.rate", [model(HIDDEN, {"type": "dropout", "rate": 0.97}, OUTPUT)]),
    ("heavy-regularization", "model.layer1.kernel_regularizer", ["model.layer1.kernel_regularizer.l2=10"]),
    (
        "batch-statistics",
        "batch_size",
        ["batch_size=1", "epochs=10", model(HIDDEN, {"type": "batch_normalization"}, OUTPUT)],
    ),
    ("dead-units", "optimizer.learning_rate", [model(HIDDEN, HIDDEN, OUTPUT), "optimizer.learning_rate=3"]),
    ("saturated-units", "optimizer.learning_rate", ["model.layer1.activation=tanh", "optimizer.learning_rate=30"]),
    ("no-gradient", "model.layer1.trainable", ["model.layer1.trainable=false", "model.layer2.trainable=false"]),
    ("no-gradient", "model", [model(HIDDEN, OUTPUT, {"type": "lambda", "expr": "stop_gradient(input)"})]),
    ("vanishing-gradients", "model.layer1.activation", [*SUMS, SGD, model(*[dense(8, "sigmoid")] * 6, dense(1))]),
    ("narrow-layer", "model.layer1.units", ["model.layer1.units=1"]),
    ("non-finite", "optimizer.learning_rate", [*SUMS, SGD, "optimizer.learning_rate=50"]),
    ("non-finite", "loss", [*SUMS, "loss=sqrt(square(y_true - y_pred) * (y_true > -2))"]),
    ("small-updates", "optimizer.learning_rate", ["optimizer.learning_rate=1e-7"]),
    ("large-batch", "batch_size", ["data.train=many.csv", "batch_size=1000", "epochs=8"]),
    (
        "overfitting",
        "",
        [*SUMS, "data.train=noisy.csv", "data.validation=0.85", "epochs=300", model(HIDDEN, HIDDEN, dense(1))],
    ),
    ("still-improving", "epochs", ["epochs=2"]),
    ("constant-prediction", "", ["data.train=noise.csv", "model.layer1.activation=tanh"]),
]

# Signs that an earlier rule explains, when both fire.
LINE = [*SUMS, model(dense(1)), SGD]
SIGNS = [
    ("exploding-gradients", [*LINE, "optimizer.learning_rate=1.1", "batch_size=200"]),
    ("diverging-loss", [*LINE, "optimizer.learning_rate=1.1", "batch_size=200"]),
    ("oscillating-loss", [*LINE, "data.train=noisy.csv", "optimizer.learning_rate=0.7", "batch_size=8"]),
    ("inflated-flags", ["data.train=flagged.csv", "data.normalize=standard", "epochs=1"]),
    ("short-memory", ["data.train=words.csv", reader("gru"), "epochs=1", "optimizer.learning_rate=1e-5"]),
    ("large-updates", ["optimizer.learning_rate=5"]),
    ("plateau", ["model.layer1.units=2", "epochs=100"]),
]

# Rules, and changes that bring the config close to their faults but no further.
NEAR_MISSES = [
    ("missing-values non-finite", ["data.train=gaps.csv", "data.missing=mean"]),
    ("missing-codes", ["data.train=coded.csv", "data.missing_codes=-999", "data.missing=drop"]),
    ("inflated-flags", ["data.train=flagged.csv", "data.normalize=mixed"]),
    ("metric-mismatch", ['metrics=["accuracy", "auc"]']),
    ("unmasked-padding short-memory", ["data.train=padded.csv", reader("gru", mask_zero=True), "epochs=3"]),
    ("target-leak", ["data.train=hint.csv"]),
    ("validation-classes validation-scale sorted-rows", ["data.validation.last=0.3", "data.shuffle=false"]),
    ("overfitting", [*LINE, "data.train=noisy.csv", "data.validation=0.3"]),
    ("unscaled-inputs", ["data.train=far.csv", "data.normalize=minmax"]),
    ("unscaled-targets", [*SUMS, "data.train=prices.csv", 'data.preprocess=["y_true = y_true / 1e5"]']),
    ("class-imbalance", ["data.train=rare.csv", 'class_weight={"0": 1, "1": 9}']),
    ("output-width label-range shape-mismatch softmax-on-one-unit", [*THREE, model(HIDDEN, dense(4, "softmax"))]),
    (
        "stacked-activations output-activation loss-mismatch",
        [model(HIDDEN, dense(1), {"type": "activation", "activation": "sigmoid"})],
    ),
    ("logits-as-probabilities probabilities-as-logits", ["loss.from_logits=true", model(HIDDEN, dense(1))]),
    ("output-range", [*SUMS, "model.layer2.activation=tanh", 'data.preprocess=["y_true = y_true / 4"]']),
    (
        "output-dropout output-normalization heavy-dropout narrow-normalization",
        [model(HIDDEN, {"type": "layer_normalization"}, {"type": "dropout", "rate": 0.2}, OUTPUT)],
    ),
    ("loss-broadcast custom-loss", [*SUMS, "loss=square(y_true[:, 0] - y_pred[:, 0])"]),
    (
        "equal-weights large-weights small-weights",
        ["model.layer1.kernel_initializer=he_normal", "model.layer1.bias_initializer=ones"],
    ),
    ("no-nonlinearity hidden-softmax", [model(dense(12), {"type": "activation", "activation": "relu"}, OUTPUT)]),
    (
        "no-bias heavy-regularization narrow-layer constant-prediction",
        [*SUMS, model(dense(4, use_bias=False, kernel_regularizer={"l2": 1e-4}), dense(1))],
    ),
    ("batch-statistics", ["epochs=50", model(HIDDEN, {"type": "batch_normalization"}, OUTPUT)]),
    ("dead-units no-gradient", ["batch_size=1", "epochs=3"]),
    ("saturated-units vanishing-gradients", ["model.layer1.activation=tanh", "optimizer.learning_rate=0.01"]),
    ("exploding-gradients diverging-loss oscillating-loss large-updates", [*LINE, "optimizer.learning_rate=0.005"]),
    ("small-updates plateau", ["optimizer.learning_rate=0.001"]),
    ("large-batch still-improving", [*LINE, "data.train=noisy.csv", "batch_size=200", "epochs=100"]),
]


@pytest.mark.parametrize(("rule", "key", "changes"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_is_named_first(patient, rule, key, changes):
    first = doctor(patient, *changes).records[0]
    assert (first["type"], first["rule"]) == ("finding", rule)
    assert first["key"].startswith(key)
    assert re.search(r"\d", first["evidence"]) or rule == "logits-as-probabilities"
    assert first["set"] or rule == "constant-prediction"
    # The remedy and the watch are ready to use. The watch is for the ill config, if that runs.
    cured = changes + first["set"]
    patient("train", *flags(cured), "--epochs", 1)
    runs = first["tried"] is None or first["tried"]["before"] is not None
    assert patient("train", *flags(changes if runs else cured), "--watch", first["watch"], "--max-steps", 1).records


@pytest.mark.parametrize(("rule", "changes"), SIGNS, ids=[sign[0] for sign in SIGNS])
def test_a_sign_is_seen(patient, rule, changes):
    assert rule in suspects(doctor(patient, *changes, more=["--verbose"]))


@pytest.mark.parametrize(("rules", "changes"), NEAR_MISSES, ids=[miss[0].split()[0] for miss in NEAR_MISSES])
def test_a_rule_keeps_quiet_short_of_its_fault(patient, rules, changes):
    result = doctor(patient, *changes, more=["--verbose"], status=None)
    assert result.status in (0, 1), result.stderr
    assert not set(rules.split()) & set(suspects(result))


def test_no_rule_fires_without_its_fault(patient):
    """This run has levelled off, but not short of its goal; so not even a suspicion is in order."""
    changes = [model(dense(32, "tanh"), dense(1)), "data.train=sum.csv", "loss=mse", "data.validation=0.2"]
    cooling = "optimizer.learning_rate=0.03 * 0.97 ** step"
    result = doctor(patient, *changes, cooling, "epochs=100", more=["--verbose"], status=0)
    assert suspects(result) == []
    assert result.stdout == b""


def test_the_manual_and_these_tests_have_every_rule():
    sources = "".join(path.read_text() for path in (ROOT / "lib/tapdbg/doctor").glob("*_rules.cpp"))
    rules = set(re.findall(r'\{"([a-z-]+)", [a-z[]', sources))
    assert rules == {case[0] for case in FAULTS + SIGNS} | STEP_RULES
    assert rules == {rule for case in NEAR_MISSES for rule in case[0].split()} | STEP_RULES
    assert rules == set(re.findall(r"^\| `([a-z-]+)` \|.*\|.*\|$", (ROOT / "docs/doctor.md").read_text(), re.MULTILINE))


@pytest.mark.parametrize("name", ["iris", "custom-loss", "custom-step", "lovasz", "gan"])
def test_the_examples_are_healthy(tapdbg, name):
    assert tapdbg("doctor", ROOT / f"configs/{name}.json").stdout == b""


def test_noise_in_the_targets_is_no_fault(patient):
    for split in ["data.shuffle=true", "data.validation=0.3"]:
        doctor(patient, *SUMS, "data.train=noisy.csv", "optimizer.learning_rate=0.01", split, status=0)


def noisy_labels(rows):
    """Swaps in a table whose noise a longer run can learn by heart."""
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 6))
    write_table("blurred.csv", x, x[:, 0] + random.normal(size=rows) * 0.8 > 0)
    return ["data.train=blurred.csv", "epochs=10", "optimizer.learning_rate=0.02"]


@pytest.mark.parametrize("rows", [60, 200])
def test_learning_noise_by_heart_is_no_cure(patient, rows):
    tempted = doctor(patient, *noisy_labels(rows), more=["--verbose"], status=0)
    assert re.search(r"tried .* merit (1|0\.9)", tempted.stderr)


def test_a_fault_in_noisy_data_gets_its_own_remedy_and_no_other(patient):
    findings = doctor(patient, *noisy_labels(200), 'data.preprocess=["x = x + 1000"]').records
    assert [finding["key"] for finding in findings] == ["data.normalize"]


def test_changes_that_only_help_together_are_found(patient):
    bits = (np.arange(64)[:, None] >> np.arange(6)) % 2
    write_table("parity.csv", bits, bits.sum(axis=1) % 2)
    slow = ["data.train=parity.csv", "optimizer=sgd", "epochs=200", model(dense(6, "sigmoid"), OUTPUT)]
    assert patient("doctor", *flags(slow), "--budget", 20, status=1).records[-1]["tried"]["after"] > 0.9


@pytest.mark.parametrize("changes", [["data.train=far.csv"], [*LINE, "optimizer.learning_rate=1e6"]])
def test_a_recording_gets_the_verdict_of_its_config(patient, changes):
    patient("train", *flags(changes), "--record", "run", status=None)
    recorded = patient("doctor", "run", "--budget", 3, "--fix", "fixed.json", status=1)
    assert recorded.stdout == doctor(patient, *changes).stdout
    patient("doctor", "fixed.json")


def test_faults_behind_each_other_are_all_cured(patient):
    Path("cured").mkdir()
    faults = ["data.train=far.csv", "model.layer2.activation=softmax", "optimizer.learning_rate=1e-6"]
    findings = doctor(patient, *faults, more=["--fix", "cured/fixed.json"]).records
    assert findings[0]["key"] == "model.layer2.activation"
    assert {"data.normalize", "optimizer.learning_rate"} <= {finding["key"] for finding in findings}
    assert [f["tried"]["before"] for f in findings[1:]] == [f["tried"]["after"] for f in findings[:-1]]
    patient("train", "cured/fixed.json", "--set", 'metrics=["accuracy"]', "--assert", "epoch_accuracy > 0.9")
    patient("doctor", "cured/fixed.json")


def test_the_verdict_does_not_depend_on_threads(patient):
    one, many = (doctor(patient, "data.train=far.csv", "epochs=3", more=["--threads", n]).stdout for n in (1, 3))
    assert one == many


def test_a_custom_step_gets_the_rules_that_apply(tapdbg):
    key = "step.loss.optimizer.learning_rate"
    for rate in [1e-8, 100]:
        first = tapdbg("doctor", ROOT / "configs/custom-step.json", "--set", f"{key}={rate}", status=1).records[0]
        assert (first["key"], first["tried"]["metric"]) == (key, "loss")
        assert first["tried"]["after"] < first["tried"]["before"] / 2


def test_a_small_budget_judges_the_start_of_the_run(patient):
    result = patient("doctor", "--epochs", 1_000_000, "--budget", 1, status=0)
    assert "the budget covers the first" in result.stderr


def test_text_for_people(patient):
    text = doctor(patient, "data.train=far.csv", more=["--format", "text"]).stdout.decode()
    assert "--set data.normalize=standard" in text
    assert "--watch x" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fix", "tapdbg.json"], "tapdbg.json"),
        (["--fix", "ring.csv"], "ring.csv"),
        (["--fix", "nowhere/fixed.json"], "nowhere"),
        (["--budget", 0], "--budget"),
        (["--set", "loss=square(y_tru)"], "y_true"),
        (["--set", "data.train=absent.csv"], "absent.csv"),
    ],
)
def test_bad_usage_is_no_finding(patient, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in patient("doctor", *words, status=2).stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
