"""Runs the Python of docs/recipes.md with the real frameworks."""

import json
import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
from conftest import ROOT


def unpack(*names):
    with tarfile.open(ROOT / "tests/keras/models.tar.xz") as archive:
        for name in names:
            Path(name).write_bytes(archive.extractfile(name).read())


def run_recipe(python, marker, after):
    """Runs the block of docs/recipes.md that has `marker`, and returns the JSON that `after` prints."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    (recipe,) = (block for block in blocks if marker in block)
    return json.loads(subprocess.check_output([python, "-c", recipe + after]))


def test_the_recipe_that_puts_weights_back_into_keras(tapdbg, tensorflow_python):
    unpack("plain-3.keras", "table.npy", "classes.npy")
    Path("plain-3.keras").rename("model.keras")
    tapdbg("import", "model.keras", "-o", "out", "--data", "table.npy", "--target", "classes.npy")
    flags = ["--epochs", 9, "--save-weights", "trained.safetensors", "--probe", "train", "--watch", "y_pred"]
    ours = tapdbg("train", "out/tapdbg.json", *flags).values("y_pred")
    predict = "import numpy; print(keras.saving.load_model('trained.keras')(numpy.load('table.npy')).numpy().tolist())"
    theirs = run_recipe(tensorflow_python, "put_back", predict)
    np.testing.assert_allclose(ours[-1], theirs, atol=1e-5)
    assert not np.allclose(ours[0], theirs, atol=1e-2)


TORCH_MODEL = """
import numpy, torch
torch.manual_seed(0)
model = nn.Sequential(
    nn.Embedding(7, 3), nn.LayerNorm([4, 3]), nn.Flatten(), nn.Linear(12, 5, bias=False), nn.BatchNorm1d(5), nn.SiLU(),
    nn.Dropout(0.0), nn.Linear(5, 2),
)
x, y = (torch.tensor(numpy.load(name)).long() for name in ("tokens.npy", "classes.npy"))

def train():
    optimizer = torch.optim.SGD(model.train().parameters(), lr=0.1, momentum=0.9)
    for _ in range(4):
        optimizer.zero_grad()
        loss = nn.CrossEntropyLoss()(model(x), y)
        loss.backward()
        optimizer.step()
        yield loss.item()

list(train())
export(model, [4])
print(json.dumps([model.eval()(x).tolist(), list(train())]))
"""


def test_the_recipe_that_brings_in_a_pytorch_model(tapdbg, torch_python):
    unpack("tokens.npy", "classes.npy")
    outputs, losses = run_recipe(torch_python, "counterpart", TORCH_MODEL)
    ours = tapdbg("eval", "y_pred", "--config", "tapdbg.json", "--let", "x=@tokens.npy").values("y_pred")
    np.testing.assert_allclose(ours[0], outputs, atol=1e-5)
    tapdbg.config(
        **json.loads(Path("tapdbg.json").read_text()),
        data={"train": {"x": "tokens.npy", "y": "classes.npy"}},
        loss={"type": "sparse_categorical_crossentropy", "from_logits": True},
        optimizer={"type": "sgd", "learning_rate": 0.1, "momentum": 0.9},
    )
    np.testing.assert_allclose(tapdbg("train", "--epochs", 4, "--watch", "loss").values("loss"), losses, rtol=1e-4)
