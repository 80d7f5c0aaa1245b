"""What a debugger adds to recurrence, attention and shared weights: names, the same bits, replay, blame and errors."""

from pathlib import Path

import numpy as np
import pytest
from conftest import dense

ROWS, TIME, FEATURES = 12, 5, 3


def of(kind, **options):
    return {"type": kind, **options}


def configure(tapdbg, *layers, x=None, data=None, **keys):
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, TIME, FEATURES)) if x is None else x
    np.save("x.npy", x.astype("float32"))
    np.save("y.npy", random.standard_normal((len(x), 1)))
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "shuffle": False} | (data or {})
    keys = {"loss": "mse", "optimizer": "sgd", "batch_size": 4} | keys
    tapdbg.config(data=data, model=[*layers, of("flatten"), dense(1)], **keys)


def first_step(tapdbg, *expressions):
    watches = [f"--watch={expression}" for expression in expressions]
    result = tapdbg("train", "--max-steps", "1", *watches)
    return [np.array(result.values(expression)[0], float) for expression in expressions]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@pytest.mark.parametrize("backwards", [False, True])
def test_each_gate_of_an_lstm_at_each_time_step(tapdbg, backwards):
    configure(tapdbg, of("lstm", units=2, name="lstm", go_backwards=backwards))
    names = [
        "kernel",
        "recurrent_kernel",
        "bias",
        "input_gate",
        "forget_gate",
        "candidate",
        "output_gate",
        "c",
        "h",
        "state_c",
    ]
    x, kernel, recurrent, bias, *series, last_c = first_step(tapdbg, "x", *(f"lstm.{name}" for name in names))
    assert bias.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
    assert_close(recurrent @ recurrent.T, np.eye(2))
    h = c = np.zeros((4, 2))
    for time in range(TIME)[:: -1 if backwards else 1]:
        i, f, g, o = np.split(x[:, time] @ kernel + h @ recurrent + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        assert_close([each[:, time] for each in series], [sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o), c, h])
    assert_close(last_c, c)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_states_gradient_comes_through_the_later_steps(tapdbg, wrapped):
    layer, x = of("simple_rnn", units=2), np.random.default_rng(1).standard_normal((ROWS, 2, TIME, FEATURES))
    configure(tapdbg, of("time_distributed", layer=layer) if wrapped else layer, x=x if wrapped else x[:, 0])
    names = ("layer1.h", "layer1.h.grad", "layer1.grad", "layer1.recurrent_kernel")
    h, h_grad, expected, recurrent = first_step(tapdbg, *names)
    for time in reversed(range(TIME)):
        assert_close(h_grad[..., time, :], expected)
        expected = expected * (1 - h[..., time, :] ** 2) @ recurrent.T
    assert np.abs(h_grad[..., 0, :]).min() > 0


@pytest.mark.parametrize("reset_after", [False, True])
def test_each_gate_keeps_its_own_dropout_for_the_whole_sequence(tapdbg, reset_after):
    layer = of("gru", units=6, name="gru", dropout=0.5, recurrent_dropout=0.25, use_bias=False, reset_after=reset_after)
    configure(tapdbg, layer)
    names = ["kernel", "recurrent_kernel", "mask", "recurrent_mask", "h"]
    x, kernel, recurrent, mask, recurrent_mask, series = first_step(tapdbg, "x", *(f"gru.{name}" for name in names))
    assert mask.shape == (4, 3, FEATURES) and not (mask[:, 0] == mask[:, 1]).all()
    kernels, recurrents, h = np.split(kernel, 3, axis=1), np.split(recurrent, 3, axis=1), np.zeros((4, 6))
    for time in range(TIME):
        now = [x[:, time] * mask[:, gate] / 0.5 @ kernels[gate] for gate in range(3)]
        past = [h * recurrent_mask[:, gate] / 0.75 for gate in range(3)]
        update, reset = (sigmoid(now[gate] + past[gate] @ recurrents[gate]) for gate in range(2))
        memory = reset * (past[2] @ recurrents[2]) if reset_after else reset * past[2] @ recurrents[2]
        h = update * h + (1 - update) * np.tanh(now[2] + memory)
        assert_close(series[:, time], h)


