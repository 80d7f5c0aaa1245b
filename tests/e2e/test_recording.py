"""A recording replays, resumes and forks to the bytes of a live run. For damaged files, see tests/record."""

import json
import re
import resource
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

# 45 training rows: an epoch is five batches of 8 and one of 5.
DATA = {"train": "data/*.csv", "target": "y", "validation": 0.25, "normalize": "standard"}
CLASSIFIER = {
    "data": DATA,
    "model": [dense(6, "relu"), {"type": "dropout", "rate": 0.3}, {"type": "batch_normalization"}, dense(3, "softmax")],
    "loss": "sparse_categorical_crossentropy",
    "optimizer": {"type": "adam", "learning_rate": 0.01},
    "metrics": ["accuracy"],
}
STREAMED = CLASSIFIER | {"data": DATA | {"memory": "400B"}}
GAN = {
    "data": DATA,
    "models": {"maker": [dense(4, "tanh"), dense(3)], "critic": [dense(4, "relu"), dense(1)]},
    "step": [
        "fake = maker(normal([batch_size, 2]))",
        "loss = mean(softplus(-critic(x)) + softplus(critic(fake)))",
        {"minimize": "loss", "model": "critic", "optimizer": "adam"},
        "maker_loss = mean(softplus(-critic(fake)))",
        {"minimize": "maker_loss", "model": "maker", "optimizer": "adagrad", "every": 2},
    ],
}
WATCHINGS = [
    "",
    "--watch ** --steps 17:19 --show stats,values,hist",
    "--watch loss --watch val_loss --steps 24:",
    "--watch x --phase validation --phase train --every 4 --steps :13",
    "--watch prev(loss,3) --watch prev(x) --steps 13:14",
    "--watch prev(prev(x)) --steps 14:16",
    "--watch ema(loss,0.9) --watch running_mean(x) --watch prev(val_loss) --steps 20: --format text",
    "--watch rows --when loss>prev(loss) --steps 5:",
    "--watch loss --watch uniform([2]) --probe validation[0:3] --steps 10:",
    "--watch loss --steps 2:3 --break step==21",
    "--watch loss --steps 2:3 --assert val_loss<0",
    "--watch loss --steps 11:12 --assert epoch_loss>0 --eager",
    "--watch loss --steps 30:",
]
ENDLESS = ["--epochs", 10**9]


def write_project(tapdbg, config=CLASSIFIER):
    random = np.random.default_rng(0)
    Path("data").mkdir(exist_ok=True)
    for part in "abc":
        rows = np.c_[random.normal(size=(20, 3)), random.integers(0, 3, 20)]
        np.savetxt(f"data/{part}.csv", rows, "%.4g", ",", header="a,b,c,y", comments="")
    tapdbg.config(epochs=4, batch_size=8, **config)


@pytest.fixture
def recorded(tapdbg):
    write_project(tapdbg)
    tapdbg("train", "--record", "run")


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def manifest_of(folder):
    return json.loads(Path(folder, "recording.json").read_text())


def assert_same(first, second):
    assert (first.status, first.stdout) == (second.status, second.stdout), first.stderr + second.stderr


def wait_for_steps(process, folder, steps):
    deadline, file = time.monotonic() + 300, Path(folder, "steps")
    while not (file.exists() and file.stat().st_size >= 8 * steps):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("config", [CLASSIFIER, STREAMED, GAN], ids=["classifier", "streamed", "gan"])
def test_replay_prints_the_live_bytes(tapdbg, config):
    write_project(tapdbg, config)
    assert_same(tapdbg("train", "--record", "run"), tapdbg("train"))
    before = files_of("run")
    for flags in map(str.split, WATCHINGS):
        live = tapdbg("train", *flags, status=None)
        assert live.status < 2 and (live.stdout or "30:" in flags), live.stderr
        assert_same(tapdbg("replay", "run", *flags, status=None), live)
    assert files_of("run") == before


