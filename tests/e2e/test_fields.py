"""Several inputs and outputs, sample and class weights, .npz files and windows, against NumPy."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import dense

RNG = np.random.default_rng(5)
A, B = RNG.normal(size=(6, 3)).astype("f"), RNG.integers(0, 9, (6, 2, 2)).astype("u1")
KIND, PRICE, WEIGHT = np.array([0, 1, 2, 0, 1, 2]), RNG.normal(size=(6, 1)).astype("f"), np.arange(6, dtype="f")
MODEL = [
    {"type": "flatten", "input": "x.b", "name": "flat"},
    {"type": "lambda", "expr": "concatenate([x.a, flat / 9], axis=1)", "name": "both"},
    dense(3, "softmax", name="kind"),
    dense(1, input="both", name="price"),
]
LOSSES = {"kind": "sparse_categorical_crossentropy", "price": "mse"}


def watch(tapdbg, *names, flags=()):
    result = tapdbg("train", *[word for name in names for word in ("--watch", name)], *flags)
    return [np.array(result.values(name)[0], dtype=float) for name in names]


def two_heads(tapdbg, data=None, **keys):
    for name, array in {"a": A, "b": B, "kind": KIND, "price": PRICE, "w": WEIGHT}.items():
        np.save(f"{name}.npy", array)
    train = {"x": {"a": "a.npy", "b": "b.npy"}, "y": {"kind": "kind.npy", "price": "price.npy"}}
    data = {"shuffle": False} | (data or {})
    data["train"] = train | data.get("train", {})
    tapdbg.config(**({"data": data, "model": MODEL, "outputs": ["kind", "price"], "loss": LOSSES} | keys))


def terms(kind, price):
    return -np.log(kind[np.arange(6), KIND]), ((price - PRICE) ** 2)[:, 0]


def test_the_loss_is_the_weighted_sum_of_each_outputs(tapdbg):
    two_heads(tapdbg, loss_weights={"price": 0.25}, metrics={"kind": "accuracy", "price": ["mae"]})
    names = ["y_pred.kind", "y_pred.price", "loss.kind", "loss.price", "loss", "epoch_price_loss", "epoch_price_mae"]
    kind, price, of_kind, of_price, loss, epoch_loss, mae = watch(tapdbg, *names)
    first, second = terms(kind, price)
    expected = [first.mean(), second.mean(), first.mean() + second.mean() / 4, second.mean(), abs(price - PRICE).mean()]
    assert [of_kind, of_price, loss, epoch_loss, mae] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        list(LOSSES.values()),
        LOSSES | {"price": ["gap = y_true - y_pred", "mean(square(gap), axis=-1)"]},
        "-log(sum(y_pred.kind * one_hot(y_true.kind, 3), axis=1)) + square(y_true.price - y_pred.price)[:, 0]",
    ],
)
def test_other_spellings_of_the_losses_agree(tapdbg, loss):
    two_heads(tapdbg, {"train": {"sample_weight": "w.npy"}}, loss=loss)
    kind, price, total = watch(tapdbg, "y_pred.kind", "y_pred.price", "loss")
    assert total == pytest.approx((sum(terms(kind, price)) * WEIGHT).mean(), rel=1e-5)


def test_weights_may_go_by_output_and_validation_may_lack_them(tapdbg):
    unweighted = {"y": {"price": "price.npy", "kind": "kind.npy"}, "x": {"b": "b.npy", "a": "a.npy"}}
    data = {"train": {"sample_weight": {"price": "w.npy"}}, "validation": unweighted}
    two_heads(tapdbg, data, class_weight={"kind": {"2": 3}}, optimizer={"type": "sgd", "learning_rate": 0})
    kind, price, loss, val_loss = watch(tapdbg, "y_pred.kind", "y_pred.price", "loss", "val_loss")
    first, second = terms(kind, price)
    assert loss == pytest.approx((first * np.where(KIND == 2, 3, 1) + second * WEIGHT).mean(), rel=1e-5)
    assert val_loss == pytest.approx((first + second).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "divisor"),
    [
        ("mse", 6),
        ({"type": "mse", "reduction": "sum"}, 1),
        ({"type": "mse", "reduction": "mean_with_sample_weight"}, WEIGHT.sum()),
        ("square(y_true - y_pred)[:, 0] * sample_weight", 6),
    ],
)
def test_a_column_weights_the_loss_once(tapdbg, loss, divisor):
    np.savetxt("t.csv", np.c_[A, PRICE, WEIGHT], delimiter=",", header="a,b,c,y,w", comments="")
    data = {"train": "t.csv", "target": "y", "sample_weight": "w", "shuffle": False}
    tapdbg.config(data=data, model=[dense(1)], loss=loss)
    x, y_pred, total = watch(tapdbg, "x", "y_pred", "loss")
    assert x == pytest.approx(A)
    assert total == pytest.approx(((y_pred - PRICE)[:, 0] ** 2 * WEIGHT).sum() / divisor, rel=1e-5)


def test_a_users_own_sample_weight_is_an_ordinary_value(tapdbg):
    np.savez("d.npz", x=A, y=PRICE)
    data = {"train": "d.npz", "shuffle": False, "preprocess": "sample_weight = x[:, 0]"}
    tapdbg.config(data=data, model=[dense(1)], loss="mse")
    y_pred, loss = watch(tapdbg, "y_pred", "loss")
    assert loss == pytest.approx(((y_pred - PRICE) ** 2).mean(), rel=1e-5)


def test_a_label_takes_the_weight_of_the_nearest_class_and_of_the_even_one_in_a_tie(tapdbg):
    labels = np.array([-1, -0.5, 0.5, 0.6, 1.5, 2.5, 7, -3], "f")
    np.savez("d.npz", x=np.zeros(8), y=labels)
    weights = {"-1": 5, "0": 2, "1": 3, "2": 4}
    tapdbg.config(data={"train": "d.npz", "shuffle": False}, model=[dense(1)], loss="mae", class_weight=weights)
    assert watch(tapdbg, "loss.per_sample")[0] / abs(labels) == pytest.approx([5, 2, 2, 3, 4, 4, 1, 1])


def test_groups_of_columns_have_their_own_classes_and_normalization(tapdbg):
    Path("t.csv").write_text("a,colour,b,pet,size\n1,red,10,cat,S\n2,blue,20,dog,L\n3,red,60,cat,M\n")
    data = {"train": "t.csv", "features": {"p": ["a", "colour"], "q": "b"}, "categorical": "colour", "shuffle": False}
    data |= {"target": {"pet": "pet", "size": "size"}, "normalize": {"q": "minmax"}, "preprocess": "x.p = x.p * 2"}
    model = [dense(1, "sigmoid", input="x.p", name="pet"), dense(3, "softmax", input="x.q", name="size")]
    tapdbg.config(data=data, model=model, outputs=["pet", "size"], loss=["bce", "categorical_crossentropy"])
    p, q, pet, size = watch(tapdbg, "x.p", "x.q", "y_true.pet", "y_true.size")
    assert p.tolist() == [[2, 0, 2], [4, 2, 0], [6, 0, 2]]
    assert q[:, 0] == pytest.approx([0, 0.2, 1])
    assert pet.ravel().tolist() == [0, 1, 0]
    assert size.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert (
        "dog"
        in tapdbg("train", "--watch", "y_true.pet", "--set", "data.labels.pet=ids", "--format", "text").stdout.decode()
    )


def test_streaming_and_replay_keep_every_field(tapdbg):
    two_heads(tapdbg, {"train": {"sample_weight": "w.npy"}}, batch_size=4, epochs=2)
    flags = ["--watch", "x.*", "--watch", "y_true.*", "--watch", "sample_weight", "--watch", "loss"]
    held = tapdbg("train", *flags, "--record", "run")
    for other in (tapdbg("train", *flags, "--set", "data.memory=150"), tapdbg("replay", "run", *flags)):
        for name in ("x.a", "x.b", "y_true.kind", "y_true.price", "sample_weight", "loss"):
            assert other.values(name) == held.values(name) != []


def test_a_nan_is_traced_to_the_file_of_its_field(tapdbg):
    two_heads(tapdbg, {"missing": "keep"})
    np.save("price.npy", np.where(np.arange(6)[:, None] == 4, np.nan, PRICE))
    stop = tapdbg("train", status=1).records[-1]
    assert (stop["name"], stop["row"], stop["source"]["file"]) == ("y_true.price", 4, "price.npy")


def test_lone_fields_match_whatever_their_keys(tapdbg):
    np.save("a.npy", A[:, :, None])
    np.save("y.npy", PRICE)
    keys = {"inputs": {"facts": [3]}, "loss": {"price": "mse"}, "metrics": {"price": "mae"}, "outputs": "price"}
    data = {"train": {"x": "a.npy", "y": {"amount": "y.npy"}}, "shuffle": False}
    tapdbg.config(data=data, model=[dense(1, input="x.facts", name="price")], **keys)
    y_pred, mae = watch(tapdbg, "y_pred", "epoch_mae")
    assert mae == pytest.approx(abs(y_pred - PRICE).mean(), rel=1e-5)


def test_declared_inputs_need_no_data(tapdbg):
    tapdbg.config(inputs={"a": [3], "b": [2, 2]}, model=MODEL, outputs=["kind", "price"], loss=LOSSES)
    lets = ["--let", "x.a=[[1, 2, 3], [4, 5, 6]]", "--let", "x.b=zeros([2, 2, 2])"]
    assert np.shape(tapdbg("eval", "y_pred.kind", *lets).values("y_pred.kind")) == (1, 2, 3)
    assert "x.b" in tapdbg("eval", "y_pred.kind", *lets[:2], status=2).stderr


def test_a_model_of_a_custom_step_takes_a_list(tapdbg):
    np.savez("d.npz", x=A, y=PRICE)
    models = {"critic": [{"type": "lambda", "input": "x1", "expr": "input * 2", "name": "twice"}]}
    models["critic"] += [{"type": "concatenate", "input": ["twice", "x2"]}, dense(1)]
    step = ["score = critic([x, y_true])", "cost = mean(score)", {"minimize": "cost", "model": "critic"}]
    tapdbg.config(data={"train": "d.npz", "shuffle": False}, models=models, step=step)
    assert watch(tapdbg, "score.layer2")[0] == pytest.approx(np.c_[2 * A, PRICE])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('inputs={"a": [4], "b": [2, 2]}', ["inputs.a", "[4]", "[6, 3]"]),
        ('inputs={"c": [4], "b": [2, 2]}', ["inputs.c", "x.a, x.b"]),
        ("data.train.x.b=null", ["model.layer1", "x.b"]),
        ("data.train.y.price=null", ["loss.price", "y_true.price"]),
        ("loss.prize=mse", ["loss", "did you mean 'price'"]),
        ("loss_weights=[1]", ["loss_weights", "kind, price"]),
        ('outputs=["kind", "kind"]', ["outputs", "twice"]),
        ('class_weight={"0": 2}', ["class_weight", "by output"]),
        ("data.labels.knd=ids", ["data.labels", "did you mean 'kind'"]),
        ("data.train.sample_weight=a.npy", ["sample_weight", "[6, 3]", "[6]"]),
        ('data.validation={"x": {"a": "a.npy"}, "y": "kind.npy"}', ["data.validation", "x.b [2, 2]"]),
        ("data.train.y.kind=w.npy", ["w.npy: row 3", "0 to 2"]),
    ],
)
def test_what_does_not_fit_is_refused_before_step_1(tapdbg, setting, words):
    two_heads(tapdbg)
    message = tapdbg("train", "--set", setting, status=2).stderr
    assert all(word in message for word in words), message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "train", ["d.npz", {"x": "d.npz", "y": "d.npz"}, {"x": "d.npz:X_train", "y": "d*.npz:y_train"}]
)
def test_an_archive_gives_its_arrays(tapdbg, save, train):
    save("d.npz", X_train=A, y_train=PRICE, X_test=A[:2] + 1, y_test=PRICE[:2])
    data = {"train": train, "validation": "d.npz", "shuffle": False, "memory": 100}
    tapdbg.config(data=data, model=[dense(1)], loss="mse")
    assert watch(tapdbg, "x")[0] == pytest.approx(A)
    assert watch(tapdbg, "x", flags=["--phase", "validation"])[0] == pytest.approx(A[:2] + 1)


def test_a_recording_moves_with_its_archive_and_notices_a_change(tapdbg):
    Path("old").mkdir()
    np.savez("old/d.npz", images=A, labels=PRICE)
    tapdbg.config(
        "old/c.json", data={"train": {"x": "d.npz:images", "y": "d.npz:labels"}}, model=[dense(1)], loss="mse"
    )
    losses = tapdbg("train", "old/c.json", "--record", "old/run", "--watch", "loss").values("loss")
    shutil.move("old", "new")
    assert tapdbg("replay", "new/run", "--watch", "loss").values("loss") == losses
    np.savez("new/d.npz", images=A + 1, labels=PRICE)
    assert "has changed" in tapdbg("replay", "new/run", status=2).stderr


def test_a_bad_archive_is_refused_with_its_cause(tapdbg):
    np.savez("d.npz", images=A, labels=PRICE)
    tapdbg.config(data={"train": "d.npz"}, model=[dense(1)], loss="mean(y_pred)")
    assert "images, labels" in tapdbg("train", status=2).stderr
    named = ["--set", 'data.train={"x": "d.npz:images"}']
    assert "did you mean 'images'" in tapdbg("train", "--set", 'data.train={"x": "d.npz:image"}', status=2).stderr
    whole = Path("d.npz").read_bytes()
    at = whole.index(A.tobytes())
    Path("d.npz").write_bytes(whole[:at] + b"\1" + whole[at + 1 :])
    assert "damaged" in tapdbg("train", *named, status=2).stderr
    Path("d.npz").write_bytes(whole[:-40])
    assert "not a whole .npz" in tapdbg("train", *named, status=2).stderr


def series(tapdbg, window, **data):
    Path("s0.csv").write_text("hour,heat\n" + "".join(f"{i},{i * 10}\n" for i in range(7)))
    Path("s1.csv").write_text("hour,heat\n" + "".join(f"{i},{'' if i == 24 else i * 10}\n" for i in range(20, 29)))
    data = {"train": "s*.csv", "target": "heat", "window": window, "shuffle": False, "missing": "drop"} | data
    tapdbg.config(data=data, model=[{"type": "flatten"}, dense(1)], loss="mse")


@pytest.mark.parametrize(
    ("window", "starts"),
    [
        (3, [0, 1, 2, 3, 20, 25]),
        ({"length": 2, "stride": 2, "horizon": 3}, [0, 2, 22]),
        ({"length": 4, "horizon": 0}, [0, 1, 2, 3, 20, 25]),
    ],
)
def test_windows_stay_within_a_file_and_take_no_dropped_row(tapdbg, window, starts):
    series(tapdbg, window)
    options = {"horizon": 1} | (window if isinstance(window, dict) else {"length": window})
    hours = np.add.outer(starts, range(options["length"]))
    x, y_true = watch(tapdbg, "x", "y_true")
    assert x.tolist() == (hours[..., None] * ([1, 10] if options["horizon"] else [1])).tolist()
    assert y_true[:, 0].tolist() == ((hours[:, -1] + options["horizon"]) * 10).tolist()


def test_a_window_is_normalized_by_column_and_traced_to_the_row(tapdbg):
    series(tapdbg, 3, train="s0.csv", normalize="minmax")
    assert watch(tapdbg, "x")[0][0] == pytest.approx(np.array([[0, 0], [0.2, 0.2], [0.4, 0.4]]))
    series(tapdbg, 3, train="s1.csv", missing="keep", features="heat", target="hour")
    stop = tapdbg("train", status=1).records[-1]
    assert (stop["name"], stop["row"], stop["source"]) == ("x", 4, {"file": "s1.csv", "line": 6, "column": "heat"})


def test_a_window_that_cannot_work_says_why(tapdbg):
    series(tapdbg, 3)
    assert "too good" in tapdbg("train", "--set", "data.validation=0.3").stderr
    assert "too good" not in tapdbg("train", "--set", f"data.validation={json.dumps({'last': 0.3})}").stderr
    assert "spans 31 rows" in tapdbg("train", "--set", "data.window=30", status=2).stderr
    assert "data.memory" in tapdbg("train", "--set", "data.memory=50", status=2).stderr
