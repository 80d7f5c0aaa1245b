"""`diff` for ports: --align, --only, --map and the settings that differ.

Each port is written as `capture` writes a PyTorch script, with PyTorch's layouts and other weights and data than A's.
"""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

ROWS = 12


def layer(kind, name, **options):
    return {"type": kind, "name": name, "code": "model.py:1"} | options


def write_weights(path, arrays):
    header, offset = {}, 0
    for name, array in arrays.items():
        header[name] = {"dtype": "F32", "shape": list(array.shape), "data_offsets": [offset, offset + array.size * 4]}
        offset += array.size * 4
    text = json.dumps(header).encode()
    values = b"".join(array.astype("<f4").tobytes() for array in arrays.values())
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + values)


def write_model(x, y, layers, loss, optimizer="sgd"):
    np.savez("a.npz", x=np.float32(x), y=np.float32(y))
    data = {"train": {"x": "a.npz:x", "y": "a.npz:y"}}
    config = {"data": data, "batch_size": 8, "epochs": 1, "model": layers, "loss": loss, "optimizer": optimizer}
    Path("a.json").write_text(json.dumps(config))


def write_port(fields, parameters, lines, optimizer=None, buffers=None):
    random = np.random.default_rng(3)
    np.savez("b.npz", **{name: np.float32(values) for name, values in fields.items()})
    write_weights("b.safetensors", {name: random.normal(0, 0.3, shape) for name, shape in parameters.items()})
    step = [f"{line}  # port.py:{i}" if isinstance(line, str) else line for i, line in enumerate(lines, 1)]
    config = {
        "data": {"train": {"x": {name: f"b.npz:{name}" for name in fields}}, "batches": {"sizes": [[6, 6]]}},
        "parameters": parameters,
        "step": [*step, {"backward": "loss", "accumulate": False}, {"optimize": "**"}],
        "optimizer": optimizer or {"type": "torch_sgd", "learning_rate": 0.01},
        "weights": "b.safetensors",
    }
    Path("b.json").write_text(json.dumps(config | ({"buffers": buffers} if buffers else {})))


def linear(name, inputs, outputs):
    return {f"{name}.weight": [outputs, inputs], f"{name}.bias": [outputs]}


def images():
    """The images are as wide as they are deep, and a kernel is square, so shapes do not show their layouts."""
    random = np.random.default_rng(0)
    layers = [
        layer("conv2d", "conv", filters=4, kernel_size=3, padding="same"),
        layer("batch_normalization", "norm"),
        layer("activation", "act", activation="relu"),
        layer("max_pooling2d", "pool"),
        layer("flatten", "flat"),
        layer("dropout", "drop", rate=0.25),
        layer("dense", "square", units=16, activation="tanh"),
        layer("dense", "out", units=3, activation="softmax"),
    ]
    x, y = random.normal(size=(ROWS, 4, 4, 4)), random.integers(0, 3, ROWS)
    write_model(x, y, layers, "categorical_crossentropy", "adam")
    conv = "conv(x.a, transpose(c.weight, [2, 3, 1, 0]), padding='same', data_format='channels_first')"
    unbiased = "bn.variance * 16 * batch_size / (16 * batch_size - 1)"
    write_port(
        {"a": random.normal(size=x.shape), "keep": random.random((ROWS, 16)) > 0.25, "b": y[::-1]},
        {"c.weight": [4, 4, 3, 3], "c.bias": [4], "bn.weight": [4], "bn.bias": [4]}
        | linear("f1", 16, 16)
        | linear("f2", 16, 3),
        [
            f"c = {conv} + c.bias[..., None, None]",
            "bn.mean = mean(c, axis=[0, 2, 3])",
            "bn.variance = var(c, axis=[0, 2, 3])",
            "bn = batch_normalization(c, bn.mean, bn.variance, axis=1, scale=bn.weight, offset=bn.bias, epsilon=0.001)",
            {"assign": "bn.running_mean", "value": "0.99 * bn.running_mean + 0.01 * bn.mean"},
            {"assign": "bn.running_var", "value": f"0.99 * bn.running_var + 0.01 * {unbiased}"},
            "_pooled = max_pool(relu(bn), [2, 2], [2, 2], data_format='channels_first')",
            "_kept = reshape(_pooled, [batch_size, 16]) * (x.keep / 0.75)",
            "_hidden = tanh(_kept @ transpose(f1.weight) + f1.bias)",
            "f2 = _hidden @ transpose(f2.weight) + f2.bias",
            "loss = -mean(take_along_axis(log_softmax(f2), reshape(x.b, [-1, 1]), axis=1))",
        ],
        {"type": "torch_adam", "learning_rate": 0.001, "eps": 1e-7},
        {"bn.running_mean": [4], "bn.running_var": [4]},
    )


