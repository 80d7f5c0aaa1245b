"""The manual's limits on size and memory. The limits of import are in test_import.py."""

import json
import os
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

MIB = 1 << 20
unsanitized = pytest.mark.skipif(bool(os.environ.get("TAPDBG_SANITIZE")), reason="sanitizers need more address space")


def configure(tapdbg, table="a,y\n1,2\n3,4\n", **keys):
    Path("t.csv").write_text(table)
    plain = {"data": {"train": "t.csv", "target": -1}, "model": [{"type": "dense", "units": 1}], "loss": "mse"}
    tapdbg.config(**(plain | keys))


def run_limited(tapdbg, kind, limit, *words):
    command = [tapdbg.binary, *words]
    done = subprocess.run(command, preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)), capture_output=True)
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize(
    ("text", "limit"),
    [(lambda: "{}" + " " * 16 * MIB, "16 MiB"), (lambda: '{"watch":' + "[" * 100_000, "64 levels")],
    ids=["size", "nesting"],
)
def test_a_config_past_a_limit(tapdbg, text, limit):
    Path("tapdbg.json").write_text(text())
    assert f"limit of {limit}" in tapdbg("train", status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"epochs": 1,\n}', "tapdbg.json:2:1: not valid JSON: a comma follows the last item"),
        ('{"watch": ["x", ]}', "tapdbg.json:1:17: not valid JSON: a comma follows the last item"),
        ('{"weights": "w\\u0000x"}', 'the text "w\\u0000x" has a NUL character'),
        ('{"epochs": 1e999}', "tapdbg.json:1:16: not valid JSON: number overflow"),
    ],
)
def test_a_config_that_is_not_json(tapdbg, text, cause):
    Path("tapdbg.json").write_text(text)
    assert cause in tapdbg("train", status=2).stderr


def test_a_long_object_is_read(tapdbg):
    configure(tapdbg, class_weight={str(n): n for n in range(50_000)}, optimizer={"type": "sgd", "learning_rate": 0})
    result = tapdbg("train", "--watch", "loss.per_sample / square(y_pred - y_true)[:, 0] - y_true[:, 0]")
    assert result.records[0]["value"] == pytest.approx([0, 0], abs=1e-5)


DEEP = {
    "brackets": "(" * 9000 + "y_pred" + ")" * 9000,
    "lists": "[" * 9000 + "y_pred" + "]" * 9000,
    "calls": "abs(" * 9000 + "y_pred" + ")" * 9000,
    "signs": "-" * 9000 + "y_pred",
    "nots": "not " * 9000 + "y_pred",
    "sums": "y_pred" + " + 1" * 9000,
    "powers": "y_pred" + " ** 1" * 9000,
    "subscripts": "y_pred" + "[:]" * 9000,
}


@pytest.mark.parametrize("kind", DEEP)
def test_an_expression_that_is_too_deep(tapdbg, kind):
    configure(tapdbg, loss=DEEP[kind])
    message = tapdbg("train", status=2).stderr
    assert "limit of 256 levels" in message and len(message) < 1000


def test_long_programs_within_the_limits_run(tapdbg):
    statements = ["a0 = y_pred", *(f"a{n + 1} = abs(a{n})" for n in range(1000)), "a1000" + " + 1" * 250]
    configure(tapdbg, loss=statements)
    result = tapdbg("train", "--watch", "loss", "--watch", "y_pred")
    assert result.values("loss") == [pytest.approx(np.abs(result.values("y_pred")).mean() + 250)]


@pytest.mark.parametrize(
    ("expression", "limit"),
    [
        (lambda: "y_pred" + " " * MIB + "+ 1", "limit of 1048576 characters"),
        (lambda: "uniform([65536, 65537])", "limit is 4294967296 elements"),
        (lambda: "y_pred[" + "None, " * 15 + "...]", "limit is 16"),
        (lambda: "sort(uniform([16777217]))", "limit is 16777216"),
    ],
    ids=["length", "elements", "axes", "indexing"],
)
def test_an_expression_that_is_too_large(tapdbg, expression, limit):
    configure(tapdbg, loss=expression())
    assert limit in tapdbg("train", status=2).stderr


@pytest.mark.parametrize(
    ("table", "limit"),
    [
        (
            lambda: "a,y\n" + "1,2\n" * 300 + '3,"' + "4\n" * 9 * MIB,
            "t.csv:302: the row is longer than the limit of 16",
        ),
        (lambda: "a,y\n" + "1,2\n" * 9000 + "1," * (MIB + 1), "t.csv:9002: the row has more columns than the limit"),
        (lambda: "a,y\n" + "".join(f"1,id{n}\n" for n in range(100_001)), "t.csv:100002: column 'y': has more"),
    ],
    ids=["row", "columns", "labels"],
)
def test_a_table_past_a_limit(tapdbg, table, limit):
    configure(tapdbg, table())
    assert limit in tapdbg("train", status=2).stderr


def test_headers_that_claim_too_much(tapdbg):
    configure(tapdbg, data={"train": {"x": "x.npy"}})
    Path("x.npy").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", 2 * MIB))
    assert "limit of 1 MiB" in tapdbg("train", status=2).stderr
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (1 << 30, 1000)})
    assert "limit of 64 GiB" in tapdbg("train", status=2).stderr
    Path("w").write_bytes(struct.pack("<Q", 1 << 60) + b"{}")
    assert "limit of 16 MiB" in tapdbg("train", "--set", "weights=w", status=2).stderr


