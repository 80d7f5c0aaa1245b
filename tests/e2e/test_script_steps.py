"""Steps with their own parameters, `backward` and `optimize`, Python lines and listed batches, against NumPy."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

RNG = np.random.default_rng(3)
X, Y, START = (RNG.normal(size=shape).astype("f") for shape in [(9, 2), (9, 1), (2, 1)])
SIZES, RATES = [[2, 3], [1, 2, 1]], np.array([0.1, 0.2, 0.05, 0.1, 0.3], "f")
FORWARD = ["tower.0 = x.rows @ tower.0.weight  # train.py:7", "loss = mean(square(tower.0 - x.wanted))  # train.py:8"]


def script(tapdbg, *statements, forward=FORWARD, x=X, first_step=1, **keys):
    np.savez("steps.npz", rows=x, wanted=Y, lr=RATES)
    header = json.dumps({"tower.0.weight": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}}).encode()
    Path("w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + START.tobytes())
    data = {"train": {"x": {"rows": "steps.npz", "wanted": "steps.npz"}}, "per_step": {"lr": "steps.npz:lr"}}
    data |= {"batches": {"sizes": SIZES, "first_step": first_step, "first_epoch": 1 + first_step // 10}}
    usual = {
        "data": data | {"missing": "keep"},
        "parameters": {"tower.0.weight": [2, 1]},
        "step": forward + list(statements or [{"backward": "loss"}, {"optimize": "**"}]),
        "optimizer": {"type": "torch_sgd", "learning_rate": "per_step.lr"},
        "weights": "w.safetensors",
        "code": {"train.py": {"8": "loss = ((guess - wanted) ** 2).mean()"}},
    }
    tapdbg.config(**(usual | keys))


def course(update, steps=5):
    """The weight at the start of each step, and the step's loss."""
    weight, ends = START.astype(float), np.cumsum([0, *sum(SIZES, [])])
    weights, losses = [], []
    for step in range(steps):
        rows = slice(*ends[step % 5 :][:2])
        gap = X[rows] @ weight - Y[rows]
        weights.append(weight)
        losses.append((gap**2).mean())
        weight = update(weight, 2 * X[rows].T @ gap / len(gap), RATES[step % 5])
    return np.array(weights), np.array(losses)


def descend(weight, gradient, rate):
    return weight - rate * gradient


def weights_of(tapdbg, *words):
    return np.array(tapdbg(*(words or ["train"]), "--watch", "tower.0.weight").values("tower.0.weight"))


def test_listed_batches_keep_their_numbers_sizes_and_values(tapdbg):
    script(tapdbg, first_step=41)
    records = tapdbg("train", "--watch", "loss", "--watch", "epoch_loss", "--epochs", "7").records
    weights, losses = course(descend, 7)
    steps = [(r["step"], r["epoch"]) for r in records if r.get("name") == "loss"]
    assert steps == [(41, 5), (42, 5), (43, 6), (44, 6), (45, 6), (46, 7), (47, 7)]
    means = [np.average(losses[a:b], weights=SIZES[i % 2]) for i, (a, b) in enumerate([(0, 2), (2, 5), (5, 7)])]
    assert [r["value"] for r in records if r.get("name") == "epoch_loss"] == pytest.approx(means, rel=1e-4)
    assert weights_of(tapdbg) == pytest.approx(weights[:5], rel=1e-4)