def sequences():
    random = np.random.default_rng(1)
    layers = [
        layer("embedding", "words", input_dim=9, output_dim=4),
        layer("multi_head_attention", "attend", input=["words", "words"], num_heads=2, key_dim=2),
        layer("layer_normalization", "norm"),
        layer("lstm", "lstm", units=4, return_sequences=True),
        layer("gru", "gru", units=4),
        layer("dense", "out", units=1, activation="sigmoid"),
    ]
    x, y = random.integers(0, 9, (ROWS, 3)), random.integers(0, 2, ROWS)
    write_model(x, y, layers, "binary_crossentropy")
    parameters = {"emb.weight": [9, 4], "ln.weight": [4], "ln.bias": [4]}
    for name, outputs in {"packed": 12, "proj": 4, "l_ih": 16, "l_hh": 16, "g_ih": 12, "g_hh": 12, "fc": 1}.items():
        parameters |= linear(name, 4, outputs)

    def apply(name, value):
        return f"{value} @ transpose({name}.weight) + {name}.bias"

    # Values come first in the packed projection, so that no single exchange puts the three in order.
    lines = [f"_packed = reshape({apply('packed', 'take(emb.weight, x.a, axis=0)')}, [batch_size, 3, 3, 2, 2])"]
    lines += [f"_{name} = swapaxes(_packed[:, :, {i}], 1, 2)" for i, name in enumerate("vqk")]
    lines += [
        "_mixed = softmax(_q @ swapaxes(_k, 2, 3) / sqrt(2)) @ _v",
        f"proj = {apply('proj', 'reshape(swapaxes(_mixed, 1, 2), [batch_size, 3, 4])')}",
        "ln = swapaxes(layer_normalization(proj, gamma=ln.weight, beta=ln.bias, epsilon=0.001), 0, 1)",
        *(f"_{state}0 = zeros([batch_size, 4])" for state in "hcg"),
    ]
    for t in range(3):
        lines += [
            f"_z{t} = {apply('l_ih', f'ln[{t}]')} + {apply('l_hh', f'_h{t}')}",
            f"_c{t + 1} = sigmoid(_z{t}[:, 4:8]) * _c{t} + sigmoid(_z{t}[:, :4]) * tanh(_z{t}[:, 8:12])",
            f"_h{t + 1} = sigmoid(_z{t}[:, 12:]) * tanh(_c{t + 1})",
        ]
    for t in range(3):
        lines += [
            f"_i{t} = {apply('g_ih', f'_h{t + 1}')}",
            f"_p{t} = {apply('g_hh', f'_g{t}')}",
            f"_n{t} = tanh(_i{t}[:, 8:] + _p{t}[:, 8:] * sigmoid(_i{t}[:, :4] + _p{t}[:, :4]))",
            f"_g{t + 1} = (_g{t} - _n{t}) * sigmoid(_i{t}[:, 4:8] + _p{t}[:, 4:8]) + _n{t}",
        ]
    lines += [f"fc = ({apply('fc', '_g3')})[:, 0]", "loss = mean((1 - reshape(x.b, [-1])) * fc - log_sigmoid(fc))"]
    write_port({"a": x[::-1], "b": y}, parameters, lines)


