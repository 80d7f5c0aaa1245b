"""The `diff` command, on streams and on runs in lockstep."""

import gzip
import json
import os
import random
import re
import resource
import subprocess
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import ROOT, dense
from manual import run_page

LATE_CHANGE = {"type": "adam", "learning_rate": "where(step < 41, 0.01, 0.02)"}


def tensor(value, step=1, name="w", **fields):
    record = {"type": "tensor", "phase": "train", "epoch": 1, "step": step, "name": name, "dtype": "float32"}
    return record | {"shape": list(np.shape(value)), "value": value} | fields


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def diff(tapdbg):
    def compare(a, b, *words, status):
        Path("a.jsonl").write_text(lines(a))
        return tapdbg("diff", "a.jsonl", "-", *words, stdin=lines(b).encode(), status=status)

    return compare


@pytest.fixture
def variant(tapdbg):
    tapdbg("init")
    config = json.loads(Path("tapdbg.json").read_text()) | {"epochs": 12}
    tapdbg.config("a.json", **config)
    return lambda **keys: tapdbg.config("b.json", **config | keys)


def first(result, *keys):
    assert result.records[0]["type"] == "divergence"
    return tuple(result.records[0].get(key) for key in keys)


def summaries(result):
    return {record["name"]: record for record in result.records if record["type"] == "summary"}


def test_the_first_divergence_the_summaries_and_the_least_tolerance(diff):
    a = [tensor(1, 1, "loss"), tensor([[1, 2], [4, 8]], 1), tensor(1, 2, "loss"), tensor([[1, 2], [4, 8]], 2)]
    b = [a[0], tensor([[1, 2], [5, 10]], 1), tensor(1.5, 2, "loss"), a[3]]
    counts = {"compared": 2, "differing": 1, "only_in_a": 0, "only_in_b": 0}
    assert diff(a, b, status=1).records == [
        {"type": "divergence", "phase": "train", "step": 1, "name": "w", "index": [1, 0], "a": 4, "b": 5},
        {"type": "summary", "name": "loss", **counts, "first_step": 2, "rtol": 0.5, "atol": 0.5},
        {"type": "summary", "name": "w", **counts, "first_step": 1, "rtol": 0.25, "atol": 2},
        {"type": "tolerance", "rtol": 0.5, "atol": 2},
    ]
    assert "step 1: w[1, 0] is 4 in A and 5 in B" in diff(a, b, "--format", "text", status=1).stdout.decode()


@pytest.mark.parametrize(
    ("a", "b", "words", "status"),
    [
        ("NaN", "NaN", [], 0),
        ("Infinity", "Infinity", [], 0),
        ("NaN", 1, ["--atol", 1e30], 1),
        ("Infinity", "-Infinity", ["--rtol", 3], 1),
        (1, 1.0000001, [], 1),
        (4, 2, ["--rtol", 0.5], 0),
        (2, 4, ["--rtol", 0.5], 1),
        (2, 4, ["--rtol", 0.5, "--atol", 1], 0),
        (2, 4, ["--atol", "layer*=2"], 0),
        (2, 4, ["--atol", "layer*.bias=2"], 1),
        (2, 4, ["--atol", "layer*=0", "--atol", 9], 1),
        (2, 4, ["--atol", "**=0", "--atol", "layer1=2"], 0),
        (2, 4, ["--atol", -1], 2),
        (2, 4, ["--rtol", "layer1=some"], 2),
    ],
)
def test_tolerances(diff, a, b, words, status):
    diff([tensor(a, name="layer1")], [tensor(b, name="layer1")], *words, status=status)


@pytest.mark.parametrize("flag", ["rtol", "atol"])
def test_the_least_tolerance_passes_and_no_less_does(diff, flag):
    a, b = ([tensor(row.tolist())] for row in np.random.default_rng(0).normal(size=(2, 50)).astype("f"))
    least = diff(a, b, status=1).records[-1][flag]
    diff(a, b, f"--{flag}", least, status=0)
    diff(a, b, f"--{flag}", least * (1 - 1e-9), status=1)
    advice = diff(a, b, "--format", "text", status=1).stdout.decode()
    diff(a, b, *re.search(rf"--{flag} [\d.e+-]+", advice)[0].split(), status=0)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ([], "missing"),
        ([tensor([1, 2], 2, phase="probe")], "missing"),
        ([tensor([1, 2], 2)] * 2, "missing"),
        ([tensor([[1, 2]], 2)], "shape"),
        ([tensor([1, 2], 2, dtype="int64")], "dtype"),
    ],
)
def test_differences_that_no_tolerance_covers(diff, other, reason):
    a, b = [tensor(0), tensor([1, 2], 2)], [tensor(0), *other]
    for result in (diff(a, b, "--atol", 9, status=1), diff(b, a, status=1)):
        assert first(result, "step", "reason") == (2, reason) and result.records[-1]["atol"] is None


