"""Holds tapdbg to the bits of its releases: see tests/released."""

import sys

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "tests/released"))
import released  # noqa: E402

CASES = released.stored_cases()


@pytest.mark.parametrize("name", CASES)
def test_every_name_keeps_its_bits(tapdbg, name):
    ours = released.hashes_of(tapdbg.binary, CASES[name])
    assert [watch for watch, digest in CASES[name]["hashes"].items() if ours.get(watch) != digest] == []


@pytest.mark.parametrize("sample", sorted(released.SAMPLES.iterdir()), ids=lambda path: path.name)
def test_a_recording_replays(tapdbg, sample):
    assert tapdbg("replay", sample / "run").stdout == (sample / "records.jsonl").read_bytes()


@pytest.mark.parametrize("records", sorted(released.SAMPLES.glob("*/resumed.jsonl")), ids=lambda path: path.parent.name)
def test_a_recording_resumes(tapdbg, records):
    assert released.resumed(tapdbg.binary, records.parent) == records.read_bytes()
