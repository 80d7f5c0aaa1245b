"""From a table to its predictions, with the config that init writes."""

from pathlib import Path

import numpy as np
import pytest
from test_terminal import on_terminal, screen

HEADER = "a rather long measurement,noise,price"


@pytest.fixture
def best_step(tapdbg):
    """Records a run that stops early, and gives the step whose weights it kept."""
    table = np.random.default_rng(0).normal(size=(200, 3))
    np.savetxt("measurements.csv", table, fmt="%.3f", delimiter=",", header=HEADER, comments="")
    tapdbg("init", "measurements.csv", "--target", "price")
    means = tapdbg("train", "--record", "run", "--watch", "val_loss").records
    best = min(means, key=lambda record: record["value"])["step"]
    assert best < means[-1]["step"]
    return best


def test_saved_weights_are_named_by_their_own_step(tapdbg, best_step):
    assert f"after step {best_step} to" in tapdbg("eval", "--run", "run", "--save-weights", "final").stderr
    tapdbg("eval", "--run", "run", "--at", best_step, "--save-weights", "best")
    assert Path("final").read_bytes() == Path("best").read_bytes()


def test_the_report_has_the_hardest_rows_that_rows_has(tapdbg, best_step):
    tapdbg("report", "run", "-o", "report.html")
    page = Path("report.html").read_text()
    [hardest] = tapdbg("rows", "run", "--by", "loss.per_sample", "--top", 1).records
    assert f'"by":"loss.per_sample","step":{best_step},' in page
    assert f'"{hardest["values"]["y_pred"][0]:.4g}","{hardest["values"]["loss.per_sample"]:.4g}"' in page


def test_mistakes_say_what_would_work(tapdbg, best_step):
    for flag in ("--by", "--watch"):
        assert """write 'x["noise"]'""" in tapdbg("rows", "run", flag, "noise", status=2).stderr
    for command in ("train", "doctor", "rows"):
        assert "tapdbg init measurements.csv --target" in tapdbg(command, "measurements.csv", status=2).stderr
    assert "from 0 to" in tapdbg("rows", "run", "--at", -1, status=2).stderr
    tapdbg("train", "--set", "data.missing=drop", "--epochs", 1, "--record", "dropped")
    assert "--set weights=FILE" in tapdbg("rows", "dropped", "--set", "data.missing=mean", status=2).stderr


def test_tables_fit_a_narrow_terminal(tapdbg, best_step):
    rows = screen(on_terminal(tapdbg, "rows", "run", "--top", 3, "--quiet", columns=60))
    assert rows[0].split() == ["row", "source", "y_true", "y_pred", "loss.per_sample"]
    tapdbg("train", "--seed", 1, "--epochs", 1, "--record", "other")
    diff = screen(on_terminal(tapdbg, "diff", "run", "other", "--max-steps", 2, "--quiet", columns=60, status=1))
    assert diff[0].split() == ["name", "from", "rtol", "atol", "differ"]
    assert max(map(len, rows + diff)) <= 60
