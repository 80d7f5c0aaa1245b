"""Python functions in the middle of a step: their values, their gradients, their faults, and their process."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

FUNCTION = ["--function", "f=mine.py:f"]


def define(source):
    Path("mine.py").write_text(f"import os, subprocess, sys, time\nimport numpy as np\n{source}\n")


def model_with(tapdbg, expr):
    """Ten rows, so an epoch is two batches of four and one of two."""
    random = np.random.default_rng(0)
    np.save("x.npy", random.normal(size=(10, 3)))
    np.save("y.npy", random.normal(size=(10, 2)))
    model = [{"type": "dense", "units": 2}, {"type": "lambda", "expr": expr}]
    tapdbg.config(data={"train": {"x": "x.npy", "y": "y.npy"}}, model=model, loss="mse", batch_size=4, epochs=3)


def test_arguments_keep_their_types_and_results_become_float32(tapdbg):
    define("def f(*arrays): return [np.dtype(a.dtype).num for a in arrays] + [a.ndim for a in arrays]")
    [record] = tapdbg("train", *FUNCTION, "--watch", "f(x, rows, x > 0, loss)", "--max-steps", 1).records
    assert record["dtype"] == "float32"
    assert record["value"] == [np.dtype(kind).num for kind in ("f4", "i8", "?", "f4")] + [2, 1, 2, 0]


def test_a_tensor_larger_than_the_channel_goes_both_ways(tapdbg):
    define("def f(a): return a[::-1].T")
    sent = np.random.default_rng(0).normal(size=(1500, 700)).astype(np.float32)
    np.save("a.npy", sent)
    tapdbg("eval", "b=f(a)", "--let", "a=@a.npy", *FUNCTION, "--npy", "out")
    assert np.array_equal(np.load(*Path("out").rglob("*.npy")), sent[::-1].T)


def test_one_child_serves_the_run_and_what_it_prints_stays_off_the_stream(tapdbg):
    define("def f(a):\n print('python says', os.getpid())\n os.system('echo shell says')\n return a")
    result = tapdbg("train", *FUNCTION, "--watch", "f(loss)", "--watch", "loss", "--epochs", 2)
    assert result.values("f(loss)") == result.values("loss") and len(result.records) == 16
    assert len({line for line in result.stderr.splitlines() if line.startswith("python says")}) == 1
    assert "shell says" in result.stderr


def test_a_watched_function_runs_only_for_steps_that_emit_and_changes_nothing(tapdbg):
    define("def f(a):\n print('called')\n a[...] = 0\n return a")
    tapdbg("train", "--save-weights", "plain")
    watched = tapdbg("train", *FUNCTION, "--watch", "f(layer1.kernel)", "--every", 50, "--save-weights", "watched")
    assert watched.stderr.count("called") == 4 + 1  # One more to learn the shape.
    assert Path("watched").read_bytes() == Path("plain").read_bytes()


@pytest.mark.parametrize("mode", [[], ["--eager"], ["--threads", 3]], ids=str)
def test_gradients_pass_through_each_input(tapdbg, mode):
    define("def times(a, b): return a * b\ndef times_grad(a, b, upstream): return upstream * b, upstream * a")
    watches = ["--watch", "layer1.kernel.grad", "--watch", "loss"]
    model_with(tapdbg, "tanh(input) * exp(input)")
    native = tapdbg("train", *watches)
    model_with(tapdbg, "f(tanh(input), exp(input))")
    hosted = tapdbg("train", "--function", "f=mine.py:times", *watches, *mode)
    assert len(hosted.records) == 18
    for name in watches[1::2]:
        assert np.allclose(hosted.values(name), native.values(name), rtol=1e-5, atol=1e-6)


def test_a_missing_gradient_is_never_a_silent_zero(tapdbg):
    define("def f(a): return a")
    model_with(tapdbg, "f(input)")
    refused = tapdbg("train", *FUNCTION, status=2)
    assert "f_grad" in refused.stderr and "stop_gradient" in refused.stderr and not refused.stdout
    model_with(tapdbg, "input + stop_gradient(f(input))")
    assert len(tapdbg("train", *FUNCTION).values("epoch_loss")) == 3


FAULTS = {
    "raises": ("raise ValueError('out of tea')", ["Traceback", 'mine.py", line 5, in f', "ValueError: out of tea"]),
    "sys.exit": ("sys.exit(0)", ["Traceback", "SystemExit"]),
    "exits": ("os._exit(7)", ["exited with status 7"]),
    "killed": ("os.kill(os.getpid(), 9)", ["signal 9"]),
    "shape": ("return np.zeros(3)", ["[3]", "expected []"]),
    "complex": ("return a * 1j", ["complex", "abs"]),
    "nothing": ("return None", ["NoneType"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_run_and_names_the_step(tapdbg, fault):
    statement, said = FAULTS[fault]
    define(f"def f(a, step):\n if step == 3:\n  {statement}\n return a")
    result = tapdbg("train", *FUNCTION, "--watch", "f(loss, step)", status=3)
    assert [record["step"] for record in result.records] == [1, 2]
    for words in [*said, "host function f", "step 3"]:
        assert words in result.stderr


@pytest.mark.parametrize(
    "gradient, said",
    [
        ("upstream", "a gradient for each of its 2 inputs"),
        ("upstream[0], upstream[0]", "expected [4, 2]"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_faulty_gradient_is_named(tapdbg, gradient, said):
    define(f"def f(a, b): return a + b\ndef f_grad(a, b, upstream): return {gradient}")
    model_with(tapdbg, "f(input, input)")
    error = tapdbg("train", *FUNCTION, status=3).stderr
    assert "f_grad" in error and said in error and "step 1" in error


@pytest.mark.parametrize(
    "flag, source, status, said",
    [
        ("f", "", 2, "NAME=FILE.py:FUNCTION"),
        ("f=absent.py:f", "", 2, "absent.py"),
        ("f=mine.py:g", "def f(a): return a", 2, "no function 'g'"),
        ("f=mine.py:f", "import no_such_module", 3, "ModuleNotFoundError"),
        ("f=mine.py:f", "def f(a:", 3, "SyntaxError"),
        ("f=mine.py:f", "def f(a): return a + 1j", 3, "abs"),
    ],
)
def test_a_bad_definition_stops_before_step_one(tapdbg, flag, source, status, said):
    define(source)
    result = tapdbg("train", "--function", flag, "--watch", "f(loss)", status=status)
    assert said in result.stderr and not result.stdout


def test_a_missing_python_is_named(tapdbg):
    define("def f(a): return a")
    error = tapdbg("eval", "f(1)", *FUNCTION, env={"TAPDBG_PYTHON": "./no-python"}, status=3).stderr
    assert "./no-python" in error and "TAPDBG_PYTHON" in error


def test_a_config_alone_starts_no_process(tapdbg):
    define("open('started', 'w')\ndef f(a): return a")
    model_with(tapdbg, "f(input)")
    assert "--function" in tapdbg("train", status=2).stderr
    assert not Path("started").exists()


def has_ended(pid):
    """Waits for it, with patience. A zombie has ended."""
    for _ in range(600):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.05)
    os.kill(pid, signal.SIGKILL)
    return False


STARTS_A_HELPER = """
def f(a, step):
    if step == 3:
        helper = subprocess.Popen(["sleep", "300"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        print(os.getpid(), helper.pid)
        {}
    return a
"""


@pytest.mark.parametrize("hang", ["time.sleep(300)", "sum(range(10**12))"], ids=["asleep", "holding the GIL"])
@pytest.mark.parametrize("ending, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_ends_a_hung_function_and_all_that_it_started(tapdbg, hang, ending, status):
    define(STARTS_A_HELPER.format(hang))
    with tapdbg.start("train", "--quiet", *FUNCTION, "--watch", "f(loss, step)", stderr=subprocess.PIPE) as run:
        try:
            pids = [int(word) for word in run.stderr.readline().split()]
            # The steps before the hang reach the reader while it lasts.
            assert select.select([run.stdout], [], [], 60)[0]
            assert all(b'"step":%d' % step in run.stdout.readline() for step in (1, 2))
            run.send_signal(ending)
            assert run.wait(60) == status
        finally:
            run.kill()
    assert [has_ended(pid) for pid in pids] == [True, True]


@pytest.mark.parametrize("then, status", [("pass", 0), ("raise ValueError", 3), ("os._exit(1)", 3)])
def test_no_process_outlives_a_run(tapdbg, then, status):
    define(STARTS_A_HELPER.format(then))
    result = tapdbg("train", "--quiet", *FUNCTION, "--watch", "f(loss, step)", "--epochs", 1, status=status)
    assert [has_ended(int(word)) for word in result.stderr.split()[:2]] == [True, True]


def test_a_function_that_forks_and_dies_does_not_hang_the_run(tapdbg):
    define("def f(a):\n if os.fork() == 0: time.sleep(1000)\n os._exit(5)")
    assert "status 5" in tapdbg("eval", "f(1)", *FUNCTION, status=3).stderr
