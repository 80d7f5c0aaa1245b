"""What a person sees, through a real pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
from conftest import read_to_end

COLOR = re.compile(r"\x1b\[\d+m")
LAYER = ("train", "--epochs", 2, "--watch", "layer2")


def on_terminal(tapdbg, *words, columns=100, status=0, stdout=None, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""} | variables
    with tapdbg.start(*words, stdout=stdout or theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        output = read_to_end(ours)
    assert process.returncode == status, output
    return output


def screen(output):
    """The lines that are left once carriage returns have done their work."""
    lines = []
    for line in COLOR.sub("", output).split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return lines


def test_a_terminal_gets_summaries_a_bar_and_the_curve(tapdbg):
    output = on_terminal(tapdbg, *LAYER, "--show", "stats", columns=120)
    summaries = [line for line in screen(output) if "layer2" in line]
    pattern = r"step +\d  layer2 +\[\d+, 10\] +0 [ ▁-█]{8} [\d.]+ +mean [\d.]+ +std [\d.]+ +\d+% zeros"
    assert len(summaries) == 8 and all(re.fullmatch(pattern, line) for line in summaries), summaries
    assert len({line.index("mean") for line in summaries}) == 1
    assert re.search(r"─ +\d/8", COLOR.sub("", output))
    assert re.search("[⠁-⣿]", output) and re.fullmatch(" +step 1 +8", screen(output)[-2])


def test_the_curve_ends_with_the_step_that_broke(tapdbg):
    [last] = tapdbg("train", "--watch", "loss", "--steps", "7:7").values("loss")
    assert f"loss: {last:.4g} at step 7" in screen(on_terminal(tapdbg, "train", "--break", "step == 7", status=1))


def test_the_bar_leaves_no_trace_among_the_values(tapdbg):
    words = ("train", "--epochs", 20, "--watch", "loss", "--watch", "y_true")
    with_bar = screen(on_terminal(tapdbg, *words))
    without = [line for line in screen(on_terminal(tapdbg, *words, "--quiet")) if line]
    first = with_bar.index(without[0])
    assert with_bar[first : first + len(without)] == without
    assert not any("/80" in line for line in with_bar)


def test_no_bar_follows_records_into_a_pipe(tapdbg):
    output = on_terminal(tapdbg, "train", "--watch", "loss", stdout=subprocess.PIPE)
    assert output.count("/200") <= 1


@pytest.mark.parametrize("columns", [40, 61, 80])
def test_everything_fits_the_width(tapdbg, columns):
    output = on_terminal(
        tapdbg, "train", "--max-steps", 2, "--watch", "**", "--show", "stats,values,hist", columns=columns
    )
    parts = [part for part in re.split("[\r\n]", COLOR.sub("", output)) if not part.startswith("tapdbg:")]
    assert len(parts) > 500 and max(map(len, parts)) <= columns


@pytest.mark.parametrize(("columns", "watch"), [(64, "layer*"), (79, "layer*.kernel.grad")])
def test_a_summary_takes_one_line_below_eighty_columns(tapdbg, columns, watch):
    words = ("train", "--watch", watch, "--show", "stats")
    lines = [line for line in screen(on_terminal(tapdbg, *words, "--quiet", columns=columns)) if "epoch" not in line]
    pattern = r" *(\d+)  (\S+) +\[.*\] +(\S+) [ ▁-█]{4} (\S+) +(\S+)±(\S+) +<?\d+% zeros"
    records = tapdbg(*words).records
    assert len(lines) - 1 == len(records) == 200 * 3 and max(map(len, lines)) <= columns
    for line, record in list(zip(lines, records))[3:]:
        step, name, *numbers = re.fullmatch(pattern, line).groups()
        assert (int(step), name) == (record["step"], record["name"])
        for text, key in zip(numbers, ("min", "max", "mean", "std")):
            digits = 1 if re.fullmatch(r"-?\de-\d+", text) else 2
            assert float(text) == float(f"{record['stats'][key]:.{digits}g}"), line


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["train", "--set", "loss=log(y_pred - y_true)", "--set", "data.labels=one_hot"], 1),
        (["train", "--break", "loss < 2 and norm(layer1.kernel.grad) > 0 and accuracy < 1"], 1),
        (["debug", "--format", "text", "--ex", "why layer1.pre[0, 3]", "--ex", "quit"], 0),
    ],
    ids=["nonfinite", "break", "why"],
)
def test_explanations_are_broken_between_words(tapdbg, words, status):
    wide, narrow = (screen(on_terminal(tapdbg, *words, "--quiet", columns=n, status=status)) for n in (200, 44))
    assert len(narrow) > len(wide) and " ".join(narrow).split() == " ".join(wide).split()
    assert max(len(line) for line in narrow if "tapdbg debug" not in line) <= 44  # A command is left whole, to paste.


def test_class_names_and_red_nans(tapdbg):
    output = on_terminal(tapdbg, "train", "--max-steps", 1, "--watch", "y_true", "--watch", "layer2 / layer2")
    assert "0:setosa" in output and "2:virginica" in output
    assert re.search(r"\x1b\[31m\d+ NaN", output)


def test_plain_terminals(tapdbg):
    assert "\x1b" not in on_terminal(tapdbg, *LAYER, NO_COLOR="1")
    dumb = on_terminal(tapdbg, *LAYER, TERM="dumb")
    assert not re.search("\x1b|\r(?!\n)", dumb) and re.search(r"loss: [\d.]+ at step 8", dumb)
    assert on_terminal(tapdbg, *LAYER, LC_ALL="C").isascii()


def test_a_class_name_cannot_drive_the_terminal(tapdbg):
    Path("a.csv").write_text("a,kind\n1,\x1b[2Jup\n2,down\n")
    model = [{"type": "dense", "units": 2, "activation": "softmax"}]
    data = {"train": "a.csv", "target": "kind"}
    tapdbg.config(data=data, model=model, loss="sparse_categorical_crossentropy", optimizer="sgd", epochs=1)
    output = on_terminal(tapdbg, "train", "--watch", "y_true")
    assert "\\x1b[2Jup" in output and "\x1b[2J" not in output


@pytest.mark.parametrize(
    "watch",
    [
        "x",
        "layer2",
        "layer2.kernel.grad",
        "y_pred * 1e9",
        "log(layer2)",
        "layer2 > 0",
        "rows - 50",
        "x[:4, None] * x[:3]",
    ],
)
def test_values_are_laid_out_as_numpy_does(tapdbg, watch):
    words = ("train", "--max-steps", 1, "--watch", watch, "--show", "values")
    [record] = tapdbg(*words).records
    text = tapdbg(*words, "--format", "text", env={"COLUMNS": "77"}).stdout.decode()
    expected = np.array2string(np.array(record["value"], record["dtype"]), 77, prefix="  ", threshold=sys.maxsize)
    assert text.split("\n", 2)[2] == f"  {expected}\n"


def test_large_tensors_are_elided_as_numpy_does(tapdbg):
    words = ("train", "--max-steps", 1, "--watch", "rows[:, None, None] + rows[:7, None] * rows[:9]")
    [record] = tapdbg(*words).records
    expected = np.array2string(np.array(record["value"], record["dtype"]), 80, prefix="  ")
    assert "..." in expected
    assert tapdbg(*words, "--format", "text", env={"COLUMNS": "80"}).stdout.decode().endswith(f"  {expected}\n")


def test_a_stop_is_explained_once_whatever_the_output(tapdbg):
    Path("a.csv").write_text("a,b\n1,1\n2,0\n3,1\n")
    model = [{"type": "dense", "units": 1}]
    tapdbg.config(data={"train": "a.csv", "target": "b"}, model=model, loss="y_pred - log(y_true)", optimizer="sgd")
    for text in "\n".join(screen(on_terminal(tapdbg, "train", status=1))), tapdbg("train", "--quiet", status=1).stderr:
        assert text.count("-Infinity in loss at step 1") == 1
        assert "y_pred - log(y_true)" in text and "^" in text
        assert "a.csv:3\n    2,0\n" in text and "tapdbg debug" in text


def test_many_metrics_fit_eighty_columns(tapdbg):
    metrics = [{"name": f"a_metric_with_a_long_name_{'x' * 5 * i}", "expr": f"loss / {i + 3}"} for i in range(8)]
    output = on_terminal(
        tapdbg, "train", "--quiet", "--epochs", 2, "--set", f"metrics={json.dumps(metrics)}", columns=80
    )
    lines = screen(output)
    assert max(map(len, lines)) <= 80 and sum("a_metric" in line for line in lines) == 2 * 2 * 8