def test_a_recording_is_the_same_whatever_is_watched(tapdbg, recorded):
    shutil.move("run", "plain")
    tapdbg("train", "--record", "run", "--watch", "**", "--eager", "--threads", 3, "--npy", "live")
    assert files_of("run") == files_of("plain")
    tapdbg("replay", "run", "--watch", "**", "--npy", "replayed")
    assert files_of("replayed") == files_of("live")


def test_a_long_run_is_entered_at_a_checkpoint_and_they_are_thinned(tapdbg):
    # A wide layer makes checkpoints frequent, and one row a step keeps it quick.
    write_project(tapdbg, CLASSIFIER | {"model": [dense(8192), {"type": "dropout", "rate": 0.1}, dense(3, "softmax")]})
    flags = ["--watch", "loss", "--watch", "prev(loss, 2)", "--watch", "epoch_loss", "--steps", "2049:2080"]
    live = tapdbg("train", "--record", "run", "--set", "batch_size=1", "--epochs", 60, "--set", "optimizer=sgd", *flags)
    assert sorted(int(path.name) for path in Path("run/checkpoints").iterdir()) == [*range(0, 2700, 512), 2700]
    with open("run/steps", "r+b") as steps:  # So it would show if the replay ran an early step.
        steps.write(bytes(8 * 1536))
    assert_same(tapdbg("replay", "run", *flags), live)
    assert "steps: is damaged" in tapdbg("replay", "run", status=2).stderr


def test_host_results_outlive_the_python_file(tapdbg):
    write_project(
        tapdbg, CLASSIFIER | {"model": [dense(4), {"type": "lambda", "expr": "f(input)"}, dense(3, "softmax")]}
    )
    source = "import numpy as np\ndef f(a): return np.sin(a)\ndef f_grad(a, upstream): return np.cos(a) * upstream\n"
    Path("mine.py").write_text(source)
    function, flags = ["--function", "f=mine.py:f"], ["--watch", "**"]
    live = tapdbg("train", *function, *flags, "--steps", "5:13")
    validation = ["--watch", "layer*", "--phase", "validation", "--steps", ":18"]
    validated = tapdbg("train", *function, *validation)
    unrecorded = tapdbg("train", *function, "--watch", "f(loss)")
    tapdbg("train", *function, "--record", "run", "--epochs", 3)
    Path("mine.py").unlink()
    no_python = {"TAPDBG_PYTHON": "/nonexistent"}
    assert_same(tapdbg("replay", "run", *flags, "--steps", "5:13", env=no_python), live)
    assert_same(tapdbg("replay", "run", *validation, env=no_python), validated)
    assert tapdbg("eval", "layer1.kernel", "--run", "run", env=no_python).records
    assert "--function f=" in tapdbg("replay", "run", "--watch", "f(loss)", status=2).stderr
    assert "--function f=" in tapdbg("train", "--resume", "run", "--epochs", 4, status=2).stderr
    Path("mine.py").write_text(source)
    tapdbg("train", "--resume", "run", *function)
    assert_same(tapdbg("replay", "run", *function, "--watch", "f(loss)"), unrecorded)


@pytest.mark.parametrize("loss", ["square(y_pred - y_true) / (step - 9)", "square(y_pred) / (batch_size - 7)"])
def test_a_nonfinite_ending_is_replayed_for_any_range(tapdbg, loss):
    write_project(tapdbg, {"data": DATA, "model": [dense(1)], "loss": loss, "optimizer": "sgd"})
    ending = tapdbg("train", "--record", "run", status=1).records[-1]
    assert (ending["step"], ending["phase"]) in [(9, "train"), (6, "validation")]
    for steps in ("1:", "2:3", "6:9", "20:"):
        flags = ["--watch", "loss", "--steps", steps]
        assert_same(tapdbg("replay", "run", *flags, status=1), tapdbg("train", *flags, status=1))
    assert tapdbg("train", "--resume", "run", status=1).records[-1] == ending
    assert tapdbg("eval", "step", "--run", "run", "--at", ending["step"]).values("step") == [ending["step"]]

    tapdbg("train", "--resume", "run", "--on-nonfinite", "continue")
    assert_same(tapdbg("replay", "run"), tapdbg("train", "--on-nonfinite", "continue"))
    assert tapdbg("replay", "run", "--steps", "24:", "--on-nonfinite", "stop", status=1).records == [ending]


