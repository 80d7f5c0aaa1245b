"""`doctor` on inner models, convolutions, recurrence, padded sequences and steps as scripts write them."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

ADAM = {"type": "adam", "learning_rate": 0.02}
SPARSE = "sparse_categorical_crossentropy"


def arrays(x, y):
    np.savez("d.npz", x=x.astype(np.float32), y=y.astype(np.float32))
    return {"train": {"x": "d.npz:x", "y": "d.npz:y"}}


def findings(tapdbg, *words):
    result = tapdbg("doctor", "--budget", 3, "--fix", "fixed.json", *words, status=None)
    assert result.status == (1 if result.records else 0), result.stderr
    return result.records


def stripes():
    """Images whose class is the row that is bright."""
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 96)
    x = random.normal(size=(96, 6, 6, 1)) / 2
    x[np.arange(96), 2 * y] += 2
    return arrays(x, y)


def convolution(**options):
    return {"type": "conv2d", "filters": 4, "kernel_size": 3, "activation": "relu"} | options


def block(*layers, **options):
    return {"type": "model", "name": "block", "layers": layers} | options


FLATTEN = {"type": "flatten"}
INNER_FAULTS = [
    (
        "equal-weights",
        "layers.layer1.kernel_initializer",
        [block(convolution(kernel_initializer="zeros"), FLATTEN), dense(3, "softmax")],
    ),
    ("logits-as-probabilities", "layers.layer2.activation", [convolution(), block(FLATTEN, dense(3))]),
    (
        "heavy-dropout",
        "layers.layer2.rate",
        [block(convolution(), {"type": "dropout", "rate": 0.995}, FLATTEN), dense(3, "softmax")],
    ),
    ("no-gradient", "trainable", [block(convolution(), FLATTEN, dense(3, "softmax"), trainable=False)]),
]


@pytest.mark.parametrize(("rule", "key", "model"), INNER_FAULTS, ids=[fault[0] for fault in INNER_FAULTS])
def test_a_fault_in_an_inner_model(tapdbg, rule, key, model):
    tapdbg.config(data=stripes(), model=model, loss=SPARSE, optimizer=ADAM, epochs=4)
    first = findings(tapdbg)[0]
    assert first["rule"] == rule
    assert first["key"].endswith(key)
    assert first["tried"]["after"] > 0.9
    assert tapdbg("train", "--watch", first["watch"], "--max-steps", 1).records


def test_a_bad_start_that_comes_from_a_weights_file(tapdbg):
    model = [convolution(kernel_initializer="zeros"), FLATTEN, dense(3, "softmax")]
    tapdbg.config(data=stripes(), model=model, loss=SPARSE, optimizer=ADAM, epochs=4)
    tapdbg("train", "--max-steps", 1, "--save-weights", "w.safetensors")
    (finding,) = findings(tapdbg, "--set", "weights=w.safetensors")
    assert finding["set"] == ["model.layer1.kernel_initializer=glorot_uniform", 'weights.except=["layer1.kernel"]']
    first, last = (
        record["value"] for record in tapdbg("eval", "layer1.kernel", "layer3.kernel", "--config", "fixed.json").records
    )
    assert np.std(first) > 0.1
    assert (
        last
        == tapdbg("eval", "layer3.kernel", "--config", "tapdbg.json", "--set", "weights=w.safetensors").records[0][
            "value"
        ]
    )
    assert (
        "layer1.kernel" in tapdbg("train", "fixed.json", "--set", 'weights.except=["layer1.kernal"]', status=2).stderr
    )


def sentences(length, used):
    """Rows of ids from 1 to 4, of which the first `used` are no padding."""
    x = np.random.default_rng(0).integers(1, 5, (96, length))
    x[:, used:] = 0
    return x


@pytest.mark.parametrize("form", ["mask", "ignore_class", "one_hot"])
def test_padded_time_steps_are_not_graded(tapdbg, form):
    x = sentences(10, 3)
    y = np.where(x > 0, x % 2, -1 if form == "ignore_class" else 2)
    loss = {"mask": SPARSE, "ignore_class": {"type": SPARSE, "ignore_class": -1}, "one_hot": "categorical_crossentropy"}
    embedding = {"type": "embedding", "input_dim": 5, "output_dim": 4, "mask_zero": form == "mask"}
    data = arrays(x, np.eye(3)[y] * (x > 0)[..., None] if form == "one_hot" else y)
    tapdbg.config(data=data, model=[embedding, dense(3, "softmax")], loss=loss[form], optimizer=ADAM, epochs=10)
    assert "accuracy is 1\n" in tapdbg("doctor", "--budget", 1).stderr


def write_script(tapdbg, hidden, **starts):
    """A step as `capture` writes it, with weights in PyTorch's layout."""
    random = np.random.default_rng(1)
    shapes = {"conv.weight": [4, 1, 3, 3], "conv.bias": [4], "out.weight": [3, 64]}
    weights = {name: (random.normal(size=shape) / 5).astype("<f4") for name, shape in shapes.items()}
    header, offset = {}, 0
    for name, values in weights.items():
        values[...] = starts.get(name.replace(".", "_"), values)
        header[name] = {
            "dtype": "F32",
            "shape": shapes[name],
            "data_offsets": [offset, offset := offset + values.nbytes],
        }
    text = json.dumps(header).encode()
    Path("w.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + b"".join(map(bytes, weights.values())))
    step = [
        "image = moveaxis(x, -1, 1)",
        "kernel = transpose(conv.weight, [2, 3, 1, 0])",
        "conv = ops.conv(image, kernel, data_format='channels_first') + conv.bias[..., None, None]  # t.py:3",
        f"out = reshape({hidden}(conv), [batch_size, 64]) @ transpose(out.weight)  # t.py:4",
        f"loss = mean({SPARSE}(y_true, out, from_logits=True))  # t.py:5",
        {"backward": "loss"},
        {"optimize": "**"},
    ]
    optimizer = {"type": "torch_adam", "learning_rate": 0.01}
    data = stripes() | {"labels": "ids"}
    tapdbg.config(data=data, parameters=shapes, weights="w.safetensors", step=step, optimizer=optimizer, epochs=6)


@pytest.mark.parametrize(
    ("rule", "hidden", "starts"),
    [
        ("equal-weights", "relu", {"conv_weight": 0, "conv_bias": 0}),
        ("large-weights", "tanh", {"conv_bias": 30}),
        ("dead-units", "relu", {"conv_bias": -1.9, "conv_weight": np.arange(36).reshape(4, 1, 3, 3) % 3 * 0.2 - 0.2}),
    ],
)
def test_a_scripts_weights_and_units(tapdbg, rule, hidden, starts):
    write_script(tapdbg, hidden, **starts)
    assert f"suspect {rule}" in tapdbg("doctor", "--budget", 3, "--verbose", status=1).stderr
    found = findings(tapdbg)
    assert found[0]["rule"] == rule
    assert found[0]["code"]["line"] in (3, 4)
    assert found[-1]["tried"]["after"] > 0.9


def test_a_script_without_an_activation_is_suspected(tapdbg):
    write_script(tapdbg, "")
    trials = tapdbg(
        "doctor", "--budget", 1, "--epochs", 1, "--set", "optimizer.learning_rate=1e-4", "--verbose", status=1
    )
    assert "suspect no-nonlinearity: 2 linear layers" in trials.stderr
    assert "tried step.3=out = relu(reshape(conv" in trials.stderr


def test_a_healthy_script_is_quiet(tapdbg):
    write_script(tapdbg, "relu")
    assert findings(tapdbg) == []
