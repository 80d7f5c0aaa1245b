"""Keras's `fit` on arrays, captured as a whole run."""

import json
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

SCRIPTS = sorted((Path(__file__).parent / "fit_scripts").glob("*.py"))
RUN_ALL = """
import json, runpy, sys
histories = {script: runpy.run_path(script)["history"].history for script in sys.argv[1:]}
json.dump(histories, open("histories.json", "w"), default=float)
"""
START = """\
import keras, numpy as np, tensorflow as tf
keras.utils.set_random_seed(0)
rows, wanted = np.random.randn(12, 3), np.random.randn(12, 1)
"""
# Python's variables, each with the script's code that assigns it.
NAMES = {
    "own_loss": {"error": "error =", "pinball.error": "error =", "doubt": "doubt =", "worst.gap": "gap ="},
    "own_layers": {"opening": "opening =", "gate.opening": "opening ="},
    "keras2": {"error": "error =", "cubic.error": "error ="},
    "callbacks": {"hidden": 'name="hidden"'},
}


@pytest.fixture(scope="module")
def histories(tensorflow_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    subprocess.run([tensorflow_python, "-c", RUN_ALL, *SCRIPTS], cwd=folder, check=True)
    return json.loads((folder / "histories.json").read_text())


@pytest.fixture
def capture(tapdbg, tensorflow_python):
    def run(script, status=0):
        if not isinstance(script, Path):
            Path("train.py").write_text(START + dedent(script).lstrip("\n"))
            script = "train.py"
        done = tapdbg("capture", script, "-o", "captured", status=status, env={"TAPDBG_PYTHON": tensorflow_python})
        return " ".join(done.stderr.split())

    return run


def captured_config():
    return json.loads(Path("captured/tapdbg.json").read_text())


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_captured_fit_has_the_history_of_the_script(tapdbg, capture, histories, script):
    assert "captured `fit`" in capture(script)
    assert ("model" in captured_config()) == (script.stem != "own_layers")
    history = histories[str(script)]
    history = {name if name.startswith("val_") else f"epoch_{name}": numbers for name, numbers in history.items()}
    history.pop("epoch_learning_rate", None)
    trained = tapdbg("train", "captured/tapdbg.json", *(word for name in history for word in ("--watch", name)))
    for name, numbers in history.items():
        assert trained.values(name) == pytest.approx(numbers, rel=1e-3, abs=1e-5), name

    listed = {record["name"]: record for record in tapdbg("list", "captured/tapdbg.json").records}
    for name, text in NAMES[script.stem].items():
        record = listed.get(name) or next(x for x in listed.values() if name in x.get("aliases", ()))
        assert text in script.read_text().splitlines()[record["code"]["line"] - 1]


def test_draws_are_tapdbgs(tapdbg, capture):
    said = capture("""
        class Noisy(keras.layers.Layer):
            def call(self, signal):
                noise = tf.random.normal(tf.shape(signal))
                return signal + noise
        model = keras.Sequential([keras.layers.Dense(4), Noisy(), keras.layers.Dropout(0.5), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(rows, wanted, batch_size=5, epochs=2, callbacks=[keras.callbacks.CSVLogger("log.csv")])
        open("went_on", "w")
    """)
    assert "captured `fit`" in said and "CSVLogger is left out" in said
    assert not Path("went_on").exists() and not Path("log.csv").exists()
    assert len(set(tapdbg("train", "captured/tapdbg.json", "--watch", "sum(noise)").values("sum(noise)"))) == 6


def test_a_branch_on_a_tensor_is_not_taken_for_granted(capture):
    said = capture("""
        def capped(y_true, y_pred):
            error = tf.reduce_mean(tf.square(y_true - y_pred))
            return error if error < 1e6 else tf.sqrt(error)
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", capped)
        model.fit(rows, wanted, batch_size=6, verbose=0)
    """)
    assert "kept one by one" in said and "reads the contents of a tensor at train.py:6" in said
    assert captured_config()["data"]["batches"]["sizes"] == [[6, 6]]


def test_a_callback_that_changes_training_is_kept(tapdbg, capture):
    said = capture("""
        class Halve(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                self.model.optimizer.learning_rate = self.model.optimizer.learning_rate / 2
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(rows, wanted, epochs=3, callbacks=[Halve()], verbose=0)
    """)
    assert "the callback Halve may change training" in said
    assert tapdbg("train", "captured/tapdbg.json", "--watch", "learning_rate").values("learning_rate") == [
        0.5,
        0.25,
        0.125,
    ]


def test_a_model_that_only_looks_built_in_is_a_mismatch(capture):
    said = capture(
        """
        def relu(signal):
            return tf.abs(signal)
        model = keras.Sequential([keras.layers.Dense(4, relu, name="hidden"), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(rows, wanted)
        """,
        status=2,
    )
    assert "hidden (train.py:6) at step 1 differs" in said
    assert not Path("captured").exists()
