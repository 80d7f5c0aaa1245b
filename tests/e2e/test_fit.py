"""Metrics over the epoch, callbacks, and weights that load in part."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, dense

sys.path.insert(0, str(ROOT / "tests/fit"))
import fit_cases as cases

KERAS = json.loads((ROOT / "tests/fit/keras.json").read_text())


def unchanging(tapdbg, labels, predictions, row_weights=None, **keys):
    """A config whose y_pred stays `predictions`, in training and in validation."""
    arrays = {"x": predictions, "y": labels} | ({} if row_weights is None else {"sample_weight": row_weights})
    for name, array in arrays.items():
        np.save(f"{name}.npy", np.asarray(array, np.float32))
    files = {name: f"{name}.npy" for name in arrays}
    config = {
        "data": {"train": files, "validation": files},
        "model": [
            dense(np.shape(predictions)[-1], kernel_initializer="zeros"),
            {"type": "lambda", "expr": "x + input"},
        ],
        "loss": "mean(y_pred, axis=-1)",
        "optimizer": {"type": "sgd", "learning_rate": 0},
        "batch_size": cases.BATCH,
    }
    return tapdbg.config(**config | keys)


@pytest.mark.parametrize("table", cases.METRICS)
def test_metrics_agree_with_keras(tapdbg, table):
    metrics = [spec | {"name": f"m{i}"} for i, spec in enumerate(cases.METRICS[table])]
    tables = cases.tables()[table]
    unchanging(tapdbg, *tables, cases.sample_weights(), metrics=metrics, weighted_metrics=metrics, epochs=2)
    result = tapdbg("train")
    for spec, (plain, weighted) in zip(metrics, KERAS[table], strict=True):
        for name, expected in ((spec["name"], plain), ("weighted_" + spec["name"], weighted)):
            got = result.values("epoch_" + name) + result.values("val_" + name)
            np.testing.assert_allclose(got, [expected] * 4, rtol=2e-5, atol=1e-6, err_msg=f"{name}: {spec}")


def test_a_metric_by_its_own_name_is_the_batchs(tapdbg):
    labels, predictions = cases.tables()["binary"]
    unchanging(tapdbg, labels, predictions, metrics=["TruePositives", "AUC", "MeanAbsoluteError"])
    result = tapdbg("train", "--watch", "true_positives", "--watch", "epoch_auc", "--watch", "val_mean_absolute_error")
    assert len(result.values("true_positives")) == 6
    assert sum(result.values("true_positives")) == np.sum(labels * (predictions > 0.5))
    assert tapdbg("eval", "auc", "--let", "y_true=[0, 1, 1, 0]", "--let", "x=[[0.1], [0.4], [0.8], [0.6]]").values(
        "auc"
    ) == [0.75]


def test_class_ids_serve_as_one_hot_labels(tapdbg):
    metrics = [{"type": "f1_score", "average": "macro"}]
    unchanging(tapdbg, *cases.tables()["ids"], metrics=metrics, loss="sparse_categorical_crossentropy")
    assert tapdbg("train").values("epoch_f1_score") == pytest.approx([KERAS["one_hot"][2][0]])


def test_an_ignored_class_has_no_weight(tapdbg):
    metric = {"type": "sparse_categorical_crossentropy", "ignore_class": 1, "name": "m"}
    unchanging(tapdbg, [0, 1], [[0.5, 0.5], [0.9, 0.1]], [2, 3], weighted_metrics=[metric])
    assert tapdbg("train").values("epoch_m") == pytest.approx([np.log(2)])


def test_a_metric_with_several_values_reaches_every_output(tapdbg):
    unchanging(tapdbg, *cases.tables()["one_hot"], metrics=["f1_score"], epochs=2)
    live = tapdbg("train", "--record", "run", "--tensorboard", "logs", "--npy", "values", "--out", "-")
    assert tapdbg("eval", "val_f1_score[1]", "--run", "run").values("val_f1_score[1]") == [
        live.values("val_f1_score")[1][1]
    ]
    assert b"val_f1_score" in tapdbg("train", "--format", "text").stdout
    tapdbg("diff", "run", "tapdbg.json")
    tapdbg("report", "run", "-o", "report.html")
    assert "val_f1_score" in Path("report.html").read_text()


def test_class_weights_feed_weighted_metrics_in_training_only(tapdbg):
    keys = {"class_weight": {"1": 3}, "weighted_metrics": ["accuracy"], "loss": "mse"}
    unchanging(tapdbg, [[1], [1], [0], [0]], [[0.9], [0.2], [0.1], [0.1]], **keys)
    result = tapdbg("train")
    assert (result.values("epoch_accuracy"), result.values("val_accuracy")) == ([5 / 8], [3 / 4])


def test_a_mask_counts_for_means_alone(tapdbg):
    model = [{"type": "masking"}, dense(1, kernel_initializer="ones")]
    x, y = [[[1], [2], [0]], [[3], [0], [0]]], [[[2], [4], [9]], [[9], [9], [9]]]
    own = {"name": "own", "expr": "abs(y_true - y_pred)"}
    unchanging(tapdbg, y, x, model=model, loss="mse", metrics=["mae", "rmse", own], batch_size=1)
    result = tapdbg("train")
    assert result.values("epoch_mae") == result.values("epoch_own") == [3]
    assert result.values("epoch_rmse") == pytest.approx([np.sqrt((1 + 4 + 36 + 3 * 81) / 6)])


def test_r_squared_of_labels_far_from_zero(tapdbg):
    random = np.random.RandomState(1)
    labels = np.float32(1e5 + random.randn(200, 1))
    predictions = np.float32(labels + 0.5 * random.randn(200, 1))
    unchanging(tapdbg, labels, predictions, metrics=["r2_score"])
    exact = 1 - np.mean(np.square(np.float64(labels) - predictions)) / np.var(np.float64(labels))
    assert tapdbg("train").values("epoch_r2_score") == pytest.approx([exact], abs=1e-3)


def test_a_large_batch_is_counted_exactly(tapdbg):
    labels, predictions = np.random.RandomState(2).rand(2, 4, 20000, 1) < 0.5
    unchanging(tapdbg, labels, predictions, metrics=["true_positives", "binary_iou"])
    result = tapdbg("train")
    assert result.values("epoch_true_positives") == [np.sum(labels & predictions)]
    overlaps = [np.sum(a & b) / np.sum(a | b) for a, b in ((labels, predictions), (~labels, ~predictions))]
    assert result.values("epoch_binary_iou") == pytest.approx([np.mean(overlaps)])


def test_an_expression_over_the_epoch_sees_all_rows(tapdbg):
    labels, predictions = cases.tables()["amounts"]
    worst = {"name": "worst", "expr": "max(abs(y_true - y_pred), axis=0)", "over": "epoch"}
    unchanging(tapdbg, labels, predictions, metrics=[worst, {"name": "total", "expr": "sum(rows)", "over": "epoch"}])
    result = tapdbg("train")
    for prefix in ("epoch_", "val_"):
        np.testing.assert_allclose(result.values(prefix + "worst"), [np.abs(labels - predictions).max(0)], rtol=1e-6)
        assert result.values(prefix + "total") == [sum(range(cases.ROWS))]


def test_an_expression_over_the_epoch_may_call_python(tapdbg):
    Path("own.py").write_text("import numpy as np\ndef middle(a):\n    return np.median(a)\n")
    labels, predictions = cases.tables()["amounts"]
    unchanging(
        tapdbg, labels, predictions, metrics=[{"name": "m", "expr": "middle(y_true)", "over": "epoch"}], epochs=2
    )
    live = tapdbg("train", "--function", "middle=own.py:middle", "--record", "run")
    assert live.values("epoch_m") == pytest.approx([np.median(labels)] * 2)
    assert tapdbg("replay", "run").stdout == live.stdout


def test_metrics_go_by_output(tapdbg):
    np.save("x.npy", np.float32([[0.2], [0.9], [0.6]]))
    np.save("y.npy", np.float32([[0], [1], [0]]))
    np.save("w.npy", np.float32([1, 1, 2]))
    tapdbg.config(
        data={"train": {"x": "x.npy", "y": {"kind": "y.npy", "price": "x.npy"}, "sample_weight": "w.npy"}},
        model=[{"type": "identity", "name": "kind"}, dense(1, kernel_initializer="zeros", name="price")],
        outputs=["kind", "price"],
        loss="mse",
        metrics={"kind": ["accuracy", "auc"], "price": {"name": "top", "expr": "max(y_true)", "over": "epoch"}},
        weighted_metrics=["accuracy"],
        callbacks=[{"type": "early_stopping", "monitor": "kind_auc"}],
    )
    expected = {"kind_accuracy": 2 / 3, "kind_auc": 1, "price_top": 0.9, "kind_weighted_accuracy": 0.5}
    result = tapdbg("train")
    for name, value in (expected | {"price_accuracy": 0}).items():
        assert result.values("epoch_" + name) == pytest.approx([value])
    assert "did you mean 'kind'" in tapdbg("train", "--set", "metrics.kinb=auc", status=2).stderr
    whole = tapdbg(
        "train",
        "--set",
        'metrics=[{"name": "both", "expr": "max(y_pred.kind - y_pred.price)"}]',
        "--set",
        "callbacks=null",
    )
    assert whole.values("epoch_both") == pytest.approx([0.9])


def gathering(expression):
    return {"metrics": [{"name": "own", "expr": expression, "over": "epoch"}]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metrics": ["auc", "AUC"]}, "named 'auc'"),
        ({"metrics": ["precison"]}, "did you mean 'precision'"),
        ({"metrics": [{"type": "precision", "class_id": 4}]}, "metrics.0: class_id is 4, expected one from 0 to 3"),
        ({"metrics": [{"type": "mean_iou", "num_classes": 4, "sparse_y_pred": False}]}, "sparse_y_true"),
        ({"metrics": [{"type": "iou", "num_classes": 2, "target_class_ids": [2]}]}, "metrics.0.target_class_ids"),
        (gathering("mean(loss)"), "a row for each sample"),
        (gathering("sum(layer1.kernel)") | {"batch_size": 4}, "a row for each sample"),
        (gathering("max(layer2)") | {"model": [dense(1), dense(400_000)]}, "the limit is 16777216"),
        ({"callbacks": [{"type": "early_stopping", "monitor": "val_los"}]}, "did you mean 'val_loss'"),
        ({"callbacks": ["early_stopping"], "data": {"train": {"x": "x.npy"}}}, "needs validation rows"),
        ({"callbacks": [{"type": "early_stopping", "monitor": "own"}]} | gathering("max(x)"), '"mode"'),
        ({"callbacks": [{"type": "early_stopping", "monitor": "f1_score"}], "metrics": "f1_score"}, "has 4 values"),
        ({"callbacks": [{"type": "ReduceLROnPlateau", "factor": 1}]}, "callbacks.0.factor"),
        ({"weights": {"partial": True}}, "weights.file: is missing"),
    ],
)
def test_what_cannot_work_is_refused_before_step_one(tapdbg, keys, message):
    unchanging(tapdbg, *cases.tables()["one_hot"], **keys)
    result = tapdbg("train", status=2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(("callback", "keras"), zip(cases.CALLBACKS, KERAS["callbacks"], strict=True))
def test_callbacks_agree_with_keras(tapdbg, callback, keras):
    """The kernel falls by the learning rate in each epoch, so it tells which epoch it is from."""
    unchanging(
        tapdbg,
        [[0]],
        [[1]],
        optimizer={"type": "sgd", "learning_rate": 1},
        metrics=[{"name": "course", "expr": f"{cases.COURSE}[epoch - 1]"}],
        callbacks=[callback | {"monitor": "course"}],
        epochs=len(cases.COURSE),
    )
    result = tapdbg("train", "--watch", "learning_rate", "--save-weights", "w.safetensors")
    assert result.values("learning_rate") == pytest.approx(keras["rates"], rel=1e-5, abs=0)
    assert result.stderr.count("the learning rate is now") >= len(set(keras["rates"])) - 1
    assert ("stopping early" in result.stderr) == (len(keras["rates"]) < len(cases.COURSE))
    kernel = tapdbg("eval", "layer1.kernel", "--set", "weights=w.safetensors").values("layer1.kernel")
    assert np.ravel(kernel) == pytest.approx([-sum(keras["rates"][: keras["weights_of_epoch"]])], rel=1e-6)


@pytest.fixture
def overfit(tapdbg):
    """Learns noise, five steps to an epoch, until both callbacks have acted. Returns the run, recorded in `run`."""
    random = np.random.RandomState(3)
    np.save("x.npy", np.float32(random.randn(50, 6)))
    np.save("y.npy", np.float32(random.rand(50, 1) < 0.5))
    tapdbg.config(
        data={"train": {"x": "x.npy", "y": "y.npy"}, "validation": 0.3},
        model=[
            dense(16, "relu"),
            {"type": "batch_normalization"},
            {"type": "dropout", "rate": 0.1},
            dense(1, "sigmoid"),
        ],
        loss="binary_crossentropy",
        optimizer={"type": "adam", "learning_rate": 0.05},
        metrics=["auc", "r2_score", {"name": "top", "expr": "max(y_pred)", "over": "epoch"}],
        callbacks=[
            {"type": "ReduceLROnPlateau", "patience": 1, "factor": 0.5},
            {"type": "EarlyStopping", "patience": 3, "restore_best_weights": True},
        ],
        batch_size=8,
        epochs=40,
    )
    result = tapdbg("train", "--record", "run", "--save-weights", "best.safetensors")
    result.last = result.records[-1]["step"]
    assert 20 <= result.last < 200
    return result


def test_the_best_weights_are_what_a_run_leaves(tapdbg, overfit):
    losses = overfit.values("val_loss")
    assert np.argmin(losses) == len(losses) - 4
    for source in (["--run", "run"], ["--set", "weights=best.safetensors"]):
        assert tapdbg("eval", "loss", "--probe", "validation", *source).values("loss") == pytest.approx([min(losses)])


def test_watching_and_replaying_change_nothing(tapdbg, overfit):
    replay = tapdbg("replay", "run")
    assert replay.stdout == overfit.stdout
    assert "stopping early" in replay.stderr
    assert "carries on" not in replay.stderr
    watches = [
        "--watch",
        "**",
        "--show",
        "stats,values",
        "--phase",
        "train",
        "--phase",
        "validation",
        "--save-weights",
        "again.safetensors",
    ]
    watched = tapdbg("train", *watches, "--eager", "--on-nonfinite", "continue")
    for name in ("epoch_auc", "val_top", "val_loss"):
        assert watched.values(name) == overfit.values(name)
    assert Path("again.safetensors").read_bytes() == Path("best.safetensors").read_bytes()


@pytest.mark.parametrize("before_end", [12, 5, 1])
def test_a_run_resumes_and_forks_anywhere(tapdbg, overfit, before_end):
    step = overfit.last - before_end
    rest = [record for record in overfit.records if record["step"] > step]
    tapdbg("train", "--record", "part", "--max-steps", step)
    assert tapdbg("train", "--resume", "part", "--save-weights", "again.safetensors").records == rest
    assert Path("again.safetensors").read_bytes() == Path("best.safetensors").read_bytes()
    assert tapdbg("train", "--from", "run", "--at", step + 1, "--record", "fork").records == rest
    assert tapdbg("replay", "fork").records == rest


def test_a_stopped_run_goes_on_only_with_more_patience(tapdbg, overfit):
    assert "stopped early" in tapdbg("train", "--resume", "run", "--epochs", 50).stderr
    assert "stopped early" in tapdbg("train", "--from", "run", status=2).stderr
    patient = ["--set", "callbacks.1.patience=5"]
    assert overfit.records + tapdbg("train", "--from", "run", *patient).records == tapdbg("train", *patient).records


def test_a_metric_that_a_fork_changes_is_unknown_for_that_epoch(tapdbg, overfit):
    fork = tapdbg("train", "--from", "run", "--at", 3, "--set", "metrics.0.curve=PR", "--record", "fork")
    whole = tapdbg("train", "--set", "metrics.0.curve=PR")
    assert fork.values("epoch_auc") == ["NaN", *whole.values("epoch_auc")[1:]]
    assert fork.values("epoch_top") == whole.values("epoch_top")
    assert tapdbg("replay", "fork").stdout == fork.stdout


@pytest.mark.parametrize("source", [["train"], ["replay", "run"]])
def test_an_assertion_is_judged_at_the_early_stop(tapdbg, overfit, source):
    tapdbg(*source, "--assert", f"step == {overfit.last} and loss > 0")
    assert tapdbg(*source, "--assert", "val_loss < 0", status=1).records[-1]["step"] == overfit.last


@pytest.mark.parametrize("source", ["tapdbg.json", "run"])
@pytest.mark.parametrize("to_the_end", ["goto end", "step 1000", "continue"])
def test_the_debugger_ends_at_the_early_stop(tapdbg, overfit, source, to_the_end):
    lines = [to_the_end, "print step", "print val_auc", "back 15", "print epoch_auc", "print learning_rate"]
    result = tapdbg("debug", source, stdin="\n".join(lines).encode())
    assert result.values("step") == [overfit.last]
    assert result.stderr.count("stopping early") == 1
    assert result.values("val_auc") == overfit.values("val_auc")[-1:]
    assert result.values("epoch_auc") == overfit.values("epoch_auc")[-4:-3]
    assert (
        result.values("learning_rate") == tapdbg("train", "--watch", "learning_rate").values("learning_rate")[-16:-15]
    )


def test_no_step_lies_beyond_the_early_stop(tapdbg, overfit):
    for step in (overfit.last + 1, overfit.last + 7):
        assert f"to {overfit.last}" in tapdbg("eval", "loss", "--at", step, status=2).stderr
        assert f"to {overfit.last}" in tapdbg("debug", "--ex", f"goto {step}", status=None).stderr


def test_diff_report_and_doctor_follow_the_callbacks(tapdbg, overfit):
    tapdbg("diff", "tapdbg.json", "run")
    config = json.loads(Path("tapdbg.json").read_text())
    config["callbacks"][1]["patience"] = 4
    difference = tapdbg("diff", "tapdbg.json", tapdbg.config("patient.json", **config), status=1)
    assert difference.records[0]["step"] == overfit.last + 1
    tapdbg("report", "run", "-o", "report.html")
    assert "val_auc" in Path("report.html").read_text()
    assert tapdbg("doctor", "--budget", 1, status=None).status in (0, 1)


def starting(tapdbg, *names, words=()):
    result = tapdbg("eval", *names, *words)
    return [result.values(name)[0] for name in names], result.stderr


def test_weights_load_in_part_when_asked_to(tapdbg):
    np.save("x.npy", np.ones((4, 3), np.float32))
    common = {"data": {"train": {"x": "x.npy"}}, "loss": "mean(y_pred)"}
    tapdbg.config(**common, model=[dense(4, name="base"), dense(2, name="head"), dense(1, name="old")], seed=1)
    tapdbg("train", "--save-weights", "w.safetensors")
    trained, _ = starting(tapdbg, "base.kernel", words=["--set", "weights=w.safetensors"])
    tapdbg.config(**common, model=[dense(4, name="base"), dense(5, name="head"), dense(1, name="new")])
    fresh, _ = starting(tapdbg, "head.kernel", "new.kernel")
    words = ["--set", "weights=w.safetensors", "--set", "weights.partial=true"]
    assert "head.kernel has the shape [4, 2], expected [4, 5]" in tapdbg("train", *words[:2], status=2).stderr
    loaded, said = starting(tapdbg, "base.kernel", "head.kernel", "new.kernel", words=words)
    assert loaded == trained + fresh
    for part in ("loaded 2 weights", "head.kernel ([4, 5], and [4, 2]", "new.bias (not in the file)", "old.kernel"):
        assert part in said
    assert "none of its tensors fits" in tapdbg("train", *words, "--set", "model.base.units=7", status=2).stderr
    live = tapdbg("train", *words, "--record", "run")
    Path("w.safetensors").unlink()
    assert tapdbg("replay", "run").stdout == live.stdout
    assert tapdbg("train", "--from", "run", "--at", 1).stdout == live.stdout


def test_an_optimizers_tensors_are_missed_only_where_there_is_training(tapdbg):
    shapes = {"layer1.kernel": [1, 1], "layer1.kernel.momentum": [1, 1]}
    entries = {
        name: {"dtype": "F32", "shape": shape, "data_offsets": [4 * i, 4 * i + 4]}
        for i, (name, shape) in enumerate(shapes.items())
    }
    header = json.dumps(entries).encode()
    Path("w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    tapdbg.config(
        model=[dense(1, use_bias=False, input_shape=[1])], loss="mse", optimizer="sgd", weights="w.safetensors"
    )
    assert tapdbg("eval", "layer1.kernel").stderr == ""
    np.save("x.npy", np.ones((2, 1), np.float32))
    assert "does not use 1" in tapdbg("train", "--set", 'data={"train": {"x": "x.npy", "y": "x.npy"}}').stderr


def test_each_model_may_have_a_file(tapdbg):
    np.save("x.npy", np.ones((4, 3), np.float32))
    data = {"train": {"x": "x.npy"}}
    tapdbg(
        "train", tapdbg.config(data=data, model=[dense(2)], loss="mean(y_pred)"), "--save-weights", "one.safetensors"
    )
    (alone,), _ = starting(tapdbg, "layer1.kernel", words=["--set", "weights=one.safetensors"])
    step = ["loss = mean(decoder(encoder(x)))", {"minimize": "loss", "model": ["encoder", "decoder"]}]
    keys = {"data": data, "models": {"encoder": [dense(2)], "decoder": [dense(3)]}, "step": step, "epochs": 3}
    tapdbg("train", tapdbg.config(**keys), "--save-weights", "both.safetensors")
    kernels = ("encoder.layer1.kernel", "decoder.layer1.kernel")
    together, _ = starting(tapdbg, *kernels, words=["--set", "weights=both.safetensors"])
    tapdbg.config(**keys, weights={"encoder": "one.safetensors", "decoder": {"file": "both.safetensors"}})
    loaded, said = starting(tapdbg, *kernels)
    assert loaded == [alone, together[1]]
    assert "left out its encoder.layer1.bias, encoder.layer1.kernel" in said
    assert "did you mean 'encoder'" in tapdbg("train", "--set", "weights.encodr=one.safetensors", status=2).stderr

    # A fork reads only the file that is new.
    watches = [word for name in kernels for word in ("--watch", name)]
    live = tapdbg("train", "--record", "run", *watches)
    fork = tapdbg("train", "--from", "run", "--at", 3, "--set", "weights.encoder=both.safetensors", *watches)
    assert [fork.values(name)[0] for name in kernels] == [together[0], live.values(kernels[1])[2]]
