"""Compares the translations of PyTorch's operations with PyTorch, in values and gradients, on random programs.

TAPDBG_PROGRAM_SEEDS=100:120 tries other seeds.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY

SEEDS = os.environ.get("TAPDBG_PROGRAM_SEEDS", "0:3").split(":")


@pytest.fixture(scope="module")
def report(torch_python, tmp_path_factory):
    script = Path(__file__).with_name("compare_torch_programs.py")
    return json.loads(
        subprocess.check_output([torch_python, "-B", script, BINARY, tmp_path_factory.mktemp("w"), *SEEDS])
    )


def test_random_programs_compute_what_they_do_in_pytorch(report):
    assert report["programs"] > 0
    assert not report["faults"], "\n".join(report["faults"])


def test_every_translation_is_exercised(report):
    assert report["unexercised"] == []


def test_what_has_no_exact_translation_is_refused(report):
    assert report["refusals"]
    assert {words: text for words, text in report["refusals"].items() if words not in text} == {}
