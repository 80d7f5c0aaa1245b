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


def warmed(measure):
    """The median of three after a first go, as a peer times itself. The first run after a large process is slow."""
    return lambda: statistics.median([measure() for _ in range(4)][1:])


def in_turns(measures, rounds):
    return zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)


class Bench:
    """Works in the current folder."""

    def __init__(self, binary, rounds):
        self.binary = binary
        self.rounds = rounds
        self.configs = 0

    def medians(self, *measures, rounds=None):
        return [statistics.median(times) for times in in_turns(measures, rounds or self.rounds)]

    def paired(self, base, other):
        """The base's median, and that times the median ratio of neighbouring runs, where slow spells cancel."""
        bases, others = in_turns([base, other], 5 * self.rounds)
        middle = statistics.median(bases)
        return middle, middle * statistics.median(b / a for a, b in zip(bases, others, strict=True))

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
        """A measure of microseconds a step: a run of many steps less a run of one, so that start-up cancels out."""
        work = WORKLOADS.get(work, work)
        command = self.train(self.config(work, **changes), "--out=out.jsonl", "--epochs=1000", *flags)

        def run(steps):
            before()
            Path("out.jsonl").unlink(missing_ok=True)
            return seconds(*command, "--max-steps", 1 + steps)

        start_up = statistics.median(run(0) for _ in range(9))
        return lambda: (run(work.timed_steps) - start_up) / work.timed_steps * 1e6