def change(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def of_type(result, kind):
    return [record for record in result.records if record["type"] == kind]


def pairs(result):
    return {(record["a"], record["b"]) for record in of_type(result, "pair")}


def compared(result):
    return {record["name"]: record["compared"] for record in of_type(result, "summary")}


@pytest.fixture
def align(tapdbg):
    return lambda *words, status, a="a.json", b="b.json": tapdbg("diff", a, b, "--align", *words, status=status)


def test_a_faithful_port_of_a_convolutional_network_shows_no_difference(align):
    images()
    result = align(status=0)
    assert pairs(result) >= {
        ("square.kernel", "f1.weight"),
        ("norm.moving_variance", "bn.running_var"),
        ("drop", "x.keep"),
    }
    assert all(a and b for a, b in pairs(result))
    names = ["flat", "drop", "out.pre", "loss", "conv.kernel.grad", "norm.moving_mean.update", "square.kernel.update"]
    assert [compared(result)[name] for name in names] == [2] * len(names)
    assert "n - 1" in result.stderr
    assert compared(align(a="b.json", b="a.json", status=0))["f1.weight.grad"] == 2


def test_a_faithful_port_of_attention_and_recurrence_shows_no_difference(align):
    sequences()
    result = align(status=0)
    assert pairs(result) >= {
        ("attend.key.kernel", "packed.weight"),
        ("lstm.bias", "l_hh.bias"),
        ("gru.bias", "g_hh.bias"),
    }
    assert {"attend.scores", "gru", "gru.recurrent_kernel.grad", "words.embeddings.update"} <= set(compared(result))
    assert "B trains both l_ih.bias and l_hh.bias" in result.stderr
    assert "A trains both" in align(a="b.json", b="a.json", status=0).stderr


@pytest.mark.parametrize(
    ("write", "old", "new", "name", "line"),
    [
        (images, "tanh(", "relu(", "square", 9),
        (images, "relu(bn)", "gelu(bn)", "act", 7),
        (images, "conv(x.a,", "conv(tanh(x.a),", "conv.pre", 1),
        (images, "epsilon=0.001", "epsilon=0.00001", "norm", 4),
        (images, "max_pool(", "average_pool(", "pool", 7),
        (images, "/ 0.75", "/ 0.5", "drop", 8),
        (images, "log_softmax(f2)", "log_softmax(softmax(f2))", "loss", 11),
        (images, "f2 = _hidden", "f2 = (_hidden + stop_gradient(_hidden)) / 2", "square.bias.grad", 9),
        (images, "0.01 * bn.mean", "0.1 * bn.mean", "norm.moving_mean.update", None),
        (images, '"eps": 1e-07', '"eps": 0.001', "conv.kernel.update", None),
        (images, '"learning_rate": 0.001', '"learning_rate": 0.002', "learning_rate", None),
        (sequences, "epsilon=0.001", "epsilon=0.00001", "norm", 7),
        (sequences, "_n1 = tanh", "_n1 = relu", "gru", 26),
    ],
)
def test_one_change_is_the_first_difference(align, write, old, new, name, line):
    write()
    change("b.json", old, new)
    first = align(status=1).records[0]
    assert (first["step"], first["name"]) == (1, name)
    assert line is None or first["in_b"]["code"] == {"file": "port.py", "line": line}


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("_q = swapaxes(_packed[:, :, 1], 1, 2)", "_q = reshape(_packed[:, :, 1], [batch_size, 2, 3, 2])", 3),
        (
            '"proj = reshape(swapaxes(_mixed, 1, 2),',
            '"_m = reshape(_mixed, [-1, 3, 4])  # port.py:99", "proj = reshape(_m,',
            99,
        ),
    ],
    ids=["heads are split", "heads are merged"],
)
def test_a_reshape_in_place_of_a_transpose_is_named_itself(align, old, new, line):
    sequences()
    change("a.json", '"output_dim": 4', '"output_dim": 4, "embeddings_initializer": "he_normal"')
    change("b.json", old, new)
    assert align(status=1).records[0]["in_b"]["code"]["line"] == line
    assert align(a="b.json", b="a.json", status=1).records[0]["in_a"]["code"]["line"] == line


def test_metrics_are_paired_by_name(align):
    images()
    change("a.json", '"loss":', '"metrics": ["accuracy"], "loss":')
    assert "no such metric of A's batches: accuracy" in align(status=0).stderr
    change("b.json", '"loss = ', '"hits = mean(argmax(f2, axis=1) == reshape(x.b, [-1]))", "loss = ')
    assert compared(align("--map", "accuracy=hits", status=0))["accuracy"] == 2
    Path("same.json").write_text(Path("a.json").read_text())
    change("same.json", '["accuracy"]', '[{"name": "accuracy", "expr": "argmax(y_pred, axis=1) < 9"}]')
    first = align(b="same.json", status=1).records[0]
    assert (first["name"], first["b"]) == ("accuracy", 1)


def test_two_scripts_that_need_two_pythons_are_told_the_way(tapdbg):
    for name in ("a.py", "b.py"):
        Path(name).write_text("import another_framework")
    assert "tapdbg capture a.py -o FOLDER" in tapdbg("diff", "a.py", "b.py", "--align", status=2).stderr


def test_the_text_has_both_lines(align):
    images()
    change("b.json", "tanh(", "relu(")
    text = align("--format", "text", status=1).stdout.decode()
    assert "  A: square from tanh at model.py:1\n  B: _hidden from relu at port.py:9\n" in text


def test_other_padding_is_a_difference_in_shape_and_later_weights_have_no_partner(align):
    images()
    change("a.json", '"same"', '"valid"')
    result = align(status=1)
    assert [result.records[0][key] for key in ("name", "reason", "a")] == ["conv", "shape", [8, 2, 2, 4]]
    assert {("square.kernel", None), (None, "f1.weight"), ("out.kernel", "f2.weight")} <= pairs(result)


