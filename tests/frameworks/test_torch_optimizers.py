"""The torch_ optimizers against PyTorch's own, on one list of gradients."""

import json
import subprocess

import numpy as np
import pytest

CASES = [
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1, "eps": 0.01}),
    ("AdamW", {}),
    ("Adamax", {"weight_decay": 0.1}),
    ("NAdam", {}),
    ("NAdam", {"momentum_decay": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {}),
    ("RAdam", {"betas": [0.8, 0.9]}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("Adadelta", {"rho": 0.8}),
]
GRADIENTS = np.random.default_rng(1).normal(size=(20, 3)).astype("f")
SCRIPT = """
import json, sys, torch
cases, gradients = json.load(sys.stdin)
courses = []
for name, options in cases:
    weight = torch.ones(3, requires_grad=True)
    optimizer = getattr(torch.optim, name)([weight], lr=0.1, **options)
    courses.append([])
    for gradient in gradients:
        courses[-1].append(weight.tolist())
        weight.grad = torch.tensor(gradient)
        optimizer.step()
print(json.dumps(courses))
"""


@pytest.fixture(scope="module")
def courses(torch_python):
    given = json.dumps([CASES, GRADIENTS.tolist()])
    return json.loads(subprocess.check_output([torch_python, "-c", SCRIPT], input=given, text=True))


@pytest.mark.parametrize("number", range(len(CASES)), ids=[name for name, _ in CASES])
def test_the_weights_take_the_same_course(tapdbg, courses, number):
    name, options = CASES[number]
    options = dict(options)
    options |= dict(zip(["beta_1", "beta_2"], options.pop("betas", []), strict=False))
    np.save("x.npy", GRADIENTS)
    model = [{"type": "dense", "units": 1, "use_bias": False, "kernel_initializer": "ones"}]
    optimizer = {"type": f"torch_{name.lower()}", "learning_rate": 0.1} | options
    data = {"train": {"x": "x.npy"}, "shuffle": False}
    tapdbg.config(data=data, model=model, loss="sum(y_pred)", optimizer=optimizer, batch_size=1)
    ours = np.squeeze(tapdbg("train", "--watch", "layer1.kernel").values("layer1.kernel"))
    assert ours == pytest.approx(np.array(courses[number]), abs=3e-6, rel=1e-5)
