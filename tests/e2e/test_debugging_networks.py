"""Blame, `why`, `diff`, the report and the doctor on convolutions, recurrence, attention and several inputs."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

CONV = {"type": "conv2d", "filters": 3, "kernel_size": 3, "padding": "same", "name": "net"}
LSTM = {"type": "lstm", "units": 3, "name": "net"}
ATTENTION = {"type": "multi_head_attention", "num_heads": 2, "key_dim": 3, "name": "net"}
PADDED = {"type": "zero_padding2d", "padding": 2}
NETWORKS = {
    "convolution": ((6, 6, 2), [PADDED, CONV, "max_pooling2d", "batch_normalization"]),
    "lstm": ((5, 2), [LSTM]),
    "bidirectional": ((5, 2), ["masking", {"type": "bidirectional", "layer": {"type": "gru", "units": 2}}]),
    "attention": ((5, 2), [ATTENTION | {"use_causal_mask": True}, "layer_normalization"]),
    "time_distributed": ((5, 2), [{"type": "time_distributed", "layer": dense(3)}]),
}


def configure(tapdbg, shape, layers, change=None, **keys):
    random = np.random.default_rng(0)
    x = random.normal(size=(8, *shape)).astype(np.float32)
    if change:
        change(x)
    np.save("x.npy", x)
    np.save("y.npy", np.arange(1.0, 9.0)[:, None])
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "missing": "keep"}
    tapdbg.config(**({"data": data, "model": [*layers, "flatten", dense(1)], "loss": "mse", "batch_size": 8} | keys))


def blamed(tapdbg):
    return tapdbg("train", status=1).records[-1]


def why(tapdbg, element):
    [record] = tapdbg("debug", "--ex", f"why {element}").records
    return record


def named(record):
    return {(each["name"], *each["index"]) for each in record["inputs"]}


@pytest.mark.parametrize("network", NETWORKS)
def test_a_nan_in_the_data_is_traced_to_its_element(tapdbg, network):
    shape, layers = NETWORKS[network]
    cell = (2,) * (len(shape) - 1) + (1,)
    configure(tapdbg, shape, layers, lambda x: x.__setitem__((5, *cell), np.nan))
    record = blamed(tapdbg)
    assert (record["pass"], record["name"], record["row"], tuple(record["index"][1:])) == ("data", "x", 5, cell)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_nan_behind_the_layers_has_its_row(tapdbg, network):
    """Only the model's output can tell which sample it is."""
    configure(tapdbg, *NETWORKS[network], loss="log(abs(y_pred - stop_gradient(y_pred[3])))")
    record = blamed(tapdbg)
    rows = tapdbg("eval", "rows", "--at", 1).values("rows")[0]
    assert (record["op"], record["index"], record["row"]) == ("log", [3, 0], rows[3])
    assert why(tapdbg, "y_pred[6, 0]")["row"] == rows[6]


def test_an_overflow_in_a_loop_has_its_time_step(tapdbg):
    rnn = {"type": "simple_rnn", "units": 2, "activation": "exponential", "kernel_initializer": "ones"}
    quiet = {"recurrent_initializer": "zeros"}
    configure(tapdbg, (7, 2), [rnn | quiet], lambda x: x.__setitem__((5, 4), 100))
    result = tapdbg("train", status=1)
    record = result.records[-1]
    assert (record["name"], record["op"], record["row"], record["time"]) == ("layer1", "exponential", 5, 4)
    assert "time step 4" in result.stderr


def test_a_long_sequence_is_followed_to_its_start(tapdbg):
    configure(tapdbg, (600, 1), [LSTM], lambda x: x.__setitem__((2, 0), np.nan))
    assert blamed(tapdbg)["row"] == 2


def test_a_written_infinity_is_not_to_blame(tapdbg):
    def masked(expr, change=None):
        configure(tapdbg, (4,), [{"type": "lambda", "expr": expr}], change)

    masked("softmax(where(input < 50, input, -inf))", lambda x: x.__setitem__((6, 1), 100))
    tapdbg("train")
    masked("softmax(where(input < 50, input, -inf))", lambda x: x.__setitem__(6, 100))
    record = blamed(tapdbg)
    assert (record["op"], record["value"], record["row"]) == ("softmax", "NaN", 6)
    masked("softmax([-inf, 0, 0, 0] + sqrt(50 - input))", lambda x: x.__setitem__((3, 2), 100))
    record = blamed(tapdbg)
    assert (record["op"], record["row"]) == ("sqrt", 3)
    masked("where(input < 50, input, inf)", lambda x: x.__setitem__((4, 2), 100))
    record = blamed(tapdbg)
    assert (record["name"], record["value"], record["inputs"], record["row"]) == ("layer1", "Infinity", [], 4)


def test_why_splits_a_convolution_into_its_terms(tapdbg):
    configure(tapdbg, (6, 6, 2), [CONV])
    corner = why(tapdbg, "net.pre[1, 0, 0, 2]")
    pixels = {("x", 1, i, j, c) for i in (0, 1) for j in (0, 1) for c in (0, 1)}
    assert {each for each in named(corner) if each[0] == "x"} == pixels
    for record in (corner, why(tapdbg, "net.kernel.grad[0, 1, 1, 2]")):
        terms = [each["contribution"] for each in record["inputs"] if each["name"] == "x"]
        assert sum(terms) == pytest.approx(record["value"], abs=1e-4)


