"""`doctor` on steps as scripts write them: each fault is traced to its line, and its healthy twin is left alone."""

import numpy as np
import pytest
from conftest import dense


def layer(name, source, kind):
    return {**kind, "name": name, "input": source}


UPDATE = {"backward": {"backward": "loss"}, "update": {"optimize": "**"}}
PICKED = "take_along_axis(logs, x.kind, axis=1)"
# Each statement has a label, by which a case replaces it or blames it.
CLASSIFIER = {
    "rows": "points = x.points",
    "hidden": layer("hidden", "points", dense(12, "tanh")),
    "features": "features = hidden",
    "out": layer("out", "features", dense(3)),
    "scores": "scores = out",
    "logs": "logs = log_softmax(scores, axis=1)",
    "loss": f"loss = -mean({PICKED})",
    **UPDATE,
}
REGRESSION = CLASSIFIER | {
    "out": layer("out", "features", dense(1)),
    "scores": "guess = out[:, 0]",
    "logs": "error = guess - x.amount[:, 0]",
    "loss": "loss = mean(error ** 2)",
}
FLAGS = REGRESSION | {
    "logs": "flag = x.amount[:, 0] > 0",
    "loss": "loss = mean((1 - flag) * guess - log_sigmoid(guess))",
}
NORMALIZED = {
    **dict(list(CLASSIFIER.items())[:2]),
    "mean": "centre = mean(hidden + arange(12), axis=0)",
    "running": {"assign": "running", "value": "0.9 * running + 0.1 * centre"},
    **CLASSIFIER,
    "features": "features = hidden + arange(12) - centre",
}
LANGUAGE = {
    "inputs": "ids = x.tokens[:, :-1]",
    "targets": "wanted = x.tokens[:, 1:]",
    "embed": layer("embed", "ids", {"type": "embedding", "input_dim": 7, "output_dim": 6}),
    "pairs": "pairs = embed @ swapaxes(embed, 1, 2)",
    "mask": "masked = where(tri(5), pairs, -1e9)",
    "attend": "mixed = embed + softmax(masked, axis=-1) @ embed",
    "out": layer("out", "mixed", dense(7)),
    "loss": "loss = -mean(take_along_axis(log_softmax(out), wanted[..., None], axis=-1))",
    **UPDATE,
}
# As PyTorch's cross_entropy takes a sequence.
CLASSES_FIRST = {
    **dict(list(LANGUAGE.items())[:7]),
    "turn": "turned = swapaxes(out, 1, 2)",
    **LANGUAGE,
    "loss": "loss = -mean(take_along_axis(log_softmax(turned, axis=1), wanted[:, None], axis=1))",
}
TWO_HEADS = {
    **dict(list(LANGUAGE.items())[:3]),
    "split": "heads = swapaxes(reshape(embed, [16, 5, 2, 3]), 1, 2)",
    "pairs": "pairs = heads @ swapaxes(heads, 2, 3)",
    "mask": LANGUAGE["mask"],
    "attend": "read = softmax(masked, axis=-1) @ heads",
    "join": "mixed = embed + reshape(swapaxes(read, 1, 2), [16, 5, 6])",
    **dict(list(LANGUAGE.items())[6:]),
}
ADVERSARIES = {
    "generator": layer("fake", "x.points", dense(1)),
    "critic": layer("judged", "concatenate([stop_gradient(fake), x.amount], axis=0)", dense(1)),
    "critic loss": "critic_loss = mean(softplus(judged[:16])) + mean(softplus(-judged[16:]))",
    "critic backward": {"backward": "critic_loss", "weights": "judged.*"},
    "critic update": {"optimize": "judged.*"},
    "again": layer("fooled", "fake", {"type": "shared", "layer": "judged"}),
    "loss": "loss = mean(softplus(-fooled))",
    "backward": {"backward": "loss", "weights": "fake.*"},
    "update": {"optimize": "fake.*"},
}
RECURRENT = CLASSIFIER | {
    "rows": "points = x.points[..., None]",
    "hidden": layer("hidden", "points", {"type": "gru", "units": 12, "return_sequences": True}),
    "features": "features = hidden[:, -1]",
}
ASCENT = {"type": "torch_adam", "learning_rate": 0.03, "maximize": True}
NORMALIZATION = {"type": "batch_normalization", "momentum": 0.9}

