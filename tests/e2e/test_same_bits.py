"""Looking changes nothing, and neither do threads, eager mode or the instruction set."""

from pathlib import Path

import numpy as np
import pytest
from conftest import dense

# No size is a multiple of a vector or a tile, and some are large enough to be split among threads.
CONFIGS = {
    "classifier": {
        "model": [
            dense(271, "gelu", kernel_regularizer={"l2": 0.01}),
            {"type": "dropout", "rate": 0.3},
            {"type": "batch_normalization"},
            dense(35, "selu", kernel_initializer="orthogonal"),
            {"type": "layer_normalization"},
            dense(5, "softmax", kernel_initializer="he_normal"),
        ],
        "loss": "sparse_categorical_crossentropy",
        "optimizer": {"type": "adamw", "global_clipnorm": 0.5},
        "metrics": ["accuracy"],
    },
    "relu and adam": {
        "model": [dense(271, "relu"), dense(35, "relu"), dense(5, "softmax")],
        "loss": "sparse_categorical_crossentropy",
        "optimizer": "adam",
    },
    "penalized critic": {
        "models": {"maker": [dense(19, "silu"), dense(259)], "critic": [dense(151, "softplus"), dense(1)]},
        "step": [
            "fake = maker(normal([batch_size, 7]))",
            "real_score = critic(x)",
            "slope = norm(grad(real_score, x), axis=1)",
            "loss = mean(critic(fake)) - mean(real_score) + mean(square(slope - 1))",
            {"minimize": "loss", "model": "critic", "optimizer": "nadam"},
            "maker_loss = -mean(critic(fake))",
            {"minimize": "maker_loss", "model": "maker", "optimizer": "rmsprop", "every": 2},
        ],
    },
}


@pytest.fixture(params=CONFIGS)
def run(tapdbg, request):
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((97, 259)))
    np.save("y.npy", random.integers(0, 5, 97))
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "validation": 0.15, "normalize": "standard"}
    tapdbg.config(data=data, epochs=2, batch_size=37, **CONFIGS[request.param])

    def run(*flags, isa=""):
        lines = tapdbg("train", "--save-weights", "weights", *flags, env={"TAPDBG_ISA": isa}).stdout.splitlines()
        return Path("weights").read_bytes(), lines

    return run


def test_watching_changes_nothing(run):
    weights, means = run()
    all_weights, everything = run(
        "--watch", "**", "--watch", "uniform([3])", "--phase", "train", "--phase", "validation"
    )
    assert all_weights == weights
    assert set(means) < set(everything)
    for few in (
        ["--watch", "loss"],
        ["--watch", "uniform([3])", "--every", "2"],
        ["--watch", "**.bias.*", "--steps", "3:"],
    ):
        few_weights, lines = run(*few)
        assert few_weights == weights
        assert lines and set(lines) < set(everything)
    assert run("--watch", "**", "--probe", "train", "--show", "stats")[0] == weights


def test_the_machine_changes_nothing(tapdbg, run):
    assert any(kernel["shared"] for kernel in tapdbg("list", "--graph").records)
    watch = ("--watch", "**", "--every", "3")
    expected = run(*watch, "--threads", "1")
    assert run(*watch, "--threads", "2") == expected
    assert run(*watch, "--threads", "5") == expected
    assert run(*watch, "--eager") == expected
    assert run(*watch, isa="portable") == expected
    assert run("--threads", "5")[0] == expected[0]
    assert run(*watch, "--seed", "1")[0] != expected[0]
