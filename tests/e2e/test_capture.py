"""How `capture` runs a script, and what it does when there is nothing to capture. tests/frameworks has the rest."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest


def script(text):
    Path("train.py").write_text(text)
    return "train.py"


def test_a_script_runs_as_python_would_run_it(tapdbg):
    Path("project").mkdir()
    Path("project/helper.py").write_text("WORD = 'beside'")
    Path("project/train.py").write_text("import sys, helper\nprint(__name__, sys.argv, helper.WORD, __file__)")
    done = tapdbg("capture", "project/train.py", "-o", "out", "--", "--rate", "1", status=2)
    assert f"__main__ ['project/train.py', '--rate', '1'] beside {Path.cwd()}/project/train.py" in done.stderr
    assert "never trained" in done.stderr and not done.stdout
    assert os.listdir() == ["project"] and sorted(os.listdir("project")) == ["helper.py", "train.py"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\nx / 0", "failed with ZeroDivisionError: division by zero before it had trained a step"),
        ("def broken(:", "failed with SyntaxError"),
        ("import no_such_framework", "TAPDBG_PYTHON names another Python"),
        ("raise SystemExit(4)", "exited with status 4"),
    ],
)
def test_a_script_that_fails_says_how(tapdbg, text, message):
    assert message in tapdbg("train", script(text), status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps", "5:2"], "expected A:B"),
        (["--steps", "0:2"], "expected A:B"),
        (["--steps", "a:"], "expected A:B"),
        (["--until", "noon"], "expected nonfinite"),
        (["--until", "nonfinite", "--steps", "1:2"], "not both"),
        (["-o", "."], "holds train.py"),
        (["-o", "train.py"], "is a file"),
    ],
)
def test_bad_flags_are_refused_before_the_script_runs(tapdbg, flags, message):
    assert message in tapdbg("capture", script("open('ran', 'w')"), "-o", "out", *flags, status=2).stderr
    assert os.listdir() == ["train.py"]


def test_a_missing_python_is_the_environments_fault(tapdbg):
    done = tapdbg("capture", script(""), "-o", "out", status=3, env={"TAPDBG_PYTHON": "no-such-python"})
    assert "no-such-python could not be started" in done.stderr


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_tapdbg(tapdbg, ending):
    text = (
        "import os, subprocess\nchild = subprocess.Popen(['sleep', '600'])\nprint(os.getpid(), child.pid)\nchild.wait()"
    )
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    with tapdbg.start("capture", script(text), "-o", "out", stderr=subprocess.PIPE, env=environment) as process:
        children = process.stderr.readline().split()
        process.send_signal(ending)
    deadline = time.monotonic() + 60
    while any(is_running(int(child)) for child in children):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert len(children) == 2 and not Path("out").exists()
    assert ending == signal.SIGKILL or os.listdir() == ["train.py"]
