"""Imports random Keras models, and compares their outputs, and an epoch of further training, with Keras's own.

TAPDBG_MODEL_SEEDS=100:400 tries other seeds.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

FIRST, END = map(int, os.environ.get("TAPDBG_MODEL_SEEDS", "0:40").split(":"))


@pytest.fixture(scope="session")
def models(tensorflow_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = Path(__file__).with_name("random_models.py")
    subprocess.run([tensorflow_python, "-B", script, folder, str(FIRST), str(END)], check=True)
    return folder


def flags(flag, names, folder):
    return [f"{flag}={f'{name}=' * (len(names) > 1)}{folder / name}.npy" for name in names]


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_a_random_model_computes_what_it_did_in_keras(tapdbg, models, seed):
    folder = models / str(seed)
    keras = json.loads((folder / "keras.json").read_text())
    data = flags("--data", keras["inputs"], folder) + flags("--target", keras["y_pred"], folder)
    assert "left out" not in tapdbg("import", folder / keras["file"], "-o", "out", *data).stderr
    train = ["train", "out/tapdbg.json", "--set", "data.shuffle=false", "--epochs", 1]

    rows = json.loads(Path("out/tapdbg.json").read_text())["data"]["train"]
    for name, expected in keras["y_pred"].items():
        output = f"y_pred.{name}" if len(keras["y_pred"]) > 1 else "y_pred"
        inputs = {f"x.{key}": file for key, file in rows["x"].items()} if len(keras["inputs"]) > 1 else {"x": rows["x"]}
        lets = [f"--let={key}=@{file}" for key, file in inputs.items()]
        (ours,) = tapdbg("eval", output, "--config", "out/tapdbg.json", "--set", "data=null", *lets).values(output)
        np.testing.assert_allclose(ours, expected, atol=2e-4 * np.abs(expected).max() + 1e-5)

    watches = [f"--watch=epoch_{name}" for name in keras["logs"]]
    trained = tapdbg(*train, "--set", "batch_size=4", *watches)
    assert {name: trained.values(f"epoch_{name}")[-1] for name in keras["logs"]} == pytest.approx(
        keras["logs"], rel=5e-4, abs=1e-5
    )
