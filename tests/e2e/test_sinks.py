"""The outputs of a run, read by the programs that people read them with."""

import json
import resource
import signal
import struct
import subprocess
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

FOREVER = ("train", "--epochs", 10**7, "--watch", "layer2")


def array(record):
    return np.array(record["value"], record["dtype"])


def test_python_reads_back_the_bits_of_the_npy_files(tapdbg):
    watches = ["layer2", "rows", "layer1 > 0", "-layer2", "layer2.kernel.grad * 1e25", "1 / layer2", "loss"]
    flags = [word for watch in watches for word in ("--watch", f"({watch})")]
    tapdbg("train", "--epochs", 1, *flags, "--phase", "train", "--phase", "validation", "--out", "s", "--npy", "npy")
    records = [json.loads(line) for line in Path("s").read_text().splitlines()]
    assert len(records) == len(list(Path("npy").rglob("*.npy"))) == 5 * len(watches)
    for record in records:
        stem = ".".join(str(record[key]) for key in ("step", "batch") if key in record)
        saved = np.load(f"npy/{record['phase']}/{quote(record['name'], safe='')}/{stem}.npy")
        assert (saved.dtype, list(saved.shape)) == (record["dtype"], record["shape"])
        assert saved.tobytes() == array(record).tobytes()


def test_pandas_reads_a_stream(tapdbg):
    tapdbg("train", "--max-steps", 3, "--watch", "loss", "--watch", "layer2 * 1e21", "--out", "s")
    frame = pd.read_json("s", lines=True, precise_float=True)
    assert list(frame["value"]) == [json.loads(line)["value"] for line in Path("s").read_text().splitlines()]


def test_hist_is_what_numpy_counts(tapdbg):
    for record in tapdbg("train", "--max-steps", 3, "--watch", "layer1.kernel", "--show", "hist,values").records:
        counts, edges = np.histogram(array(record).astype(float), 20)
        assert record["hist"]["counts"] == list(counts)
        assert np.float32([record["hist"]["min"], record["hist"]["max"]]).tolist() == [edges[0], edges[-1]]
        assert "stats" not in record


def test_a_long_name_stays_inside_the_npy_folder(tapdbg):
    tapdbg("train", "--max-steps", 1, "--watch", "loss" + " / 1" * 100, "--npy", "npy")
    assert [len(path.parts) for path in Path().rglob("*.npy")] == [4]


def test_a_reader_that_leaves_ends_the_run_quietly(tapdbg):
    with tapdbg.start(*FOREVER, "--quiet", stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["step"] == 1
        process.stdout.close()
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


def test_an_interrupt_ends_the_stream_on_a_whole_record(tapdbg):
    with tapdbg.start(*FOREVER) as process:
        output = process.stdout.read(2_000_000)
        process.send_signal(signal.SIGINT)
        output += process.stdout.read()
    assert process.returncode == 130
    steps = [json.loads(line)["step"] for line in output.splitlines()]
    assert output.endswith(b"\n") and steps == list(range(1, len(steps) + 1))


def run_with_little_room(tapdbg, limit, *words, **options):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with tapdbg.start(*FOREVER, *words, preexec_fn=limit_files, stderr=subprocess.PIPE, **options) as process:
        assert b"File too large" in process.stderr.read()
    assert process.returncode == 3


@pytest.mark.parametrize("limit", [100, 10_000, 1_000_000])
def test_a_failed_write_keeps_whole_records_and_what_was_there(tapdbg, limit):
    Path("log").write_text("earlier")
    with open("log", "ab") as log:
        run_with_little_room(tapdbg, limit, stdout=log)
    text = Path("log").read_text()
    assert text.startswith("earlier") and len(text) > limit - 4000
    assert all(json.loads(line) for line in text.removeprefix("earlier").splitlines())


def test_a_failed_write_leaves_no_broken_npy_or_event(tapdbg):
    run_with_little_room(tapdbg, 500, "--npy", "npy")
    assert not list(Path("npy").rglob("*.npy"))
    run_with_little_room(tapdbg, 5000, "--tensorboard", "board")
    assert len(read_summaries("board")["layer2"]) > 3


@pytest.mark.parametrize("flag", ["--out", "--npy", "--tensorboard"])
def test_an_output_that_cannot_be_made_is_bad_usage(tapdbg, flag):
    Path("file").write_text("kept")
    assert "file/below" in tapdbg("train", flag, "file/below", status=2).stderr
    assert Path("file").read_text() == "kept"


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def message_fields(data):
    """A protocol buffer as {field number: its integer or its bytes}."""
    rest = iter(data)

    def varint(byte):
        return byte if byte < 128 else byte - 128 + 128 * varint(next(rest))

    fields = {}
    for byte in rest:
        number, wire = divmod(varint(byte), 8)
        size = {1: 8, 5: 4}.get(wire) or varint(next(rest))
        fields[number] = size if wire == 0 else bytes(next(rest) for _ in range(size))
    return fields


def read_summaries(folder):
    """{tag: {step: the fields of its Summary.Value}}, with every checksum checked."""
    [path] = Path(folder).glob("events.out.tfevents.*")
    data, events = path.read_bytes(), []
    while data:
        size, size_crc = struct.unpack_from("<QI", data)
        message, crc = struct.unpack_from(f"<{size}sI", data, 12)
        assert (size_crc, crc) == (masked_crc(data[:8]), masked_crc(message))
        events.append(message_fields(message))
        data = data[16 + size :]
    assert events[0][3] == b"brain.Event:2"
    summaries = {}
    for event in events[1:]:
        value = message_fields(message_fields(event[5])[1])
        summaries.setdefault(value[1].decode(), {})[event[2]] = value
    return summaries


def test_tensorboard_gets_scalars_and_histograms_that_a_late_nan_does_not_spoil(tapdbg):
    late = "late=layer1.pre * sqrt(where(layer1.pre > 0, 3 - step, 1))"
    watches = ("--watch", "loss", "--watch", late, "--show", "values", "--break", "step == 4")
    tapdbg("train", *watches, "--tensorboard", "board", "--out", "s", status=1)
    *records, _ = map(json.loads, Path("s").read_text().splitlines())
    summaries = read_summaries("board")
    for record in records:
        value, values = summaries[record["name"]][record["step"]], array(record)
        if record["name"] == "loss":
            assert value[2] == values.tobytes()
            continue
        histogram = {number: np.frombuffer(data) for number, data in message_fields(value[5]).items()}
        finite = values[np.isfinite(values)].astype(float)
        assert [histogram[number][0] for number in (1, 2, 3)] == [finite.min(), finite.max(), finite.size]
        assert np.allclose(histogram[6], np.linspace(finite.min(), finite.max(), 31)[1:])
        assert list(histogram[7]) == list(np.histogram(finite, 30)[0])
    assert len(records) == 8
    assert list(summaries["late/nonfinite"]) == list(summaries["tapdbg/stop"]) == [4]
