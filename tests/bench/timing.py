"""Times the binary. Whatever is compared takes turns, so that a slow moment of the machine falls on all alike."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from workloads import WORKLOADS


def seconds(*command):
    start = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_megabytes(*command):
    """GNU time starts the command, since a child of this process would inherit its own peak."""
    seconds("/usr/bin/time", "--format=%M", "--output=peak", *command)
    return int(Path("peak").read_text()) * 1024 / 1e6


def megabytes_in(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6


class Bench:
    """Works in the current folder."""

    def __init__(self, binary, rounds):
        self.binary = binary
        self.rounds = rounds
        self.configs = 0

    def medians(self, *measures, rounds=None):
        results = [[measure() for measure in measures] for _ in range(rounds or self.rounds)]
        return [statistics.median(column) for column in zip(*results, strict=True)]

    def data(self, work):
        work = WORKLOADS.get(work, work)
        folder = Path(f"data-{work.widths[0]}-{work.widths[-1]}-{work.batch * work.steps}").resolve()
        if not folder.exists():
            work.write_data(folder)
        return folder

    def config(self, work, **changes):
        work = WORKLOADS.get(work, work)
        self.configs += 1
        path = Path(f"config-{self.configs}.json")
        path.write_text(json.dumps(work.config(self.data(work)) | changes))
        return path

    def train(self, *words):
        return [self.binary, "train", "--quiet", *map(str, words)]

    def step(self, work, *flags, before=lambda: None, **changes):
        """A measure of microseconds a step: a long run less a run of one epoch, so that start-up cancels out."""
        work = WORKLOADS.get(work, work)
        command = self.train(self.config(work, **changes), "--out=out.jsonl", *flags)

        def run(epochs):
            before()
            Path("out.jsonl").unlink(missing_ok=True)
            return seconds(*command, "--epochs", epochs)

        more = max(2, min(100, int(0.6 / run(1))))
        return lambda: (run(1 + more) - run(1)) / (more * work.steps) * 1e6
