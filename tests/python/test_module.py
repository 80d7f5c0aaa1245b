"""The Python module. It needs its wheel installed, so tests/frameworks/test_wheel.py runs this file."""

import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tapdbg

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(sys.prefix, "bin/tapdbg")


def call(*words):
    return subprocess.run([PROGRAM, *words], capture_output=True, check=True).stdout


def train(*watches, flags=()):
    return call("train", "--epochs", "2", "--threads", "1", *(f"--watch={watch}" for watch in watches), *flags)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_arrays_are_those_of_the_npy_files():
    odd = "odd=[0, 1, -1, -0.0] / [0, 0, 0, 1]"
    watches = ("layer2", "loss", "rows", "positive=layer1 > 0", "none=layer2[:0]", odd)
    train(*watches, flags=["--npy", "values", "--out", "run.jsonl.gz"])
    run = tapdbg.read("run.jsonl.gz")
    assert list(run) == ["layer2", "loss", "rows", "positive", "none", "odd"] and run.stops == []
    assert str(run["odd"][1].tolist()) == "[nan, inf, -inf, -0.0]"
    for name, arrays in run.items():
        assert list(arrays) == list(range(1, 9))
        for step, array in arrays.items():
            np.testing.assert_array_equal(array, np.load(f"values/train/{name}/{step}.npy"), strict=True)


def test_scalars_make_a_frame_by_step():
    run = tapdbg.read(train("val_loss", "loss", "layer2", "nan=log(-loss)").decode().splitlines())
    frame = run.scalars()
    assert (frame.index.name, list(frame.index)) == ("step", list(range(1, 9)))
    assert list(frame) == ["loss", "nan", "val_loss"]
    assert list(frame.loss) == list(run["loss"].values()) and frame["nan"].isna().all()
    assert list(frame.val_loss.dropna().index) == [4, 8]
    assert run.validation.scalars().empty and run.probe.scalars().empty


def test_phases_stay_apart():
    flags = ["--phase", "train", "--phase", "validation", "--probe", "validation", "--set", "batch_size=20"]
    run = tapdbg.read(train("loss", "y_pred", flags=flags).splitlines())
    assert list(run["loss"]) == list(run.probe["loss"]) == [6, 12]
    assert (run["y_pred"][6].shape, run.probe["y_pred"][6].shape) == ((20, 3), (30, 3))
    frame = run.validation.scalars()
    assert (frame.index.names, list(frame.index)) == (["step", "batch"], [(6, 1), (6, 2), (12, 1), (12, 2)])
    batches = [run.validation["y_pred"][12, batch] for batch in (1, 2)]
    assert np.array_equal(np.concatenate(batches), run.probe["y_pred"][12])


def test_stats_need_no_values():
    watches = ("layer2", "nan=log(-loss)")
    run = tapdbg.read(train(*watches, flags=["--show", "stats"]).splitlines())
    values = tapdbg.read(train(*watches).splitlines())
    assert list(np.float32(run.stats("layer2")["max"])) == [array.max() for array in values["layer2"].values()]
    assert np.isnan(run.stats("nan")["mean"]).all() and (run.stats("nan")["nan"] == 1).all()
    with pytest.raises(KeyError, match="--show values"):
        run["layer2"]


def test_a_stream_that_is_cut_short_gives_its_whole_records():
    lines = train("layer2")
    Path("cut.jsonl").write_bytes(lines[:-50])
    Path("cut.gz").write_bytes(gzip.compress(lines)[:-50])
    for file in "cut.jsonl", "cut.gz":
        with pytest.warns(UserWarning, match="cut short"):
            assert list(tapdbg.read(file)["layer2"]) == list(range(1, 8))


def test_what_is_no_stream_of_one_run_is_refused():
    Path("text").write_bytes(train("loss", flags=["--format", "text"]))
    with pytest.raises(ValueError, match="text:1: is not a record"):
        tapdbg.read("text")
    with pytest.raises(ValueError, match="loss has two values at step 1"):
        tapdbg.read((train("loss") + train("loss", flags=["--seed", "7"])).splitlines())
    with pytest.raises(IsADirectoryError, match="replay"):
        tapdbg.read(".")


def test_replay_gives_what_the_run_computed():
    live = tapdbg.read(train("layer2", flags=["--record=-a run"]).splitlines())
    run = tapdbg.replay(Path("-a run"), watch=["layer2", "-loss"], steps="3:5", eager=True, when=None)
    assert list(run["-loss"]) == list(run["layer2"]) == [3, 4, 5]
    assert all(np.array_equal(array, live["layer2"][step]) for step, array in run["layer2"].items())


def test_a_failed_check_is_a_stop_and_a_refusal_an_error(capsys):
    train(flags=["--record", "run"])
    run = tapdbg.replay("run", "loss", break_="step == 3")
    assert list(run["loss"]) == [1, 2, 3] and [(stop["type"], stop["step"]) for stop in run.stops] == [("break", 3)]
    assert "step == 3" in capsys.readouterr().err
    with pytest.raises(tapdbg.Error, match="layer2"):
        tapdbg.replay("run", "layre2")
    with pytest.raises(tapdbg.Error, match="absent"):
        tapdbg.replay("absent")


def test_the_manuals_example():
    [code] = re.findall(r"^```python\n(import tapdbg\n.*?)^```", (ROOT / "docs/watching.md").read_text(), re.M | re.S)
    losses = [json.loads(line)["value"] for line in call("train", "--watch", "loss", "--record", "run").splitlines()]
    call("replay", "run", "--watch", "loss", "--watch", "val_loss", "--out", "run.jsonl")
    names = {}
    exec(code, names)
    assert names["hidden"].shape == (32, 10) and np.array_equal(names["frame"].loss, np.float32(losses))
