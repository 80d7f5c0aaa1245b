"""Data that is larger than data.memory."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

FILES, ROWS = 12, 50


def configure(tapdbg, epochs=2, batch_size=32, **data):
    tapdbg.config(
        data={"train": "part*.csv", "target": -1} | data,
        model=[{"type": "dense", "units": 1}],
        loss="mse",
        optimizer="adam",
        epochs=epochs,
        batch_size=batch_size,
    )


@pytest.fixture
def table(tapdbg):
    values = np.random.default_rng(0).normal(size=(FILES * ROWS, 4)).round(3)
    for number, part in enumerate(np.split(values, FILES)):
        np.savetxt(f"part{number:02}.csv", part, "%g", ",", header="a,b,c,y", comments="")
    return values


def test_unshuffled_streaming_changes_no_bit(tapdbg, table):
    configure(tapdbg, shuffle=False, validation=0.25, normalize="standard")
    watches = ("train", "--watch", "x", "--watch", "layer1.kernel", "--watch", "val_loss", "--verbose")
    held, streamed = tapdbg(*watches), tapdbg(*watches, "--set", "data.memory=2KiB")
    assert "streaming" in streamed.stderr and "streaming" not in held.stderr
    assert streamed.stdout == held.stdout


def test_each_epoch_has_each_row_once_in_a_new_order(tapdbg, table):
    configure(tapdbg, memory="8KiB")
    result = tapdbg("train", "--watch", "rows", "--watch", "x")
    rows = np.concatenate(result.values("rows"))
    assert np.array_equal(np.float32(np.concatenate(result.values("x"))), np.float32(table[rows, :3]))
    first, second = rows.reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(len(table)))
    assert set(first[:ROWS] // ROWS) != set(second[:ROWS] // ROWS)
    assert np.mean(np.diff(first) == 1) < 0.1


def test_a_bad_value_is_traced_to_its_file_and_line(tapdbg, table):
    lines = Path("part07.csv").read_text().splitlines()
    lines[20] = "1,inf,1,1"
    Path("part07.csv").write_text("\n".join(lines))
    configure(tapdbg, memory="4KiB")
    record = tapdbg("train", status=1).records[-1]
    assert record["row"] == 7 * ROWS + 19
    assert record["source"] == {"file": "part07.csv", "line": 21, "column": "b"}


@pytest.mark.skipif(bool(os.environ.get("TAPDBG_SANITIZE")), reason="sanitizers keep freed memory")
def test_memory_and_open_files_stay_small(tapdbg):
    Path("part000.csv").write_text(("0," * 99 + "1\n") * 1000)
    for number in range(1, 300):  # 120 MB as floats.
        os.link("part000.csv", f"part{number:03}.csv")
    configure(tapdbg, epochs=1, batch_size=500, memory="8MiB")

    # A child's peak starts from that of the process that forked it, so it is read once the program is running.
    process = tapdbg.start(
        "train",
        "--watch",
        "x[:, :2]",
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)),
    )
    for _ in range(300):
        assert process.stdout.readline()
    status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    assert len(process.stdout.readlines()) == 300
    assert process.wait() == 0
    assert int(status["VmHWM"].split()[0]) < 50_000