def test_every_command_works_on_steps_that_start_late(tapdbg):
    script(tapdbg, first_step=41)
    weights = weights_of(tapdbg, "train", "--record", "run", "--max-steps", "43")
    assert (weights_of(tapdbg, "replay", "run") == weights).all()
    weights = np.concatenate([weights, weights_of(tapdbg, "train", "--resume", "run")])
    assert (weights == weights_of(tapdbg)).all()
    assert (weights_of(tapdbg, "train", "--steps", "44:45") == weights[3:]).all()
    assert tapdbg("eval", "tower.0.weight", "--at", "44").values("tower.0.weight") == [weights[3].tolist()]
    assert "41 to 45" in tapdbg("eval", "loss", "--at", "40", status=2).stderr
    prompt = tapdbg("debug", "--ex", "goto 45", "--ex", "back 3", "--ex", "print tower.0.weight")
    assert prompt.values("tower.0.weight") == [weights[1].tolist()]
    assert len(tapdbg("train", "--watch", "ema(loss, 0.5)", "--steps", "44:45").values("ema(loss, 0.5)")) == 2
    tapdbg("diff", "run", "tapdbg.json")
    Path("other.json").write_text(Path("tapdbg.json").read_text().replace('"per_step.lr"', "0.1"))
    assert tapdbg("diff", "run", "other.json", status=1).records[0]["step"] == 42
    tapdbg("report", "run", "-o", "report.html")
    assert "tower.0.weight" in Path("report.html").read_text()


def test_gradients_that_nobody_clears_pile_up_as_they_were_clipped(tapdbg):
    script(tapdbg, {"backward": "loss", "accumulate": True}, {"optimize": "tower.**", "scale": 0.5})
    kept = [0]

    def pile_up(weight, gradient, rate):
        kept[0] = (kept[0] + gradient) / 2
        return weight - rate * kept[0]

    assert weights_of(tapdbg) == pytest.approx(course(pile_up)[0], rel=1e-4)


def test_batches_accumulate_within_a_step(tapdbg):
    size = "size = sum(square(tower.0.weight))"
    script(tapdbg, {"backward": "loss"}, size, {"backward": "size", "accumulate": True}, {"optimize": "**"})
    assert weights_of(tapdbg) == pytest.approx(course(lambda w, g, rate: w - rate * (g + 2 * w))[0], rel=1e-4)


def test_an_expression_can_stand_in_for_a_gradient(tapdbg):
    script(
        tapdbg, {"backward": "loss"}, {"optimize": "**", "gradients": {"tower.0.weight": "sign(tower.0.weight.grad)"}}
    )
    assert weights_of(tapdbg) == pytest.approx(course(lambda w, g, rate: w - rate * np.sign(g))[0], rel=1e-4)


def test_statements_see_the_latest_value_of_a_variable(tapdbg):
    by_hand = {"assign": "tower.0.weight", "value": "tower.0.weight - per_step.lr * tower.0.weight.grad"}
    clamp = {"assign": "tower.0.weight", "value": "clip(tower.0.weight, -0.3, 0.3)"}
    count = {"assign": "seen", "value": "seen + batch_size"}
    script(tapdbg, {"backward": "loss"}, by_hand, clamp, count, buffers={"seen": []}, optimizer=None)
    assert weights_of(tapdbg) == pytest.approx(course(lambda *a: descend(*a).clip(-0.3, 0.3))[0], rel=1e-4)
    assert tapdbg("train", "--watch", "seen").values("seen") == [0, 2, 5, 6, 8]


def test_an_optimizer_that_runs_twice_in_a_step_keeps_one_state(tapdbg):
    again = ["second = sum(square(tower.0.weight))", {"backward": "second"}, {"optimize": "**"}]
    momentum = {"type": "torch_sgd", "learning_rate": "per_step.lr", "momentum": 0.5}
    script(tapdbg, {"backward": "loss"}, {"optimize": "**"}, *again, optimizer=momentum)
    buffer = [0]

    def twice(weight, gradient, rate):
        buffer[0] = buffer[0] / 2 + gradient
        weight = weight - rate * buffer[0]
        buffer[0] = buffer[0] / 2 + 2 * weight
        return weight - rate * buffer[0]

    assert weights_of(tapdbg) == pytest.approx(course(twice)[0], rel=1e-4)


