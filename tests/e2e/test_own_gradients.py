"""Two names for one value each have their own gradient, and the second changes no bit of the first's."""

from pathlib import Path

import pytest
from conftest import dense

IDLE_LAYERS = [
    "flatten",
    {"type": "dropout", "rate": 0},
    {"type": "activation", "activation": "linear"},
    {"type": "reshape", "target_shape": [1]},
    {"type": "lambda", "expr": "input"},
]
ONE_ROW = {"train": "d.csv", "validation": "d.csv", "target": "y"}


@pytest.fixture(autouse=True)
def one_row(tapdbg):
    Path("d.csv").write_text("a,y\n1,2\n")


def watched(tapdbg, *names, flags=()):
    result = tapdbg("train", "--max-steps", 1, *flags, *(f"--watch={name}" for name in names))
    return [result.values(name)[0][0][0] for name in names]


@pytest.mark.parametrize("idle", IDLE_LAYERS, ids=str)
def test_a_layer_that_changes_nothing(tapdbg, idle):
    model = [dense(1), idle, {"type": "lambda", "expr": "input + 10 * layer1 + 100 * layer1.pre"}]
    tapdbg.config(data=ONE_ROW, model=model, loss="y_pred")
    assert watched(tapdbg, "layer2.grad", "layer1.grad", "layer1.pre.grad") == [1, 11, 111]


def test_an_assignment_of_a_name(tapdbg):
    step = ["a = net(x)", "b = a", "c = b", "loss = 100 * a + 10 * b + c", {"minimize": "loss", "model": "net"}]
    tapdbg.config(data=ONE_ROW, models={"net": [dense(1)]}, step=step)
    assert watched(tapdbg, "c.grad", "b.grad", "a.grad", "grad(loss, b)") == [1, 11, 111, 11]


def test_dropout_outside_training(tapdbg):
    model = [dense(1), {"type": "dropout", "rate": 0.5}, {"type": "lambda", "expr": "input + 10 * layer1"}]
    tapdbg.config(data=ONE_ROW, model=model, loss="y_pred")
    assert watched(tapdbg, "layer2.grad", "layer1.grad", flags=["--phase", "validation"]) == [1, 11]


def test_probabilities_keep_their_gradient_behind_an_idle_layer(tapdbg):
    Path("d.csv").write_text("a,y\n1,1\n")
    model = [dense(1, "sigmoid", kernel_initializer="zeros"), {"type": "lambda", "expr": "input"}]
    tapdbg.config(data=ONE_ROW, model=model, loss="binary_crossentropy")
    assert watched(tapdbg, "layer1.grad", "layer2.grad", "layer1.pre.grad") == [-2, -2, -0.5]


def test_an_idle_layer_changes_no_bit_and_no_kernel(tapdbg):
    def run(middle, source):
        expr = f"sin(layer1) * 3 + exp({source}) / 7 + square(layer1) + tanh({source}) + cos(layer1)"
        model = [dense(16), *middle, {"type": "lambda", "expr": expr}]
        tapdbg.config(data=ONE_ROW, model=model, loss="mse", epochs=3)
        return tapdbg("train", "--watch", "layer1.kernel.grad").stdout, len(tapdbg("list", "--graph").records)

    assert run([{"type": "lambda", "expr": "input"}], "layer2") == run([], "layer1")


def test_every_name_of_a_gan_in_validation(tapdbg):
    critic = [{"type": "dropout", "rate": 0.5}, dense(2), {"type": "dropout", "rate": 0.5}, dense(1)]
    step = [
        "fake = maker(normal([batch_size, 1]))",
        "real_score = critic(x)",
        "fake_score = critic(fake)",
        "critic_loss = mean(softplus(-real_score) + softplus(fake_score))",
        {"minimize": "critic_loss", "model": "critic"},
        "again = critic(fake)",
        "maker_loss = mean(softplus(-again))",
        {"minimize": "maker_loss", "model": "maker", "every": 2},
    ]
    tapdbg.config(data=ONE_ROW, models={"maker": [dense(1)], "critic": critic}, step=step, epochs=4)
    result = tapdbg("train", "--watch", "**", "--phase", "validation", "--steps", "3:")
    assert len(result.values("again.layer1.grad")) == 2
