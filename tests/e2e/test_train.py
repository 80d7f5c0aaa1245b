"""The train, list and eval commands, mostly on the Iris example: 120 training rows in four steps an epoch."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT


def moments(result):
    return [(record["step"], record["name"]) for record in result.records]


def test_the_example_learns_in_an_empty_folder(tapdbg):
    result = tapdbg("train", "--watch", "layer2", "--watch", "val_accuracy")
    assert "Iris" in result.stderr
    assert [r["shape"] for r in result.records if r["name"] == "layer2"] == ([[32, 10]] * 3 + [[24, 10]]) * 50
    assert result.values("val_accuracy")[-1] >= 0.9
    assert os.listdir() == []


@pytest.mark.skipif(bool(os.environ.get("TAPDBG_SANITIZE")), reason="minutes under a sanitizer")
def test_fashion_mnist_learns(tapdbg):
    assert tapdbg("train", ROOT / "configs/fashion-mnist.json").values("val_accuracy")[-1] >= 0.86


def test_the_names_fit_together(tapdbg):
    result = tapdbg("train", "--watch", "**", "--max-steps", "4")
    value = {r["name"]: np.array(r["value"]) for r in result.records if r["step"] == 2}
    close = np.testing.assert_allclose
    close(value["layer2.pre"], value["layer1"] @ value["layer2.kernel"] + value["layer2.bias"], atol=1e-5)
    close(value["layer2.kernel.grad"], value["layer1"].T @ value["layer2.pre.grad"], atol=1e-6)
    close(value["x.grad"], value["layer1.pre.grad"] @ value["layer1.kernel"].T, atol=1e-6)
    close(value["loss"], value["loss.per_sample"].mean(), 1e-6)
    truth = np.eye(3)[value["y_true"].astype(int)]
    close(value["y_pred.grad"], -truth / value["y_pred"] / 32, 1e-5)
    close(value["layer3.pre.grad"], (value["y_pred"] - truth) / 32, atol=1e-7)
    kernels, updates = (np.float32(result.values(f"layer1.kernel{part}")) for part in ("", ".update"))
    assert (kernels[1:] == kernels[:-1] + updates[:-1]).all()
    close(result.values("epoch_loss"), [np.average(result.values("loss"), weights=result.values("batch_size"))], 1e-6)
    assert len(set(sum(result.values("rows"), []))) == 120


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (["--every", "3"], [3, 6, 9, 12]),
        (["--every", "epoch"], [4, 8, 12]),
        (["--steps", "5:7"], [5, 6, 7]),
        (["--steps", ":2"], [1, 2]),
        (["--steps", "9:", "--every", "2"], [10, 12]),
        (["--when", "step % 5 == 0 or batch_size < 32"], [4, 5, 8, 10, 12]),
        (["--when", "epoch_loss < prev(epoch_loss)"], [8, 12]),
        (["--max-steps", "2"], [1, 2]),
    ],
)
def test_filters_only_filter(tapdbg, flags, steps):
    command = ("train", "--epochs", "3", "--watch", "loss", "--watch", "running_mean(loss)")
    everything = tapdbg(*command).records
    assert tapdbg(*command, *flags).records == [record for record in everything if record["step"] in steps]


def test_watches_keep_their_order_and_epoch_means_their_cadence(tapdbg):
    result = tapdbg(
        "train", "--epochs", "2", "--every", "8", "--watch", "gap=val_loss - loss", "--watch", "layer*.bias"
    )
    assert moments(result) == [(4, "gap"), (8, "gap"), (8, "layer1.bias"), (8, "layer2.bias"), (8, "layer3.bias")]


def test_flags_replace_the_configs_watches(tapdbg):
    watch = '--set=watch=["step", {"expr": "layer1.bias", "every": "epoch", "show": "stats"}]'
    records = tapdbg("train", "--epochs", "1", watch).records
    assert [(r["name"], "value" in r) for r in records] == [("step", True)] * 4 + [("layer1.bias", False)]
    assert moments(tapdbg("train", "--max-steps", "1", watch, "--watch", "epoch")) == [(1, "epoch")]


def test_validation_batches_and_probes(tapdbg):
    flags = ("train", "--epochs", "2", "--set", "batch_size=16", "--watch", "y_pred")
    batches = tapdbg(*flags, "--phase", "validation").records
    assert [(r["phase"], r["step"], r["batch"]) for r in batches] == [
        ("validation", s, b) for s in (8, 16) for b in (1, 2)
    ]
    probes = tapdbg(*flags, "--probe", "validation").records
    assert [(r["phase"], r["step"]) for r in probes] == [("probe", 8), ("probe", 16)]
    assert probes[1]["value"] == batches[2]["value"] + batches[3]["value"]
    assert tapdbg(*flags, "--probe", "validation[3:5]").records[1]["value"] == probes[1]["value"][3:5]


def test_a_probe_file_is_prepared_as_the_training_rows_are(tapdbg):
    Path("new.csv").write_text("sepal_length,sepal_width,petal_length,petal_width\n5.1,3.5,1.4,0.2\n6.3,3.3,6.0,2.5\n")
    assert tapdbg("train", "--watch", "c=argmax(y_pred, axis=1)", "--probe", "new.csv").values("c")[-1] == [0, 2]
    assert "no target" in tapdbg("train", "--watch", "loss", "--probe", "new.csv", status=2).stderr


def test_history(tapdbg):
    watches = ["loss", "p=prev(loss, 2)", "m=running_mean(loss)", "e=ema(loss, 0.5)", "d=ema(loss - prev(loss), 0)"]
    result = tapdbg("train", "--max-steps", "6", *(f"--watch={watch}" for watch in watches))
    losses = result.values("loss")
    assert result.values("p") == ["NaN", "NaN", *losses[:4]]
    np.testing.assert_allclose(result.values("m"), np.cumsum(losses) / np.arange(1, 7), 1e-6)
    np.testing.assert_allclose(
        result.values("e")[:3], [losses[0], np.mean(losses[:2]), np.dot(losses[:3], [0.25, 0.25, 0.5])], 1e-6
    )
    np.testing.assert_allclose(result.values("d")[1:], np.diff(losses), atol=1e-6)


def test_a_break_shows_its_step_whatever_the_filters(tapdbg):
    result = tapdbg("train", "--watch", "loss", "--every", "4", "--break", "[0, step == 6]", status=1)
    assert [(r["type"], r["step"]) for r in result.records] == [("tensor", 4), ("tensor", 6), ("break", 6)]
    assert tapdbg("train", "--break", "step != prev(step, 3)", status=1).records[-1]["step"] == 4
    assert tapdbg("train", "--break", "val_loss < prev(val_loss)", status=1).records[-1]["step"] == 8


def test_asserts(tapdbg):
    assert "no tapdbg.json" in tapdbg("train", "--assert", "1", status=2).stderr
    tapdbg("init")
    tapdbg("train", "--assert", "val_accuracy > 0.9 and loss < 1", "--assert", "isfinite(layer1.kernel)")
    tapdbg("train", "--assert", "epoch_loss > 0", "--max-steps", "6")
    last = tapdbg("train", "--assert", "1", "--assert", "layer1.kernel > 0", status=1).records[-1]
    assert (last["type"], last["step"], last["expr"]) == ("assert", 200, "layer1.kernel > 0")
    assert "whole epoch" in tapdbg("train", "--assert", "val_loss < 9", "--max-steps", "3", status=2).stderr


def test_counters_stay_exact_past_what_a_float_can_count(tapdbg):
    result = tapdbg(
        "train", "--max-steps", "1", "--watch", "n=step + 16777216", "--watch", "odd=(step + 16777216) % 2 == 1"
    )
    assert [(r["dtype"], r["value"]) for r in result.records] == [("int64", 16777217), ("bool", True)]


def test_weights_round_trip(tapdbg):
    trained = tapdbg(
        "train", "--epochs", "2", "--save-weights", "w.safetensors", "--watch", "layer*.kernel", "--probe", "train"
    )
    again = tapdbg("eval", "layer*.kernel", "--set", "weights=w.safetensors")
    assert [r["value"] for r in again.records] == [r["value"] for r in trained.records[-3:]]
    wider = tapdbg("train", "--set", "weights=w.safetensors", "--set", "model.layer2.units=7", status=2)
    assert "layer2.kernel has the shape [10, 10], expected [10, 7]" in wider.stderr
    assert (
        "overwritten"
        in tapdbg("train", "--set", "weights=w.safetensors", "--save-weights", "w.safetensors", status=2).stderr
    )


def test_paths_are_relative_to_their_config_or_to_the_working_folder(tapdbg):
    os.mkdir("folder")
    Path("folder/data.csv").write_text("a,b\n1,2\n")
    Path("data.csv").write_text("a,b\n3,4\n")
    config = {"data": {"train": "data.csv", "target": "b"}, "model": [{"type": "Dense", "units": 1}], "loss": "MSE"}
    Path("folder/c.json").write_text("\ufeff// A comment.\n" + json.dumps(config))
    assert tapdbg("train", "folder/c.json", "--watch", "x").values("x") == [[[1]]]
    assert tapdbg("train", "folder/c.json", "--watch", "x", "--set", "data.train=data.csv").values("x") == [[[3]]]


@pytest.mark.parametrize(("kind", "expected"), [("standard", [-1, 1]), ("minmax", [0, 1])])
def test_normalizing_follows_preprocessing_and_fits_training_rows_only(tapdbg, kind, expected):
    Path("d.csv").write_text("a,same,y\n1,5,0\n3,5,0\n100,6,0\n")
    data = {
        "train": "d.csv",
        "target": "y",
        "validation": {"last": 0.3},
        "shuffle": False,
        "normalize": kind,
        "preprocess": ["x = x * x"],
    }
    tapdbg.config(data=data, model=[{"type": "dense", "units": 1}], loss="mse")
    assert tapdbg("train", "--watch", "x").values("x") == [[[value, 0] for value in expected]]
    assert tapdbg("train", "--watch", "c=x[0, 1]", "--phase", "validation").values("c") == [11]


def test_list(tapdbg):
    shapes = {r["name"]: (r["dtype"], r["shape"]) for r in tapdbg("list", "--set", "model.layer2.name=hidden").records}
    assert shapes["hidden"] == shapes["layer2"] == ("float32", [None, 10])
    assert shapes["hidden.kernel.m"] == ("float32", [10, 10])
    assert shapes["rows"] == ("int64", [None])
    assert [r["name"] for r in tapdbg("list", "--match", "layer*").records] == ["layer1", "layer2", "layer3"]
    fused, eager = (len(tapdbg("list", "--graph", *flags).records) for flags in ([], ["--eager"]))
    assert 0 < fused < eager


def test_eval_prints_what_train_does(tapdbg):
    for flags in ([], ["--probe", "train[:3]"]):
        watched = tapdbg(
            "train", "--watch", "layer1", "--watch", "prev(loss)", "--every", "1", "--steps", "8:8", *flags
        )
        assert tapdbg("eval", "layer1", "prev(loss)", "--at", "8", *flags).stdout == watched.stdout != b""
    loss = tapdbg("eval", "loss", "--let", "y_true=[1]", "--let", "y_pred=[[0.5, 0.25, 0.25]]").values("loss")
    assert loss == pytest.approx([np.log(4)])
    assert tapdbg("eval", "layer2", "--let", "x=[[1, 5, 3, 2]]").records[0]["shape"] == [1, 10]
    assert "--probe" in tapdbg("eval", "layer2", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "model.layer2.unts=3"], "model.layer2.unts: unknown key; did you mean 'units'?"),
        (["--set", "batch_size=4.5"], "batch_size: found 4.5, expected a whole number"),
        (["--set", "optimizer=adm"], "optimizer: unknown optimizer 'adm'; did you mean 'adam'?"),
        (["--set", "model.layer9.units=1"], "no entry 'layer9'"),
        (["--set", 'optimizer={"type": "sgd", "type": "adam"}'], "repeated"),
        (["--set", "model.layer3.units=2"], "found the label 'virginica' (class 2)"),
        (["--set", "loss=y_pred"], "data.labels"),
        (["--set", "model=null"], "model: is missing"),
        (["--watch", "layr2"], "did you mean 'layer2'?"),
        (["--watch", "layer*.kernal"], "matches no name"),
        (["--watch", "layer2[30]"], "a batch of 24 rows"),
        (["--watch", "x @ x"], "[32, 4] and [32, 4]"),
        (["--every", "0"], "--every: found '0'"),
        (["--steps", "5:2"], "--steps: found '5:2'"),
        (["--show", "stat"], "--show: found 'stat'"),
        (["--wach", "x"], "did you mean '--watch'?"),
        (["--save-weights", "missing/w"], "cannot be written"),
        (["missing.json"], "missing.json: cannot be read"),
    ],
)
def test_mistakes_are_refused_before_step_1(tapdbg, flags, message):
    result = tapdbg("train", *flags, status=2)
    assert message in result.stderr
    assert result.stdout == b""


def test_a_model_that_cannot_fit_is_refused_at_once(tapdbg):
    layers = [{"type": "dense", "units": units} for units in (1000, 4_000_000, 3)]
    assert "out of memory" in tapdbg("train", "--set", f"model={json.dumps(layers)}", status=3).stderr


def test_a_closed_pipe_ends_the_run_unless_it_has_more_to_do(tapdbg):
    tapdbg("init")
    for flags, status in ((["--epochs", "1000000000"], 0), (["--assert", "loss < 0"], 1), (["--save-weights", "w"], 0)):
        with tapdbg.start("train", "--watch", "layer*", *flags, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.stdout.close()
            assert process.wait(60) == status
            assert (process.stderr.read() == b"") == (status == 0)
    tapdbg("train", "--save-weights", "whole")
    assert Path("w").read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_on_a_whole_record(tapdbg, number):
    with tapdbg.start("train", "--watch", "layer2", "--epochs", "1000000000") as process:
        first = process.stdout.readline()
        process.send_signal(number)
        steps = [json.loads(line)["step"] for line in [first, *process.stdout]]
        assert process.wait(60) == 128 + number
    assert steps == list(range(1, len(steps) + 1))


def test_a_full_disk_is_status_3(tapdbg):
    assert "/dev/full" in tapdbg("train", "--out", "/dev/full", status=3).stderr


@pytest.mark.parametrize("last", ["square(miss)", "loss = square(miss)", "total = square(miss)"])
def test_a_loss_may_end_in_an_assignment(tapdbg, last):
    tapdbg.config(model=[{"type": "dense", "units": 1, "input_shape": [2]}], loss=["miss = y_pred - y_true", last])
    lets = ["--let", "y_pred=[[1], [5]]", "--let", "y_true=[[0], [2]]"]
    assert tapdbg("eval", "loss", *lets).values("loss") == [5]
    if last.startswith("total"):
        assert tapdbg("eval", "total", *lets).values("total") == [[[1], [9]]]


def test_set_turns_a_fraction_into_the_last_rows(tapdbg):
    words = ["--set", "data.validation.last=0.02", "--epochs", 1, "--phase", "validation", "--watch", "rows"]
    assert tapdbg("train", *words).values("rows") == [[147, 148, 149]]


def test_a_dash_as_the_output_file_is_standard_output(tapdbg):
    assert tapdbg("train", "--epochs", 1, "--out", "-", "--npy", "n").stdout == tapdbg("train", "--epochs", 1).stdout
    assert os.listdir() == ["n"]