def test_a_model_is_measured_before_any_weight_is_made(tapdbg):
    """Each layer would fit, and making the first would fail for another reason."""
    layers = [{"type": "dense", "units": 4096, "bias_initializer": "orthogonal"}]
    configure(tapdbg, model=layers)
    assert "layer1.bias: an orthogonal initializer needs a matrix" in tapdbg("train", status=2).stderr
    configure(tapdbg, model=layers * 50_000)
    assert "out of memory: the model, up to layer" in tapdbg("train", status=3).stderr


@unsanitized
def test_the_optimizers_slots_and_the_values_of_a_step_count(tapdbg):
    layers = [{"type": "dense", "units": units} for units in (4096, 4096, 1)]
    configure(tapdbg, model=layers, optimizer="adam")
    status, said = run_limited(tapdbg, resource.RLIMIT_AS, 400 * MIB, "train", "--threads=1")
    assert status == 3 and "up to layer2.kernel.v" in said and "the limit here is 400 MiB" in said
    configure(tapdbg, loss="mean(y_pred * cumsum(uniform([200000000]))[-1])")
    status, said = run_limited(tapdbg, resource.RLIMIT_AS, 400 * MIB, "train", "--threads=1")
    assert status == 3 and "out of memory: one step needs" in said


@pytest.mark.parametrize("flag", ["--out", "--save-weights"])
def test_no_output_overwrites_an_input_under_any_name(tapdbg, flag):
    configure(tapdbg, data={"train": "t*.csv", "target": -1, "validation": "v.csv"})
    for name in ("v.csv", "probe.csv"):
        Path(name).write_text("a,y\n5,6\n")
    Path("f.py").write_text("def f(a): return a\n")
    tapdbg("train", "--save-weights", "w")
    os.link("t.csv", "hard")
    os.symlink("v.csv", "soft")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    flags = ["--set", "weights=w", "--probe", "probe.csv", "--watch", "y_pred", "--function", "f=f.py:f"]
    for path in before:
        assert f"{path}: is an input" in tapdbg("train", *flags, flag, path.resolve().parent / path, status=2).stderr
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("command", [["train"], ["eval", "--run", "run"]])
def test_weights_replace_only_weights(tapdbg, command):
    configure(tapdbg)
    tapdbg("train", "--record", "run", "--save-weights", "w")
    weights, config = Path("w").read_bytes(), Path("tapdbg.json").read_bytes()
    for content in (config, b"x", b'{"data":{"train": "t.csv"}}'):
        Path("mine").write_bytes(content)
        assert "not a safetensors file" in tapdbg(*command, "--save-weights", "mine", status=2).stderr
        assert Path("mine").read_bytes() == content
    tapdbg(*command, "--save-weights", "tapdbg.json", status=2)
    assert Path("tapdbg.json").read_bytes() == config
    Path("w").write_bytes(weights[:-1])
    tapdbg(*command, "--save-weights", "w")
    assert Path("w").read_bytes() == weights


def test_a_nul_does_not_cut_an_error_short(tapdbg):
    said = []
    for byte in (b"\x00", b"\x01"):
        Path("binary").write_bytes(b"ab" + byte + b"cd\n")
        said.append(tapdbg("report", "binary", "-o", "page.html", status=2).stderr)
    assert "\\x00" in said[0] and said[0].replace("\\x00", "\\x01") == said[1]


def test_whole_amounts_with_a_gap_are_not_called_a_class(tapdbg):
    configure(tapdbg, "a,y\n1,200\n2,\n3,350\n")
    said = tapdbg("train", "--set", "data.missing=mean", status=2).stderr
    assert 'data.labels to "values"' in said and "class" not in said
    tapdbg("train", "--set", "data.missing=mean", "--set", "data.labels=values")


def test_a_failed_write_leaves_the_earlier_weights_whole(tapdbg):
    configure(tapdbg)
    tapdbg("train", "--save-weights", "w")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for size in (0, 8, len(before[Path("w")]) - 1):
        status, said = run_limited(tapdbg, resource.RLIMIT_FSIZE, size, "train", "--seed=1", "--save-weights", "w")
        assert status == 3 and "error: w: cannot be written" in said
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_replaced_file_keeps_its_permissions(tapdbg):
    configure(tapdbg)
    Path("w").touch(0o600)
    tapdbg("train", "--save-weights", "w")
    assert Path("w").stat().st_size > 0 and Path("w").stat().st_mode & 0o777 == 0o600


def test_names_from_files_stay_text(tapdbg):
    name = '../\x1b[2J"\\'
    quoted = name.replace('"', '""')
    configure(tapdbg, f'"{quoted}",y\n1,2\ninf,4\n', loss=f"print(y_pred, '../up/{chr(27)}[2J')")
    result = tapdbg("train", status=1)
    assert result.records[-1]["source"]["column"] == name
    assert "\x1b" not in result.stderr
    assert b"\x1b" not in tapdbg("train", "--format", "text", "--on-nonfinite", "continue").stdout
    tapdbg("train", "--npy", "values", "--on-nonfinite", "continue")
    assert {len(path.parts) for path in Path().rglob("*.npy")} == {4}
    assert "\x1b" not in tapdbg("train", "--set", f"data.target={json.dumps(name + 'x')}", status=2).stderr
