"""Tests against the real frameworks. `./dev test` installs them; TAPDBG_FRAMEWORKS names their folder."""

import os
import runpy
from pathlib import Path

import pytest

# These tests run the binary as the end-to-end tests do, with the same helpers.
shared = runpy.run_path(str(Path(__file__).resolve().parents[1] / "e2e/conftest.py"))
globals().update({name: value for name, value in shared.items() if not name.startswith("__")})

# TensorFlow turns oneDNN on for some processors, and its einsum "...b,bc->...c" then disagrees with NumPy's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

FRAMEWORKS = Path(os.environ.get("TAPDBG_FRAMEWORKS", Path.home() / ".cache/tapdbg-tools"))


def python_of(environment):
    python = FRAMEWORKS / environment / "bin/python"
    assert python.exists(), f"{python} is missing; ./dev test installs it"
    return python


@pytest.fixture(scope="session")
def tensorflow_python():
    return python_of("tensorflow")


@pytest.fixture(scope="session")
def torch_python():
    return python_of("torch")