def test_records_are_matched_in_any_order_and_unknown_ones_ignored(diff):
    a = [tensor(step + batch, step, name, phase="validation", batch=batch)
         for step in (1, 2, 3) for batch in (1, 2) for name in "uv"]  # fmt: skip
    b = [record | {"new": 1} for record in a] + [{"type": "new"}]
    b[7]["value"] = b[10]["value"] = 0
    random.Random(0).shuffle(b)
    result = diff(a, b, status=1)
    assert first(result, "phase", "step", "batch", "name") == ("validation", 2, 2, "v")
    assert [(each["compared"], each["differing"]) for each in summaries(result).values()] == [(6, 1), (6, 1)]


@pytest.mark.parametrize(("a", "b"), [([], []), ([tensor(1)], []), ([tensor(1)], [tensor(1, name="v")])])
def test_comparing_nothing_is_an_error(diff, a, b):
    assert "nothing was compared" in diff(a, b, status=2).stderr


def test_bad_input(tapdbg, variant):
    Path("cut.jsonl").write_text(lines([tensor(1), tensor([1, 2], 2)])[:-5])
    Path("whole").write_text(lines([tensor(1), tensor([1, 2], 2)]))
    assert "cut.jsonl:2" in tapdbg("diff", "whole", "cut.jsonl", status=2).stderr
    assert "two streams" in tapdbg("diff", "whole", "a.json", status=2).stderr
    assert "absent" in tapdbg("diff", "whole", "absent", status=2).stderr
    assert "only one" in tapdbg("diff", "-", "-", status=2).stderr
    assert "for runs" in tapdbg("diff", "whole", "whole", "--seed", 1, status=2).stderr
    assert "fits no name" in tapdbg("diff", "whole", "whole", "--rtol", "v=1").stderr


@pytest.mark.parametrize("show", ["stats", "hist", "values"])
def test_a_golden_file_may_hold_any_part(tapdbg, show):
    train = ("train", "--epochs", 2, "--watch", "**", "--phase", "train", "--phase", "validation")
    Path("golden.gz").write_bytes(gzip.compress(tapdbg(*train, "--show", show).stdout))
    tapdbg("diff", "golden.gz", "-", stdin=tapdbg(*train, "--show", "values").stdout)
    changed = tapdbg(*train, "--set", "optimizer.beta_1=0.5").stdout
    assert first(tapdbg("diff", "golden.gz", "-", stdin=changed, status=1), "step", "name") == (1, "layer1.kernel.m")


def test_how_a_run_ends_is_compared(tapdbg):
    tapdbg("init")
    train = ("train", "--epochs", 1, "--watch", "loss")
    tapdbg(*train, "--out", "golden.jsonl")
    failed = tapdbg(*train, "--assert", "loss < 0", status=1).stdout
    assert first(tapdbg("diff", "golden.jsonl", "-", stdin=failed, status=1), "step", "reason") == (4, "ending")


@pytest.mark.skipif(bool(os.environ.get("TAPDBG_SANITIZE")), reason="a sanitizer holds on to freed memory")
def test_streams_need_not_fit_in_memory(tapdbg):
    """Each name's values take 80 MB, and those of `alone` wait in vain for partners."""
    record = json.dumps(tensor([0] * 20_000, step="STEP"), separators=(",", ":")).replace('"STEP"', "%d") + "\n"
    with gzip.open("a.gz", "wt", compresslevel=1) as a:
        a.writelines(record % step for step in range(1, 1001))
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (64 << 20,) * 2)
    with tapdbg.start("diff", "a.gz", "-", stdin=subprocess.PIPE, text=True, preexec_fn=limit) as process:
        for step in range(1, 1001):
            process.stdin.write((record.replace('"w"', '"alone"') + record) % (step, step))
        found = {record.get("name"): record for record in map(json.loads, process.communicate()[0].splitlines())}
    assert (found["w"]["compared"], found["w"]["differing"], found["alone"]["only_in_b"]) == (1000, 0, 1000)


def test_junit(tapdbg, diff):
    odd = 'x < 1 & "é"\x01'
    diff([tensor(1), tensor(1, name=odd)], [tensor(1), tensor(2, name=odd)], "--junit", "out.xml", status=1)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    passed, failed = suite
    assert len(passed) == 0 and failed.get("name").startswith(odd[:-1])
    assert "is 1 in A and 2 in B" in failed.find("failure").get("message")
    diff([tensor(1)], [], "--junit", "out.xml", status=2)
    assert "nothing was compared" in ElementTree.parse("out.xml").find(".//error").get("message")


@pytest.mark.parametrize("victim", ["a.json", "iris.csv"])
def test_junit_overwrites_no_input(tapdbg, variant, victim):
    before = Path(victim).read_bytes()
    tapdbg("diff", "a.json", variant(), "--junit", victim, status=2)
    assert Path(victim).read_bytes() == before


def test_equal_configs_agree_on_every_name(tapdbg, variant):
    found = summaries(tapdbg("diff", "a.json", variant()))
    assert set(found) == {record["name"] for record in tapdbg("list").records}
    assert [found[name]["compared"] for name in ("layer1.kernel.grad", "layer1", "val_loss")] == [48, 48 + 12, 12]


