"""Steps that are too large to keep whole, or too deep for the caches."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import dense


def write_run(tapdbg, x, model, **keys):
    np.save("x.npy", x)
    np.save("y.npy", np.arange(len(x)) % 3)
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "shuffle": False, "missing": "keep"}
    model = [*model, dense(3, "softmax")]
    tapdbg.config(data=data, model=model, loss="sparse_categorical_crossentropy", optimizer="adam", epochs=1, **keys)


@pytest.fixture
def images(tapdbg):
    """Two batches of different sizes, whose layers and gradients have over three million elements."""
    x = np.random.default_rng(0).standard_normal((14, 48, 48, 2), np.float32)
    block = [
        {"type": "conv2d", "filters": 16, "kernel_size": 3, "padding": "same"},
        {"type": "batch_normalization"},
        {"type": "activation", "activation": "relu"},
    ]
    model = [*block, *block, {"type": "max_pooling2d"}, {"type": "global_average_pooling2d"}]
    write_run(tapdbg, x, model, batch_size=8)
    return x


def test_statistics_are_the_same_whether_or_not_the_values_are_kept(tapdbg, images):
    measured, kept = (tapdbg("train", "--watch=**", f"--show={show}").records for show in ("stats", "stats,hist"))
    assert len(measured) > 150
    assert measured == [{key: value for key, value in record.items() if key != "hist"} for record in kept]


@pytest.mark.parametrize("columns", ["60", "160"])
def test_so_is_their_text(tapdbg, images, columns):
    def lines(show):
        words = ["train", "--watch=layer?", "--watch=layer?.grad", f"--show={show}", "--format=text"]
        return tapdbg(*words, env={"COLUMNS": columns}).stdout.decode().splitlines()

    measured = lines("stats")
    assert len(measured) > 30
    assert measured == [line for line in lines("stats,hist") if " to " not in line]


def test_an_output_that_needs_the_values_gets_them_whatever_is_shown(tapdbg, images):
    tapdbg("train", "--watch=layer?", "--watch=layer?.grad", "--show=stats", "--npy=arrays", "--out=out.jsonl")
    largest = {json.loads(line)["stats"]["max"] for line in Path("out.jsonl").read_text().splitlines()}
    saved = {np.load(path).max() for path in Path("arrays").rglob("*.npy")}
    assert saved == set(map(np.float32, largest))


def test_blame_finds_a_pixel_through_values_that_are_not_kept(tapdbg, images):
    images[11, 30, 20, 1] = np.inf
    np.save("x.npy", images)
    stop = tapdbg("train", status=1).records[-1]
    assert (stop["step"], stop["name"], stop["index"], stop["row"]) == (2, "x", [3, 30, 20, 1], 11)


def test_a_deep_narrow_network_has_the_bits_of_one_operation_at_a_time(tapdbg):
    x = np.random.default_rng(0).standard_normal((192, 32), np.float32)
    write_run(tapdbg, x, [dense(32, "tanh", kernel_initializer="orthogonal")] * 250, batch_size=64)
    watches = [f"--watch={name}" for name in ("loss", "layer1.kernel", "layer120.bias.update", "layer250.kernel.grad")]
    assert tapdbg("train", *watches).stdout == tapdbg("train", *watches, "--eager").stdout