HEALTHY = {
    "classifier": CLASSIFIER,
    "regression": REGRESSION,
    "flags": FLAGS,
    "language model": LANGUAGE,
    "classes first": CLASSES_FIRST,
    "two heads": TWO_HEADS,
    "time first": {
        "inputs": "ids = x.tokens[:-1]",
        "targets": "wanted = x.tokens[1:]",
        "embed": LANGUAGE["embed"],
        "remember": "mixed = tanh(cumsum(embed, axis=0))",
        **dict(list(LANGUAGE.items())[6:]),
    },
    "prefix that looks ahead": LANGUAGE
    | {
        "targets": "wanted = where(arange(5) < 2, -100, x.tokens[:, 1:])[..., None]",
        "mask": "masked = where(tri(5) + (arange(5) < 3), pairs, -1e9)",
        "loss": "loss = -mean((wanted >= 0) * take_along_axis(log_softmax(out), relu(wanted), axis=-1))",
    },
    "adversaries": ADVERSARIES,
    "last position": RECURRENT,
    "first position of all": RECURRENT | {"features": "features = (hidden + mean(hidden, 1, keepdims=true))[:, 0]"},
    "loss that wanders about 0": REGRESSION | {"loss": "loss = 1e-6 * mean(out ** 2) + sin(step) - 0.85"},
    "running mean": NORMALIZED,
    "batch normalization": CLASSIFIER | {"features": layer("features", "hidden", NORMALIZATION | {"training": True})},
    "frozen layer": CLASSIFIER | {"hidden": layer("hidden", "points", dense(48, "tanh", trainable=False))},
    "detached on purpose": CLASSIFIER
    | {
        "hidden": layer("hidden", "points", dense(48, "tanh")),
        "features": "features = stop_gradient(hidden)",
        "update": {"optimize": "out.*"},
    },
    "accumulation": {**CLASSIFIER, "update": {"backward": "loss", "accumulate": True}, "last": {"optimize": "**"}},
    "mixup": CLASSIFIER | {"rows": "points = 0.99 * x.points + 0.01 * roll(x.points, 1, axis=0)"},
    "ranking": REGRESSION
    | {
        "logs": "gaps = guess[:, None] - guess",
        "loss": "loss = mean(softplus(-gaps * sign(x.amount - x.amount[:, 0])))",
    },
    "contrastive": CLASSIFIER
    | {
        "scores": "scores = out @ transpose(out)",
        "loss": "loss = -mean(logs * (x.kind == x.kind[:, 0]))",
    },
    "counts": REGRESSION | {"logs": "count = exp(x.amount[:, 0])", "loss": "loss = mean(exp(guess) - count * guess)"},
    "quantile": REGRESSION | {"loss": "loss = mean(maximum(0.7 * error, -0.3 * error))"},
}

