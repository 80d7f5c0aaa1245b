"""What a release computed, in a form that later ones can be held to. store.py writes it; the tests read it."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent
HASHES, SAMPLES = FOLDER / "hashes.jsonl", FOLDER / "samples"
sys.path.insert(0, str(FOLDER.parent / "conformance"))
import cases  # noqa: E402


def stored_cases():
    lines = HASHES.read_text().splitlines() if HASHES.exists() else []
    return {case["name"]: case for case in map(json.loads, lines)}


def run(tapdbg, words):
    done = subprocess.run([tapdbg, *map(str, words)], capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def hashes_of(tapdbg, case):
    """Runs a case in the current folder. A name's hash covers its values and statistics at every step."""
    if "example" in case:
        run(tapdbg, ["init", case["example"]])
    for name, text in case.get("files", {}).items():
        Path(name).write_text(text)
    for side, array in case.get("arrays", {}).items():
        training, validation = np.split(cases.array(*array), [cases.TRAINING_ROWS])
        np.save(f"train_{side}.npy", training)
        np.save(f"validation_{side}.npy", validation)
    if "config" in case:
        Path("tapdbg.json").write_text(json.dumps(case["config"]))
    hashes = defaultdict(lambda: hashlib.blake2b(digest_size=6))
    for line in run(tapdbg, case["words"]).splitlines():
        record = json.loads(line, parse_float=str)  # The shortest digits that give a float32 back are exact.
        fields = [record.get(key) for key in ("phase", "step", "dtype", "shape", "value")]
        statistics = [record["stats"][key] for key in ("min", "max", "mean", "std", "norm", "zeros", "nan", "inf")]
        hashes[record["name"]].update(json.dumps([fields, statistics]).encode())
    return {name: digest.hexdigest() for name, digest in hashes.items()}


def resumed(tapdbg, sample):
    """The records of one more epoch, run on a copy of a sample in the current folder."""
    shutil.copytree(sample, "sample")
    manifest = json.loads(Path("sample/run/recording.json").read_text())
    functions = [f"--function={name}=sample/functions.py:{name}" for name in manifest["functions"]]
    return run(tapdbg, ["train", "--resume", "sample/run", "--epochs", manifest["config"]["epochs"] + 1, *functions])