@pytest.mark.parametrize("pause", [["--max-steps", 9], ["--max-steps", 0], ["--epochs", 2], ["--break", "step == 12"]])
def test_resuming_ends_on_the_same_bits(tapdbg, pause):
    write_project(tapdbg)
    flags = ["--watch", "ema(loss, 0.5)", "--watch", "epoch_loss", "--watch", "val_loss"]
    whole = tapdbg("train", *flags, "--save-weights", "whole")
    first = tapdbg("train", *flags, "--record", "run", *pause, status=None)
    Path("tapdbg.json").unlink()
    more = ["--epochs", 4] if "--epochs" in pause else []
    rest = tapdbg("train", *flags, "--resume", "run", *more, "--save-weights", "resumed")
    assert [record for record in first.records if record["type"] == "tensor"] + rest.records == whole.records
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    assert_same(tapdbg("replay", "run", *flags), whole)


def test_resuming_a_finished_run_changes_nothing_but_still_judges(tapdbg, recorded):
    before = files_of("run")
    result = tapdbg("train", "--resume", "run", "--assert", "val_loss > 0")
    assert not result.stdout and "--epochs extends" in result.stderr
    assert tapdbg("train", "--resume", "run", "--assert", "val_loss < 0", status=1).records[0]["type"] == "assert"
    assert "already has 24" in tapdbg("train", "--resume", "run", "--epochs", 1, status=2).stderr
    assert files_of("run") == before


def test_an_unfinished_run_says_so_and_passes_no_assertion(tapdbg):
    write_project(tapdbg)
    tapdbg("train", "--record", "run", "--break", "step == 7", status=1)
    assert "ends at step 7 of 24" in tapdbg("replay", "run").stderr
    assert "--resume run" in tapdbg("replay", "run", "--assert", "loss > 0", status=2).stderr


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_where_its_stream_ended(tapdbg, sign):
    write_project(tapdbg)
    flags = ["--watch", "loss", "--phase", "train", "--phase", "validation", "--show", "values"]
    with tapdbg.start("train", "--record", "run", *ENDLESS, *flags) as process:
        first = process.stdout.readline()
        assert "another tapdbg is writing" in tapdbg("train", "--resume", "run", status=2).stderr
        process.send_signal(sign)
        first += process.stdout.read()
    assert process.returncode == 128 + sign and manifest_of("run")["ending"] == "interrupted"
    end = ["--max-steps", manifest_of("run")["last_step"] + 20]
    assert (
        first + tapdbg("train", "--resume", "run", *flags, *end).stdout
        == tapdbg("train", *ENDLESS, *flags, *end).stdout
    )


def test_a_run_that_is_killed_again_and_again_ends_on_the_same_files(tapdbg):
    write_project(tapdbg)
    steps = 0
    for start in (["--record", "run", *ENDLESS], ["--resume", "run"], ["--resume", "run"]):
        with tapdbg.start("train", *start, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for_steps(process, "run", 0 if "--record" in start else steps + 2)
            finally:
                process.kill()
        assert manifest_of("run")["ending"] == "open"
        steps = tapdbg("eval", "step", "--run", "run").values("step")[0]
    tapdbg("train", "--resume", "run", "--max-steps", steps + 10)
    shutil.move("run", "killed")
    tapdbg("train", "--record", "run", *ENDLESS, "--max-steps", steps + 10)
    assert files_of("killed") == files_of("run")


def test_a_full_disk_is_status_3_and_the_run_resumes(tapdbg):
    write_project(tapdbg)
    whole = tapdbg("train", "--epochs", 100)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4099, 4099)), "stderr": subprocess.PIPE}
    with tapdbg.start("train", "--epochs", 100, "--record", "run", **limit) as process:
        assert b"steps: cannot be written" in process.communicate()[1]
    assert process.returncode == 3
    assert tapdbg("replay", "run", "--watch", "step").values("step") == list(range(1, 513))
    tapdbg("train", "--resume", "run")
    assert_same(tapdbg("replay", "run"), whole)