def test_layers_in_a_step_train_as_a_model_does(tapdbg):
    np.savez("d.npz", x=X, y=Y)
    keys = {"data": {"train": "d.npz", "validation": "d.npz"}, "optimizer": "adam", "batch_size": 4, "epochs": 2}
    layers = [dense(2, "tanh", name="a", input="x"), {"type": "shared", "layer": "a", "name": "b", "input": "a"}]
    loss = "mean(square(b - y_true))"
    tapdbg.config("model.json", model=layers, loss=loss, **keys)
    tapdbg("train", "model.json", "--save-weights", "w.safetensors")
    step = [*layers, f"loss = {loss}", {"backward": "loss"}, {"optimize": "**"}]
    tapdbg.config(step=step, test_step=[*layers, f"loss = 2 * {loss}"], **keys)
    flags = ["--set", "weights=w.safetensors", "--watch", "a.kernel.update", "--watch", "val_loss"]
    ours, theirs = tapdbg("train", *flags), tapdbg("train", "model.json", *flags)
    assert ours.values("a.kernel.update") == theirs.values("a.kernel.update")
    assert ours.values("val_loss") == pytest.approx([2 * value for value in theirs.values("val_loss")], rel=1e-6)


def test_lines_are_named_wherever_a_value_is(tapdbg):
    forward = [FORWARD[0], "_gap = tower.0 - x.wanted  # train.py:7", "loss = mean(sqrt(abs(_gap * 0)))  # train.py:8"]
    script(tapdbg, forward=forward, aliases={"guess": "tower.0"})
    line = {"file": "train.py", "line": 8}
    stop = tapdbg("train", status=1).records[-1]
    assert (stop["pass"], stop["op"], stop["code"]) == ("backward", "sqrt", line)
    assert "train.py:8: loss = ((guess - wanted) ** 2).mean()" in tapdbg("train", "--format", "text", status=1).stderr
    assert tapdbg("debug", "--ex", "why loss").records[-1]["code"] == line
    listed = {record["name"]: record.get("code") for record in tapdbg("list").records}
    assert (listed["loss"], listed["guess"]["line"], listed["step"], "_gap" in listed) == (line, 7, None, False)
    assert len(tapdbg("eval", "guess.grad", "_gap", "--at", "1", status=None).values("_gap")) == 1
    assert "train.py:8" in tapdbg("train", "--set", "step.2=loss = _gap @ _gap  # train.py:8", status=2).stderr


def test_a_nan_in_a_batch_is_traced_to_its_row(tapdbg):
    script(tapdbg, x=np.where(np.arange(9)[:, None] == 7, np.nan, X), first_step=41)
    stop = tapdbg("train", status=1).records[-1]
    assert (stop["step"], stop["name"], stop["row"]) == (44, "x.rows", 7)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("weights=null", ["parameters.tower.0.weight", "`weights`"]),
        ("step.2.backward=los", ["step.2", "did you mean 'loss'"]),
        ("step.3.optimize=tower.1.weight", ["step.3", "tower.0.weight"]),
        ("step.3.optimizer=critic", ["step.3", "critic"]),
        ("step.3.scale=x.rows", ["step.3.scale", "one number"]),
        ('step.3.gradients={"tower.0.weight": "loss"}', ["[]", "[2, 1]"]),
        ('step.3={"assign": "loss", "value": 1}', ["optimizer"]),
        ('aliases={"cost": "los"}', ["aliases.cost", "did you mean 'loss'"]),
        ("data.batches.sizes=[[2, 3]]", ["data.batches", "5 rows", "9"]),
        ("data.batches.sizes=[[9]]", ["data.per_step", "5 steps"]),
        ("data.shuffle=true", ["data.batches", "shuffle"]),
        ("batch_size=4", ["batch_size", "data.batches"]),
    ],
)
def test_what_does_not_fit_is_refused(tapdbg, setting, words):
    script(tapdbg)
    message = tapdbg("train", "--set", setting, status=2).stderr
    assert all(word in message for word in words), message
