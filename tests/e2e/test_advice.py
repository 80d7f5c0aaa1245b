"""What `doctor` and `init` make of tables as people have them, and of NaNs in a loss of the user's own."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

ADAM = {"type": "adam", "learning_rate": 0.02}
CLASSIFIER = {"model": [dense(8, "relu"), dense(3, "softmax")], "loss": "sparse_categorical_crossentropy"}
REGRESSOR = {"model": [dense(8, "relu"), dense(1)], "loss": "mse"}


def draws(columns, rows=200, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, rows)).round(3)


def write(**columns):
    lines = [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values()))]
    Path("d.csv").write_text("\n".join(lines) + "\n")


def project(tapdbg, task, data=None, **keys):
    tapdbg.config(
        data={"train": "d.csv", "target": "y"} | (data or {}), **{"optimizer": ADAM, "epochs": 15} | task | keys
    )


def findings(tapdbg, *words):
    result = tapdbg("doctor", "--budget", 2, "--fix", "fixed.json", *words, status=None)
    assert result.status == (1 if result.records else 0), result.stderr
    return result.records


def rules(tapdbg, *words):
    return [finding["rule"] for finding in findings(tapdbg, *words)]


def fixed():
    return json.loads(Path("fixed.json").read_text())


def test_a_definite_fault_is_reported_whatever_the_score(tapdbg):
    a, b = draws(2)
    write(a=a, b=b, y=np.digitize(a, [-0.5, 0.5]))
    project(tapdbg, CLASSIFIER, epochs=60)
    (finding,) = findings(tapdbg, "--set", "loss.from_logits=true")
    assert finding["rule"] == "probabilities-as-logits"
    assert finding["tried"]["before"] > 0.95


@pytest.mark.parametrize("task", [CLASSIFIER, REGRESSOR])
def test_a_text_column_that_copies_the_target_is_a_leak(tapdbg, task):
    a, b, c = draws(3)
    y = np.digitize(a, [-0.5, 0.5])
    write(a=a, deck=np.array(["low", "mid", "top"])[y], side=np.where(b > 0, "left", "right"), c=c, y=y)
    project(tapdbg, task, {"categorical": ["deck", "side"]})
    assert rules(tapdbg)[0] == "target-leak"
    assert (fixed()["data"]["features"], fixed()["data"]["categorical"]) == (["a", "side", "c"], ["side"])


def test_the_target_in_other_units_is_a_leak(tapdbg):
    a, b, c = draws(3)
    write(a=a, b=b, rounded=((a + c) * 1.8 + 1).round(2), y=a + c)
    project(tapdbg, REGRESSOR)
    assert rules(tapdbg)[0] == "target-leak"


def close_but_no_copy():
    a, b, c = draws(3, 400)
    rising = np.cumsum(1 + a / 2) / 100
    outlier = np.r_[1e4, np.zeros(399)]
    rare = (np.arange(400) % 150 == 0).astype(int)
    return {
        "yesterday": {"a": rising[:-1], "b": b, "c": c, "y": rising[1:]},
        "largest term": {"a": a, "b": b, "c": c, "y": a + b / 200},
        "outlier": {"a": a + outlier, "b": b, "c": c, "y": a + draws(1, 400, 1)[0] + outlier},
        "rare": {"a": rare, "b": b, "c": c, "y": rare},
    }


@pytest.mark.parametrize("case", close_but_no_copy())
def test_a_close_correlation_is_no_leak(tapdbg, case):
    write(**close_but_no_copy()[case])
    project(tapdbg, REGRESSOR)
    assert "target-leak" not in tapdbg("doctor", "--budget", 1, "--epochs", 1, "--verbose", status=None).stderr


@pytest.mark.parametrize(("last", "evidence"), [(0.2, "have one class"), (0.45, "that validation lacks")])
def test_validation_rows_that_lack_classes(tapdbg, last, evidence):
    (b,) = draws(1)
    y = np.r_[np.arange(110) % 3, np.ones(30, int), np.full(60, 2)]
    write(a=y - 1 + b / 10, b=b, y=y)
    project(tapdbg, CLASSIFIER, {"validation": {"last": last}})
    (finding,) = findings(tapdbg)
    assert (finding["rule"], finding["set"]) == ("validation-classes", [f"data.validation={last}"])
    assert evidence in finding["evidence"]


@pytest.mark.parametrize(
    ("given", "left"),
    [(["accuracy"], ["mean_absolute_error"]), (["r2_score", {"type": "auc", "name": "area"}], ["r2_score"])],
)
def test_a_metric_of_classes_on_amounts(tapdbg, given, left):
    a, b = draws(2)
    write(a=a, b=b, y=a - b)
    project(tapdbg, REGRESSOR, metrics=given)
    assert rules(tapdbg) == ["metric-mismatch"]
    assert fixed()["metrics"] == left


def sensors(code=-200):
    a, b, c = draws(3, 300)
    gaps = np.arange(300) % 20 == 0
    return {
        "warmth": np.where(gaps, code, 10 + 8 * a),
        "gas": np.where(gaps, code, 900 + 200 * b),
        "wind": c,
        "y": a + b + c,
    }


@pytest.mark.parametrize("code", [-200, -999.9, 99999])
def test_codes_for_missing_values_are_found(tapdbg, code):
    write(**sensors(code))
    project(tapdbg, REGRESSOR, {"normalize": "standard"})
    assert rules(tapdbg) == ["missing-codes"]
    assert (fixed()["data"]["missing_codes"], fixed()["data"]["missing"]) == ([code], "mean")
    assert findings(tapdbg, "--set", f'data.preprocess=["x = where(x == {code}, [10, 900, 0], x)"]') == []


def test_a_code_is_missing_only_in_its_column(tapdbg):
    write(age=[30, -1, 50], mood=[-1, 1, 0], y=[1, 2, 3])
    project(tapdbg, REGRESSOR, {"missing_codes": {"age": -1}, "missing": "mean", "shuffle": False}, epochs=1)
    assert tapdbg("train", "--watch", "x").values("x") == [[[30, -1], [40, 1], [50, 0]]]
    assert "d.csv:3" in tapdbg("train", "--set", "data.missing=error", status=2).stderr
    assert "'age'" in tapdbg("train", "--set", 'data.missing_codes={"aeg": -1}', status=2).stderr


def test_init_reads_codes_as_gaps(tapdbg):
    columns = sensors()
    columns["y"] = np.where(np.arange(300) % 25 == 0, -200, columns["y"] + 10)
    write(**columns, balance=np.where(np.arange(300) % 9 == 0, -1, np.arange(300) * 7 % 500))
    assert "took -200 for a missing value" in tapdbg("init", "d.csv", "--target", "y").stderr
    config = json.loads(Path("tapdbg.json").read_text())
    assert (config["data"]["missing_codes"], config["data"]["missing"]) == ([-200], "drop")
    tapdbg("train", "--epochs", 20, "--assert", "val_mean_absolute_error < 0.5")


@pytest.mark.parametrize("form", ["2021-{:02}-{:02}", "{}/{}/21 18:00", "{1} Mar {0:02}", "{}:{:02}"])
def test_init_leaves_dates_out(tapdbg, form):
    a, b = draws(2, 600)
    write(
        day=[form.format(i % 12 + 1, i % 5 + 1) for i in range(600)], town=[f"t{i % 40}" for i in range(600)], a=a, y=b
    )
    notes = tapdbg("init", "d.csv", "--target", "y").stderr
    assert "'day' out of data.features: it holds dates" in notes
    assert "'town' makes 40 inputs" in notes
    assert tapdbg("list", "--match", "x").records[0]["shape"][1] == 41


def test_init_leaves_rare_categories_at_their_size(tapdbg):
    a, b = draws(2)
    write(kind=["rare" if i % 50 == 0 else "common" for i in range(200)], a=a * 100, y=b)
    tapdbg("init", "d.csv", "--target", "y")
    x = np.array(tapdbg("eval", "x", "--probe", "train").records[0]["value"])
    assert set(x[:, :2].flat) == {0, 1}
    assert x[:, 2].std() == pytest.approx(1, abs=1e-3)


def test_init_does_not_learn_a_noisy_table_by_heart(tapdbg):
    x = draws(11, 400)
    write(**{f"x{i}": x[i] for i in range(10)}, y=x[0] + x[10])
    tapdbg("init", "d.csv", "--target", "y")
    assert findings(tapdbg) == []


def test_a_remedy_goes_the_way_of_its_finding(tapdbg):
    x = draws(11, 120)
    write(**{f"x{i}": x[i] for i in range(10)}, y=x[0] + x[10] / 2)
    task = {"model": [dense(32, "relu"), dense(32, "relu"), dense(1)], "loss": "mse"}
    project(tapdbg, task, {"validation": 0.7}, epochs=60)
    found = findings(tapdbg)
    assert found[0]["rule"] == "overfitting"
    assert fixed()["epochs"] <= 60
    assert all(finding["tried"]["after"] >= finding["tried"]["before"] for finding in found)


# A loss that gives a NaN, and what must stand in the config that is mended.
OWN_LOSSES = [
    ("square(log(y_pred) - log(y_true))", '"softplus"|"exponential"'),
    ("y_pred - y_true * log(y_pred)", '"softplus"|"exponential"'),
    ("sum(square(y_pred - y_true) * (y_true > 4)) / sum(y_true > 4) + square(y_pred - y_true)", "1e-0?7|divide_no_nan"),
    ("abs(y_pred - y_true) / round(y_true) + square(y_pred - y_true)", "divide_no_nan"),
    (
        "norm(relu(y_pred - y_true), axis=-1) + norm(relu(y_true - y_pred), axis=-1)",
        r"norm.1e-0?7.*axis=-1.*norm.1e-0?7.*axis=-1",
    ),
]


@pytest.mark.parametrize(("loss", "mark"), OWN_LOSSES)
def test_a_nan_in_ones_own_loss_is_mended_where_it_is(tapdbg, loss, mark):
    a, b = draws(2)
    write(a=a, b=b, y=np.exp(a / 2 - b / 2).round(3))
    project(tapdbg, REGRESSOR, loss=loss, epochs=30)
    first = findings(tapdbg)[0]
    assert (first["rule"], first["step"]) == ("non-finite", tapdbg("train", status=None).records[-1]["step"])
    assert first["tried"]["after"] > 0.8
    assert "y_true" in fixed()["loss"]
    assert fixed()["optimizer"] == ADAM
    assert re.search(mark, json.dumps(fixed()))


def test_a_nan_in_validation_gets_the_step_that_train_names(tapdbg):
    a, b = draws(2)
    write(a=a, b=b, y=np.r_[np.exp(a[:-1]), 0])
    model = [dense(8, "relu"), dense(1, "exponential")]
    project(tapdbg, {"model": model, "loss": "square(log(y_pred) - log(y_true))"}, {"validation": {"last": 0.2}})
    assert findings(tapdbg)[0]["step"] == tapdbg("train", status=None).records[-1]["step"] == 5


@pytest.mark.parametrize("seed", [7, 11])
def test_luck_in_a_small_validation_set_is_no_finding(tapdbg, seed):
    x = draws(7, 250, seed)
    write(**{f"x{i}": x[i] for i in range(6)}, y=(x[0] + 2 * x[6] > 0).astype(int))
    task = {"model": [dense(16, "relu"), dense(1, "sigmoid")], "loss": "binary_crossentropy"}
    project(tapdbg, task, {"validation": 0.2}, optimizer={"type": "adam", "learning_rate": 0.01}, seed=seed)
    assert findings(tapdbg) == []