# The rule, the healthy step, the statements that differ from it, and the one to blame.
FAULTS = [
    ("mixed-samples", CLASSIFIER, {"logs": "logs = log_softmax(scores, axis=0)"}, "logs"),
    ("mixed-samples", CLASSIFIER, {"features": "features = cumsum(hidden, axis=0)"}, "features"),
    ("mixed-samples", CLASSIFIER, {"rows": "points = reshape(transpose(x.points), [16, 4])"}, "rows"),
    ("unread-input", RECURRENT, {"features": "features = hidden[:, 0]"}, "features"),
    (
        "visible-target",
        LANGUAGE,
        {"attend": "mixed = conv(embed, ones([3, 1, 1]) * eye(6) * [[[0]], [[1]], [[2]]], padding='same')"},
        "attend",
    ),
    ("visible-target", LANGUAGE, {"mask": "masked = where(tri(5, k=1), pairs, -1e9)"}, "mask"),
    ("visible-target", LANGUAGE, {"targets": "wanted = x.tokens[:, :5]"}, "targets"),
    ("visible-target", LANGUAGE, {"mask": "masked = where(tri(5), pairs, 0)"}, "mask"),
    ("visible-target", LANGUAGE, {"attend": "mixed = embed + softmax(masked, axis=1) @ embed"}, "attend"),
    ("visible-target", CLASSES_FIRST, {"mask": "masked = pairs / 2"}, "mask"),
    ("visible-target", CLASSES_FIRST, {"turn": "turned = reshape(out, [16, 7, 5])"}, "turn"),
    ("visible-target", TWO_HEADS, {"split": "heads = reshape(embed, [16, 2, 5, 3])"}, "split"),
    ("visible-target", TWO_HEADS, {"join": "mixed = embed + reshape(read, [16, 5, 6])"}, "join"),
    ("no-gradient", CLASSIFIER, {"features": "features = stop_gradient(hidden)"}, "features"),
    ("no-gradient", CLASSIFIER, {"features": "features = hidden > 0"}, "features"),
    ("not-optimized", CLASSIFIER, {"update": {"optimize": "out.*"}}, "update"),
    ("uncleared-gradients", CLASSIFIER, {"backward": {"backward": "loss", "accumulate": True}}, "backward"),
    ("cleared-gradients", CLASSIFIER, {"update": {"optimize": []}}, "update"),
    ("probabilities-as-logits", CLASSIFIER, {"scores": "scores = softmax(out)"}, "scores"),
    ("probabilities-as-logits", FLAGS, {"scores": "guess = sigmoid(out)[:, 0]"}, "scores"),
    (
        "stacked-activations",
        CLASSIFIER,
        {"scores": "scores = softmax(out)", "logs": "logs = log(softmax(scores))"},
        "scores",
    ),
    ("logits-as-probabilities", CLASSIFIER, {"logs": "logs = log(clip(scores, 1e-7, 1))"}, "logs"),
    ("missing-logarithm", CLASSIFIER, {"logs": "logs = softmax(scores)"}, "logs"),
    ("missing-logarithm", CLASSIFIER, {"logs": "logs = scores"}, "loss"),
    ("loss-broadcast", REGRESSION, {"scores": "guess = out"}, "logs"),
    (
        "loss-broadcast",
        REGRESSION,
        {"logs": "error = broadcast_to(guess, [16, 16]) - broadcast_to(x.amount, [16, 16])"},
        "logs",
    ),
    (
        "loss-broadcast",
        FLAGS,
        {"loss": "loss = -mean(flag * log_sigmoid(out) + (1 - flag) * log_sigmoid(-out))"},
        "loss",
    ),
    (
        "softmax-on-one-unit",
        FLAGS,
        {
            "scores": "guess = softmax(out)[:, 0]",
            "loss": "loss = -mean(flag * log(guess + 1e-7) + (1 - flag) * log(1 - guess + 1e-7))",
        },
        "scores",
    ),
    ("output-range", REGRESSION, {"scores": "guess = sigmoid(out[:, 0])"}, "scores"),
    ("custom-loss", CLASSIFIER, {"loss": f"loss = mean({PICKED})"}, "loss"),
    ("custom-loss", REGRESSION, {"loss": "loss = mean(error)"}, "loss"),
    ("custom-loss", FLAGS, {"loss": "loss = -mean(flag * log_sigmoid(guess))"}, "loss"),
    (
        "inference-mode",
        CLASSIFIER,
        {"features": layer("features", "hidden", NORMALIZATION | {"training": False})},
        "features",
    ),
    ("batch-statistics", NORMALIZED, {"running": {"assign": "running", "value": "running + 0.0001 * centre"}}, "mean"),
]
STEP_RULES = {case[0] for case in FAULTS} | {"vanishing-rate"}


@pytest.fixture
def examine(tapdbg):
    """Writes the statements as a capture would, each on a line of its own, and runs the doctor."""
    random = np.random.default_rng(0)
    points = random.normal(size=(96, 4))
    arrays = {
        "points": points,
        "kind": points[:, :3].argmax(axis=1),
        "amount": points[:, 0] - points[:, 1] / 2,
        "tokens": random.integers(1, 3, size=(96, 6)).cumsum(axis=1) % 7,
    }
    np.savez("data.npz", **arrays)

    def run(statements, *more, status=1, **keys):
        step = [
            f"{each}  # train.py:{line}" if isinstance(each, str) else each | {"code": f"train.py:{line}"}
            for line, each in enumerate(statements.values(), 1)
        ]
        tapdbg.config(
            data={"train": {"x": {key: f"data.npz:{key}" for key in arrays}}, "batches": {"sizes": [[16] * 6]}},
            buffers={"running": [12]},
            step=step,
            code={"train.py": {str(line): f"the {label}" for line, label in enumerate(statements, 1)}},
            **({"optimizer": {"type": "adam", "learning_rate": 0.03}, "epochs": 12} | keys),
        )
        return tapdbg("doctor", "--budget", 1, "--threads", 1, *more, status=status)

    return run


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_step_has_no_finding(examine, name):
    assert examine(HEALTHY[name], status=0).stdout == b""


