"""The frameworks that tapdbg is measured against."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("TAPDBG_PEERS", Path.home() / ".cache/tapdbg-peers"))
ENVIRONMENTS = {
    "pt": ["python=3.13", "pytorch=*=cpu_mkl*", "jax", "jaxlib=*=cpu*", "keras", "safetensors", "orjson"],
    "tf": ["python=3.12", "tensorflow=2.19.*=cpu*", "keras", "tensorboard", "safetensors", "orjson"],
}
ENVIRONMENT_OF = {"jax": "pt", "pytorch": "pt", "keras-jax": "pt", "keras": "tf", "keras-tensorflow": "tf"}


def python_of(peer):
    environment = PEERS / ENVIRONMENT_OF[peer]
    if not environment.exists():
        packages = ENVIRONMENTS[environment.name]
        subprocess.run(["micromamba", "create", "-yq", "-p", environment, "-c", "conda-forge", *packages], check=True)
    return environment / "bin/python"


class NetworkPeer:
    """A framework that waits between its turns, so that it starts and compiles only once."""

    def __init__(self, peer, *words):
        self.command = [python_of(peer), "-B", HERE / "network_peer.py", peer, *words]
        self.megabytes = None

    def __enter__(self):
        pipe = subprocess.PIPE
        with open("peer.log", "w") as log:
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=log, text=True)
        self.first_step = self.step()
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def step(self):
        print(file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(Path("peer.log").read_text())
        seconds, self.megabytes = map(float, answer.split())
        return seconds
