"""Runs the binary that $TAPDBG names, each test in an empty folder of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.path.abspath(os.environ.get("TAPDBG", ROOT / "build/release/bin/tapdbg"))


def dense(units, activation="linear", **options):
    return {"type": "dense", "units": units, "activation": activation, **options}


def output_of(*words):
    return subprocess.check_output([BINARY, *words], text=True)


def read_to_end(descriptor):
    chunks = []
    with open(descriptor, "rb", buffering=0) as stream:
        try:
            while chunk := stream.read(1 << 16):
                chunks.append(chunk)
        except OSError:  # How a terminal says that its last writer has gone.
            pass
    return b"".join(chunks).decode()


class Result:
    def __init__(self, done):
        self.status = done.returncode
        self.stdout = done.stdout
        self.stderr = done.stderr.decode(errors="replace")

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    def values(self, name):
        return [r["value"] for r in self.records if r["type"] == "tensor" and r["name"] == name]


class Tapdbg:
    binary = BINARY

    def __call__(self, *words, status=0, env=None, stdin=b""):
        """Runs to the end and checks the exit status, unless that is None."""
        environment = os.environ | (env or {})
        command = [BINARY, *map(str, words)]
        result = Result(subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=600))
        assert status is None or result.status == status, result.stderr
        return result

    def start(self, *words, **options):
        return subprocess.Popen([BINARY, *map(str, words)], **({"stdout": subprocess.PIPE} | options))

    @staticmethod
    def config(path="tapdbg.json", **keys):
        Path(path).write_text(json.dumps(keys))
        return path


@pytest.fixture
def tapdbg(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Tapdbg()
