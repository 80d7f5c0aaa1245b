"""Compares tapdbg with what real Keras computed for the cases in tests/conformance, and checks its random draws."""

import json
import math
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

CONFORMANCE = ROOT / "tests/conformance"
sys.path.insert(0, str(CONFORMANCE))
import cases  # noqa: E402

RUNS, EXPRESSIONS = (
    dict(map(json.loads, (CONFORMANCE / name).read_text().splitlines())) for name in ("runs.jsonl", "expressions.jsonl")
)


def assert_agrees(ours, theirs, what):
    """To 1e-4 of the tensor's largest finite magnitude. Infinities and NaNs must be the same."""
    ours, theirs = np.array(ours, float), np.array(theirs, float)
    assert ours.shape == theirs.shape, what
    allowed = 1e-4 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0) + 2e-6
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed, err_msg=what)


def save_weights(path, weights):
    header, data = {}, b""
    for name, value in weights.items():
        header[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": [len(data), len(data) + value.nbytes]}
        data += value.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_keras_has_run_every_case():
    assert RUNS.keys() == cases.RUNS.keys()
    assert EXPRESSIONS.keys() == set(cases.EXPRESSIONS)


@pytest.mark.parametrize("name", cases.RUNS)
def test_training_agrees_with_keras(tapdbg, name):
    case, keras = cases.RUNS[name], RUNS[name]
    data = {"train": {}, "validation": {}, "shuffle": False}
    for side in "xy":
        for phase, rows in zip(
            ("train", "validation"), np.split(cases.array(*case[side]), [cases.TRAINING_ROWS]), strict=True
        ):
            data[phase][side] = f"{phase}_{side}.npy"
            np.save(data[phase][side], rows)
    save_weights(
        "start.safetensors", {key: cases.starting_weight(key, shape) for key, shape in keras["weights"].items()}
    )
    common = {"data": data, "weights": "start.safetensors", "epochs": cases.EPOCHS, "batch_size": cases.BATCH_SIZE}
    tapdbg.config(**(common | case["config"]), watch=list(keras["tensors"]))

    ours = {(record["name"], record["step"]): record["value"] for record in tapdbg("train").records}
    expected = [(int(step), watch, value) for watch, steps in keras["tensors"].items() for step, value in steps.items()]
    for step, watch, value in sorted(expected, key=lambda item: item[0]):
        assert_agrees(ours[watch, step], value, f"{watch} at step {step}")


def gradient(expression, name):
    """With zeros where grad() alone would say that the one does not depend on the other."""
    return f"grad(sum({expression}) + 0 * sum({name}), {name})"


@pytest.mark.parametrize("expression", cases.EXPRESSIONS)
def test_expression_and_its_derivatives_agree_with_keras(tapdbg, expression):
    keras = EXPRESSIONS[expression]
    variables = cases.VARIABLES | {"upstream": cases.upstream(np.shape(keras["value"]))}
    first = {name: gradient(f"({expression}) * upstream", name) for name in keras.get("first", {})}
    expected = {expression: keras["value"]} | {first[name]: value for name, value in keras.get("first", {}).items()}
    expected |= {gradient(f"square({first[name]})", name): value for name, value in keras.get("second", {}).items()}
    lets = [f"--let={name}={np.array(value, float).tolist()}" for name, value in variables.items()]
    records = tapdbg("eval", *lets, "--", *expected).records
    for record, (text, value) in zip(records, expected.items(), strict=True):
        assert_agrees(record["value"], value, text)


def normal_cdf(z):
    return 0.5 * (1 + np.vectorize(math.erf)(z / math.sqrt(2)))


def uniform(low, high):
    return lambda x: (x - low) / (high - low)


def normal(mean, stddev):
    return lambda x: normal_cdf((x - mean) / stddev)


def truncated(mean, stddev):
    """Drawn again when more than two standard deviations out."""
    return lambda x: (normal(mean, stddev)(x) - normal_cdf(-2)) / (normal_cdf(2) - normal_cdf(-2))


def assert_drawn_from(values, cdf):
    """Kolmogorov and Smirnov's test, which a true sample fails once in a thousand seeds."""
    quantiles = cdf(np.sort(values, axis=None))
    assert quantiles[0] >= -1e-6 and quantiles[-1] <= 1 + 1e-6
    assert np.abs(quantiles - np.linspace(0, 1, values.size)).max() < 1.95 / math.sqrt(values.size)
    for series in (values.ravel(), values.T.ravel()):
        assert abs(np.corrcoef(series[1:], series[:-1])[0, 1]) < 4 / math.sqrt(values.size)


FAN_IN, FAN_OUT = 120, 280
UNTRUNCATE = 1 / 0.87962566103423978  # Gives a truncated normal the variance of a whole one.


def starting(tapdbg, layers, *names, inputs=FAN_IN, seed=0):
    np.save("x.npy", np.zeros((1, inputs), "float32"))
    tapdbg.config(data={"train": {"x": "x.npy"}}, model=layers, loss="mean(y_pred)", optimizer="sgd", seed=seed)
    return [np.array(record["value"]) for record in tapdbg("eval", "--config", "tapdbg.json", *names).records]


def kernel(tapdbg, initializer, inputs=FAN_IN, units=FAN_OUT):
    layer = cases.dense(units, **({"kernel_initializer": initializer} if initializer else {}))
    return starting(tapdbg, [layer], "layer1.kernel", inputs=inputs)[0]


def centred_uniform(variance):
    return uniform(-math.sqrt(3 * variance), math.sqrt(3 * variance))


DISTRIBUTIONS = [
    (None, centred_uniform(2 / (FAN_IN + FAN_OUT))),
    ("glorot_uniform", centred_uniform(2 / (FAN_IN + FAN_OUT))),
    ("he_uniform", centred_uniform(2 / FAN_IN)),
    ("lecun_uniform", centred_uniform(1 / FAN_IN)),
    ("glorot_normal", truncated(0, UNTRUNCATE * math.sqrt(2 / (FAN_IN + FAN_OUT)))),
    ("he_normal", truncated(0, UNTRUNCATE * math.sqrt(2 / FAN_IN))),
    ("lecun_normal", truncated(0, UNTRUNCATE * math.sqrt(1 / FAN_IN))),
    ("random_uniform", uniform(-0.05, 0.05)),
    (cases.of("random_uniform", minval=1, maxval=3), uniform(1, 3)),
    ("random_normal", normal(0, 0.05)),
    (cases.of("random_normal", mean=1, stddev=2), normal(1, 2)),
    ("truncated_normal", truncated(0, 0.05)),
    (cases.of("truncated_normal", mean=1, stddev=2), truncated(1, 2)),
]


@pytest.mark.parametrize(("initializer", "cdf"), DISTRIBUTIONS, ids=[cases.label(i) for i, _ in DISTRIBUTIONS])
def test_initializer_draws_from_the_distribution_of_keras(tapdbg, initializer, cdf):
    assert_drawn_from(kernel(tapdbg, initializer), cdf)


def test_a_bias_has_its_length_for_both_fans_and_embeddings_are_uniform(tapdbg):
    layers = [cases.of("embedding", input_dim=5000, output_dim=2), cases.dense(10000, bias_initializer="he_uniform")]
    embeddings, bias = starting(tapdbg, layers, "layer1.embeddings", "layer2.bias", inputs=1)
    assert_drawn_from(embeddings, uniform(-0.05, 0.05))
    assert_drawn_from(bias, centred_uniform(2 / 10000))


@pytest.mark.parametrize(
    ("initializer", "value"), [("zeros", 0), ("ones", 1), ("constant", 0), (cases.of("constant", value=-2.5), -2.5)]
)
def test_constant_initializers(tapdbg, initializer, value):
    assert kernel(tapdbg, initializer, 2, 3).tolist() == [[value] * 3] * 2


def test_weights_that_are_not_drawn_start_as_in_keras(tapdbg):
    layers = [cases.dense(2), cases.of("batch_normalization"), cases.of("layer_normalization"), cases.of("prelu")]
    ones = ["layer2.gamma", "layer2.moving_variance", "layer3.gamma"]
    zeros = ["layer1.bias", "layer2.beta", "layer2.moving_mean", "layer3.beta", "layer4.alpha"]
    assert np.array(starting(tapdbg, layers, *ones, *zeros)).tolist() == [[1, 1]] * 3 + [[0, 0]] * 5


@pytest.mark.parametrize(("inputs", "units", "gain"), [(100, 100, 1), (140, 60, 2), (60, 140, 0.5)])
def test_orthogonal_kernels_are_orthogonal_and_favour_no_sign(tapdbg, inputs, units, gain):
    matrix = kernel(tapdbg, cases.of("orthogonal", gain=gain), inputs, units) / gain
    tall = matrix if inputs >= units else matrix.T
    np.testing.assert_allclose(tall.T @ tall, np.eye(tall.shape[1]), atol=1e-5)
    assert_drawn_from(tall, normal(0, 1 / math.sqrt(len(tall))))
    assert 0.3 < (np.diag(tall) > 0).mean() < 0.7  # A plain QR decomposition makes most of them negative.


def test_layers_and_seeds_draw_apart(tapdbg):
    layers, names = [cases.dense(FAN_IN)] * 2, ("layer1.kernel", "layer2.kernel")
    kernels = [k.ravel() for seed in (0, 1) for k in starting(tapdbg, layers, *names, seed=seed)]
    assert np.abs(np.corrcoef(kernels) - np.eye(4)).max() < 4 / FAN_IN


def test_draws_in_expressions(tapdbg):
    draws = {
        "uniform([100, 200])": uniform(0, 1),
        "uniform([100, 200], -3, 5)": uniform(-3, 5),
        "normal([100, 200])": normal(0, 1),
        "normal([100, 200], mean=2, stddev=3)": normal(2, 3),
    }
    for record, cdf in zip(tapdbg("eval", *draws).records, draws.values(), strict=True):
        assert_drawn_from(np.array(record["value"]), cdf)


def dropped(tapdbg, shape, *watches, **options):
    """The watches of two steps and a validation batch, for a dropout layer that is given twos."""
    np.save("x.npy", np.full(shape, 2, "float32"))
    data = {"train": {"x": "x.npy"}, "validation": {"x": "x.npy"}}
    model = [cases.of("dropout", **options), cases.dense(1)]
    tapdbg.config(
        data=data,
        model=model,
        loss="sum(layer1) + 0 * sum(y_pred)",
        optimizer="sgd",
        epochs=2,
        batch_size=shape[0],
        watch=watches,
    )
    result = tapdbg("train", "--phase", "train", "--phase", "validation")
    return {
        phase: [
            np.array([r["value"] for r in result.records if (r["phase"], r["name"]) == (phase, w)]) for w in watches
        ]
        for phase in ("train", "validation")
    }


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_drops_its_share_and_scales_the_rest_in_training_only(tapdbg, rate):
    phases = dropped(tapdbg, (100, 100), "layer1", rate=rate)
    (output,) = phases["train"]
    kept = output != 0
    np.testing.assert_allclose(output[kept], 2 / (1 - rate), rtol=1e-6)
    assert abs(kept.mean() - (1 - rate)) < 4 * math.sqrt(rate * (1 - rate) / kept.size)
    for a, b in [(kept[0], kept[1]), (kept[:, 1:], kept[:, :-1]), (kept[..., 1:], kept[..., :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / math.sqrt(a.size)
    assert phases["validation"][0].tolist() == np.full((2, 100, 100), 2).tolist()


@pytest.mark.parametrize("noise_shape", [[None, 1, 8], [None, 1, None]])
def test_dropout_shares_its_mask_along_an_axis_and_with_the_gradient(tapdbg, noise_shape):
    output, gradient = dropped(tapdbg, (10, 3, 8), "layer1", "x.grad", rate=0.5, noise_shape=noise_shape)["train"]
    assert (output == output[:, :, :1]).all()
    assert (output != output[:, :1]).any() and (output != output[..., :1]).any()
    assert (gradient == output / 2).all()
