"""tapdbg as a process: its descriptors, signals, compressed output and messages."""

import gzip
import json
import os
import resource
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest


@pytest.mark.parametrize("closed", ["2>&-", "<&- >&- 2>&-"])
def test_no_file_takes_the_place_of_a_closed_descriptor(tapdbg, closed):
    line = f'"$0" train --watch loss --out o.jsonl --record run --break step==3 {closed}'
    assert subprocess.run(["sh", "-c", line, tapdbg.binary], check=False).returncode == 1
    assert [json.loads(line)["type"] for line in Path("o.jsonl").read_text().splitlines()] == ["tensor"] * 3 + ["break"]
    assert len(tapdbg("replay", "run", "--watch", "loss").values("loss")) == 3


def test_a_closed_standard_output_is_an_error(tapdbg):
    done = subprocess.run(["sh", "-c", '"$0" eval 1 >&-', tapdbg.binary], capture_output=True, text=True, check=False)
    assert done.returncode == 3 and "standard output: cannot be written" in done.stderr


@pytest.mark.parametrize("watch", [["--watch", "layer*"], ["--watch", "loss", "--when", "step < 0"]])
def test_output_named_gz_is_gzipped(tapdbg, watch):
    tapdbg("train", "--epochs", 10, *watch, "--out", "o.jsonl.gz")
    assert Path("o.jsonl.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert gzip.decompress(Path("o.jsonl.gz").read_bytes()) == tapdbg("train", "--epochs", 10, *watch).stdout


def test_gzipped_output_ends_on_a_whole_record_at_a_size_limit(tapdbg):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    with tapdbg.start("train", "--watch", "layer1", "--out", "o.gz", preexec_fn=limit) as run:
        assert run.wait() == 3
    text = gzip.decompress(Path("o.gz").read_bytes())
    assert text.endswith(b"}\n") and tapdbg("train", "--watch", "layer1").stdout.startswith(text)


@pytest.mark.parametrize("form", ["jsonl", "text"])
def test_one_signal_ends_a_run_whose_reader_has_stalled(tapdbg, form):
    reader, writer = os.pipe()
    words = ["train", "--epochs", 10**6, "--watch", "layer*", "--format", form, "--record", "run"]
    with tapdbg.start(*words, stdout=writer) as run:
        try:
            for _ in range(10):
                os.read(reader, 1 << 16)
            os.set_blocking(filler := os.open(f"/proc/self/fd/{writer}", os.O_WRONLY), False)
            with pytest.raises(BlockingIOError):
                while True:
                    os.write(filler, b"\n")
            run.send_signal(signal.SIGTERM)
            assert run.wait(timeout=120) == 143
        finally:
            run.kill()
    for descriptor in (reader, writer, filler):
        os.close(descriptor)
    assert json.loads(Path("run/recording.json").read_text())["ending"] == "interrupted"


def test_the_working_folder_hides_no_module_of_python(tapdbg):
    for name in ("struct", "numpy", "traceback"):
        Path(f"{name}.py").write_text("raise SystemExit('not this one')\n")
    Path("factors.py").write_text("TWO = 2\n")
    Path("code").mkdir()
    Path("code/mine.py").write_text("from factors import TWO\ndef twice(a):\n    return TWO * a\n")
    assert tapdbg("eval", "twice([1, 2])", "--function", "twice=code/mine.py:twice").records[0]["value"] == [2, 4]


@pytest.mark.parametrize(
    "words",
    [["--watch", "é" * 45_000], ["--set", "k" * 90_000 + "=1"], ["--every", "9\n" * 45_000], ["--" + "x" * 90_000]],
    ids=range(4),
)
def test_an_error_does_not_echo_a_huge_input(tapdbg, words):
    message = tapdbg("train", "--quiet", *words, status=2).stderr
    assert len(message) < 10_000


@pytest.mark.parametrize("words", [["--max-steps", "9" * 20], ["--set", "seed=1e30"]])
def test_a_number_that_is_too_large_is_told_its_limit(tapdbg, words):
    assert f"to {2**63 - 1}" in tapdbg("train", *words, status=2).stderr


def test_max_steps_beyond_the_last_epoch_gets_a_note(tapdbg):
    assert "ends before that, at step" in tapdbg("train", "--epochs", 1, "--max-steps", 999).stderr
    assert "--max-steps" not in tapdbg("train", "--max-steps", 2).stderr


def test_diff_says_when_lines_have_no_type(tapdbg):
    record = {"type": "tensor", "step": 1, "name": "a", "value": 1}
    Path("a.jsonl").write_text(json.dumps(record) + "\n")
    Path("b.jsonl").write_text(json.dumps(record) + '\n{"step": 2, "name": "a", "value": 5}\n')
    assert 'b.jsonl:2: skipped 1 line with no "type"' in tapdbg("diff", "a.jsonl", "b.jsonl").stderr


def test_a_command_s_name_may_be_an_argument(tapdbg):
    tapdbg("train", "--max-steps", 1, "--record", "diff")
    assert tapdbg("replay", "diff", "--watch", "step").values("step") == [1]
    assert [record["value"] for record in tapdbg("eval", "1", "--", "--2", "[3, 4]").records] == [1, 2, [3, 4]]