def test_why_goes_back_one_time_step(tapdbg):
    configure(tapdbg, (5, 2), [LSTM])
    cell = why(tapdbg, "net.c[1, 3, 2]")
    assert cell["index"] == [1, 3, 2]
    assert named(cell) == {("net.c", 1, 2, 2)} | {
        (f"net.{gate}", 1, 3, 2) for gate in ("input_gate", "forget_gate", "candidate")
    }
    for each in cell["inputs"]:
        element = f"{each['name']}{each['index']}"
        assert tapdbg("eval", element, "--at", 1).values(element) == [each["value"]]
    gate = named(why(tapdbg, "net.forget_gate[1, 3, 2]"))
    assert {each for each in gate if each[0] in ("x", "net.h")} == {("x", 1, 3, i) for i in range(2)} | {
        ("net.h", 1, 2, i) for i in range(3)
    }
    assert {each[2] for each in named(why(tapdbg, "net.c.grad[1, 2, 0]")) if len(each) == 4} <= {2, 3}


def test_why_follows_attention(tapdbg):
    configure(tapdbg, (5, 2), [ATTENTION])
    assert named(why(tapdbg, "net.scores[1, 0, 2, 3]")) == {("net.logits", 1, 0, 2, key) for key in range(5)}
    head = why(tapdbg, "net.heads[1, 2, 0, 1]")
    terms = [each["contribution"] for each in head["inputs"] if each["name"] == "net.scores"]
    assert len(terms) == 5 and sum(terms) == pytest.approx(head["value"], abs=1e-5)


@pytest.mark.parametrize("network", NETWORKS)
def test_diff_and_report_take_every_name(tapdbg, network):
    configure(tapdbg, *NETWORKS[network], epochs=2)
    tapdbg("train", "--record", "run")
    tapdbg("train", "--record", "faster", "--set", "optimizer.learning_rate=0.5")
    tapdbg("diff", "run", "tapdbg.json")
    assert b'"learning_rate"' in tapdbg("diff", "run", "faster", status=1).stdout.splitlines()[0]
    tapdbg("report", "run", "-o", "report.html")
    page = Path("report.html").read_text()
    names = [record["name"] for record in tapdbg("train", "--watch", "**.update", "--max-steps", 1).records]
    assert len(names) > 3
    for name in names:
        assert re.search(rf'"name":"{re.escape(name)}","phase":"train","role":"ratio"', page)


def two_by_two(tapdbg, kind=None, scale=1):
    """`kind` is the sign of one input, and `price` the sum of the other."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 128, 2))
    for name, values in {"a": a, "b": scale * b, "kind": (a[:, 0] > 0) * 1, "price": b.sum(1, keepdims=True)}.items():
        np.save(f"{name}.npy", values)
    tapdbg.config(
        data={"train": {"x": {"a": "a.npy", "b": "b.npy"}, "y": {"kind": "kind.npy", "price": "price.npy"}}},
        model=[
            {"type": "concatenate", "input": ["x.a", "x.b"]},
            dense(16, "tanh", name="both"),
            dense(1, name="price"),
            kind or dense(2, "softmax", name="kind", input="both"),
        ],
        outputs=["price", "kind"],
        loss={"kind": "sparse_categorical_crossentropy", "price": "mse"},
        optimizer={"type": "adam", "learning_rate": 0.02},
        epochs=15,
    )


def test_blame_names_the_input(tapdbg):
    two_by_two(tapdbg)
    b = np.load("b.npy")
    b[77, 1] = np.inf
    np.save("b.npy", b)
    record = blamed(tapdbg)
    assert (record["name"], record["row"], Path(record["source"]["file"]).name) == ("x.b", 77, "b.npy")


def test_eval_takes_a_value_for_each_input(tapdbg):
    two_by_two(tapdbg)
    lets = ("--let", "x.a=[[1, 2], [3, 4]]", "--let", "x.b=[[0, 0], [0, 1]]")
    assert np.shape(tapdbg("eval", "y_pred.kind", *lets).values("y_pred.kind")) == (1, 2, 2)


def test_the_doctor_looks_at_every_input_and_output(tapdbg):
    two_by_two(tapdbg)
    assert tapdbg("doctor").records == []
    two_by_two(tapdbg, kind=dense(1, "softmax", name="kind", input="both"))
    first = tapdbg("doctor", status=1).records[0]
    assert first["key"].startswith("model.layer4.") and first["tried"]["after"] > 0.9
    two_by_two(tapdbg, scale=1000)
    first = tapdbg("doctor", status=1).records[0]
    assert (first["rule"], first["where"], first["key"]) == ("unscaled-inputs", "x.b", "data.normalize.b")


@pytest.mark.parametrize(
    "layers, rule, key",
    [
        ([{"type": "conv1d", "filters": 4, "kernel_size": 2}, dense(1)], "shape-mismatch", "model"),
        ([LSTM | {"return_sequences": True}, dense(1)], "shape-mismatch", "model"),
        (
            [{"type": "conv1d", "filters": 1, "kernel_size": 1, "activation": "relu"}, "global_average_pooling1d"],
            "output-range",
            "model.layer1.activation",
        ),
        (
            [LSTM | {"kernel_initializer": {"type": "random_normal", "stddev": 300}}, dense(1)],
            "large-weights",
            "model.layer1.kernel_initializer",
        ),
    ],
)
def test_the_doctor_knows_other_layers(tapdbg, layers, rule, key):
    x = np.random.default_rng(0).normal(size=(64, 3, 2))
    np.save("x.npy", x)
    np.save("y.npy", x[:, :, 0].mean(1, keepdims=True))
    optimizer = {"type": "adam", "learning_rate": 0.05}
    tapdbg.config(
        data={"train": {"x": "x.npy", "y": "y.npy"}}, model=layers, loss="mse", optimizer=optimizer, epochs=25
    )
    first = tapdbg("doctor", status=1).records[0]
    assert first["rule"] == rule and first["key"].startswith(key) and first["tried"]["after"] > 0.8
