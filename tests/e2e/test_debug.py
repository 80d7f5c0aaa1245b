"""The `debug` command, driven by `--ex`, by piped input and through a pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import shlex
import signal
import termios
from pathlib import Path

import numpy as np
import pytest

ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z@]|\r")
PROMPT = "(tapdbg) "
CTRL_A, CTRL_C, CTRL_D, CTRL_E, UP, LEFT, BACKSPACE = "\x01", "\x03", "\x04", "\x05", "\x1b[A", "\x1b[D", "\x7f"


@pytest.fixture
def debug(tapdbg):
    return lambda *lines, words=(), status=0: tapdbg("debug", *words, stdin="\n".join(lines).encode(), status=status)


@pytest.fixture
def noisy(tapdbg):
    """Twenty steps, with every kind of state: shuffling, dropout, moving statistics and an optimizer's slots."""
    tapdbg("init")
    config = json.loads(Path("tapdbg.json").read_text())
    config["model"][1:1] = [{"type": "batch_normalization"}, {"type": "dropout", "rate": 0.3}]
    tapdbg.config(**config | {"epochs": 5})


@pytest.fixture(params=["config", "recording"])
def source(request, tapdbg, noisy):
    if request.param == "config":
        return ["tapdbg.json"]
    tapdbg("train", "--record", "run")
    return ["run"]


def of_type(result, kind):
    return [record for record in result.records if record["type"] == kind]


def test_moves(debug):
    moves = ["step", "step 5", "back", "back 2", "goto 150", "s", "step 999", "back 999", "goto end", "rc", "c"]
    result = debug("watch step", *moves)
    assert result.values("step") == [1, 2, 7, 6, 4, 150, 151, 200, 1, 200, 1, 200]


def test_ex_commands_come_before_the_input_and_quit_ends_both(debug):
    result = debug("# a comment", "", "print step", "quit", "print 1", words=["--ex", "goto 3", "--ex", "print step"])
    assert [record["value"] for record in result.records] == [3, 3]


@pytest.mark.parametrize("watch", ["**", "loss - prev(loss, 2) + ema(loss, 0.5)", "val_loss - prev(val_loss)"])
def test_any_order_of_steps_gives_the_records_of_the_run(tapdbg, debug, source, watch):
    live = tapdbg("train", "--watch", watch).records
    steps = [20, 19, 8, 9, 12, 1, 16, 4, 4, 13]
    expected = [record for step in [1, *steps] for record in live if record["step"] == step]
    assert expected and debug(f"watch {watch}", *(f"goto {step}" for step in steps), words=source).records == expected


def test_a_validation_batch(tapdbg, debug, source):
    live = tapdbg("train", "--phase", "validation", "--steps", "8:8", "--watch", "y_pred")
    assert debug("goto 8", "batch 1", "print y_pred", words=source).stdout == live.stdout != b""


@pytest.mark.parametrize("condition", ["loss > prev(loss)", "loss > ema(loss, 0.5)", "val_loss < prev(val_loss)"])
def test_continue_finds_every_break_in_both_directions(tapdbg, debug, source, condition):
    steps = [record["step"] for record in tapdbg("train", "--watch", "step", "--when", condition).records]
    first = tapdbg("train", "--break", condition, status=1).records[-1]
    assert len(steps) > 1
    forward = of_type(debug(f"break {condition}", *["continue"] * 21, words=source), "break")
    assert [record["step"] for record in forward] == steps and forward[0] == first
    backward = of_type(debug(f"break {condition}", "goto end", *["reverse-continue"] * 21, words=source), "break")
    assert backward == [record for record in reversed(forward) if record["step"] < 20]


def test_reverse_continue_reaches_a_distant_break(debug):
    assert debug("break 3", "break 5", "goto 190", "reverse-continue", "print step").values("step") == [5]


def test_delete(debug):
    marks = ["break 3", "break step == 5", "break 7", "break 9", "watch epoch"]
    result = debug(*marks, "delete 1 5", "delete step == 5", "continue", "print step", "delete", "c", "print step")
    assert result.values("step") == [7, 200] and result.values("epoch") == [1]


