"""Steps by name, weights files with their data's encoding, columns by name, and bare expressions at the prompt."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

COLORS = ["blue", "green", "red"]
KINDS = ["cat", "dog", "eel"]


def write_pets(path, count=48, columns=("age", "color", "weight", "kind"), keep=lambda row: True):
    random = np.random.default_rng(0)
    rows = [
        {"age": i % 15, "color": COLORS[i % 3], "weight": round(random.normal(9, 3), 2), "kind": random.choice(KINDS)}
        for i in range(count)
    ]
    kept = [i for i, row in enumerate(rows) if keep(row)]
    lines = [columns] + [[rows[i][name] for name in columns] for i in kept]
    Path(path).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return kept


@pytest.fixture
def pets(tapdbg):
    """Its labels are noise, so it overfits. An epoch has three steps."""
    write_pets("pets.csv")
    data = {"train": "pets.csv", "target": "kind", "categorical": "color", "normalize": "standard", "validation": 0.25}
    metrics = ["accuracy", {"name": "worst", "expr": "max(loss.per_sample)"}]
    keys = {"loss": "sparse_categorical_crossentropy", "optimizer": {"type": "adam", "learning_rate": 0.02}}
    tapdbg.config(
        data=data, model=[dense(16, "relu"), dense(3, "softmax")], metrics=metrics, batch_size=12, epochs=8, **keys
    )
    return tapdbg("train", "--record", "run")


def header_of(path):
    content = Path(path).read_bytes()
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])


@pytest.mark.parametrize("source", [["--run", "run"], []])
def test_steps_go_by_name(tapdbg, pets, source):
    def end_of(name, choose):
        return 3 * (int(choose(pets.values(name))) + 1)

    assert end_of("val_loss", np.argmin) < 24
    for at, step in {
        "epoch:4": 12,
        "end": 24,
        "best:val_loss": end_of("val_loss", np.argmin),
        "best:accuracy": end_of("epoch_accuracy", np.argmax),
        "max:val_worst": end_of("val_worst", np.argmax),
    }.items():
        assert tapdbg("eval", "step", "--at", at, *source).values("step") == [step], at
        assert tapdbg("debug", *source[1:], "--ex", f"goto {at}", "--ex", "step + 0").values("step + 0") == [step]


def test_a_fork_goes_on_from_the_end_of_an_epoch(tapdbg, pets):
    assert tapdbg("train", "--from", "run", "--at", "epoch:4", "--watch", "step").values("step") == list(range(13, 25))


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("epoch:9", "from 1 to 8"),
        ("epoch:0", "from 1 to 8"),
        ("best:val_los", "'val_loss'"),
        ("best:worst", "min:worst"),
        ("best", "epoch:4"),
    ],
)
def test_a_step_that_cannot_be_found(tapdbg, pets, at, message):
    assert message in tapdbg("eval", "loss", "--run", "run", "--at", at, status=2).stderr


def test_the_best_weights_give_the_best_loss(tapdbg, pets):
    tapdbg("eval", "--run", "run", "--at", "best:val_loss", "--save-weights", "best.safetensors")
    again = tapdbg("eval", "loss", "--probe", "validation", "--set", "weights=best.safetensors")
    assert again.values("loss") == [min(pets.values("val_loss"))] and not again.stderr
    tapdbg("train", "--max-steps", 5, "--save-weights", "live.safetensors")
    tapdbg("eval", "--run", "run", "--at", 5, "--save-weights", "later.safetensors")
    assert Path("later.safetensors").read_bytes() == Path("live.safetensors").read_bytes()
    for precious in "pets.csv", "run/recording.json":
        tapdbg("eval", "--run", "run", "--save-weights", precious, status=2)


def test_weights_have_their_encoding(tapdbg, pets):
    tapdbg("eval", "--set", "data.validation=0", "--save-weights", "w.safetensors")
    saved = {key: json.loads(text) for key, text in header_of("w.safetensors")["__metadata__"].items()}
    assert saved["tapdbg.columns"] == {"x": ["age", "color", "weight"], "y_true": ["kind"]}
    assert saved["tapdbg.categories"] == {"color": COLORS, "kind": KINDS}
    ages, scale = np.arange(48) % 15, saved["tapdbg.normalization"]["x"]
    assert [scale["centre"][0], scale["width"][0]] == pytest.approx([ages.mean(), ages.std()])


def test_other_data_is_encoded_as_the_weights_were_trained(tapdbg, pets):
    tapdbg("eval", "--run", "run", "--save-weights", "w.safetensors")
    names = ["y_pred", "y_true"]
    expected = tapdbg("eval", *names, "--run", "run", "--probe", "pets.csv")
    kept = write_pets(
        "few.csv",
        columns=["kind", "weight", "color", "age"],
        keep=lambda row: row["color"] != "blue" and row["kind"] != "cat",
    )
    other = ["--set", "data.train=few.csv", "--set", "weights=w.safetensors"]
    found = tapdbg("eval", *names, "--probe", "few.csv", *other)
    for name in names:
        assert found.values(name)[0] == [expected.values(name)[0][i] for i in kept]
    assert "order of columns" in found.stderr and "normalization" in found.stderr
    live = tapdbg("train", *other, "--epochs", 2, "--record", "tuned")
    Path("w.safetensors").unlink()
    assert tapdbg("replay", "tuned").stdout == live.stdout


def test_data_that_does_not_suit_the_weights_is_named(tapdbg, pets):
    tapdbg("eval", "--run", "run", "--save-weights", "w.safetensors")

    def load(old, new, *words, status=0):
        Path("other.csv").write_text(Path("pets.csv").read_text().replace(old, new))
        other = ["--set", "data.train=other.csv", "--set", "weights=w.safetensors"]
        return tapdbg("eval", "layer1.bias", *other, *words, status=status).stderr

    assert "category 'pink'" in load("red", "pink", status=2)
    assert "'pink'" in load("red", "pink", "--set", "data.unknown=zeros")
    assert not load("red", "pink", "--set", "weights.partial=true")
    assert "class 'fox'" in load("eel", "fox")
    assert "column 'height'" in load("weight", "height")
    assert 'data.normalize "standard"' in load("", "", "--set", "data.normalize=minmax")


def test_categories_can_be_listed(tapdbg, pets):
    words = ["--probe", "train[0]", "--set", "data.validation=0", "--set", "data.normalize=none", "--set"]
    listed = tapdbg("eval", 'x["color"]', *words, 'data.categories={"color": ["red", "pink", "blue", "green"]}')
    assert listed.records[0]["value"] == [[0, 0, 1, 0]]
    assert "does not list" in tapdbg("eval", "x", *words, 'data.categories={"color": ["red"]}', status=2).stderr
    assert "twice" in tapdbg("eval", "x", *words, 'data.categories={"color": ["red", "red"]}', status=2).stderr


def test_columns_go_by_name(tapdbg, pets):
    pairs = {
        'x["age"]': "x[:, 0]",
        'x[2, "weight"]': "x[2, 4]",
        'x[..., "color=red"]': "x[:, 3]",
        'x["color"]': "x[:, 1:4]",
        'x[["weight", "age"]]': "x[:, [4, 0]]",
        'x.grad["age"]': "x.grad[:, 0]",
    }
    found = tapdbg("eval", *pairs, *pairs.values(), "--at", 1, "--set", "data.preprocess=x = log1p(abs(x)) - mean(x)")
    assert all(found.values(named) == found.values(placed) != [] for named, placed in pairs.items())
    raw = tapdbg("eval", "age", "rows", "--at", 1, "--set", 'data.preprocess=age = x["age"]')
    assert raw.values("age")[0] == [row % 15 for row in raw.values("rows")[0]]
    assert "did you mean 'age'" in tapdbg("eval", 'x["agee"]', "--at", 1, status=2).stderr
    turned = tapdbg("eval", 'x["age"]', "--at", 1, "--set", "data.preprocess=x = x[:, ::-1]", status=2)
    assert "give a position" in turned.stderr


def test_the_prompt_takes_a_bare_expression(tapdbg, pets):
    lines = ["loss", 'x["age"]', "mean(layer1)", "-loss", "(1 + 2) * 3", "step == 1", "layer*.bias", "not True"]
    bare = tapdbg("debug", stdin="\n".join([*lines, "step 2", "step * 2"]).encode())
    printed = tapdbg("debug", stdin="\n".join([*(f"print {line}" for line in lines), "s 2", "p step * 2"]).encode())
    assert bare.stdout == printed.stdout and bare.values("step * 2") == [6]
    for typo, message in {"contineu": "'continue'", "los": "'loss'", "loss +": "^"}.items():
        assert message in tapdbg("debug", "--ex", typo, status=2).stderr
