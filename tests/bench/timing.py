"""Times the binary. Whatever is compared takes turns, so that a slow moment of the machine falls on all alike."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from workloads import WORKLOADS

FEWEST_STEADY_ROUNDS = 5


def compare(label, before, after, unit="µs"):
    print(f"  {label:44} {before:10.2f} -> {after:10.2f} {unit:3} ratio {after / before:6.3f}", flush=True)


def show(label, value, unit):
    print(f"  {label:44} {value:10.2f} {unit}", flush=True)


def seconds(*command, status=0):
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    if done.returncode != status:
        raise subprocess.CalledProcessError(done.returncode, done.args)
    return time.perf_counter() - start


def peak_megabytes(*command, status=0):
    """GNU time starts the command, since a child of this process would inherit its own peak."""
    seconds("/usr/bin/time", "--quiet", "--format=%M", "--output=peak", *command, status=status)
    return int(Path("peak").read_text()) * 1024 / 1e6


def megabytes_in(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6


def warmed(measure):
    """The median of three after a first go, as a peer times itself. The first run after a large process is slow."""
    return lambda: statistics.median([measure() for _ in range(4)][1:])


def in_turns(measures, rounds):
    return zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)


def is_steady(ratios):
    """Whether their median is known to about 2%: its standard error is near the quartiles' distance over root n."""
    low, middle, high = statistics.quantiles(ratios)
    return (high - low) / len(ratios) ** 0.5 < 0.02 * middle


class Bench:
    """Works in the current folder."""

    def __init__(self, binary, rounds):
        self.binary = binary
        self.rounds = rounds
        self.configs = 0

    def medians(self, *measures, rounds=None):
        return [statistics.median(times) for times in in_turns(measures, rounds or self.rounds)]

    def paired(self, *measures, most_rounds=None):
        """The first one's median, and that times each one's median ratio to it in a round, where slow spells cancel.

        The rounds go on until every ratio is steady.
        """
        rounds = []
        while len(rounds) < (most_rounds or 5 * self.rounds):
            rounds.append([measure() for measure in measures])
            ratios = list(zip(*([time / times[0] for time in times] for times in rounds), strict=True))
            if len(rounds) >= max(self.rounds, FEWEST_STEADY_ROUNDS) and all(map(is_steady, ratios)):
                break
        middle = statistics.median(times[0] for times in rounds)
        return [middle * statistics.median(each) for each in ratios]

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
