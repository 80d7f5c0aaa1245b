"""`doctor` on real scripts, for the faults that only a capture can place."""

from pathlib import Path

import pytest

TORCH = """\
import torch
from torch import nn
torch.manual_seed(0)
series = torch.randn(64, 3, 2)
kinds = (series[:, -1, 0] > 0).long()
gru = nn.GRU(2, 4, batch_first=True)
head = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 2))
optimizer = torch.optim.Adam([*gru.parameters(), *head.parameters()], 0.03)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)
for epoch in range(5):
    head.train()
    for x, y in zip(series.split(8), kinds.split(8)):
        optimizer.zero_grad()
        last = gru(x)[0][:, -1]
        loss = nn.functional.cross_entropy(head(last), y)
        loss.backward()
        optimizer.step()
    schedule.step()
    head.eval()
    print(head(gru(series)[0][:, -1]).argmax(1).eq(kinds).float().mean())
"""
ADVERSARIES = """\
import torch
from torch.nn.functional import softplus
torch.manual_seed(0)
maker, critic = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
first, second = (torch.optim.SGD(model.parameters(), 0.1) for model in (critic, maker))
for real in torch.randn(6, 8, 2):
    fake = maker(torch.randn(8, 2))
    first.zero_grad()
    (softplus(critic(fake.detach())) + softplus(-critic(real))).mean().backward()
    first.step()
    second.zero_grad()
    softplus(-critic(fake.detach())).mean().backward()
    second.step()
"""
TENSORFLOW = """\
import keras
import tensorflow as tf
keras.utils.set_random_seed(0)
points = tf.random.normal((64, 3))
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(8), keras.layers.Dropout(0.1), keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam(0.05)
for x in tf.split(points, 4) * 5:
    with tf.GradientTape() as tape:
        guess = model(x)
        loss = tf.reduce_mean((guess[:, 0] - x[:, 0]) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
"""


def findings(tapdbg, python, script, status=1):
    Path("train.py").write_text(script)
    result = tapdbg("doctor", "train.py", "--budget", 1, env={"TAPDBG_PYTHON": str(python)}, status=status)
    assert Path("train.py").read_text() == script
    return [(record["rule"], record["code"]["line"]) for record in result.records]


def test_a_healthy_script_has_no_finding(tapdbg, torch_python):
    assert findings(tapdbg, torch_python, TORCH, status=0) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({", batch_first=True": ""}, [("mixed-samples", 14)]),
        ({"    head.train()\n": "    pass\n"}, [("inference-mode", 19)]),
        ({"loss.backward()": "loss.backward(); optimizer.zero_grad()"}, [("cleared-gradients", 16)]),
        (
            {"gru(x)[0][:, -1]": "torch.tensor(2 * gru(x)[0][:, -1].detach().numpy())"},
            [("no-gradient", 14)],
        ),
        (
            {"*gru.parameters(), ": "", "    schedule.step()": "        schedule.step()", "1, 0.7": "1, 0.3"},
            [("not-optimized", 8), ("vanishing-rate", 18)],
        ),
        ({"nn.Linear(4, 2))": "nn.Linear(4, 2), nn.Softmax(1))"}, [("probabilities-as-logits", 7)]),
        ({"loss.backward()": "torch.tensor(loss.item(), requires_grad=True).backward()"}, [("no-gradient", 16)]),
        ({"head(last), y": "head(last.sign()), y"}, [("no-gradient", 15)]),
        (
            {
                "gru = ": "class Fresh(nn.Module): forward = lambda self, x: nn.Linear(4, 4)(x)\ngru = ",
                "head(last)": "head(Fresh()(last))",
            },
            [("not-optimized", 6)],
        ),
        (
            {"2))\n": "2)); head.gain = torch.ones(4).requires_grad_()\n", "head(last)": "head(last * head.gain)"},
            [("not-optimized", 8)],
        ),
    ],
    ids=["recurrence", "eval", "cleared", "numpy", "optimizer", "sequential", "item", "sign", "remade", "plain"],
)
def test_a_fault_of_pytorch_has_its_line(tapdbg, torch_python, changes, expected):
    script = TORCH
    for old, new in changes.items():
        script = script.replace(old, new)
    assert findings(tapdbg, torch_python, script)[: len(expected)] == expected


def test_a_generator_that_is_cut_off_from_its_loss(tapdbg, torch_python):
    assert findings(tapdbg, torch_python, ADVERSARIES) == [("no-gradient", 12)]


def test_a_keras_model_that_is_called_without_training(tapdbg, tensorflow_python):
    assert findings(tapdbg, tensorflow_python, TENSORFLOW)[0] == ("inference-mode", 9)