def test_list_and_help(tapdbg, debug):
    assert debug("list").stdout == tapdbg("list").stdout
    assert [record["name"] for record in debug("list 'layer*'").records] == ["layer1", "layer2", "layer3"]
    result = debug("help")
    verbs = "step back goto continue reverse-continue break watch delete print why list save set help quit"
    assert not result.stdout and set(verbs.split()) <= set(re.findall(r"^  (\S+)", result.stderr, re.MULTILINE))


def test_save(tapdbg, debug):
    result = debug("goto 9", "save layer2[:, :4] * 2 a.npy", "save rows 'b c.npy'", "print layer2", "print rows")
    assert np.array_equal(np.load("a.npy"), np.float32(result.values("layer2")[0])[:, :4] * 2)
    assert np.load("b c.npy").tolist() == result.values("rows")[0]
    tapdbg.config(data={"train": {"x": "a.npy", "y": "a.npy"}}, model=[{"type": "dense", "units": 4}], loss="mse")
    before = Path("a.npy").read_bytes()
    debug("save y_pred ./a.npy", status=2)
    assert Path("a.npy").read_bytes() == before


def test_set_forks_here_and_leaves_the_past_alone(tapdbg, debug, source):
    schedule = "optimizer.learning_rate=where(step < 7, 0.01, 0.1)"
    forked = tapdbg("train", "--watch", "layer1.kernel", "--set", schedule).values("layer1.kernel")
    show = "print layer1.kernel"
    lines = ["goto 12", "set optimizer.learning_rate=5", "goto 7", "set optimizer.learning_rate = 0.1"]
    result = debug(*lines, "goto 20", show, "goto 3", show, "break 9", "continue", show, words=source)
    assert result.values("layer1.kernel") == [forked[19], forked[2], forked[8]]


def test_why_gives_the_terms_of_a_sum_and_the_data_row(tapdbg, debug):
    tapdbg("init")
    lines = ["goto 6", "why layer1.pre[2, 3]", "why layer1[2, 3]", "why x[2, 1]", "why loss", "why loss.per_sample[2]"]
    result = debug(*lines, "print **")
    value = {record["name"]: np.array(record["value"]) for record in of_type(result, "tensor")}
    dense, relu, x, loss, term = of_type(result, "why")
    inputs = {(each["name"], *each["index"]) for each in dense["inputs"]}
    assert inputs == {("layer1.bias", 3)} | {p for k in range(4) for p in [("x", 2, k), ("layer1.kernel", k, 3)]}
    assert all(each["value"] == value[each["name"]][tuple(each["index"])] for each in dense["inputs"])
    terms = [each["contribution"] for each in dense["inputs"] if each["name"] != "x"]
    assert sum(terms) == pytest.approx(dense["value"], abs=1e-6) and terms == sorted(terms, key=abs, reverse=True)
    row = value["rows"][2]
    assert (dense["row"], dense["source"]) == (row, {"file": "iris.csv", "line": row + 2})
    assert (relu["op"], [each["name"] for each in relu["inputs"]]) == ("relu", ["layer1.pre"])
    assert x["source"]["column"] == Path("iris.csv").read_text().split(",")[1]
    assert loss["inputs"][0]["row"] == value["rows"][value["loss.per_sample"].argmax()]
    assert term["source"] == dense["source"] and not any("contribution" in each for each in term["inputs"])


@pytest.mark.parametrize("example", ["iris", "custom-loss", "gan"])
def test_why_explains_every_name(tapdbg, debug, example):
    tapdbg("init", example)
    tensors = debug("print **").records
    corners = [f"{r['name']}{[0] * len(r['shape']) or ''}" for r in tensors]
    answers = debug(*(f"why {corner}" for corner in corners)).records
    assert [(a["name"], a["value"]) for a in answers] == [(r["name"], np.ravel(r["value"])[0]) for r in tensors]


