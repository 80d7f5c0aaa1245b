"""Imports files that real Keras 3 and Keras 2 saved (see tests/keras/make_models.py), and trains on from them."""

import json
import random
import re
import resource
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

with tarfile.open(ROOT / "tests/keras/models.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
CARRIED_ON = [name.removesuffix(".json") for name in FILES if name.endswith(".json")]


def unpack(*names):
    for name in names:
        Path(name).write_bytes(FILES[name])
    return names[0]


def imported(tapdbg, name, *flags):
    """Returns the config and standard error."""
    result = tapdbg("import", name if Path(name).exists() else unpack(name), "-o", "out", *flags)
    assert result.stdout == b""
    return json.loads(Path("out/tapdbg.json").read_text()), result.stderr


def refused(tapdbg, name, *flags):
    result = tapdbg("import", name if Path(name).exists() else unpack(name), "-o", "out", *flags, status=2)
    assert not Path("out").exists()
    return result.stderr


def edited(name, change):
    """A copy of a .keras file, with `change` applied to its config."""
    with zipfile.ZipFile(unpack(name)) as source, zipfile.ZipFile("edited.keras", "w", zipfile.ZIP_DEFLATED) as copy:
        config = json.loads(source.read("config.json"))
        change(config)
        copy.writestr("config.json", json.dumps(config))
        for part in ("metadata.json", "model.weights.h5"):
            copy.writestr(part, source.read(part))
    return "edited.keras"


def layer(config, position):
    return config["config"]["layers"][position]["config"]


def tensor_names():
    content = Path("out/weights.safetensors").read_bytes()
    return set(json.loads(content[8 : 8 + struct.unpack("<Q", content[:8])[0]])) - {"__metadata__"}


@pytest.mark.parametrize("name", CARRIED_ON)
def test_training_carries_on_as_it_did_in_keras(tapdbg, name):
    keras = json.loads(FILES[f"{name}.json"])
    imported(tapdbg, name, "--data", unpack(keras["x"] + ".npy"), "--target", unpack(keras["y"] + ".npy"))
    train = ["train", "out/tapdbg.json", "--set", "data.shuffle=false", "--set", "batch_size=8"]
    losses = tapdbg(*train, "--epochs", 2, "--watch", "loss").values("loss")
    np.testing.assert_allclose(losses, keras["loss"], rtol=1e-4)
    predicted = tapdbg(*train, "--epochs", 2, "--watch", "y_pred", "--probe", "train[0:4]").values("y_pred")[-1]
    np.testing.assert_allclose(predicted, keras["y_pred"], atol=1e-4 * np.abs(keras["y_pred"]).max())
    if rates := keras.get("learning_rate"):
        ours = tapdbg(*train, "--epochs", len(rates) // 3, "--watch", "learning_rate").values("learning_rate")
        np.testing.assert_allclose(ours, rates, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("name", ["uncompiled-3.keras", "uncompiled-2.h5"])
def test_a_model_that_was_never_compiled_can_be_evaluated_without_data(tapdbg, name):
    config, said = imported(tapdbg, name)
    assert config == {
        "weights": "weights.safetensors",
        "model": [
            {"type": "dense", "name": "hidden", "units": 3, "input_shape": [4]},
            {"type": "dropout", "name": "dropout", "rate": 0.25, "seed": 3},
            {"type": "dense", "name": "dense", "units": 2},
        ],
    }
    assert '"data", "loss", "optimizer"' in said
    result = tapdbg("eval", "hidden", "hidden.kernel[1:2]", "--config", "out/tapdbg.json", "--let", "x=[[0, 1, 0, 0]]")
    assert result.records[0]["value"] == result.records[1]["value"] != [[0, 0, 0]]


def test_names_are_kept_or_made_fit_for_expressions(tapdbg):
    config, said = imported(tapdbg, "merges-3.keras")
    names = {entry["name"] for entry in config["model"]}
    assert {"layer1", "loss_layer", "_2nd_branch", "re_lu", "re_lu_2", "concatenate"} <= names
    assert "layer '2nd-branch' is named _2nd_branch" in said


def test_a_name_from_the_file_never_becomes_code_or_drives_the_terminal(tapdbg):
    name = edited("plain-3.keras", lambda config: layer(config, 3).update(name="\x1b[2J + f(x)"))
    config, said = imported(tapdbg, name)
    assert config["model"][2]["name"] == "__2J___f_x_"
    assert "\x1b" not in said


def test_text_where_a_number_belongs_never_becomes_an_expression(tapdbg):
    scale = edited("plain-3.keras", lambda config: layer(config, 2).update(scale="f(x)"))
    assert re.search(r"scale: found .*f\(x\).*, expected a number", refused(tapdbg, scale))
    rate = edited("plain-3.keras", lambda c: c["compile_config"]["optimizer"]["config"].update(learning_rate="f(x)"))
    assert "the learning-rate schedule f(x)" in refused(tapdbg, rate)


@pytest.mark.parametrize("name", ["activations-3.keras", "activations-3.h5", "activations-2.h5"])
def test_metrics_keep_their_names(tapdbg, name):
    config, said = imported(tapdbg, name, "--quiet")
    assert (config["metrics"], said) == (["categorical_accuracy", "mae", "auc"], "")


def compiled_with(**arguments):
    return edited("plain-3.keras", lambda config: config["compile_config"].update(arguments))


def test_a_metric_of_the_users_own_is_left_out_with_a_warning(tapdbg):
    own = {"module": "builtins", "class_name": "function", "config": "precision"}
    config, said = imported(tapdbg, compiled_with(metrics=[own], weighted_metrics=["accuracy"]), "--quiet")
    assert ("metrics" in config, config["weighted_metrics"]) == (False, ["accuracy"])
    assert said == "tapdbg: warning: the metrics: precision is left out; it has no part in training\n"


@pytest.mark.parametrize("name", ["constants-3.keras", "constants-3.h5", "constants-2.h5"])
def test_the_cosine_metric_is_the_similarity_and_not_the_loss(tapdbg, name):
    imported(tapdbg, name, "--data", unpack("table.npy"), "--target", unpack("values.npy"))
    run = tapdbg("train", "out/tapdbg.json", "--watch", "y_true", "--watch", "y_pred", "--watch", "cosine_similarity")
    a, b = (
        rows / np.linalg.norm(rows, axis=1)[:, None]
        for rows in map(np.array, run.values("y_true") + run.values("y_pred"))
    )
    assert run.values("cosine_similarity") == [pytest.approx((a * b).sum(1).mean(), abs=1e-6)]


@pytest.mark.parametrize("name", ["own_loss-3.keras", "own_loss-3.h5", "own_loss-2.h5"])
def test_a_loss_of_the_users_own_is_given_as_an_expression(tapdbg, name):
    assert "my_loss, whose code is not in the file; give it as an expression, with --loss" in refused(tapdbg, name)
    data = ["--data", unpack("table.npy"), "--target", unpack("values.npy")]
    assert refused(tapdbg, name, *data, "--loss", "abs(y_pred - truth)").startswith("tapdbg: error: --loss: ")
    config, _ = imported(tapdbg, name, *data, "--loss", "abs(y_pred - y_true)")
    assert config["optimizer"]["learning_rate"] == 0.25
    run = tapdbg("train", "out/tapdbg.json", "--watch", "loss", "--watch", "y_true", "--watch", "y_pred")
    assert run.values("loss") == [pytest.approx(np.abs(np.subtract(run.values("y_true"), run.values("y_pred"))).mean())]


def test_a_table_feeds_several_inputs_and_outputs(tapdbg):
    Path("rows.csv").write_text("age,the size,cost,pet\n1,2,3,cat\n4,3,2,dog\n")
    flags = ["--data", "rows.csv", "--target", "kind=pet", "--target", "price=cost"]
    assert "expected NAME=... for each of kind, price" in refused(tapdbg, "two_ends-3.keras", *flags[:3], "pet")
    assert "say which one it is for" in refused(tapdbg, "two_ends-3.keras", "--loss", "mae")
    config, _ = imported(tapdbg, "two_ends-3.keras", *flags, "--loss", "price=mae")
    assert config["loss"] == {"kind": "sparse_categorical_crossentropy", "price": "mae"}
    assert config["loss_weights"] == {"price": 0.5}
    run = tapdbg("train", "out/tapdbg.json", "--set", "data.shuffle=false", "--watch", "concatenate")
    assert run.values("concatenate") == [[[2, 1], [3, 4]]]


def test_an_outputs_epoch_loss_is_a_mean_over_batches_as_in_fit(tapdbg):
    arrays = {"the_size": [1, 2, 3], "age": [1, 5, 9], "kind": [0, 1, 0], "price": [1, 2, 30]}
    np.savez("all.npz", **{name: np.float32(values) for name, values in arrays.items()})
    imported(tapdbg, "two_ends-3.keras", "--data", "all.npz")
    watches = ["--watch", "loss.price", "--watch", "epoch_price_loss"]
    run = tapdbg("train", "out/tapdbg.json", "--set", "batch_size=2", *watches)
    assert run.values("epoch_price_loss")[-1] == pytest.approx(np.mean(run.values("loss.price")))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--data", "values.npy", "--target", "classes.npy"], "[20, 2]"),
        (["--data", "table.npy", "--target", "values.npy"], "y_true has the shape [20, 2]"),
        (["--data", "rows.csv", "--target", "sort"], "'sort'"),
        (["--data", "rows.csv", "--target", "a"], "found the label 4"),
    ],
)
def test_data_that_cannot_fit_is_refused(tapdbg, flags, words):
    unpack("table.npy", "values.npy", "classes.npy")
    Path("rows.csv").write_text("a,b,c,d,kind\n1,2,3,4,0\n4,3,2,1,1\n")
    said = refused(tapdbg, "plain-3.keras", *flags)
    assert said.startswith("tapdbg: error: --data or --target: does not fit the model: ") and words in said


def test_what_the_file_cannot_settle_gets_a_warning(tapdbg):
    assert "does not save Huber's delta" in imported(tapdbg, "merges-3.keras")[1]
    shutil.rmtree("out")
    assert "epsilon after the square root" in imported(tapdbg, "old_adagrad-2.h5")[1]
    shutil.rmtree("out")
    assert "Keras 2 treated masks otherwise" in imported(tapdbg, "sequences-2.h5")[1]
    shutil.rmtree("out")
    assert "but not its Python methods" in imported(tapdbg, "subclass-3.keras")[1]
    shutil.rmtree("out")
    cosine = {"module": "keras.losses", "class_name": "CosineSimilarity", "config": {"name": "cosine_similarity"}}
    assert "does not save CosineSimilarity's axis" in imported(tapdbg, compiled_with(loss=cosine))[1]


def test_state_that_is_not_of_the_trainable_weights_is_dropped_as_keras_drops_it(tapdbg):
    said = imported(tapdbg, edited("adam-3.keras", lambda config: layer(config, 1).update(trainable=False)))[1]
    assert "starts afresh" in said
    assert tensor_names() == {"dense.kernel", "dense.bias", "dense_1.kernel", "dense_1.bias"}


@pytest.mark.parametrize("name", ["unsupported-3.keras", "unsupported-3.h5", "unsupported-2.h5"])
def test_everything_unsupported_is_listed_at_once(tapdbg, name):
    lines = refused(tapdbg, name).splitlines()[1:]
    wanted = [
        "'doubled': Lambda",
        "'crop': RandomCrop",
        "'odd_activation': the activation my_activation",
    ]
    wanted += ["OrthogonalRegularizer", "float16", "my_loss", "Halving", "use_ema"]
    for line, words in zip(lines, wanted, strict=True):
        assert words in line


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("impostors-3.keras", "layer 'own_class': custom.Dense"),
        ("impostors-3.keras", "the optimizer: LossScaleOptimizer"),
        ("shared_across_models-3.h5", "layer 'tied': its use in two models"),
        ("shared_across_models-2.h5", "layer 'tied': its use in two models"),
        ("only.weights.h5", "save it with model.save()"),
        ("table.npy", "table.npy: is not a Keras model"),
        ("external_link.h5", "is a link to elsewhere"),
        ("external_storage.h5", "is stored in another file"),
        ("virtual.h5", "is stored in another file"),
        ("oversized.h5", "claims the shape [1073741824, 2]"),
    ],
)
def test_refusals(tapdbg, name, words):
    assert words in refused(tapdbg, name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: layer(c, 3).update(lora_rank=2), "layer 'first': Dense with lora_rank=2"),
        (lambda c: layer(c, 4).update(renorm=True), "layer 'norm': BatchNormalization with renorm=true"),
        (lambda c: layer(c, 3).update(units=7), "first.kernel has the shape [4, 6], expected [4, 7]"),
        (lambda c: layer(c, 8).update(use_bias=True), "'layers/dense_1/vars/1' is missing"),
        (lambda c: c.update(class_name="Mine"), "the subclass Mine"),
        (lambda c: c["compile_config"].update(surprise=2), "compile() with surprise=2"),
        (lambda c: c["config"].update(surprise=2), "Sequential with surprise=2"),
        (lambda c: layer(c, 0).update(dtype="float16"), "an input of the dtype float16"),
        (lambda c: layer(c, 3).update(use_bias=False), "'layers/dense/vars/1', which its layer has no use for"),
        (lambda c: c["config"]["layers"].append(4), "its config is not one that Keras writes"),
        (lambda c: c["config"]["layers"].extend([c["config"]["layers"][2]] * 10000), "the limit of 10000"),
        (lambda c: c.update(padding=" " * (17 << 20)), "past the limit of 16 MiB"),
    ],
)
def test_edited_configs_are_refused(tapdbg, change, words):
    assert words in refused(tapdbg, edited("plain-3.keras", change))


