"""PyTorch scripts, captured and run again. A script prints `EXPR = NUMBER` for what tapdbg must get at each step."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

SCRIPTS = Path(__file__).parent / "torch_scripts"
START = """\
import sys
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
def train(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss =", loss.item())
"""
FIRST_LINE = START.count("\n") + 1


def write_script(body):
    Path("train.py").write_text(START + dedent(body).lstrip("\n"))
    return "train.py"


@pytest.fixture
def capture(tapdbg, torch_python):
    def run(script, *flags, status=0):
        return tapdbg("capture", script, "-o", "captured", *flags, status=status, env={"TAPDBG_PYTHON": torch_python})

    return run


def printed_by(captured):
    printed = {}
    for name, number in re.findall(r"^(\S+) = (\S+)$", captured.stderr, re.M):
        printed.setdefault(name, []).append(float(number))
    assert printed
    return printed


def assert_same_run(tapdbg, captured, steps=slice(None)):
    printed = printed_by(captured)
    watches = [word for name in printed for word in ("--watch", name)]
    trained = tapdbg("train", "captured/tapdbg.json", *watches, env={"TAPDBG_PYTHON": "/bin/false"})
    for name, numbers in printed.items():
        assert trained.values(name) == pytest.approx(numbers[steps], rel=1e-3, abs=1e-5), name
    return trained


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("*.py")), ids=lambda script: script.stem)
def test_a_script_runs_again_in_tapdbg(tapdbg, capture, script):
    captured = capture(script)
    assert "agree with the script's" in captured.stderr and "warning" not in captured.stderr
    assert_same_run(tapdbg, captured)


def test_later_steps_start_from_the_scripts_state(tapdbg, capture):
    trained = assert_same_run(tapdbg, capture(SCRIPTS / "uncleared.py", "--steps", "6:8"), slice(5, 8))
    assert sorted({(record["epoch"], record["step"]) for record in trained.records}) == [(2, 6), (3, 7), (3, 8)]


def test_a_script_stands_for_a_config_and_its_recording_lasts(tapdbg, torch_python):
    script = write_script("""
        def squared(guess, wanted):
            error = guess - wanted
            return (error * error).mean()
        for _ in range(3):
            rows = torch.randn(5, 3)
            train(squared(model(rows), rows[:, :1]))
        """)
    watches = ["--watch", "error", "--watch", "squared.error", "--watch", "model.0.weight.grad"]
    live = tapdbg("train", script, *watches, "--record", "run", env={"TAPDBG_PYTHON": torch_python})
    assert live.values("error") == live.values("squared.error") and len(live.values("error")) == 3
    assert tapdbg("replay", "run", *watches, env={"TAPDBG_PYTHON": "/bin/false"}).stdout == live.stdout
    still = tapdbg("train", "run.capture/tapdbg.json", "--set", "optimizer.learning_rate=0", "--watch", "model.2.bias")
    assert len({tuple(bias) for bias in still.values("model.2.bias")}) == 1


def test_until_nonfinite_keeps_the_last_steps_and_blames_the_line(tapdbg, capture):
    script = write_script("""
        for step in range(1, 100):
            rows = torch.rand(4, 3) + 1
            rows[2, 0] -= 5 * (step == 43)
            train((model(rows) - rows[:, :1].log()).pow(2).mean())
        """)
    captured = capture(script, "--until", "nonfinite")
    *steps, last = tapdbg("train", "captured/tapdbg.json", "--watch", "loss", status=1).records
    assert (last["type"], last["step"], last["op"], last["code"]["line"]) == ("nonfinite", 43, "log", FIRST_LINE + 3)
    assert [step["value"] for step in steps[:2]] == pytest.approx(printed_by(captured)["loss"][40:42], rel=1e-4)


@pytest.mark.parametrize("reaction", ["pass", "break", "continue"])
def test_until_nonfinite_keeps_a_step_that_is_unlike_the_others(tapdbg, capture, reaction):
    script = write_script(f"""
        for step in range(1, 30):
            loss = (model(torch.rand(4, step, 3)) + (-9 if step == 14 else 9)).sqrt().mean()
            if not torch.isfinite(loss):
                {reaction}
            train(loss)
        """)
    assert "earlier steps are left out" in capture(script, "--until", "nonfinite").stderr
    (last,) = tapdbg("train", "captured/tapdbg.json", status=1).records
    assert (last["step"], last["op"], last["code"]["line"]) == (14, "sqrt", FIRST_LINE + 1)


def test_a_step_that_differs_ends_the_capture(tapdbg, capture):
    script = write_script("""
        for step in range(1, 9):
            guess = model(torch.randn(4, 3))
            if step > 3:
                guess = guess.abs()
            train(guess.pow(2).mean())
        """)
    captured = capture(script)
    assert re.search(rf"step 4 runs other operations at train.py:{FIRST_LINE + 3}.*--steps 4:", captured.stderr)
    assert_same_run(tapdbg, captured, slice(3))


def test_a_logged_term_that_gets_a_gradient_later_is_not_stored(tapdbg, capture):
    script = write_script("""
        total = 0
        for step in range(1, 9):
            penalty = model[0].weight.abs().sum() if step > 5 else torch.tensor(0.0)
            train(model(torch.randn(4, 3)).pow(2).mean() + penalty)
            total += penalty.detach()
        """)
    captured = capture(script)
    assert "step 6 runs other operations" in captured.stderr
    assert_same_run(tapdbg, captured, slice(5))


def test_a_view_back_to_an_earlier_layout_passes_its_gradient_on(tapdbg, capture):
    script = write_script("""
        for x in torch.randn(2, 5, 6, 3):
            scores = model(x)
            scores.retain_grad()
            train(scores.view(-1, 1).square().mean())
            print("norm(scores.grad) =", scores.grad.norm().item())
    """)
    assert_same_run(tapdbg, capture(script))


def test_a_subscript_may_move_from_step_to_step(tapdbg, capture):
    script = write_script("""
        for step in range(1, 6):
            guesses = model(torch.randn(4, 9, 3))
            train(guesses[:, step : step + 3].pow(2).mean() + guesses[:, 7 - step].mean())
        """)
    assert len(assert_same_run(tapdbg, capture(script)).values("loss")) == 5


def test_a_reset_of_the_optimizer_ends_the_capture(tapdbg, capture):
    script = write_script("""
        for step in range(1, 9):
            train(model(torch.randn(4, 3)).pow(2).mean())
            if step == 5:
                optimizer.state.clear()
        """)
    captured = capture(script)
    assert "step 6 finds the optimizer's state changed" in captured.stderr
    assert_same_run(tapdbg, captured, slice(5))


def test_a_step_has_the_critics_rounds_after_the_generators_too(tapdbg, capture):
    script = write_script("""
        generator = nn.Linear(2, 3)
        generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
        for turn in range(9):
            optimizer.zero_grad()
            model(generator(torch.randn(4, 2)).detach()).mean().backward()
            optimizer.step()
            if turn % 3 == 0:
                generator_optimizer.zero_grad()
                fooling = -model(generator(torch.randn(4, 2))).mean()
                fooling.backward()
                generator_optimizer.step()
                print("fooling =", fooling.item())
        """)
    assert len(assert_same_run(tapdbg, capture(script)).values("fooling")) == 3


def test_what_has_no_translation_is_refused_with_every_line(capture):
    script = write_script("""
        for _ in range(9):
            unused = torch.linalg.matrix_exp(model(torch.randn(1, 3)))
            guess = model(torch.linalg.matrix_exp(torch.randn(3, 3)))
            spread = torch.special.zeta(3, guess.exp()).sum()
            train(spread + torch.linalg.matrix_exp(guess.T @ guess).sum())
        """)
    lines = re.findall(r"^  train.py:(\d+): (\w+)", capture(script, status=2).stderr, re.M)
    assert lines == [(str(FIRST_LINE + 3), "special_zeta"), (str(FIRST_LINE + 4), "linalg_matrix_exp")]
    assert os.listdir() == ["train.py"]


def test_the_self_check_refuses_another_model(capture):
    script = write_script("""
        model[0].weight.register_hook(lambda gradient: 2 * gradient)
        for _ in range(3):
            train(model(torch.randn(4, 3)).pow(2).mean())
        """)
    assert "model.0.weight.grad (train.py:9) at step 1 differs" in capture(script, status=2).stderr
    assert os.listdir() == ["train.py"]


def test_a_later_change_that_is_not_seen_gets_a_warning(capture):
    script = write_script("""
        for step in range(1, 12):
            train(model(torch.randn(4, 3)).pow(2).mean())
            if step == 7:
                model[2].bias.detach().numpy()[:] = 3
        """)
    assert re.search(r"warning: at step 8, loss is .* --steps 8:", capture(script).stderr)


def test_an_evaluation_in_training_mode_is_left_out_with_a_warning(tapdbg, capture):
    script = write_script("""
        normalize = nn.BatchNorm1d(3, affine=False)
        for epoch in range(2):
            for _ in range(2):
                train(model(normalize(torch.randn(4, 3))).pow(2).mean())
            score = model(normalize(torch.randn(9, 3))).mean()
        """)
    captured = capture(script)
    assert f"train.py:{FIRST_LINE + 4} runs in training mode between steps" in captured.stderr
    assert_same_run(tapdbg, captured)


def test_half_precision_becomes_float32_with_a_warning(tapdbg, capture):
    script = write_script("""
        for _ in range(3):
            with torch.autocast("cpu", torch.bfloat16):
                loss = (model(torch.randn(4, 3)) - 1).float().pow(2).mean()
            train(loss)
        """)
    captured = capture(script)
    assert "bfloat16, which is captured as float32" in captured.stderr
    losses = tapdbg("train", "captured/tapdbg.json", "--watch", "loss").values("loss")
    assert losses == pytest.approx(printed_by(captured)["loss"], rel=0.03)


def test_an_endless_script_is_stopped_and_saves_nothing(capture):
    script = write_script("""
        try:
            while True:
                train(model(torch.randn(int(sys.argv[1]), 3)).mean())
        finally:
            open("checkpoint", "w").close()
        """)
    assert "stopped after 1,000 steps" in capture(script, "--", "2").stderr
    assert json.loads(Path("captured/tapdbg.json").read_text())["data"]["batches"]["sizes"] == [[2] * 1000]
    assert not Path("checkpoint").exists()


def test_only_the_rank_whose_batch_failed_writes(tapdbg, torch_python):
    script = write_script("""
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        parallel = nn.parallel.DistributedDataParallel(model)
        torch.manual_seed(rank)
        for step in range(1, 30):
            rows = torch.rand(4, 3) + 1 - 5 * (step == 13 and rank == 1)
            train((parallel(rows) - rows[:, :1].sqrt()).pow(2).mean())
        """)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    local = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [tapdbg.binary, "capture", script, "-o", "dump", "--until", "nonfinite"]
    environment = os.environ | {"TAPDBG_PYTHON": str(torch_python), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*torchrun, *local, *command], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "another rank's batch" in done.stderr, done.stderr
    assert os.listdir("dump") == ["rank1"]
    last = tapdbg("train", "dump/rank1/tapdbg.json", status=1).records[-1]
    assert (last["step"], last["op"], last["code"]["line"]) == (13, "sqrt", FIRST_LINE + 6)
