"""Mistakes that Keras users make, and what they paste: each gets the right value or a message that says what to do."""

import numpy as np
import pytest
from conftest import dense

LSTM = {"type": "lstm", "units": 2}
TRUE, PRED = np.array([[0, 1, 0], [1, 0, 0]]), np.array([[0.2, 0.7, 0.1], [0.5, 0.25, 0.25]])
LETS = ["--let", f"a={TRUE.tolist()}", "--let", f"b={PRED.tolist()}"]


def configure(tapdbg, model, y="y.npy", loss="mse", **keys):
    np.save("x.npy", np.random.default_rng(3).normal(size=(5, 4, 3)).astype("f"))
    np.save("y.npy", np.arange(5) % 2)
    tapdbg.config(data={"train": {"x": "x.npy", "y": y}}, model=model, loss=loss, **keys)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("tf.keras.losses.MeanSquaredError()(a, b)", np.mean((TRUE - PRED) ** 2)),
        ("keras.losses.MeanAbsoluteError(reduction='sum')(a, b)", np.abs(TRUE - PRED).mean(1).sum()),
        ("keras.losses.CategoricalCrossentropy(reduction='none')(a, b)", -np.log([0.7, 0.5])),
        ("keras.losses.CategoricalCrossentropy(reduction=None)(a, b)", -np.log([0.7, 0.5])),
        ("keras.losses.BinaryCrossentropy(from_logits=True)(a, b)", np.mean(np.log1p(np.exp(PRED)) - TRUE * PRED)),
        ("keras.losses.SparseCategoricalCrossentropy(ignore_class=0)([1, 0], b)", -np.log(0.7)),
        ("2 * tf.losses.KLDivergence()(a, b)", -np.log([0.7, 0.5]).sum()),
    ],
)
def test_a_loss_class_reduces_its_terms(tapdbg, text, expected):
    np.testing.assert_allclose(tapdbg("eval", f"v={text}", *LETS).values("v")[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "text, message",
    [("Huber()", "(y_true, y_pred)"), ("Huber(2)(a, b)", "by its name"), ("Huber()(a, b, 2)", "two arguments")],
)
def test_a_loss_class_takes_no_argument_for_another(tapdbg, text, message):
    assert message in tapdbg("eval", f"keras.losses.{text}", *LETS, status=2).stderr


@pytest.mark.parametrize("loss", ["mse", "binary_crossentropy"])
def test_one_target_against_a_sequence_of_predictions(tapdbg, loss):
    configure(tapdbg, [LSTM | {"return_sequences": True}, dense(1, "sigmoid")], loss=loss)
    result = tapdbg("train", status=None)
    assert "[5]" in result.stderr and "[5, 4, 1]" in result.stderr
    assert "warning" not in tapdbg("train", "--set", "model.layer1.return_sequences=false").stderr


def test_auc_of_logits(tapdbg):
    configure(tapdbg, [LSTM, dense(1)], loss={"type": "binary_crossentropy", "from_logits": True}, metrics=["auc"])
    assert "metrics.0: sees only scores from 0 to 1" in tapdbg("train").stderr
    assert "warning" not in tapdbg("train", "--set", 'metrics=[{"type": "auc", "from_logits": true}]').stderr


def test_targets_and_outputs_that_do_not_match(tapdbg):
    configure(tapdbg, [LSTM, dense(1, name="p"), dense(1, name="q")], y={"p": "y.npy", "q": "y.npy"})
    assert "no loss reads y_true.p" in tapdbg("train").stderr
    both = ["train", "--set", 'outputs=["p", "q"]']
    assert "warning" not in tapdbg(*both).stderr
    assert "did you mean 'y_pred.p' or 'y_pred.q'?" in tapdbg(*both, "--watch", "y_pred", status=2).stderr
    error = tapdbg(*both, "--set", 'data.train.y={"p": "y.npy", "z": "y.npy"}', status=2).stderr
    assert "needs y_true.q, but the data has y_true.p, y_true.z" in error


@pytest.mark.parametrize(
    "layer, message", [({"type": "ReLU"}, '"activation": "relu"'), (LSTM, '"return_sequences": true')]
)
def test_a_layer_that_cannot_follow(tapdbg, layer, message):
    configure(tapdbg, [LSTM, layer, dense(1)])
    assert message in tapdbg("train", status=2).stderr


def test_a_name_that_lacks_its_middle_part(tapdbg):
    configure(tapdbg, [{"type": "bidirectional", "layer": LSTM, "name": "bi"}, dense(1)])
    assert "'bi.forward.h' or 'bi.backward.h'?" in tapdbg("train", "--watch", "bi.h", status=2).stderr


def test_why_lists_no_terms_that_do_not_add_up(tapdbg):
    configure(tapdbg, [{"type": "gru", "units": 2, "name": "gru"}, dense(1)])
    # The update gate is a factor of both terms of a state.
    assert b"terms that it is in" in tapdbg("debug", "--format", "text", "--ex", "why gru.h[0, 1, 0]").stdout
    assert b"sum of these terms" in tapdbg("debug", "--format", "text", "--ex", "why layer2.pre[0, 0]").stdout