@pytest.mark.parametrize(("rule", "healthy", "changes", "blamed"), FAULTS, ids=[case[0] for case in FAULTS])
def test_a_fault_is_traced_to_its_line_and_mended(tapdbg, examine, rule, healthy, changes, blamed):
    first = examine(healthy | changes, "--fix", "fixed.json").records[0]
    assert (first["rule"], first["code"]) == (rule, {"file": "train.py", "line": list(healthy).index(blamed) + 1})
    assert first["advice"]
    assert tapdbg("train", "--watch", first["watch"], "--max-steps", 1).records
    # What a model that saw its target gains by the cure is an honest score.
    assert first["tried"]["after"] < 0.9 if rule == "visible-target" else first["tried"]["after"] > 0.85
    tapdbg("doctor", "fixed.json", "--budget", 1, "--threads", 1)


def test_as_many_classes_as_positions_are_graded_along_the_right_axis(examine):
    five = {"targets": "wanted = minimum(x.tokens[:, 1:], 4)", "out": layer("out", "mixed", dense(5))}
    assert examine(CLASSES_FIRST | five, status=0).stderr == examine(LANGUAGE | five, status=0).stderr


def test_a_schedule_may_end_at_nothing_but_not_begin_there(examine):
    def scheduled(rate, status):
        optimizer = {"type": "adam", "learning_rate": rate}
        return examine(CLASSIFIER, optimizer=optimizer, code_of={"optimizer": "train.py:40"}, status=status).records

    assert scheduled("0.03 * (1 - step / 72)", status=0) == []
    (finding,) = scheduled("0.03 * 0.5 ** (step - 1)", status=1)
    assert (finding["rule"], finding["step"], finding["code"]["line"]) == ("vanishing-rate", 8, 40)
    assert finding["tried"]["after"] > finding["tried"]["before"] + 0.1


def places_of(result):
    return [(record["rule"], record["code"]["line"]) for record in result.records]


def test_an_update_may_climb_a_likelihood_but_not_a_loss(examine):
    keys = {"optimizer": ASCENT, "code_of": {"optimizer": "train.py:40"}}
    examine(CLASSIFIER | {"loss": f"loss = mean({PICKED})"}, status=0, **keys)
    result = examine(CLASSIFIER, **keys)
    assert places_of(result) == [("custom-loss", 40)]
    assert result.records[0]["tried"]["after"] > 0.85


def test_a_backward_pass_that_no_update_uses(examine):
    def twice(accumulate):
        second = {"more": "again = 2 * loss", "add": {"backward": "again", "accumulate": accumulate}}
        return dict(list(CLASSIFIER.items())[:-1]) | second | {"update": UPDATE["update"]}

    examine(twice(True), status=0)
    result = examine(twice(False))
    assert places_of(result) == [("cleared-gradients", 10)]
    assert result.records[0]["set"] == ["step.9.accumulate=true"]


@pytest.mark.parametrize("source", ["x.points[:, :3]", "stop_gradient(teacher)"])
def test_a_divergence_takes_logarithms(examine, source):
    soft = {"teacher": layer("teacher", "x.points", dense(3)), "shares": f"shares = softmax({source})"} | CLASSIFIER
    soft["update"] = {"optimize": ["hidden.*", "out.*"]}
    soft["loss"] = "loss = sum(shares * log(shares) - shares * logs) / 16"
    examine(soft, status=0)
    assert places_of(examine(soft | {"logs": "logs = softmax(scores)"})) == [("missing-logarithm", 8)]


def test_trained_weights_may_be_left_out_of_the_optimizer(examine):
    def with_backbone(initializer, status):
        hidden = dense(48, "tanh", kernel_initializer=initializer, bias_initializer="random_normal")
        changes = {"hidden": layer("hidden", "points", hidden), "update": {"optimize": "out.*"}}
        return places_of(examine(CLASSIFIER | changes, status=status))

    assert with_backbone({"type": "random_normal", "stddev": 0.3}, status=0) == []
    assert with_backbone("glorot_uniform", status=1) == [("not-optimized", 9)]


def test_a_terminal_shows_the_line_and_what_to_write(examine):
    text = examine(CLASSIFIER | {"scores": "scores = softmax(out)"}, "--format", "text").stdout.decode()
    assert text.startswith("probabilities-as-logits  train.py:5\n")
    assert "line:  the scores\n" in text
    assert "write: leave out the softmax" in text


def test_a_script_is_never_written(tapdbg):
    assert "never changes a script" in tapdbg("doctor", "train.py", "--fix", "train.py", status=2).stderr


def test_a_place_that_is_no_line_is_refused(examine):
    assert "code_of.optimizer" in examine(CLASSIFIER, code_of={"optimizer": "here"}, status=2).stderr