def test_a_recording_goes_on_when_the_reader_leaves(tapdbg):
    write_project(tapdbg)
    with tapdbg.start("train", "--record", "run", "--watch", "**") as process:
        process.stdout.close()
    assert process.returncode == 0 and manifest_of("run")["last_step"] == 24


def test_a_fork_is_the_run_with_its_change_from_that_step_on(tapdbg, recorded):
    before, flags = files_of("run"), ["--watch", "layer1.kernel.update", "--watch", "epoch_loss"]
    schedule = "optimizer.learning_rate=where(step < 9, 0.01, 0.5)"
    expected = tapdbg("train", "--set", schedule, "--epochs", 5, *flags, "--steps", "9:")
    change = ["--set", "optimizer.learning_rate=0.5", "--epochs", 5]
    assert_same(tapdbg("train", "--from", "run", "--at", 9, *change, *flags, "--record", "fork"), expected)
    assert files_of("run") == before
    unchanged = tapdbg("train", *flags, "--steps", "9:")
    assert_same(tapdbg("train", "--from", "run", "--at", 9, *flags), unchanged)
    assert expected.records[0] != unchanged.records[0]

    shutil.rmtree("run")
    assert_same(tapdbg("replay", "fork", *flags), expected)
    assert "from 9 to 30" in tapdbg("eval", "loss", "--run", "fork", "--at", 8, status=2).stderr
    assert tapdbg("train", "--from", "fork", "--epochs", 6, "--watch", "step").values("step") == list(range(31, 37))


def test_a_fork_may_change_the_optimizer_or_the_data_but_no_shape(tapdbg, recorded):
    fork = ["train", "--from", "run", "--at", 7, "--watch", "layer1.kernel", "--watch", "rows", "--set"]
    start = tapdbg("eval", "layer1.kernel", "--run", "run", "--at", 7).values("layer1.kernel")
    assert tapdbg(*fork, "optimizer=rmsprop").values("layer1.kernel")[:1] == start
    assert max(map(max, tapdbg(*fork, "data.train=data/a.csv").values("rows"))) < 20
    assert "layer1.kernel has the shape [3, 6]" in tapdbg(*fork, "model.layer1.units=7", status=2).stderr


def test_eval_and_list_read_a_recording(tapdbg, recorded):
    assert_same(tapdbg("list", "run"), tapdbg("list"))
    for words in (["layer1.kernel.grad", "ema(loss, 0.5)", "--at", 15], ["val_loss", "--at", 18]):
        assert_same(tapdbg("eval", *words, "--run", "run"), tapdbg("eval", *words))
    means = tapdbg("train", "--watch", "val_loss", "--watch", "epoch_l*").records[-2:]
    assert tapdbg("eval", "val_loss", "epoch_l*", "--run", "run").records == means
    final = tapdbg("train", "--watch", "y_pred", "--probe", "train[0:2]").values("y_pred")[-1:]
    assert tapdbg("eval", "y_pred", "--run", "run", "--probe", "train[0:2]").values("y_pred") == final


def test_starting_weights_are_in_the_recording(tapdbg):
    write_project(tapdbg)
    tapdbg("train", "--save-weights", "start")
    live = tapdbg("train", "--set", "weights=start", "--record", "run")
    Path("start").unlink()
    assert_same(tapdbg("replay", "run"), live)
    assert_same(tapdbg("train", "--from", "run", "--at", 1), live)


def test_a_recording_moves_with_its_data_or_without(tapdbg, recorded):
    live = tapdbg("train")
    Path("far/away").mkdir(parents=True)
    shutil.move("run", "far/away/run")
    assert_same(tapdbg("replay", "far/away/run"), live)
    shutil.move("data", "far/away/data")
    assert_same(tapdbg("replay", "far/away/run/"), live)
    tapdbg("train", "--resume", "far/away/run", "--epochs", 5)
    shutil.move("far", "near")
    assert tapdbg("replay", "near/away/run").stdout.startswith(live.stdout)


