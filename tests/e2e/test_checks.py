"""A check judges what the run shows, `why` shows what matters, and a command needs no more than it uses."""

from pathlib import Path

import numpy as np
import pytest
from conftest import dense


@pytest.fixture
def halves(tapdbg):
    """x is 1 in training, and 1 but for one 5 in validation."""
    Path("train.csv").write_text("a,y\n" + "1,2\n" * 4)
    Path("held.csv").write_text("a,y\n1,2\n1,2\n5,2\n1,2\n1,2\n")
    data = {"train": "train.csv", "validation": "held.csv", "target": "y"}
    tapdbg.config(data=data, model=[dense(1)], loss="mse", optimizer="sgd", batch_size=2, epochs=3)
    return tapdbg


def endings(result):
    return [(r["type"], r["phase"], r["step"], r.get("batch"), r["expr"]) for r in result.records if "expr" in r]


def test_a_check_judges_the_probe(halves):
    probing = ("train", "--probe", "validation", "--watch", "max(x)")
    halves("train", "--assert", "x < 2")
    halves(*probing, "--assert", "x < 6")
    assert endings(halves(*probing, "--assert", "x < 2", status=1)) == [("assert", "probe", 6, None, "x < 2")]
    cut_short = halves(*probing, "--assert", "x < 2", "--max-steps", 3, status=1)
    assert endings(cut_short) == [("assert", "probe", 3, None, "x < 2")]
    broken = halves(*probing, "--break", "x > 2", "--steps", "5:", status=1)
    assert endings(broken) == [("break", "probe", 2, None, "x > 2")]
    assert broken.values("max(x)") == [5]
    assert broken.records[-1]["index"] == [2, 0]


def test_a_check_judges_the_validation_batches_that_are_shown(halves):
    showing = ("train", "--phase", "validation", "--watch", "max(x)")
    assert endings(halves(*showing, "--assert", "x < 2", status=1)) == [("assert", "validation", 6, 2, "x < 2")]
    broken = halves(*showing, "--break", "x > 2", "--record", "run", status=1)
    assert endings(broken) == [("break", "validation", 2, 2, "x > 2")]
    assert broken.values("max(x)") == [1, 5]
    halves("train", "--resume", "run")


def test_a_check_with_no_value_for_the_probe_judges_training(halves):
    Path("new.csv").write_text("a\n3\n")
    probing = ("train", "--probe", "new.csv", "--watch", "y_pred")
    assert "does not judge them" in halves(*probing, "--assert", "loss < 100").stderr
    halves(*probing, "--assert", "layer1.kernel.update != 0")


@pytest.mark.parametrize("command", [["train"], ["eval", "x"]])
def test_a_second_probe_is_refused(halves, command):
    assert "--probe: is given 2" in halves(*command, "--probe", "train", "--probe", "validation", status=2).stderr


def test_every_failed_assertion_is_named(halves):
    checks = ["epoch_loss < 0", "step == 6", "val_loss < -1", "x == 0"]
    result = halves("train", *(f"--assert={check}" for check in checks), status=1)
    assert [ending[-1] for ending in endings(result)] == [checks[0], *checks[2:]]
    assert result.stderr.count("assertion failed") == 3


@pytest.mark.parametrize("name", ["step!", "loss (train)", "a=b", "x<"])
def test_the_name_of_a_watch_is_only_text(halves, name):
    watch = f'watch=[{{"name": "{name}", "expr": "2 * step"}}]'
    assert halves("train", "--max-steps", 2, "--set", watch).values(name) == [2, 4]


@pytest.mark.parametrize(
    "loss",
    [
        "sqrt(mean(square(y_pred - y_true)))",
        "log(1 + sum(abs(y_pred - y_true)))",
        "mean(square(y_pred - y_true) * x) ** 2",
        "mean(square(y_pred - y_true)) / mean(x)",
        "sqrt(mean(log(y_true - 1) * y_pred))",
    ],
)
def test_why_puts_the_culprit_first(tapdbg, loss):
    """Row 20 has the smallest target and the only large error."""
    Path("d.csv").write_text("a,y\n" + "".join(f"1,{0 if row == 20 else 100}\n" for row in range(32)))
    model = [dense(1, kernel_initializer="zeros", bias_initializer={"type": "constant", "value": 99})]
    step = ["y_pred = net(x)", f"loss = {loss}", {"minimize": "loss", "model": "net"}]
    tapdbg.config(data={"train": "d.csv", "target": "y", "shuffle": False}, models={"net": model}, step=step)
    [record] = tapdbg("debug", "--ex", "why loss").records
    assert record["inputs"][0]["row"] == 20


def test_a_report_needs_no_host_call_that_the_run_did_not_make(tapdbg):
    Path("mine.py").write_text("def f(a): return 2 * a\ndef f_grad(a, upstream): return 2 * upstream\n")
    Path("d.csv").write_text("a\n1\n2\n3\n")
    step = ["out = net(x)", "loss = mean(square(f(out)))", {"minimize": "loss", "model": "net", "every": 2}]
    tapdbg.config(data={"train": "d.csv"}, models={"net": [dense(1)]}, step=step, batch_size=1, epochs=2)
    tapdbg("train", "--function", "f=mine.py:f", "--record", "run")
    tapdbg("report", "run", "-o", "report.html")
    assert "net.layer1.kernel.grad" in Path("report.html").read_text()


def test_a_given_input_need_suit_only_what_is_asked_for(tapdbg):
    np.save("x.npy", np.ones((4, 5, 2)))
    np.save("y.npy", np.ones((4, 5, 1)))
    model = [dense(1, kernel_initializer="ones")]
    tapdbg.config(data={"train": {"x": "x.npy", "y": "y.npy"}}, model=model, loss="mse", metrics=["mae"])
    shorter = ("--let", "x=[[[1, 2], [3, 4], [5, 6]]]")
    assert tapdbg("eval", "y_pred", *shorter).values("y_pred") == [[[[3], [7], [11]]]]
    for name in ("loss", "layer1.kernel.grad"):
        assert "[1, 3, 1]" in tapdbg("eval", name, *shorter, status=2).stderr