def test_attention_shows_its_scores_and_drops_some(tapdbg):
    layer = of("multi_head_attention", name="a", num_heads=2, key_dim=4, use_causal_mask=True, dropout=0.5)
    configure(tapdbg, layer)
    names = ["query", "key", "value", "logits", "scores", "mask", "heads"]
    query, key, value, logits, scores, mask, heads = first_step(tapdbg, *(f"a.{name}" for name in names))
    assert_close(logits, np.einsum("bqhd,bkhd->bhqk", query, key) / 2)
    weights = np.tril(np.exp(logits))
    assert_close(scores, weights / weights.sum(-1, keepdims=True))
    assert 0.3 < mask.mean() < 0.7
    assert_close(heads, np.einsum("bhqk,bkhd->bqhd", scores * mask * 2, value))


def test_a_projection_takes_its_fans_from_its_inputs_and_its_heads(tapdbg):
    configure(tapdbg, dense(40), of("multi_head_attention", name="a", num_heads=4, key_dim=15))
    for kernel in first_step(tapdbg, "a.query.kernel", "a.attention_output.kernel"):
        assert 0.99 < np.abs(kernel).max() / np.sqrt(6 / (40 + 60)) <= 1


@pytest.mark.parametrize(
    ("layer", "mean", "variance"),
    [
        (of("gaussian_noise", stddev=0.5), 0, 1.25),
        (of("gaussian_dropout", rate=0.5), 0, 2),
        (of("alpha_dropout", rate=0.3), 0, 1),
        (of("spatial_dropout1d", rate=0.5), 0, 2),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_noise_has_its_moments_and_only_in_training(tapdbg, layer, mean, variance):
    x = np.random.default_rng(2).standard_normal((4, 4, 4000))
    configure(tapdbg, layer, of("shared", layer="layer1", input="x", training=False), x=x)
    moments = ("mean(layer1)", "mean(square(layer1))", "max(abs(layer2 - x))")
    np.testing.assert_allclose(first_step(tapdbg, *moments), [mean, variance, 0], atol=0.06)


@pytest.mark.parametrize(("data_format", "shared"), [("channels_last", (1, 2)), ("channels_first", (2, 3))])
def test_spatial_dropout_drops_whole_channels(tapdbg, data_format, shared):
    configure(tapdbg, of("spatial_dropout2d", rate=0.5, data_format=data_format), x=np.ones((4, 5, 5, 5)))
    (output,) = first_step(tapdbg, "layer1")
    assert set(output.mean(shared).ravel()) == {0, 2}


EVERYTHING = [
    of("masking"),
    of("gaussian_noise", stddev=0.1),
    of("bidirectional", layer=of("lstm", units=19, return_sequences=True, dropout=0.2, recurrent_dropout=0.2)),
    of("multi_head_attention", num_heads=3, key_dim=7, dropout=0.1, use_causal_mask=True),
    of("maximum", input=["layer3", "layer4"]),
    of("time_distributed", layer=of("model", layers=[dense(34, "gelu"), of("batch_normalization")])),
    of("additive_attention"),
    of("group_normalization", groups=2),
    of("gru", units=34, return_sequences=True, stateful=True, name="gru"),
    of("shared", layer="gru"),
]


@pytest.fixture
def everything(tapdbg):
    x = np.random.default_rng(3).standard_normal((111, TIME, 23))
    x[::3, -2:] = 0
    configure(tapdbg, *EVERYTHING, x=x, data={"validation": {"last": 1 / 3}}, batch_size=37, epochs=2, optimizer="adam")


def test_neither_looking_nor_the_machine_changes_a_bit(tapdbg, everything):
    def run(*flags, isa=""):
        lines = tapdbg("train", "--save-weights", "weights", *flags, env={"TAPDBG_ISA": isa}).stdout
        return Path("weights").read_bytes(), lines

    watch = ("--watch", "**", "--show", "stats", "--every", "3", "--phase", "train", "--phase", "validation")
    expected = run(*watch, "--threads", "1")
    assert run(*watch, "--threads", "3") == expected
    assert run(*watch, "--eager", isa="portable") == expected
    assert run("--threads", "3")[0] == expected[0]
    assert run("--watch", "gru.h", "--probe", "train", "--show", "stats")[0] == expected[0]


def test_a_watch_that_calls_a_model_changes_none_of_its_state(tapdbg):
    np.save("x.npy", np.random.default_rng(4).standard_normal((ROWS, TIME, FEATURES)))
    tapdbg.config(
        data={"train": {"x": "x.npy"}, "shuffle": False},
        batch_size=4,
        models={"net": [of("gru", units=2, stateful=True), of("batch_normalization")]},
        step=["loss = mean(sin(net(x) + 1))", {"minimize": "loss", "model": "net"}],
    )
    tapdbg("train", "--save-weights", "plain")
    tapdbg("train", "--save-weights", "watched", "--watch", "net(x + 1)")
    assert Path("watched").read_bytes() == Path("plain").read_bytes()


def test_the_doctor_knows_a_softmax_layer(tapdbg):
    tapdbg("init")
    model = '[{"type": "dense", "units": 3}, {"type": "softmax", "axis": 1}]'
    report = tapdbg("doctor", "--set", f"model={model}", "--set", "loss.from_logits=true", status=None).stdout
    assert b"probabilities-as-logits" in report


def test_set_reaches_into_an_inner_model(tapdbg):
    configure(tapdbg, of("model", name="inner", layers=[dense(2), dense(2)]))
    change = ("--set", "model.inner.layers.layer2.units=7")
    assert tapdbg("eval", "--config", "tapdbg.json", *change, "inner.layer2.bias").records[0]["shape"] == [7]


def test_the_steps_of_a_loop_cannot_be_given(tapdbg):
    configure(tapdbg, of("gru", units=2))
    result = tapdbg("eval", "--config", "tapdbg.json", "--at", "1", "--let", "layer1.h=0", "y_pred", status=2)
    assert "cannot be given a value" in result.stderr


STATEFUL = of("lstm", units=2, stateful=True, name="lstm")
BOTH_PHASES = ("--watch", "lstm.carried_c", "--watch", "lstm.state_c", "--phase", "train", "--phase", "validation")


def test_states_run_on_through_validation_and_into_the_next_epoch(tapdbg):
    configure(tapdbg, STATEFUL, data={"validation": {"last": 0.5}}, batch_size=2, epochs=3)
    result = tapdbg("train", *BOTH_PHASES)
    starts, ends = result.values("lstm.carried_c"), result.values("lstm.state_c")
    assert len(starts) == 18
    assert starts == [[[0, 0], [0, 0]], *ends[:-1]]


def test_a_stateful_run_replays_and_resumes(tapdbg):
    configure(tapdbg, STATEFUL, data={"validation": {"last": 0.5}}, batch_size=2, epochs=3)
    live = tapdbg("train", *BOTH_PHASES).records
    tapdbg("train", "--record", "run")
    assert tapdbg("replay", "run", *BOTH_PHASES, "--steps", "6:7").records == [r for r in live if r["step"] in (6, 7)]
    tapdbg("train", "--record", "start", "--epochs", "1")
    assert tapdbg("train", "--resume", "start", "--epochs", "3", *BOTH_PHASES).records == live[len(live) // 3 :]


@pytest.mark.parametrize(
    "layer",
    [
        of("lstm", units=2, return_sequences=True),
        of("gru", units=2, reset_after=False),
        of("multi_head_attention", num_heads=2, key_dim=2, use_causal_mask=True),
    ],
    ids=lambda layer: layer["type"],
)
def test_second_derivatives_agree_with_differences(tapdbg, layer):
    """The slope of a gradient penalty, along the direction in which one step of SGD then moves the weights."""
    rate = 1e-3
    loss = ["slope = grad(sum(y_pred), x)", "sum(square(slope))"]
    configure(tapdbg, layer, loss=loss, optimizer=of("sgd", learning_rate=rate), batch_size=ROWS, epochs=2)
    records = tapdbg("train", "--watch", "loss", "--watch", "**.kernel.grad", "--watch", "**.bias.grad",
                     "--watch", "*.*_kernel.grad" if "units" in layer else "loss").records  # fmt: skip
    losses = {r["step"]: r["value"] for r in records if r["name"] == "loss"}
    gradients = [{r["name"]: r["value"] for r in records if r["step"] == s and r["name"] != "loss"} for s in (1, 2)]
    slope = sum(np.sum(np.add(first, gradients[1][name]) / 2 * first) for name, first in gradients[0].items())
    assert (losses[1] - losses[2]) / rate == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize(
    "layer",
    [
        of("bidirectional", layer=of("gru", units=2)),
        of("multi_head_attention", num_heads=2, key_dim=2),
        of("time_distributed", layer=dense(2)),
    ],
    ids=lambda layer: layer["type"],
)
def test_a_nan_is_traced_to_its_row_and_time_step(tapdbg, layer):
    x = np.ones((ROWS, TIME, FEATURES))
    x[6, 3, 1] = np.nan
    configure(tapdbg, layer, x=x, data={"missing": "keep"})
    record = tapdbg("train", status=1).records[-1]
    assert (record["step"], record["name"], record["row"], record["index"]) == (2, "x", 6, [2, 3, 1])


def test_an_overflow_within_the_loop_is_traced_to_its_row(tapdbg):
    x = np.zeros((ROWS, TIME, FEATURES))
    x[6, 1] = 1e30
    growing = {"kernel_initializer": "ones", "recurrent_initializer": of("constant", value=1e3)}
    layer = of("simple_rnn", units=2, name="rnn", activation="relu", use_bias=False, **growing)
    configure(tapdbg, layer, x=x, optimizer=of("sgd", learning_rate=0))
    record = tapdbg("train", status=1).records[-1]
    assert (record["step"], record["name"], record["value"], record["row"]) == (2, "rnn", "Infinity", 6)


def test_a_sequence_ten_times_as_long_needs_ten_times_the_work(tapdbg):
    def elements(time):
        configure(tapdbg, of("lstm", units=2, return_sequences=True), x=np.ones((4, time, FEATURES)))
        return sum(np.prod(kernel["shape"]) for kernel in tapdbg("list", "--graph").records)

    assert 8 < elements(100) / elements(10) < 11


LSTM = of("lstm", units=2)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([of("flatten"), LSTM], ["model.layer2:", "[batch, time, features]", "[4, 15]"]),
        ([LSTM, of("gru", units=3, input="x", initial_state="layer1")], ["model.layer2:", "[4, 2]", "[4, 3]"]),
        ([LSTM, LSTM | {"input": "x", "initial_state": "layer1"}], ["model.layer2:", "2 states", "given 1"]),
        ([LSTM | {"mask": "x[:, :4, 0]"}], ["model.layer1:", "[4, 4]", "[4, 5, 3]"]),
        ([of("bidirectional", layer=dense(2))], ["model.layer1.layer:", "lstm"]),
        ([of("bidirectional", layer=LSTM, backward_layer=LSTM)], ["model.layer1.backward_layer:", "go_backwards"]),
        ([of("time_distributed", layer=LSTM)], ["model.layer1.layer:", "[batch, time, features]"]),
        ([dense(2), of("add", input=["x", "layer1"])], ["model.layer2:", "[4, 5, 3]", "[4, 5, 2]"]),
        ([of("subtract")], ["model.layer1:", "takes 2 inputs"]),
        ([dense(3), of("add")], ["model.layer2:", "nothing to merge"]),
        ([dense(3), of("concatenate")], ["model.layer2:", "nothing to merge"]),
        ([of("model", layers=[of("maximum")])], ["model.layer1.layers.layer1:", "nothing to merge"]),
        ([of("flatten"), of("attention")], ["model.layer2:", "[batch, time, features]", "[4, 15]"]),
        ([of("flatten"), of("additive_attention")], ["model.layer2:", "[batch, time, features]", "[4, 15]"]),
        ([dense(2, input_shape=[5, 4])], ["model.layer1: input_shape:", "[5, 4]", "[4, 5, 3]"]),
        ([dense(2, input=["x", "x"])], ["model.layer1:", "one input"]),
        ([of("add", input=["x", "later"])], ["model.layer1:", "'later'"]),
        ([dense(2), of("dot", axes=-1, input=["x", "layer1"])], ["model.layer2:", "[4, 5, 3]", "[4, 5, 2]"]),
        ([of("attention", input=["x", "x", "x[:, 1:]"])], ["model.layer1:", "[4, 5, 3]", "[4, 4, 3]"]),
        ([of("multi_head_attention", num_heads=2, key_dim=2, attention_mask="x")], ["[4, 5, 3]", "[4, 2, 5, 5]"]),
        ([of("einsum_dense", equation="ab,bc->ac", output_shape=2)], ["model.layer1:", "[4, 5, 3]"]),
        ([of("group_normalization", groups=2)], ["model.layer1:", "groups is 2", "[4, 5, 3]"]),
        ([dense(2, name="once"), of("shared", layer="once")], ["model.layer2:", "[3, 2]", "[2, 2]"]),
        ([dense(2, name="once"), of("shared", layer="onse")], ["model.layer2:", "did you mean 'once'"]),
        ([dense(3), of("shared", layer="layer1", use_causal_mask=True)], ["model.layer2.use_causal_mask:"]),
    ],
)
def test_a_layer_that_cannot_fit_is_refused_before_step_1(tapdbg, layers, words):
    configure(tapdbg, *layers)
    result = tapdbg("train", "--watch", "loss", status=2)
    assert all(word in result.stderr for word in words) and not result.stdout, result.stderr


def test_a_stateful_layer_refuses_a_short_batch_and_warns_of_shuffling(tapdbg):
    configure(tapdbg, STATEFUL, batch_size=5)
    result = tapdbg("train", "--watch", "loss", status=2)
    assert "model.layer1: a stateful layer needs batches of one size" in result.stderr and not result.stdout
    configure(tapdbg, STATEFUL, data={"shuffle": True})
    assert "shuffled" in tapdbg("train").stderr


@pytest.mark.parametrize(("levels", "calls", "limit"), [(40, 1, "limit of 32"), (2, 101, "limit of 10000")])
def test_inner_models_that_call_each_other_meet_a_limit(tapdbg, levels, calls, limit):
    models = [of("model", name=f"m{n + 1}", layers=[of("shared", layer=f"m{n}")] * calls) for n in range(levels)]
    configure(tapdbg, of("identity", name="m0"), *models)
    assert limit in tapdbg("train", status=2).stderr


@pytest.mark.parametrize(("after", "loss"), [(of("identity"), 40), (of("identity", keep_logits=False), -np.log(1e-7))])
def test_a_sigmoid_keeps_its_logits_unless_told(tapdbg, after, loss):
    np.save("x.npy", np.full((1, 1), -40.0))
    np.save("y.npy", np.ones((1, 1)))
    model = [dense(1, "sigmoid", kernel_initializer="ones"), after]
    tapdbg.config(data={"train": {"x": "x.npy", "y": "y.npy"}}, model=model, loss="binary_crossentropy")
    assert_close(first_step(tapdbg, "loss")[0], loss)


@pytest.mark.parametrize("sample", [[TIME, FEATURES, 1], [TIME, FEATURES, None]])
def test_both_ways_to_declare_an_input_add_a_last_axis(tapdbg, sample):
    for options, keys in [({"input_shape": sample}, {}), ({}, {"inputs": {"x": sample}})]:
        configure(tapdbg, of("identity", **options), **keys)
        assert first_step(tapdbg, "layer1")[0].shape == (4, TIME, FEATURES, 1)


def test_a_merge_takes_the_inputs_of_its_inner_model(tapdbg):
    configure(tapdbg, of("model", layers=[of("add")], input=["x", "2 * x"]))
    x, merged = first_step(tapdbg, "x", "layer1")
    np.testing.assert_allclose(merged, 3 * x, rtol=1e-6)