@pytest.mark.parametrize("recorded", ["", "a", "ab"])
def test_a_learning_rate_that_differs_from_step_41(tapdbg, variant, recorded):
    variant(optimizer=LATE_CHANGE)
    for side in recorded:
        tapdbg("train", f"{side}.json", "--record", side)
    sides = [side if side in recorded else f"{side}.json" for side in "ab"]
    result = tapdbg("diff", *sides, status=1)
    assert first(result, "step", "name", "a", "b") == (41, "learning_rate", 0.01, 0.02)
    steps = {name: summary["first_step"] for name, summary in summaries(result).items()}
    assert [steps[name] for name in ("x", "layer2.kernel.update", "layer2.kernel", "loss")] == [None, 41, 42, 42]
    tapdbg("diff", *sides, "--max-steps", 40)


def test_a_fork_is_compared_from_where_it_starts(tapdbg, variant):
    tapdbg("train", "a.json", "--record", "run")
    tapdbg("train", "--from", "run", "--at", 30, "--set", "optimizer.epsilon=0.1", "--record", "fork")
    assert first(tapdbg("diff", "run", "fork", status=1), "step", "name") == (30, "layer1.kernel.update")


def test_recordings_whose_host_function_is_gone(tapdbg, variant):
    Path("f.py").write_text("def f(a):\n    return a * a\n")
    loss = ["unused = f(y_pred)", "sparse_categorical_crossentropy(y_true, y_pred) + mean(f(x))"]
    function = ("--function", "f=f.py:f")
    config = json.loads(Path("a.json").read_text())
    for run, optimizer in [("a", config["optimizer"]), ("b", LATE_CHANGE)]:
        variant(loss=loss, optimizer=optimizer, data=config["data"] | {"labels": "ids"})
        tapdbg("train", "b.json", *function, "--watch", "unused", "--steps", ":10", "--record", run)
    assert summaries(tapdbg("diff", "a", "b", *function, status=1))["unused"]["compared"] == 48 + 12
    Path("f.py").unlink()
    result = tapdbg("diff", "a", "b", status=1)
    assert first(result, "step", "name") == (41, "learning_rate") and summaries(result)["unused"]["compared"] == 10
    assert re.search("from step 11 on.*--function.*: unused", result.stderr)


def test_a_recording_that_ends_on_a_nan(tapdbg, variant):
    variant(optimizer={"type": "adam", "learning_rate": "0.01 / (step != 7)"})
    tapdbg("train", "b.json", "--record", "run", status=1)
    assert "both runs fail at step 7" in tapdbg("diff", "run", "b.json").stderr
    assert first(tapdbg("diff", "a.json", "run", status=1), "step", "b") == (7, "Infinity")
    assert summaries(tapdbg("diff", "b.json", "b.json", "--on-nonfinite", "continue"))["val_loss"]["compared"] == 12


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"model": [dense(10, "relu"), dense(10, "tanh"), dense(3, "softmax")]}, (1, "layer2", None)),
        ({"model": [dense(10, "relu"), dense(8, "relu"), dense(3, "softmax")]}, (1, "layer2.kernel", "shape")),
        ({"class_weight": {"0": 2}}, (1, "loss.per_sample", None)),
        ({"seed": 1}, (1, "rows", None)),
        ({"epochs": 13}, (49, "step", "length")),
        ({"optimizer": {"type": "adam", "learning_rate": "0.01 / (step != 7)"}}, (7, "learning_rate", None)),
    ],
)
def test_the_cause_comes_before_its_effects(tapdbg, variant, keys, expected):
    assert first(tapdbg("diff", "a.json", variant(**keys), status=1), "step", "name", "reason") == expected


def test_gradients_are_compared_from_the_loss_backward(tapdbg, variant):
    for path, expression in [("a.json", "input"), ("b.json", "2 * input - stop_gradient(input)")]:
        model = [dense(4, "relu"), dense(4, "tanh"), {"type": "lambda", "expr": expression}, dense(3, "softmax")]
        Path(variant(model=model)).rename(path)
    assert first(tapdbg("diff", "a.json", "b.json", status=1), "step", "name") == (1, "layer2.grad")


def test_a_custom_step(tapdbg):
    tapdbg("init", "gan")
    Path("b.json").write_text(Path("tapdbg.json").read_text().replace("0.997 ** step", "0.997 ** minimum(step, 5)"))
    result = tapdbg("diff", "tapdbg.json", "b.json", "--epochs", 1, status=1)
    assert first(result, "step", "name") == (6, "generator_loss.learning_rate")


def test_the_recipes_of_the_manual_catch_a_change(tmp_path):
    """test_manual.py holds each command to its status. This looks at the reports that they leave for a CI page."""
    folder = run_page(ROOT / "docs/recording.md", tmp_path)[-1].folder
    failures = {path.stem: ElementTree.parse(path).getroot().get("failures") for path in folder.glob("reports/*.xml")}
    assert failures.pop("sgd") != "0" and failures == {"adam": "0", "rmsprop": "0"}