def test_a_merge_of_one_input_is_kept(tapdbg):
    merge = {"module": "keras.layers", "class_name": "Concatenate", "config": {"name": "joined"}}
    config, _ = imported(tapdbg, edited("plain-3.keras", lambda config: config["config"]["layers"].append(merge)))
    assert config["model"][-1]["input"] == [config["model"][-2]["name"]]


def test_a_cycle_of_layers_is_refused(tapdbg):
    def loop(config):
        config["config"]["layers"][1]["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = "add_1"

    assert "does not connect" in refused(tapdbg, edited("operators-3.keras", loop))


def test_compressed_big_endian_weights(tapdbg):
    imported(tapdbg, "compressed.h5")
    assert tapdbg("eval", "only.kernel", "--config", "out/tapdbg.json").values("only.kernel") == [[[1, 1]] * 4]


def test_an_unzipped_model_is_the_same_as_a_zipped_one(tapdbg):
    zipfile.ZipFile(unpack("nested-3.keras")).extractall("folder")
    imported(tapdbg, "nested-3.keras")
    tapdbg("import", "folder", "-o", "deep/again")
    for name in ("tapdbg.json", "weights.safetensors"):
        assert Path("out", name).read_bytes() == Path("deep/again", name).read_bytes()


@pytest.mark.parametrize(("target", "written"), [("kind", "kind"), ("-1", -1)])
def test_a_table_is_found_from_where_the_config_is(tapdbg, monkeypatch, target, written):
    Path("rows.csv").write_text("a,b,c,d,kind\n1,2,3,4,cat\n4,3,2,1,dog\n")
    config, _ = imported(tapdbg, "plain-3.keras", "--data", "rows.csv", f"--target={target}")
    assert config["data"] == {"train": "../rows.csv", "target": written}
    monkeypatch.chdir("out")
    assert tapdbg("train", "--epochs", 1, "--watch", "first").records[0]["shape"] == [2, 6]


def test_bad_flags(tapdbg):
    assert "--target needs --data" in refused(tapdbg, "plain-3.keras", "--target", "kind")
    assert "absent.csv" in refused(tapdbg, "plain-3.keras", "--data", "absent.csv")
    assert "absent.keras" in tapdbg("import", "absent.keras", "-o", "out", status=2).stderr
    assert "cannot make the folder" in tapdbg("import", "plain-3.keras", "-o", "plain-3.keras", status=2).stderr


@pytest.mark.parametrize("existing", ["tapdbg.json", "weights.safetensors"])
def test_nothing_is_overwritten(tapdbg, existing):
    Path(existing).write_text("mine")
    assert existing in tapdbg("import", unpack("plain-3.keras"), "-o", ".", status=2).stderr
    assert {path.name for path in Path().iterdir()} == {existing, "plain-3.keras"}
    assert Path(existing).read_text() == "mine"


def test_a_failed_write_leaves_nothing(tapdbg):
    words = [tapdbg.binary, "import", unpack("plain-3.keras"), "-o", "out"]
    done = subprocess.run(
        words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)), capture_output=True
    )
    assert (done.returncode, Path("out").exists()) == (3, False)