@pytest.mark.parametrize(
    "change, named",
    [
        (lambda file: file.write_text(file.read_text().replace("1", "2", 1)), "b.csv has other content"),
        (lambda file: file.write_text(file.read_text() + "1,1,1,1\n"), "b.csv has"),
        (lambda file: shutil.copy(file, "data/d.csv"), "4 files, and there were 3"),
        (lambda file: shutil.rmtree("data"), "no file matches"),
    ],
)
def test_changed_data_is_an_error_that_says_so(tapdbg, recorded, change, named):
    change(Path("data/b.csv"))
    for words in (["replay", "run"], ["train", "--resume", "run"], ["eval", "step", "--run", "run"]):
        result = tapdbg(*words, status=2)
        assert "data has changed" in result.stderr and named in result.stderr and not result.stdout


@pytest.mark.parametrize("version", ["format", "numerics"])
def test_another_version_is_incompatible_not_damaged(tapdbg, recorded, version):
    file = Path("run/recording.json")
    file.write_text(re.sub(rf'"{version}": \d+', f'"{version}": 999', file.read_text()))
    assert f"incompatible: it has {version} version 999" in tapdbg("replay", "run", status=2).stderr


@pytest.mark.parametrize(
    "words, said",
    [
        ("train --record run", "not empty"),
        ("train --record data", "not empty"),
        ("train --record tapdbg.json", "is a file"),
        ("train --record new --watch nothing", "nothing"),
        ("train --record new --out new/steps", "belongs to a recording"),
        ("train --record new --out tapdbg.json", "is an input"),
        ("train --save-weights run/checkpoints/0", "belongs to a recording"),
        ("doctor --fix run/recording.json", "belongs to a recording"),
        ("diff tapdbg.json tapdbg.json --junit run/steps", "belongs to a recording"),
        ("train run", "--resume run"),
        ("train --at 3", "--from"),
        ("train tapdbg.json --resume run", "one of"),
        ("train --resume run --record new", "its own recording"),
        ("train --resume run --set batch_size=2", "--from run"),
        ("train --resume run --epochs 9 --out data/a.csv", "is an input"),
        ("train --resume data", "not a recording"),
        ("train --from run --at 26", "from 1 to 25"),
        ("train --from run --at 0", "from 1 to 25"),
        ("train --from run", "raise --epochs"),
        ("train --from run --at 9 --max-steps 3", "raise --epochs"),
        ("replay new", "no such recording"),
        ("replay tapdbg.json", "not a recording"),
        ("replay run --seed 1", "cannot change"),
        ("replay run --out run/steps", "is an input"),
        ("eval loss --run run --config tapdbg.json", "not both"),
        ("eval loss --run run --at 25", "from 1 to 24"),
    ],
)
def test_a_mistake_is_explained_and_costs_nothing(tapdbg, recorded, words, said):
    before = files_of("."), sorted(Path().iterdir())
    assert said in tapdbg(*words.split(), status=2).stderr
    assert (files_of("."), sorted(Path().iterdir())) == before


@pytest.mark.parametrize(
    "words",
    [
        "train --seed 3 --set optimizer=sgd",
        "train --seed 3 --record new",
        "train --resume run --epochs 5",
        "train --from run --at 5 --set 'optimizer.learning_rate=0.1 / step' --epochs 5",
        "train --from run --at 5 --set optimizer=sgd --record new",
        "replay run",
    ],
)
def test_the_debug_command_of_a_stop_opens_that_step(tapdbg, recorded, words):
    step = 27 if "--epochs" in words else 17
    result = tapdbg(*shlex.split(words), "--watch", "loss", "--break", f"step == {step}", status=1)
    program, *command = shlex.split(result.stderr.splitlines()[-1])
    assert program == "tapdbg"
    assert tapdbg(*command, "--ex", "print loss").records[-1] == result.records[-2]
