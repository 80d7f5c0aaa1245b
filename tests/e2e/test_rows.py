"""The rows command."""

import csv
import gzip
import io
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import dense
from test_diff_ports import write_weights

MISLABELLED = {7, 31, 58}
ADAM = {"type": "adam", "learning_rate": 0.05}


def write_table(path, rows, delimiter=","):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def read_csv(result):
    return list(csv.DictReader(io.StringIO(result.stdout.decode(), newline="")))


def values(result, name):
    return [record["values"][name] for record in result.records]


@pytest.fixture
def table(tapdbg):
    random = np.random.default_rng(0)
    rows = []
    for i in range(70):
        size = (-1) ** i * random.uniform(1, 2)
        kind = "big" if (size > 0) != (i in MISLABELLED) else "small"
        rows.append({"id": f"{i:03}", "size": f"{size:.3f}", "color": ["red", "blue"][i // 2 % 2], "kind": kind})
    write_table("t.csv", rows)
    data = {"train": "t.csv", "features": ["size", "color"], "categorical": "color", "target": "kind"}
    data["validation"] = {"last": 0.1}
    tapdbg.config(
        data=data,
        model=[dense(2, "softmax")],
        loss="sparse_categorical_crossentropy",
        optimizer=ADAM,
        epochs=10,
        batch_size=16,
    )
    tapdbg("train", "--record", "run")
    return rows


@pytest.mark.parametrize("source", [["run"], [], ["--set", "data.memory=256"]])
def test_the_mislabelled_rows_are_the_hardest(tapdbg, table, source):
    found = tapdbg("rows", *source, "--by", "loss.per_sample", "--top", 3)
    assert {record["row"] for record in found.records} == MISLABELLED
    for record in found.records:
        assert record["columns"] == table[record["row"]]
        assert record["source"] == {"file": "t.csv", "line": record["row"] + 2}
        assert record["classes"]["y_true"] == record["columns"]["kind"] != record["classes"]["y_pred"]
    everything = tapdbg("rows", *source).records
    assert found.records == sorted(everything, key=lambda record: -record["values"]["loss.per_sample"])[:3]


@pytest.mark.parametrize("at", [[], ["--at", 5], ["--at", "epoch:2"], ["--at", "best:val_loss"]])
@pytest.mark.parametrize("probe", ["train[14:50]", "validation"])
def test_values_are_those_of_a_probe(tapdbg, table, at, probe):
    names = ["y_true", "y_pred", "loss.per_sample"]
    expected = tapdbg("eval", *names, "rows", "--run", "run", "--probe", probe, *at)
    found = tapdbg("rows", "run", "--probe", probe, *at)
    assert [record["row"] for record in found.records] == expected.values("rows")[0]
    assert [values(found, name) for name in names] == [expected.values(name)[0] for name in names]


def test_a_config_with_weights_is_not_trained(tapdbg, table):
    tapdbg("eval", "--run", "run", "--at", 3, "--save-weights", "w.safetensors")
    assert tapdbg("rows", "--set", "weights=w.safetensors").stdout == tapdbg("rows", "run", "--at", 3).stdout


@pytest.mark.parametrize("target", [{}, {"kind": ""}])
def test_predictions_for_a_file_with_no_target(tapdbg, table, target):
    write_table("new.csv", [{"color": row["color"], "note": "-", "size": row["size"]} | target for row in table], ";")
    found = tapdbg("rows", "run", "--probe", "new.csv")
    assert found.records[0]["values"].keys() == {"y_pred"}
    assert values(found, "y_pred") == values(tapdbg("rows", "run", "--probe", "t.csv"), "y_pred")
    sheet = read_csv(tapdbg("rows", "run", "--probe", "new.csv", "--format", "csv"))
    assert [[float(row[f"y_pred['{k}']"]) for k in ("big", "small")] for row in sheet] == values(found, "y_pred")
    assert [row["y_pred.class"] for row in sheet] == ["big", "small"] * 35
    assert "has no target" in tapdbg("rows", "run", "--probe", "new.csv", "--by", "loss.per_sample", status=2).stderr


def test_a_prediction_goes_by_the_names_of_its_target(tapdbg, table):
    one_hot = ["--set", "loss=categorical_crossentropy", "--watch", "y_true", "--watch", 'y_true["small"]']
    found = tapdbg("rows", *one_hot, "--watch", "y_pred", "--watch", 'y_pred["small"]')
    for name in ("y_true", "y_pred"):
        assert values(found, f'{name}["small"]') == [scores[1] for scores in values(found, name)]
    header = read_csv(tapdbg("rows", "run", "--watch", "x", "--format", "csv"))[0]
    assert list(header)[-3:] == ["x['size']", "x['color=blue']", "x['color=red']"]

    lone = [
        "--set",
        "model.layer1.units=1",
        "--set",
        "model.layer1.activation=sigmoid",
        "--set",
        "loss=binary_crossentropy",
    ]
    found = tapdbg("rows", *lone, "--watch", "y_pred", "--watch", 'y_pred[["small"]]')
    assert values(found, 'y_pred[["small"]]') == values(found, "y_pred")
    assert found.records[1]["classes"] == {"y_pred": "small"}
    assert "no column 'big'" in tapdbg("rows", *lone, "--by", 'y_pred["big"]', status=2).stderr

    amounts = [
        "--set",
        'data.target=["size"]',
        "--set",
        'data.features=["color"]',
        "--set",
        'model=[{"type":"dense","units":1}]',
    ]
    found = tapdbg("rows", *amounts, "--set", "loss=mse", "--by", 'y_pred["size"]')
    assert values(found, "y_pred") == sorted(values(found, "y_pred"), reverse=True)


@pytest.mark.parametrize(
    "words",
    [
        ["--set", 'data.preprocess=["y_true = 1 - y_true"]', "--watch", "y_pred", "--watch", "argmax(y_pred, axis=1)"],
        ["--watch", 'argmax(y_pred[["small", "big"]], axis=1)', "--watch", "argmax(y_pred[:, ::-1], axis=1)"],
    ],
)
def test_no_class_is_named_once_the_ids_mean_something_else(tapdbg, table, words):
    assert "classes" not in tapdbg("rows", *words).records[0]


def test_the_row_with_the_highest_score_is_no_class(tapdbg, table):
    words = ["--run", "run", "--probe", "train[:2]", "--show", "values", "--format", "text"]
    assert b"[0. 1.]" in tapdbg("eval", "argmax(y_pred, axis=0)", *words).stdout


def test_an_unseen_category_can_be_let_through(tapdbg, table):
    write_table("new.csv", [{"size": 1, "color": "red"}, {"size": 2, "color": "pink"}])
    words = ["rows", "run", "--probe", "new.csv", "--watch", "x"]
    assert "data.unknown" in tapdbg(*words, status=2).stderr
    found = tapdbg(*words, "--set", "data.unknown=zeros")
    assert values(found, "x") == [[1, 0, 1], [2, 0, 0]] and "new.csv:3" in found.stderr
    assert "fork" in tapdbg(*words, "--set", "data.normalize=standard", status=2).stderr
    write_table("new.csv", [{"size": 1, "color": "red", "kind": "huge"}])
    assert "label 'huge'" in tapdbg(*words, "--set", "data.unknown=zeros", status=2).stderr


def test_cells_stay_text(tapdbg, table):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", '=T("a,b")', "-"]
    others = ["-1.5", "+2", "-1e5", "a;=b", "two\nlines", "\x1b[31m", "007"]
    write_table("new.csv", [{"=note": text, "row": "mine", "size": 1, "color": "red"} for text in formulas + others])
    words = ["rows", "run", "--probe", "new.csv", "--watch=-x[:, 0]", "--format"]
    assert [record["columns"]["=note"] for record in tapdbg(*words, "jsonl").records] == formulas + others
    sheet = read_csv(tapdbg(*words, "csv"))
    assert [row["'=note"] for row in sheet] == ["'" + text for text in formulas] + others
    assert (sheet[1]["row"], sheet[1]["row.1"], sheet[1]["'-x[:, 0]"]) == ("mine", "1", "-1")
    text = tapdbg(*words, "text").stdout
    assert b"\x1b" not in text and len(text.splitlines()) == 1 + len(sheet)


def test_files_keep_their_own_lines_and_columns(tapdbg, table):
    Path("a.csv").write_text(",size,color\n# A comment.\nfirst,1,red\n\nsecond,,red\nthird,3,red\n")
    Path("b.csv.gz").write_bytes(gzip.compress(b"color,extra,size\nblue,yes,4\n"))
    found = tapdbg("rows", "run", "--probe", "[ab].csv*", "--set", "data.missing=drop", "--by", 'x["size"]').records
    assert [(r["row"], *r["source"].values()) for r in found] == [(3, "b.csv.gz", 2), (2, "a.csv", 6), (0, "a.csv", 3)]
    assert found[0]["columns"] == {"size": "4", "color": "blue", "extra": "yes"}
    assert found[1]["columns"] == {"index": "third", "size": "3", "color": "red"}


@pytest.mark.parametrize("missing", ["error", "drop", "mean"])
@pytest.mark.parametrize(
    ("target", "units", "loss"),
    [
        ("kind", 2, "sparse_categorical_crossentropy"),
        ("kind", 2, "categorical_crossentropy"),
        ("kind", 1, "binary_crossentropy"),
        ("price", 1, "mean_squared_error"),
        ("price", 1, "huber"),
        ("price", 1, "hinge"),
    ],
)
def test_rows_without_a_target_are_predicted(tapdbg, missing, target, units, loss):
    header = "size,color,kind,price\n"
    Path("t.csv").write_text(header + "1,red,big,0.5\n2,blue,small,1.5\n")
    Path("new.csv").write_text(header + "1,red,big,0.5\n2,blue,,\n")
    data = {"train": "t.csv", "features": ["size", "color"], "categorical": "color", "target": target}
    model = [dense(units, "softmax" if units == 2 else "sigmoid")]
    tapdbg.config(data=data | {"missing": missing}, model=model, loss=loss, optimizer=ADAM)
    labelled, found = (tapdbg("rows", "--at", 0, "--probe", name) for name in ("t.csv", "new.csv"))
    assert values(found, "y_pred") == values(labelled, "y_pred")
    assert found.records[0]["values"] == labelled.records[0]["values"]
    for name in ("y_true", "loss.per_sample"):
        assert np.isnan(np.array(values(found, name)[1], float)).all()
    assert "y_true" not in found.records[1].get("classes", {})


def test_nan_comes_first_and_equals_keep_their_order(tapdbg, table):
    found = tapdbg("rows", "run", "--watch", "odd=where(rows == 40, log(-1), rows % 2)", "--by", "odd", "--top", 3)
    assert [record["row"] for record in found.records] == [40, 1, 3] and values(found, "odd") == ["NaN", 1, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--by", "loss"], "as in loss.per_sample"),
        (["--by", "y_pred"], "expected one number"),
        (["--watch", "layer1.kernel"], "for each sample"),
        (["--watch", "sum(y_pred, axis=0)", "--set", "batch_size=2"], "for each sample"),
        (["--watch", "layer*.kernel"], "no name that has a value for each"),
        (["--watch", "val_loss"], "not to a row"),
        (["--top", 0], "--top"),
        (["--at", 41], "from 0 to 40"),
    ],
)
def test_what_is_no_value_of_a_row_is_refused(tapdbg, table, words, message):
    assert message in tapdbg("rows", *words, status=2).stderr


def test_the_batch_axis_may_lie_anywhere(tapdbg, table):
    found = tapdbg("rows", "--set", "batch_size=2", "--at", 1, "--watch", "y_pred.T", "--watch", "layer*")
    assert values(found, "y_pred.T") == values(found, "layer1")


def test_images_with_several_inputs_and_outputs(tapdbg):
    random = np.random.default_rng(0)
    arrays = {"photo": (10, 4, 4, 1), "age": (10, 1), "price": (10, 1), "size": (10, 2)}
    for name, shape in arrays.items():
        np.save(name, random.normal(size=shape).astype("f4"))
    files = {"x": {"photo": "photo.npy", "age": "age.npy"}, "y": {"price": "price.npy", "size": "size.npy"}}
    model = [{"type": "flatten", "input": "x.photo"}, {"type": "lambda", "expr": "input * x.age", "name": "both"}]
    model += [dense(1, name="price"), dense(2, name="size", input="both")]
    keys = {"loss": {"price": "mse", "size": "mae"}, "loss_weights": {"price": 0.5, "size": 2}, "optimizer": "sgd"}
    tapdbg.config(data={"train": files}, model=model, outputs=["price", "size"], batch_size=4, **keys)
    found = tapdbg("rows", "--by", "loss.per_sample")
    assert found.records[0]["source"] == {"file": "photo.npy"} and found.records[0]["columns"] == {}
    price, size = (
        np.subtract(values(found, f"y_pred.{key}"), values(found, f"y_true.{key}")) for key in ("price", "size")
    )
    expected = 0.5 * price[:, 0] ** 2 + 2 * abs(size).mean(1)
    assert values(found, "loss.per_sample") == pytest.approx(expected, rel=1e-5) and all(np.diff(expected) < 0)
    assert np.array_equal(np.float32(values(tapdbg("rows", "--watch", "x.photo"), "x.photo")), np.load("photo.npy"))


@pytest.mark.parametrize(
    ("loss", "of_errors"),
    [
        ("mean(error ** 2) + sum(net.layer1.kernel ** 2)", lambda e: (e**2).mean(1)),
        ("-mean(-abs(reshape(error, [-1])))", lambda e: abs(e).mean(1)),
        ("0.5 * sum(error ** 2) + sum(abs(error))", lambda e: (0.5 * e**2 + abs(e)).sum(1)),
        ("sum(error ** 2) / 4", lambda e: (e**2).sum(1)),
        ("sum(error ** 2) / 12", lambda e: (e**2).mean(1)),
        ("sqrt(mean(error ** 2))", None),
        ("mean(reshape(error.T, [-1]) ** 2)", lambda e: (e**2).mean(1)),
    ],
)
def test_the_terms_of_a_custom_loss_are_found(tapdbg, loss, of_errors):
    np.save("x", np.random.default_rng(0).normal(size=(10, 3)).astype("f4"))
    step = ["error = net(x) - x", f"cost = {loss}", {"minimize": "cost", "model": "net", "optimizer": "sgd"}]
    tapdbg.config(data={"train": {"x": "x.npy"}}, models={"net": [dense(3)]}, step=step, batch_size=4)
    if of_errors is None:
        assert "no sum of terms" in tapdbg("rows", "--by", "cost.per_sample", status=2).stderr
        return
    found = tapdbg("rows", "--watch", "error", "--watch", "cost.per_sample")
    assert values(found, "cost.per_sample") == pytest.approx(of_errors(np.array(values(found, "error"))), rel=1e-5)


def sequence_step(lines):
    """There are as many samples in a batch as time steps and features, and no other size will do."""
    random = np.random.default_rng(0)
    Path("captured").mkdir()
    np.savez("captured/d", a=random.normal(size=(6, 3, 3)).astype("f4"), b=random.normal(size=(6, 3, 3)).astype("f4"))
    write_weights("captured/w.safetensors", {"w": random.normal(size=(3, 3))})
    body = {"name": "body", "value": "tanh(reshape(x.a, [3, 3, 3]) @ w)", "role": "activation"}
    return {
        "data": {"train": {"x": {"a": "d.npz:a", "b": "d.npz:b"}}, "batches": {"sizes": [[3, 3]]}},
        "parameters": {"w": [3, 3]},
        "weights": "w.safetensors",
        "step": [body, *lines, {"backward": "loss", "accumulate": False}, {"optimize": "**"}],
        "optimizer": "sgd",
    }


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
@pytest.mark.parametrize("shape", [[3, 3, 3], [9, 3]])
def test_samples_are_found_wherever_a_script_puts_them(tapdbg, order, shape):
    def arranged(value):
        return f"reshape(transpose({value}, {order}), {shape})"

    lines = ["centred = body - mean(body, axis=[0, 1])", f"out = {arranged('centred @ w')} / 2"]
    lines += [{"name": "criterion", "value": f"(out - {arranged('x.b')}) ** 2", "role": "activation"}]
    lines += ["loss = mean(criterion)"]
    tapdbg.config("captured/tapdbg.json", **sequence_step(lines))
    found = tapdbg("rows", "captured")
    assert list(found.records[0]["values"]) == ["x.b", "out", "loss.per_sample"]
    expected = np.array(values(tapdbg("rows", "captured", "--watch", "p=centred @ w / 2"), "p"))
    within = [axis - 1 for axis in order if axis > 0]
    assert np.allclose(np.ravel(values(found, "out")), np.ravel([sample.transpose(within) for sample in expected]))
    assert values(found, "loss.per_sample") == pytest.approx(
        ((expected - values(found, "x.b")) ** 2).mean((1, 2)), 1e-5
    )
    assert "for each sample" in tapdbg("rows", "captured", "--watch", "sum(body, axis=0)", status=2).stderr


def test_a_hidden_layer_is_not_shown_for_a_prediction_that_has_no_name(tapdbg):
    tapdbg.config("captured/tapdbg.json", **sequence_step(["loss = mean((body @ w - x.b) ** 2)"]))
    assert list(tapdbg("rows", "captured").records[0]["values"]) == ["loss.per_sample"]


def test_listed_batches_are_kept(tapdbg):
    np.save("x", np.arange(7, dtype="f4")[:, None])
    data = {"train": {"x": "x.npy"}, "batches": {"first_step": 5, "sizes": [[2, 1], [4]]}}
    step = ["cost = mean(net(x))", {"minimize": "cost", "model": "net", "optimizer": "sgd"}]
    tapdbg.config(data=data, models={"net": [dense(1)]}, step=step)
    assert values(tapdbg("rows", "--watch", "a=x[:, 0] - min(x)"), "a") == [0, 1, 0, 0, 1, 2, 3]


def test_memory_follows_top(tapdbg):
    np.save("x", np.ones((4, 1000), "f4"))
    np.save("few", np.ones((2000, 1000), "f4"))
    np.save("many", np.ones((20_000, 1000), "f4"))
    tapdbg.config(data={"train": {"x": "x.npy"}}, model=[dense(1)], loss="mean(y_pred)", optimizer="sgd")

    def peak_kib(path):
        """While it waits for its output to be read."""
        words = ["rows", "--probe", path, "--watch", "x", "--by=-rows", "--top", 200, "--threads", 1]
        with tapdbg.start(*words, env=os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}) as process:
            process.stdout.read(1)
            status = Path(f"/proc/{process.pid}/status").read_text()
            assert process.stdout.read().count(b"\n") == 200
        return int(status.split("VmHWM:")[1].split()[0])

    assert peak_kib("many.npy") < peak_kib("few.npy") + 20_000  # The rows are 70,000 KiB more.
