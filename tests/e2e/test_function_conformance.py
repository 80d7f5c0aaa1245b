"""Compares the functions with a prefix with what Keras and TensorFlow computed, and checks how they refuse."""

import json
import sys

import numpy as np
import pytest
from conftest import ROOT, dense

CONFORMANCE = ROOT / "tests/conformance"
sys.path.insert(0, str(CONFORMANCE))
import function_cases  # noqa: E402

RESULTS = dict(map(json.loads, (CONFORMANCE / "functions.jsonl").read_text().splitlines()))


def test_the_frameworks_have_run_every_call():
    assert list(RESULTS) == function_cases.SMOOTH + function_cases.ROUGH


@pytest.mark.parametrize("prefix", ["ops.", "tf.", "K."])
def test_values_and_gradients(tapdbg, prefix):
    expected = {}
    for call, result in RESULTS.items():
        if call.startswith(prefix):
            expected[call] = result["value"]
            shape = list(np.shape(result["value"]))
            upstream = f"reshape(arange(size({call})) % 5 * 0.5 - 0.75, {shape})"
            expected |= {f"grad(({call}) * {upstream}, {name})": g for name, g in result.get("first", {}).items()}
    lets = [f"--let={name}={value.tolist()}" for name, value in function_cases.VARIABLES.items()]
    records = tapdbg("eval", "--show", "values", *lets, "--", *expected).records
    wrong = []
    for record, (text, value) in zip(records, expected.items(), strict=True):
        ours, theirs = np.array(record["value"], float), np.array(value, float)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-4, 1e-4 * np.abs(theirs).max() + 2e-6):
            wrong.append(f"{text}:\n{ours.ravel()}\nexpected\n{theirs.ravel()}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("median([1], axis=3)", "no axis 3 in the shape [1]\n  median([1], axis=3)\n  ^^^^^^"),
        ("quantile([1], 50)", "from 0 to 1"),
        ("quantile([1], 1, method='cubic')", "found 'cubic', expected one of linear, midpoint"),
        ("tf.reduce_men([1])", "did you mean 'tf.reduce_mean'"),
        ("tf.median([1])", "ops.median exists"),
        ("np.fft.rfft([1])", "unknown function"),
        ("cast(1, 'float16')", "expected float32, bool"),
        ("svd(ones([2, 3]))", "has 3 results"),
        ("einsum('ab,bc', ones([2, 3]), ones([2, 3]))", "has the size 3 elsewhere"),
        ("bincount(floor(uniform([3])))", "give minlength"),
        ("1 if [1, 0] else 2", "use where"),
        ("split(ones(100000), 100000)[0]", "the limit is 10000"),
        ("scatter([[5]], [1], [3])", "out of range"),
        ("arange(1e9)", "too large"),
        ("rfft(ones(5000))[0]", "1 to 4096"),
        ("inv(ones([3000, 3000]))", "the limit is 2048"),
        ("grad(" * 12 + "tanh(z * sin(z))" + ", z)" * 12, "above order 3 the limit is 20000"),
    ],
    ids=range(17),
)
def test_mistakes(tapdbg, expression, message):
    assert message in tapdbg("eval", "--let", "z=0.5", expression, status=2).stderr


def test_a_write_that_turns_out_to_be_out_of_range_gives_nan(tapdbg):
    result = tapdbg("eval", "s=segment_sum([1], floor(uniform([1], 2, 3)), 2)")
    assert result.values("s") == [["NaN", "NaN"]]


def test_a_small_derivative_may_have_any_order(tapdbg):
    assert tapdbg("eval", "--let", "z=0", "d=" + "grad(" * 5 + "sin(z)" + ", z)" * 5).values("d") == [1]


def test_the_users_names_win_over_functions_and_constants(tapdbg):
    lets = ["--let=shape=2", "--let=pi=3", "--let=float=5", "--let=K=7", "--let=np=11"]
    assert tapdbg("eval", *lets, "r=shape * pi * float * K.sum(K) * np").values("r") == [2310]


def test_a_host_function_hides_only_the_plain_name(tapdbg):
    with open("mine.py", "w") as file:
        file.write("def sort(x):\n    return -x\n")
    expression = "r=[sort(a), ops.sort(a), median(a) + 0 * a]"
    result = tapdbg("eval", "--function", "sort=mine.py:sort", "--let", "a=[3, 1, 2]", expression)
    assert result.values("r") == [[[-3, -1, -2], [1, 2, 3], [2, 2, 2]]]


@pytest.mark.parametrize("model", ["normalize", "ema"])
def test_models_and_layers_may_have_the_names_of_functions(tapdbg, model):
    np.save("x.npy", np.ones((2, 3), "float32"))
    layer = dense(1, name="size", kernel_initializer="ones")
    step = [
        f"mean = {model}(x)",
        "cost = ops.mean(mean)",
        {"minimize": "cost", "model": model, "optimizer": {"type": "sgd", "learning_rate": 0}},
    ]
    tapdbg.config(data={"train": {"x": "x.npy"}}, models={model: [layer]}, step=step, epochs=1)
    assert tapdbg("train", "--watch", f"both=cost + sum({model}(x))").values("both") == [9]