MISTAKES = {
    "prnt loss": "print",
    "print layr2": "layer2",
    "print": "print EXPR",
    "print (loss": "^",
    "print layer1 @ x": "[32, 4]",
    "print val_loss": "goto 4",
    "goto 0": "from 1 to 200",
    "goto 99999999999999999999": "whole number",
    "step -1": "whole number",
    "batch 1": "goto 4",
    "break nothing > 1": "nothing",
    "break layer1[31, 0] > 1": "24 rows",
    "watch 'nothing*'": "matches no name",
    "delete 4": "no break or watch",
    "why layer2": "[32, 10]",
    "why layer2[99, 0]": "99",
    "save loss": "FILE.npy",
    "save loss nowhere/a.npy": "nowhere",
    "save layer* a.npy": "3 names",
    "set epochs": "KEY=VALUE",
    "set optimizer.lerning_rate=1": "learning_rate",
    "set model.layer2.units=3": "layer2.kernel",
    "continue 5": "expected continue",
    "help nothing": "unknown command",
}


def test_a_mistake_is_explained_and_changes_nothing(tapdbg, debug):
    result = debug("goto 2", *(line for mistake in MISTAKES for line in (mistake, "print loss", "info")), "c", "p loss")
    losses = tapdbg("train", "--watch", "loss").values("loss")
    assert [record["value"] for record in result.records] == [losses[1]] * len(MISTAKES) + [losses[-1]]
    errors = result.stderr.split("step 2 of 200")[1:-1]
    for (mistake, hint), error in zip(MISTAKES.items(), errors, strict=True):
        assert "error" in error and hint in error, mistake
    debug("goto 0", status=2)


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("bad_row", [13, 18], ids=["training", "validation"])
def test_the_command_that_a_failure_suggests_opens_it(tapdbg, debug, bad_row, recorded):
    Path("rows.csv").write_text("a,y\n" + "".join(f"{row / 20},{int(row != bad_row)}\n" for row in range(20)))
    data = {"train": "rows.csv", "target": "y", "validation": {"last": 0.2}, "shuffle": False}
    tapdbg.config("my run.json", data=data, model=[{"type": "dense", "units": 1}], batch_size=2, epochs=2)
    loss = "loss=square(y_pred - log(y_true))"
    failure = tapdbg("train", "my run.json", "--set", loss, *["--record", "run"] * recorded, status=1)
    words = shlex.split(failure.stderr.splitlines()[-1])[2:]
    result = debug("print rows", "print loss", "goto 1", "continue", words=words)
    assert bad_row in result.values("rows")[0] and result.values("loss") == ["Infinity"]
    assert result.records[-1] == failure.records[-1]
    if bad_row == 13:
        assert debug("step", "print step", "set loss=mse", "step", "print step", words=words).values("step") == [7, 8]


def test_a_recorded_host_function_need_not_exist(tapdbg, debug):
    tapdbg("init", "gan-cwt")
    words = ("--function", "cwt=wavelets.py:cwt", "--max-steps", 3, "--watch", "scalogram[0]")
    live = tapdbg("train", *words, "--record", "run").records
    Path("wavelets.py").unlink()
    result = debug("print cwt(-fake)", "watch scalogram[0]", "goto 3", "back", words=["run"])
    assert result.records == [live[0], live[2], live[1]] and "--function cwt=" in result.stderr


class Terminal:
    """A debugger on a terminal of its own, on which Ctrl-C is a real signal."""

    def __init__(self, tapdbg, *words):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 120))
        self.unread = ""
        self.process = tapdbg.start(
            "debug",
            *words,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8", "HOME": os.getcwd(), "XDG_STATE_HOME": ""},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.greeting = self.until("\n" + PROMPT)

    def until(self, pattern):
        while pattern not in ESCAPES.sub("", self.unread):
            assert select.select([self.ours], [], [], 120)[0], self.unread
            self.unread += os.read(self.ours, 65536).decode(errors="replace")
        before, _, self.unread = ESCAPES.sub("", self.unread).partition(pattern)
        return before

    def press(self, keys):
        os.write(self.ours, keys.encode())

    def enter(self, keys):
        """Returns the answer, without the echo of the line."""
        self.press(keys + "\r")
        return self.until("\n" + PROMPT).partition("\n")[2]

    def status(self):
        return self.process.wait(120)


@pytest.fixture
def terminal(tapdbg):
    opened = []

    def start(*words):
        opened.append(Terminal(tapdbg, *words))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.ours)