@pytest.mark.parametrize("name", ["plain-3.keras", "plain-2.h5"])
def test_a_file_cut_short_is_refused(tapdbg, name):
    for size in [0, 4, *range(9, len(FILES[name]), len(FILES[name]) // 10)]:
        Path("cut").write_bytes(FILES[name][:size])
        assert refused(tapdbg, "cut").startswith("tapdbg: error: cut: ")


def test_a_changed_byte_in_an_archive_is_noticed(tapdbg):
    content = bytearray(FILES["plain-3.keras"])
    content[len(content) // 2] ^= 1
    Path("changed.keras").write_bytes(content)
    assert "model.weights.h5 is damaged" in refused(tapdbg, "changed.keras")


@pytest.mark.parametrize("name", ["plain-3.keras", "nested-2.keras", "shared-3.keras"])
def test_a_config_with_any_value_replaced_is_imported_or_refused(tapdbg, name):
    chance = random.Random(name)

    def replace_one(node):
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if node[key] and isinstance(node[key], dict | list) and chance.random() < 0.9:
            return replace_one(node[key])
        node[key] = chance.choice([None, -1, 1e300, "dense", [], {}, [[]], True])

    for attempt in range(20):
        result = tapdbg("import", edited(name, replace_one), "-o", attempt, status=None)
        assert result.status == (0 if Path(str(attempt)).exists() else 2), result.stderr
        assert "HDF5 library" not in result.stderr  # What a crash is reported as.


def test_only_import_loads_hdf5_and_an_installed_copy_finds_it(tapdbg):
    assert b"hdf5" not in subprocess.check_output(["ldd", tapdbg.binary])
    for folder in ("bin", "libexec/tapdbg"):
        Path(folder).mkdir(parents=True)
    words = [shutil.copy(tapdbg.binary, "bin"), "import", unpack("plain-3.keras"), "-o", "out"]
    assert subprocess.run(words, capture_output=True).returncode == 3
    Path("libexec/tapdbg/tapdbg-import").symlink_to(tapdbg.binary + "-import")
    assert subprocess.run(words, capture_output=True).returncode == 0
