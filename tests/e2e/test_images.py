"""Convolution, pooling and resizing: agreement with Keras, second derivatives, the same bits, blame and bad input."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, dense
from test_conformance import assert_agrees, save_weights

CONFORMANCE = ROOT / "tests/conformance"
sys.path.insert(0, str(CONFORMANCE))
import image_cases  # noqa: E402
from cases import of, starting_weight  # noqa: E402

KERAS = dict(map(json.loads, (CONFORMANCE / "images.jsonl").read_text().splitlines()))


def tensor(record):
    return np.array(record["value"], float).reshape(record["shape"])


def assert_digest_agrees(record, expected, what):
    shape, numbers = image_cases.digest(tensor(record))
    assert shape == expected[0], what
    assert_agrees(numbers, expected[1], what)


@pytest.mark.parametrize("name", image_cases.LAYERS)
def test_a_layer_agrees_with_keras(tapdbg, name):
    case, expected = image_cases.LAYERS[name], KERAS[name]
    np.save("x.npy", case["x"])
    shapes = {key.removesuffix(".grad"): shape for key, (shape, _) in expected.items() if key.startswith("layer1.")}
    weights = {key: starting_weight(key, shape) for key, shape in shapes.items()}
    save_weights("weights", weights | {"layer2.alpha": np.full(expected["y_pred"][0][1:], 1, "float32")})
    model = [case["layer"], of("prelu")]  # With a slope of 1 it changes nothing, and gives the step a weight to train.
    loss = image_cases.LOSS.replace("y_pred", "layer1") + " + 0 * sum(layer2)"
    keys = {"data": {"train": {"x": "x.npy"}, "shuffle": False}, "weights": "weights", "optimizer": "sgd"}
    tapdbg.config(model=model, loss=loss, watch=list(expected), **keys)
    records = {record["name"]: record for record in tapdbg("train").records if record["type"] == "tensor"}
    for key, digest in expected.items():
        assert_digest_agrees(records[key], digest, key)


def evaluate(tapdbg, expressions, variables):
    for name, value in variables.items():
        np.save(f"{name}.npy", value)
    return tapdbg("eval", *(f"--let={name}=@{name}.npy" for name in variables), "--", *expressions).records


def slope(expression, name):
    return f"grad({image_cases.LOSS.replace('y_pred', expression)}, {name})"


def test_functions_agree_with_keras(tapdbg):
    wanted = [(text, key) for text in image_cases.EXPRESSIONS for key in KERAS[text]]
    texts = [text if key == "y_pred" else slope(text, key.removesuffix(".grad")) for text, key in wanted]
    for (text, key), record in zip(wanted, evaluate(tapdbg, texts, image_cases.VARIABLES), strict=True):
        assert_digest_agrees(record, KERAS[text][key], f"{key} of {text}")


@pytest.mark.parametrize("moved", image_cases.VARIABLES)
def test_first_and_second_derivatives_agree_with_finite_differences(tapdbg, moved):
    step = 2e-3
    way = np.cos(100 * image_cases.VARIABLES[moved])
    expressions = [text for text in image_cases.EXPRESSIONS if moved in image_cases.operands(text)]
    pairs = [(text, name) for text in expressions for name in image_cases.operands(text)]
    lower = [f"sin({text} + 1)" for text in expressions] + [slope(*pair) for pair in pairs]
    above, below = (
        evaluate(tapdbg, lower, image_cases.VARIABLES | {moved: image_cases.VARIABLES[moved] + sign * step * way})
        for sign in (1, -1)
    )
    higher = [f"sum({slope(text, moved)} * way)" for text in expressions]
    higher += [f"grad({slope(text, moved)} * way, {name})" for text, name in pairs]
    records = evaluate(tapdbg, higher, image_cases.VARIABLES | {"way": way})
    for text, record, a, b in zip(higher, records, above, below, strict=True):
        difference = (tensor(a) - tensor(b)) / (2 * step)
        expected = difference if record["shape"] else difference.sum()
        np.testing.assert_allclose(tensor(record), expected, atol=3e-3 * max(1, np.abs(expected).max()), err_msg=text)


def conv(filters, size=3, **options):
    return of("conv2d", filters=filters, kernel_size=size, **options)


def train_on(tapdbg, x, model, **keys):
    np.save("x.npy", x)
    np.save("y.npy", np.linspace(0, 1, len(x)))
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "missing": "keep"}
    tapdbg.config(data=data, model=model, **{"loss": "mse", "optimizer": "sgd", "batch_size": 7} | keys)


def images(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


HEAD = [of("global_average_pooling2d"), dense(1)]
EVERY_KIND = [
    of("zero_padding2d", padding=[[1, 0], [0, 2]]),
    conv(19, padding="same", activation="relu"),
    of("max_pooling2d", pool_size=3, strides=2, padding="same"),
    of("separable_conv2d", filters=34, kernel_size=3, padding="same", activation="tanh"),
    conv(18, strides=2, groups=2),
    of("conv2d_transpose", filters=5, kernel_size=3, strides=2),
    of("resizing", height=15, width=8),
    of("permute", dims=[2, 1, 3]),
    of("average_pooling2d", pool_size=2, padding="same"),
    of("up_sampling2d"),
    of("cropping2d", cropping=1),
    *HEAD,
]


def test_the_same_bits_however_it_runs(tapdbg):
    train_on(tapdbg, images(12, 22, 19, 3), EVERY_KIND, optimizer="adam")

    def weights(*flags, isa=""):
        tapdbg("train", "--save-weights", "weights", *flags, env={"TAPDBG_ISA": isa})
        return Path("weights").read_bytes()

    plain = weights("--threads", 1)
    assert weights("--threads", 2) == weights("--threads", 5) == weights(isa="portable") == plain
    assert weights("--eager") == weights("--watch", "**", "--show", "stats") == plain


def test_a_bad_pixel_is_traced_through_every_layer(tapdbg):
    x = images(12, 22, 19, 3)
    x[9, 20, 4, 1] = np.nan
    train_on(tapdbg, x, EVERY_KIND)
    record = tapdbg("train", status=1).records[-1]
    assert (record["pass"], record["row"], record["index"][1:]) == ("data", 9, [20, 4, 1])


@pytest.mark.parametrize("before", [[], [of("zero_padding2d")], [of("max_pooling2d")], [of("up_sampling2d")]])
def test_an_overflow_in_a_convolution_is_blamed_on_it_with_its_row(tapdbg, before):
    x = images(12, 6, 6, 2)
    x[5, 0, 0] = 3e38
    train_on(tapdbg, x, [*before, conv(3, padding="same", kernel_initializer="ones", name="culprit"), *HEAD])
    record = tapdbg("train", status=1).records[-1]
    assert (record["pass"], record["name"], record["op"], record["row"]) == ("forward", "culprit", "conv2d", 5)


def test_why_finds_the_maximum_and_the_terms_of_a_kernels_gradient(tapdbg):
    x = images(7, 20, 20, 1)  # Enough windows for the kernel's gradient to be summed in parts.
    x[3, 7, 9] = 1e4
    model = [conv(1, 1, kernel_initializer="ones"), of("max_pooling2d"), *HEAD]
    train_on(tapdbg, x, model)
    lines = ["why layer2[0, 1, 2, 0]", "why layer1.kernel.grad[0, 0, 0, 0]", "print layer1[0, 2:4, 4:6, 0]"]
    pooled, gradient, window = tapdbg("debug", *(f"--ex={line}" for line in lines)).records
    row, column = np.unravel_index(tensor(window).argmax(), (2, 2))
    assert [(each["name"], each["index"]) for each in pooled["inputs"]] == [("layer1", [0, 2 + row, 4 + column, 0])]
    largest = next(each for each in gradient["inputs"] if each["name"] == "x")
    assert (largest["row"], largest["index"][1:]) == (3, [7, 9, 0])


def test_global_average_pooling_leaves_out_masked_steps(tapdbg):
    x = np.array([[[1, 2], [0, 0], [3, 6]], [[0, 0], [0, 0], [5, 7]]], "float32")
    train_on(tapdbg, x, [of("masking"), of("global_average_pooling1d"), dense(1)])
    assert sorted(tapdbg("train", "--watch", "layer2").values("layer2")[0]) == [[2, 4], [5, 7]]


def test_a_bad_weight_that_meets_only_padding_is_blamed(tapdbg):
    kernel = np.ones((3, 3, 1, 1), "float32")
    kernel[0, 0] = np.nan
    save_weights("weights", {"layer1.kernel": kernel})
    model = [conv(1, padding="same", use_bias=False), of("flatten")]
    train_on(tapdbg, images(7, 1, 1, 1), model, weights="weights")
    result = tapdbg("train", status=None)
    assert result.status == 1 and result.records[-1]["name"] == "layer1.kernel", result.stderr


@pytest.mark.parametrize(
    ("layer", "shape", "words"),
    [
        (conv(2, 7), (6, 8, 1), ["[7, 7]", "[7, 6, 8, 1]", '"same"']),
        (conv(2, dilation_rate=3), (6, 8, 1), ["dilation [3, 3]", "[7, 6, 8, 1]"]),
        (conv(2, 7, data_format="channels_first"), (1, 6, 8), ["[7, 7]", "[7, 1, 6, 8]"]),
        (conv(2), (6, 8), ["[7, 6, 8]", "[batch, height, width, channels]"]),
        (conv(4, groups=2), (6, 8, 3), ["2 groups", "[7, 6, 8, 3]"]),
        (conv(2, [3, 3, 3]), (6, 8, 1), ["kernel_size", "a list of 2"]),
        (conv(2, strides=0), (6, 8, 1), ["strides", "0"]),
        (conv(2, padding="causal"), (6, 8, 1), ["padding", "causal", "same"]),
        (conv(2, padding="same", dilation_rate=10**7), (6, 8, 1), ["limit"]),
        (of("conv2d_transpose", filters=2, kernel_size=3, output_padding=1), (6, 8, 1), ["[1, 1]", "strides"]),
        (of("max_pooling1d", pool_size=7), (6, 8), ["[7]", "[7, 6, 8]"]),
        (of("global_max_pooling2d"), (6, 8), ["[7, 6, 8]", "[batch, height, width, channels]"]),
        (of("cropping2d", cropping=3), (6, 8, 1), ["[3, 3]", "axis 1"]),
        (of("permute", dims=[2, 1]), (6, 8, 1), ["[2, 1]", "[7, 6, 8, 1]"]),
        (of("permute", dims=[1, 1]), (6, 8), ["dims", "from 1 to 2"]),
        (of("repeat_vector", n=2), (6, 8), ["[7, 6, 8]", "[batch, features]"]),
    ],
)
def test_bad_input_is_refused_before_the_first_step(tapdbg, layer, shape, words):
    train_on(tapdbg, images(7, *shape), [layer, of("flatten"), dense(1)])
    result = tapdbg("train", status=2)
    assert not result.stdout and all(word in result.stderr for word in ["model", *words]), result.stderr
