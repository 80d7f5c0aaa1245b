"""TensorFlow scripts, captured and run again. A script prints `EXPR = NUMBER` for what tapdbg must get at each step."""

import json
import re
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
from test_torch_capture import assert_same_run, printed_by

HERE = Path(__file__).parent
SCRIPTS = HERE / "tf_scripts"


@pytest.fixture
def capture(tapdbg, tensorflow_python):
    def run(script, *flags, status=0):
        environment = {"TAPDBG_PYTHON": tensorflow_python, "TF_CPP_MIN_LOG_LEVEL": "3"}
        return tapdbg("capture", script, "-o", "captured", *flags, status=status, env=environment)

    return run


def write_script(text):
    Path("train.py").write_text(dedent(text).lstrip("\n"))
    return "train.py"


def captured_config():
    return json.loads(Path("captured/tapdbg.json").read_text())


def layer_types():
    return {statement["type"] for statement in captured_config()["step"] if "type" in dict.fromkeys(statement)}


@pytest.mark.parametrize(("seed", "mode"), [(0, "eager"), (1, "graph")])
def test_each_operation_agrees_with_tensorflow(capture, tensorflow_python, seed, mode):
    said = capture(HERE / "tf_operations.py", "--", seed, mode).stderr
    errors = dict(re.findall(r"(outputs|gradients) within (\S+?),", said))
    assert len(errors) == 2 and max(map(float, errors.values())) < 2e-4, errors
    assert len([name for name in Path("captured/tapdbg.json").read_text().split('"') if name.startswith("of_")]) > 150
    listing = "from tapdbg_capture.tf_ops import TABLE, draws; print(*TABLE.keys() - draws.TABLE.keys())"
    table = subprocess.check_output([tensorflow_python, "-Bc", listing], cwd=HERE.parents[1] / "lib/tapdbg/capture")
    assert set(table.decode().split()) - set(re.search(r"^operations: (.*)", said, re.M)[1].split()) <= {"Identity"}


def test_known_layers_stay_built_in(tapdbg, capture):
    assert_same_run(tapdbg, capture(SCRIPTS / "sequences.py"))
    assert layer_types() >= {"embedding", "bidirectional", "lstm", "multi_head_attention", "batch_normalization"}
    assert captured_config()["data"]["batches"]["sizes"] == [[4, 4, 3], [4, 4, 3]]


def test_eager_code_without_keras(tapdbg, capture):
    assert_same_run(tapdbg, capture(SCRIPTS / "by_hand.py"))
    assert set(captured_config()["parameters"]) == {"hidden", "head.matrix"}


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_later_steps_of_fit_draw_what_a_plain_run_does(tapdbg, capture, tensorflow_python, package):
    captured = capture(SCRIPTS / "fit_dataset.py", "--steps", "3:7", "--", package)
    trained = assert_same_run(tapdbg, captured, slice(2, 7))
    assert sorted({(x["epoch"], x["step"]) for x in trained.records}) == [(1, 3), (2, 4), (2, 5), (2, 6), (3, 7)]
    plain = subprocess.run([tensorflow_python, SCRIPTS / "fit_dataset.py", package], capture_output=True, text=True)
    assert printed_by(captured)["loss"] == pytest.approx(printed_by(plain)["loss"][:7], rel=1e-4)


def test_states_and_added_gradients(tapdbg, capture):
    assert_same_run(tapdbg, capture(SCRIPTS / "stateful.py"))


def test_optimizers_go_on_from_their_state(tapdbg, capture):
    assert_same_run(tapdbg, capture(SCRIPTS / "optimizers.py", "--steps", "4:"), slice(3, None))


def test_a_step_that_no_graph_can_hold_is_run_eagerly(tapdbg, capture):
    captured = capture(SCRIPTS / "needs_eager.py")
    assert "needs_eager.py:12, so it is run eagerly" in captured.stderr
    assert "needs the contents of a tensor" in captured.stderr
    assert_same_run(tapdbg, captured)


def test_the_first_nan_is_kept_with_its_line(tapdbg, capture):
    script = write_script("""
        import keras, numpy as np, tensorflow as tf
        keras.utils.set_random_seed(0)
        def criterion(wanted, got):
            spread = tf.sqrt(got)
            return tf.square(spread - wanted)
        start = keras.initializers.Constant(1.0)
        model = keras.Sequential([keras.layers.Dropout(0.1), keras.layers.Dense(1, bias_initializer=start)])
        model.compile(keras.optimizers.SGD(0.02), criterion)
        report = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: print("loss =", logs["loss"]))
        model.fit(np.random.rand(32, 2) / 10, np.full(32, -0.1), batch_size=8, epochs=99, callbacks=[report], verbose=0)
    """)
    finite = printed_by(capture(script, "--until", "nonfinite"))["loss"]
    last = tapdbg("train", "captured/tapdbg.json", status=1).records[-1]
    assert len(finite) > 10 and (last["type"], last["step"]) == ("nonfinite", len(finite) + 1)
    assert last["code"] == {"file": "train.py", "line": 4}


def test_a_gan_on_batches_with_a_frozen_critic(tapdbg, capture):
    script = write_script("""
        import numpy as np, tf_keras as keras
        keras.utils.set_random_seed(0)
        layers, Adam = keras.layers, keras.optimizers.legacy.Adam
        generator = keras.Sequential([keras.Input((2,)), layers.Dense(3), layers.BatchNormalization()])
        critic = keras.Sequential([keras.Input((3,)), layers.Dense(4, "tanh"), layers.Dense(1, "sigmoid")])
        critic.compile(critic_optimizer := Adam(0.01), "binary_crossentropy")
        critic.trainable = False
        both = keras.Sequential([generator, critic])
        both.compile(generator_optimizer := Adam(0.01), "binary_crossentropy")
        for _ in range(5):
            noise = np.random.randn(6, 2)
            critic.train_on_batch(np.random.randn(6, 3), np.ones((6, 1)))
            critic.train_on_batch(generator.predict(noise, verbose=0), np.zeros((6, 1)))
            print("fooling =", both.train_on_batch(noise, np.ones((6, 1))))
    """)
    printed = printed_by(capture(script, "--steps", "2:4"))["fooling"]
    config = captured_config()
    assert set(config["optimizers"]) == {"critic", "generator"}
    loss = [statement["backward"] for statement in config["step"] if "backward" in dict.fromkeys(statement)][-1]
    assert tapdbg("train", "captured/tapdbg.json", "--watch", loss).values(loss) == pytest.approx(printed[1:4], 1e-4)


def test_all_that_cannot_be_taken_is_listed(capture):
    script = write_script("""
        import tensorflow as tf
        weight = tf.Variable([1.0, 2.0, 3.0])
        @tf.function
        def step():
            with tf.GradientTape() as tape:
                first = tf.math.zeta(3.0, weight)
                second = tf.py_function(tf.square, [weight], tf.float32)
                loss = tf.reduce_sum(first + second)
            weight.assign_sub(0.1 * tape.gradient(loss, weight))
        for _ in range(3):
            step()
    """)
    said = capture(script, status=2).stderr
    assert "train.py:6: Zeta" in said and "train.py:7: EagerPyFunc" in said
    assert not Path("captured").exists()
