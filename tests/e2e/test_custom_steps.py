"""Custom losses, and steps with several models."""

from pathlib import Path

import numpy as np
import pytest

NET = [{"type": "dense", "units": 3, "activation": "tanh", "kernel_regularizer": "l2"}, {"type": "dense", "units": 1}]
DATA = {"train": {"x": "x.npy", "y": "y.npy"}}


@pytest.fixture(autouse=True)
def data(tapdbg):
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((12, 2)))
    np.save("y.npy", random.standard_normal(12))


def two_players(tapdbg, **critic_options):
    step = [
        "fake = maker(uniform([batch_size, 2]))",
        "score = critic(fake)",
        "critic_loss = mean(square(score - 1))",
        {"minimize": "critic_loss", "model": "critic", "optimizer": "adam", **critic_options},
        "again = critic(fake)",
        "maker_loss = mean(square(again))",
        {"minimize": "maker_loss", "model": "maker", "optimizer": "sgd"},
    ]
    tapdbg.config(
        data=DATA | {"validation": 0.25}, models={"maker": NET, "critic": NET}, step=step, batch_size=3, epochs=2
    )


def test_model_loss_and_optimizer_are_shorthand(tapdbg):
    zero = [layer | {"kernel_initializer": {"type": "random_normal", "seed": 1}} for layer in NET]
    tapdbg.config("short.json", data=DATA, model=zero, loss="mse", optimizer="adam", epochs=5)
    step = ["y_pred = net(x)", "loss = mse(y_true, y_pred)", {"minimize": "loss", "model": "net", "optimizer": "adam"}]
    tapdbg.config("long.json", data=DATA, models={"net": zero}, step=step, epochs=5)
    short = tapdbg("train", "short.json", "--watch", "k=layer1.kernel").stdout
    assert short == tapdbg("train", "long.json", "--watch", "k=net.layer1.kernel").stdout != b""


def test_a_call_after_a_minimize_sees_the_new_weights(tapdbg):
    two_players(tapdbg)
    now = "tanh(fake @ critic.layer1.kernel + critic.layer1.bias)"
    kernel, bias = (f"(critic.layer1.{name} + critic.layer1.{name}.update)" for name in ("kernel", "bias"))
    later = f"tanh(fake @ {kernel} + {bias})"
    tapdbg(
        "train",
        "--break",
        f"score.layer1 != {now}",
        "--break",
        f"again.layer1 != {later}",
        "--break",
        "all(again == score)",
    )
    assert tapdbg("train", "--watch", "same=all(again == score)", "--phase", "validation").values("same") == [True] * 2


def test_each_loss_has_its_means_and_its_own_gradients(tapdbg):
    two_players(tapdbg)
    assert [r["name"] for r in tapdbg("train", "--epochs", "1").records] == [
        "epoch_critic_loss",
        "epoch_maker_loss",
        "val_critic_loss",
        "val_maker_loss",
    ]
    tapdbg("train", "--break", "maker.layer2.bias.grad != grad(maker_loss, maker.layer2.bias)")
    assert "grad(critic_loss, fake)" in tapdbg("train", "--watch", "fake.grad", status=2).stderr


def test_every_and_set_reach_a_minimize(tapdbg):
    two_players(tapdbg, every=3)
    flags = ("--watch", "u=norm(critic.layer2.bias.update)", "--set", "step.critic_loss.optimizer.learning_rate=0.25")
    updates = tapdbg("train", *flags).values("u")
    assert [update > 0 for update in updates] == [False, False, True] * 2
    assert updates[2] == pytest.approx(0.25, 1e-4)  # Adam's first step, so the skipped ones did not count.


def test_prints_come_first_whether_or_not_they_are_used(tapdbg):
    model = [*NET, {"type": "lambda", "expr": "print(input, 'in the layer') * 2"}]
    loss = ["unused = print(y_true, 'labels')", "error = y_pred[:, 0] - y_true", "square(error)"]
    tapdbg.config(data=DATA, model=model, loss=loss)
    assert [r["name"] for r in tapdbg("train", "--watch", "error").records] == ["in the layer", "labels", "error"]


def test_a_print_may_stand_alone_among_assignments(tapdbg):
    data = DATA | {"preprocess": ["print(batch_size, 'size')"]}
    tapdbg.config(data=data, model=NET, loss=["print(step + 1, 'next')", "mse(y_true, y_pred)"])
    result = tapdbg("train")
    assert (result.values("size"), result.values("next")) == ([12], [2])
    step = ["out = net(x)", "print(step * 3, 'thrice')", "cost = mean(out)", {"minimize": "cost", "model": "net"}]
    tapdbg.config(data=DATA, models={"net": NET}, step=step)
    assert tapdbg("train").values("thrice") == [3]


def test_accidental_broadcasting_gets_a_warning(tapdbg):
    tapdbg.config(data=DATA, model=NET, loss="square(y_true - y_pred)")
    assert "[12] against [12, 1]" in tapdbg("train").stderr
    assert tapdbg("train", "--set", "loss=mse").stderr == ""


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (["a = net(x)", "a = 1"], "assigned once"),
        (["a = net(x)"], "trains nothing"),
        (["net(x)"], "an assignment"),
        ([{"minimize": "a", "model": "net"}], "no earlier statement assigns 'a'"),
        (["a = net(x)", {"minimize": "a", "model": "nett"}], "did you mean 'net'?"),
        (["a = net(x)", "b = net(a)"], "this input needs [1, 3]"),
        (["a = grad(net(x[:, :1]), x[:, :1])"], "does not depend"),
    ],
)
def test_mistakes(tapdbg, step, message):
    tapdbg.config(data=DATA, models={"net": NET}, step=step)
    assert message in tapdbg("train", "--out", "out", status=2).stderr
    assert not Path("out").exists()