def test_a_layer_that_one_side_lacks_is_named(align):
    images()
    change("a.json", json.dumps(layer("batch_normalization", "norm")) + ", ", "")
    first = align(status=1).records[0]
    assert (first["name"], first["reason"], first["a"]) == ("bn", "missing", None)
    first = align(a="b.json", b="a.json", status=1).records[0]
    assert (first["name"], first["reason"], first["b"]) == ("bn", "missing", None)


def test_another_size_of_kernel_and_a_frozen_layer(align):
    images()
    Path("same.json").write_text(Path("a.json").read_text())
    change("a.json", '"units": 16', '"units": 16, "trainable": false')
    first = align(b="same.json", status=1).records[0]
    assert (first["name"], first["a"]) == ("square.kernel.update", None)
    change("a.json", '"kernel_size": 3', '"kernel_size": 1')
    first = align(status=1).records[0]
    assert (first["name"], first["a"], first["b"]) == ("conv.kernel", [1, 1, 4, 4], [4, 4, 3, 3])


def test_a_recording_leads_and_a_model_without_data_follows(tapdbg, align):
    images()
    tapdbg("train", "a.json", "--record", "run")
    align(a="run", status=0)
    config = json.loads(Path("a.json").read_text())
    del config["data"]
    config["model"][0]["input_shape"] = [4, 4, 4]
    Path("imported").mkdir()
    Path("imported/tapdbg.json").write_text(json.dumps(config))
    assert compared(align(a="b.json", b="imported", status=0))["loss"] == 2


def test_a_draw_that_is_stored_ahead_of_its_mask_is_no_difference(align):
    images()
    change("b.json", '"_kept =', '"draw = x.keep", "_kept =')
    change("b.json", "(x.keep / 0.75)", "((draw >= 0.25) / 0.75)")
    Path("twin.json").write_text(Path("b.json").read_text())
    assert compared(align(a="b.json", b="twin.json", status=0))["loss"] == 2
    align(status=0)


def test_batches_that_b_cannot_take_are_refused(align):
    sequences()
    Path("sequences.json").write_text(Path("a.json").read_text().replace("a.npz", "kept.npz"))
    Path("a.npz").rename("kept.npz")
    images()
    assert "nothing in them has the size of its input x.a" in align(a="sequences.json", status=2).stderr
    change("b.json", "[batch_size, 16]", "[6, 16]")
    assert "B cannot run on A's batches of 8 rows" in align(status=2).stderr


def test_only_and_map_in_aligned_programs(align):
    images()
    change("b.json", "tanh(", "relu(")
    assert set(compared(align("--only", "conv", "--only", "pool", status=0))) == {"conv", "pool"}
    assert align("--map", "act=bn", status=1).records[0]["name"] == "act"
    assert "B has no name 'f3'" in align("--map", "out=f3", status=2).stderr


def test_only_map_and_settings_in_lockstep(tapdbg):
    tapdbg("init")
    config = json.loads(Path("tapdbg.json").read_text()) | {"epochs": 1}
    tapdbg.config("a.json", **config)
    tapdbg("train", "a.json", "--save-weights", "w.safetensors")
    tapdbg.config("a.json", **config | {"weights": "w.safetensors"})
    config["model"][1] |= {"name": "middle", "activation": "tanh"}
    tapdbg.config("b.json", **config | {"weights": "w.safetensors"})
    result = tapdbg("diff", "a.json", "b.json", "--map", "layer2=middle", "--only", "layer2**", status=1)
    assert result.records[0]["name"] == "layer2"
    assert {"layer2.pre", "layer2.kernel.grad"} <= set(compared(result)) and "loss" not in compared(result)
    settings = {record["key"]: (record["a"], record["b"]) for record in of_type(result, "setting")}
    assert settings == {"model.1.activation": ("relu", "tanh"), "model.1.name": (None, "middle")}
    assert "fits none of A's names" in tapdbg("diff", "a.json", "b.json", "--only", "los", status=2).stderr


def test_only_and_map_in_streams(tapdbg):
    for path, values in {"a.jsonl": {"w.grad": 1, "loss": 2}, "b.jsonl": {"loss": 3, "v.grad": 1}}.items():
        records = [{"type": "tensor", "step": 1, "name": name, "value": value} for name, value in values.items()]
        Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    streams = ["diff", "a.jsonl", "b.jsonl"]
    assert compared(tapdbg(*streams, "--map", "w=v", "--only", "w.*", status=0)) == {"w.grad": 1}
    assert tapdbg(*streams, "--map", "w=v", status=1).records[0]["name"] == "loss"
    for words, message in {
        ("--map", "w"): "as in dense=fc1",
        ("--map", "w=v", "--map", "w=u"): "one partner",
        ("--map", "w=u"): "B has no name 'u'",
        ("--align",): "these are streams",
    }.items():
        assert message in tapdbg(*streams, *words, status=2).stderr
