"""A value that is not finite is traced to its operation and its row."""

from pathlib import Path

import pytest

HIDDEN = {"type": "dense", "units": 4, "activation": "relu"}
OUTPUT = {"type": "dense", "units": 1}


def write_rows(changes=None):
    """Two files of 40 rows. Row 57 is line 19 of the second."""
    rows = [[1 + row % 7 / 7, 2 - row % 5 / 5, 1 + row % 3] for row in range(80)]
    for column, value in (changes or {}).items():
        rows[57][column] = value
    for part in (0, 1):
        Path(f"part{part}.csv").write_text(
            "a,b,y\n" + "".join("{},{},{}\n".format(*row) for row in rows[part * 40 :][:40])
        )


def blame(tapdbg, changes=None, data=None, **keys):
    write_rows(changes)
    config = {"model": [HIDDEN, OUTPUT], "loss": "mse", "optimizer": "sgd", "batch_size": 8, "epochs": 20}
    tapdbg.config(data={"train": "part*.csv", "target": "y", "missing": "keep"} | (data or {}), **config | keys)
    record = tapdbg("train", status=1).records[-1]
    assert record["type"] == "nonfinite"
    assert tapdbg("train", "--watch", "**", "--eager", status=1).records[-1] == record
    return record


def says(record, **fields):
    return {key: record.get(key.rstrip("_")) for key in fields} == fields


ROW = {"row": 57, "source": {"file": "part1.csv", "line": 19}}


@pytest.mark.parametrize("first", [HIDDEN, {"type": "batch_normalization"}, HIDDEN | {"activation": "tanh"}])
@pytest.mark.parametrize(("text", "value"), [("nan", "NaN"), ("inf", "Infinity")])
def test_bad_data(tapdbg, first, text, value):
    record = blame(tapdbg, {1: text}, {"normalize": "standard", "validation": {"last": 0.1}}, model=[first, OUTPUT])
    assert says(record, pass_="data", name="x", value=value, row=57, source=ROW["source"] | {"column": "b"}), record
    assert record["index"][1] == 1


@pytest.mark.parametrize("memory", ["1GiB", "300B"])
def test_bad_data_on_either_side_of_a_random_split(tapdbg, memory):
    records = [blame(tapdbg, {0: "nan"}, {"validation": 0.5, "memory": memory}, seed=seed) for seed in range(6)]
    assert all(says(record, row=57, source=ROW["source"] | {"column": "a"}) for record in records), records
    assert {record["phase"] for record in records} == {"train", "validation"}


@pytest.mark.parametrize("second", [HIDDEN, {"type": "batch_normalization"}])
def test_a_nan_is_followed_back_through_a_layer(tapdbg, second):
    record = blame(tapdbg, {1: -1}, model=[{"type": "lambda", "expr": "sqrt(input)"}, second, OUTPUT])
    assert says(record, **ROW, pass_="forward", name="layer1", op="sqrt", inputs=[-1]), record


def test_an_infinite_gradient_is_not_stopped_by_an_inactive_relu(tapdbg):
    record = blame(tapdbg, model=[HIDDEN | {"units": 16}, {"type": "lambda", "expr": "sqrt(input)"}, OUTPUT])
    assert says(record, step=1, pass_="backward", name="layer2", op="sqrt", inputs=[0]), record


def test_an_outlier_that_overflows_the_variance_of_its_batch(tapdbg):
    record = blame(tapdbg, {1: 1e25}, model=[{"type": "batch_normalization"}, OUTPUT])
    assert says(record, **ROW, pass_="forward", name="layer1", op="batch_normalization"), record


def test_a_bad_validation_row(tapdbg):
    record = blame(tapdbg, {2: "nan"}, {"validation": {"last": 0.5}})
    assert says(record, phase="validation", step=5, name="y_true", row=57, source=ROW["source"] | {"column": "y"}), (
        record
    )


@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", "categorical_crossentropy", "lovasz_softmax"])
def test_a_missing_class_label(tapdbg, loss):
    record = blame(tapdbg, {2: "nan"}, model=[HIDDEN | {"activation": "softmax"}], loss=loss)
    assert says(record, pass_="data", name="y_true", row=57), record


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (
            "square(y_pred - log(y_true))",
            {"pass_": "forward", "name": "loss", "op": "log", "value": "-Infinity", "inputs": [0]},
        ),
        (
            ["one = y_true / y_true", "square(y_pred - one)"],
            {"pass_": "forward", "name": "one", "op": "/", "inputs": [0, 0]},
        ),
        ("sqrt(square(y_pred * y_true))", {"pass_": "backward", "op": "sqrt", "inputs": [0]}),
        ("where(y_true > 0, sqrt(y_true - 0.5 + sigmoid(y_pred) / 4), 0)", {"pass_": "backward", "op": "sqrt"}),
        ("where(y_true > 0, log(y_true), 0) + square(y_pred) / y_true", {"pass_": "forward", "op": "/"}),
    ],
)
def test_a_custom_loss(tapdbg, loss, expected):
    record = blame(tapdbg, {2: 0}, loss=loss)
    assert says(record, **ROW, **expected), record


def test_a_nan_that_where_discards_stops_nothing(tapdbg):
    write_rows({2: "nan"})
    loss = "square(y_pred - where(isnan(y_true), 0, y_true))"
    tapdbg.config(data={"train": "part*.csv", "target": "y", "missing": "keep"}, model=[OUTPUT], loss=loss)
    tapdbg("train")
    assert tapdbg("train", "--set", "loss=mse", "--on-nonfinite", "continue").values("epoch_loss") == ["NaN"]


def test_overflow_from_a_high_learning_rate(tapdbg):
    record = blame(tapdbg, model=[OUTPUT], optimizer={"type": "sgd", "learning_rate": 10})
    assert says(record, pass_="forward", name="loss", op="mean_squared_error", value="Infinity"), record
    assert abs(record["inputs"][0]) > 1e18


def test_a_bad_update_is_undone(tapdbg):
    optimizer = {"type": "sgd", "learning_rate": "where(step == 70, 1e38, 1e-7)"}
    record = blame(tapdbg, model=[OUTPUT], loss="1000 * mse(y_true, y_pred)", optimizer=optimizer)
    assert says(record, pass_="update", step=70, op="sgd", row=None), record
    assert record["name"].startswith("layer1.")
    tapdbg("train", "--save-weights", "stopped", status=1)
    tapdbg("train", "--save-weights", "shorter", "--max-steps", "69")
    assert Path("stopped").read_bytes() == Path("shorter").read_bytes()


def test_clipping_does_not_hide_an_infinite_gradient(tapdbg):
    model = [OUTPUT | {"kernel_initializer": "zeros"}]
    record = blame(tapdbg, model=model, loss="sqrt(y_pred)", optimizer={"type": "sgd", "clipvalue": 1})
    assert says(record, pass_="backward", step=1, op="sqrt"), record


def test_the_explanation_has_the_expression_the_row_and_the_next_command(tapdbg):
    record = blame(tapdbg, {2: 0}, loss="square(y_pred - log(y_true))")
    explanation = tapdbg("train", status=1).stderr
    for part in ("square(y_pred - log(y_true))", "^^^", "part1.csv", f"tapdbg debug --ex 'goto {record['step']}'"):
        assert part in explanation


def test_a_slot_that_overflowed_in_the_step_before(tapdbg):
    record = blame(tapdbg, model=[OUTPUT], loss="1e25 * y_pred", optimizer="adam")
    assert says(record, pass_="update", step=2, name="layer1.kernel.v", op="variable", value="Infinity"), record
    assert "from an earlier step" in tapdbg("train", status=1).stderr