def test_the_prompt_answers_in_text_and_outlasts_mistakes(terminal):
    prompt = terminal("--ex", "goto 7")
    assert "step 7 of 200" in prompt.greeting
    assert re.search(r"layer2 +\[32, 10\]", prompt.enter("print layer2"))
    assert "iris.csv:" in prompt.enter("why layer2[0, 3]")
    assert "unknown command 'größe'" in prompt.enter("größe")
    assert "step 9 of" in prompt.enter("step 2") and "step 11 of" in prompt.enter("")
    assert "reverse-continue" in prompt.enter("help")
    prompt.press(CTRL_D)
    assert prompt.status() == 0


def test_editing_and_history(terminal):
    prompt = terminal()
    assert "step 123 of" in prompt.enter(f"oto 139{BACKSPACE}{LEFT}2{CTRL_A}g{CTRL_E} ")
    prompt.enter("goto 5")
    assert "step 123 of" in prompt.enter(UP + UP)
    prompt.press("quit\r")
    assert prompt.status() == 0
    assert "step 5 of" in terminal().enter(UP * 3)


def test_completion(terminal):
    prompt = terminal()
    assert "step 8 of" in prompt.enter("go\t8")
    assert "norm(layer2.kernel.grad)" in prompt.enter("pri\tnorm(layer2.k\t.g\t)")
    assert "logsumexp(x)" in prompt.enter("print logsu\tx)")
    prompt.press("print val_\t")
    assert {"val_accuracy", "val_loss"} <= set(prompt.until("\n" + PROMPT).split())
    assert "val_loss" in prompt.enter("l\t")


def test_ctrl_c_ends_only_the_command(tapdbg, terminal):
    prompt = terminal("--epochs", 10**9)
    prompt.press("continue\r")
    prompt.until("/4000000000")  # The progress bar.
    prompt.press(CTRL_C)
    step = re.search(r"interrupted\s+step (\d+) of", prompt.until("\n" + PROMPT))[1]
    prompt.press("nonsense")
    prompt.until("nonsense")
    prompt.press(CTRL_C)
    prompt.until("\n" + PROMPT)
    assert "saved" in prompt.enter("save layer2 here.npy")
    live = tapdbg("train", "--epochs", 10**9, "--max-steps", step, "--steps", f"{step}:", "--watch", "layer2")
    assert np.array_equal(np.load("here.npy"), np.float32(live.values("layer2")[0]))


def test_ctrl_c_in_a_host_function(terminal):
    Path("f.py").write_text(
        "import time\ndef f(a):\n    if a == 9:\n        print('stuck')\n        time.sleep(600)\n    return a\n"
    )
    prompt = terminal("--function", "f=f.py:f", "--quiet", "--ex", "break f(step) < 0")
    prompt.press("continue\r")
    prompt.until("stuck")
    prompt.press(CTRL_C)
    assert "step 8 of" in prompt.until("\n" + PROMPT)
    assert "108" in prompt.enter("print f(step + 100)")


def test_sigterm_ends_the_prompt_and_restores_the_terminal(terminal):
    prompt = terminal()
    prompt.process.send_signal(signal.SIGTERM)
    assert prompt.status() == 143
    assert termios.tcgetattr(prompt.ours)[3] & termios.ECHO


def test_watches_and_breaks_may_be_flags(debug):
    result = debug("continue", words=["--watch", "step", "--break", "step == 7"])
    assert result.values("step") == [1, 7]
    assert [record["step"] for record in of_type(result, "break")] == [7]
    assert debug("print step", words=["--break", "stpe > 1"], status=2).records == []
