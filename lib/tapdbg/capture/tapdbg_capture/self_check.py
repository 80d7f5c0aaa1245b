"""Runs the first kept steps in tapdbg, and compares what it gets with what the framework got."""

from __future__ import annotations

import json
import math
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .files import CONFIG_FILE
from .places import Place
from .program import Instance
from .trace import sample_stride
from .values import Kind, Value
from .writer import Writer

CHECKED_STEPS = 3
_FURTHEST = 64  # How far it goes on, with losses alone, to meet a second size of batch.
_MOST_FOLLOWED = 2**26  # Elements computed in all, to see whether the losses stay together after the checked steps.

# Differences are relative to a tensor's norm. Rounding grows from step to step, and most of all in gradients, where
# it can put a unit on the other side of a ReLU.
_AT_FIRST = {"output": 2e-3, "loss": 1e-3, "gradient": 3e-2, "update": 3e-2}
_LATER = {"output": 3e-2, "loss": 2e-2, "gradient": 0.2, "update": 0.2}


class Mismatch(Exception):
    """tapdbg does not compute what the framework did."""


@dataclass
class Comparison:
    kind: str
    name: str
    place: Place | None
    theirs: np.ndarray
    stride: int
    weight: object = None
    floor: float = 0  # A difference of this size in each element is rounding.

    is_late: bool = False  # It comes after an update of its own step.

    @property
    def watch(self) -> str:
        return f"reshape({self.name}, [-1])[::{self.stride}]"


def run_tapdbg(tapdbg: str, folder: Path, watches: list[str], last_step: int) -> dict[tuple[int, str], np.ndarray]:
    """The values of expressions, by step and expression. A config that tapdbg refuses is a Mismatch."""
    settings = json.dumps([{"expr": watch, "name": str(index)} for index, watch in enumerate(watches)])
    config = folder / "check.json"
    config.write_text(f'{{"watch": {settings},{(folder / CONFIG_FILE).read_text("utf-8").lstrip()[1:]}', "utf-8")
    flags = ["--max-steps", str(last_step), "--on-nonfinite", "continue", "--show", "values", "--quiet"]
    done = subprocess.run([tapdbg, "train", str(config), *flags], capture_output=True, text=True, check=False)
    config.unlink()
    if done.returncode:
        reason = done.stderr.strip().replace(f"{config}: ", "").rpartition("error: ")[2]
        raise Mismatch(f"tapdbg cannot run the captured step: {reason or f'status {done.returncode}'}")
    records = [record for record in map(json.loads, done.stdout.splitlines()) if record["type"] == "tensor"]
    return {(x["step"], watches[int(x["name"])]): np.array(x["value"], np.float64).reshape(-1) for x in records}


def check(writer: Writer, tapdbg: str, folder: Path, half_precision: bool, to_the_end: bool) -> str:
    """Returns a sentence about the agreement, or raises a Mismatch with the first tensor that differs."""
    steps, sizes = writer.program.instances, writer.program.batch_sizes()
    other_size = next((index for index, size in enumerate(sizes[:_FURTHEST]) if size != sizes[0]), 0)
    steps = steps if to_the_end else steps[: max(CHECKED_STEPS, other_size + 1)]
    wanted = {step: list(_comparisons(writer, step)) for step in steps}
    watches = list(dict.fromkeys(x.watch for comparisons in wanted.values() for x in comparisons))
    results = run_tapdbg(tapdbg, folder, watches or ["step"], steps[-1].number)
    judge = Judge(30 if half_precision else 1)
    for index, step in enumerate(steps):
        judge.note_rounding({x: seen for x, seen in step.seen.items() if x.kind is Kind.GRADIENT})
        for comparison in wanted[step]:
            judge.compare(comparison, results[step.number, comparison.watch], step.number, index)
    span = f"step {steps[0].number}" if len(steps) == 1 else f"steps {steps[0].number} to {steps[-1].number}"
    tensors = f"1 tensor of {span} agrees" if judge.count == 1 else f"{judge.count} tensors of {span} agree"
    return f"{tensors} with the script's: {judge.agreement()}"


def departure(writer: Writer, tapdbg: str, folder: Path) -> str:
    """A sentence about the first later step whose loss is not the script's, if there is one."""
    work = sum(math.prod(value.known_shape or ()) for value in writer.values)
    steps = writer.program.instances[CHECKED_STEPS : _MOST_FOLLOWED // max(work, 1)]
    scalars = (loss for loss in writer.losses if loss.known_shape == ())
    losses = {writer.folder.text[loss]: loss for loss in scalars if all(loss in step.seen for step in steps)}
    if not steps or not losses:
        return ""
    results = run_tapdbg(tapdbg, folder, list(losses), steps[-1].number)
    # A loss may pass through zero, so it is measured against its usual size too.
    usual = {loss: np.median([abs(step.seen[loss][0]) for step in steps]) for loss in losses.values()}
    for step in steps:
        for name, loss in losses.items():
            ours, theirs = float(results[step.number, name][0]), float(step.seen[loss][0])
            if not math.isfinite(theirs):
                return ""
            if not abs(ours - theirs) <= _LATER["loss"] * max(abs(theirs), usual[loss]) + 1e-6:
                return (
                    f"at step {step.number}, {name} is {ours:.4g} in tapdbg and {theirs:.4g} in the script. Either "
                    "rounding has grown, or the script changed something that tapdbg does not see; "
                    f"--steps {step.number}: would start from the script's state there"
                )
    return ""


def _plural(kind: str) -> str:
    return "losses" if kind == "loss" else f"{kind}s"


def _comparisons(writer: Writer, step: Instance) -> Iterator[Comparison]:
    """In the order in which the step computes them."""
    last_gradients = {x.variable: x for x in writer.values if x.kind is Kind.GRADIENT}
    largest = max((root_mean_square(step.seen[x]) for x in last_gradients.values() if x in step.seen), default=0)

    def stride(value: Value) -> int:
        return sample_stride(int(np.prod(step.shape(value))))

    updated_at = min((event.time for event in writer.updates), default=math.inf)
    for value in writer.values:
        is_late = value.time > updated_at
        if value not in step.seen or value.kind is Kind.VARIABLE:
            continue
        if value.kind is Kind.GRADIENT and value.variable is not None:
            if last_gradients[value.variable] is value:
                name, floor = f"{writer.variables[value.variable]}.grad", 1e-5 * largest
                seen = step.seen[value]
                yield Comparison("gradient", name, value.place, seen, stride(value), value.variable, floor, is_late)
        elif writer.names.of[value] or value.kind is Kind.PART:
            kind = "loss" if value in writer.losses else "output"
            name = writer.folder.text[value]
            yield Comparison(kind, name, value.place, step.seen[value], stride(value), None, 1e-6, is_late)
    changes = [weight for event in writer.updates for weight in event.gradients]
    for event, samples in zip(writer.updates, step.updates):
        for weight, after in samples.items():
            start = event.before[weight]
            # Behind a step function PyTorch has a gradient of zeros, where tapdbg has none, and so no update.
            is_flat = last_gradients.get(weight) in step.seen and not step.seen[last_gradients[weight]].any()
            if changes.count(weight) == 1 and start in step.data and writer.is_first(start) and not is_flat:
                before = np.asarray(writer.program.to_array(step.data[start])).reshape(-1)[:: stride(start)]
                name, change = f"{writer.variables[weight]}.update", after.astype(np.float64) - before
                floor, is_late = 3e-7 * root_mean_square(before), event.time > updated_at
                yield Comparison("update", name, event.place, change, stride(start), weight, floor, is_late)


def root_mean_square(array: np.ndarray) -> float:
    """Of the finite elements."""
    finite = array[np.isfinite(array)].astype(np.float64)
    return float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0


class Judge:
    def __init__(self, slack: float) -> None:
        self.count = 0
        self.worst: dict[str, float] = {}
        self.remark = ""
        self._slack = slack
        self._noisy: dict[object, np.ndarray] = {}  # Where a gradient is nothing but rounding.
        self._drifted = False  # Adam has blown such rounding up to a whole update.

    def agreement(self) -> str:
        errors = ", ".join(f"{_plural(kind)} within {error:.0e}" for kind, error in self.worst.items() if error)
        return (errors or "exactly") + self.remark

    def note_rounding(self, gradients: dict[Value, np.ndarray]) -> None:
        largest = max(map(root_mean_square, gradients.values()), default=0)
        for gradient, seen in gradients.items():
            tiny = np.abs(seen) < 1e-5 * largest
            self._noisy[gradient.variable] = self._noisy.get(gradient.variable, False) | tiny
            self._drifted |= bool(tiny.mean() > 0.25 and seen[tiny].any())

    def compare(self, comparison: Comparison, ours: np.ndarray, number: int, index: int) -> None:
        theirs, kind = comparison.theirs.astype(np.float64), comparison.kind
        where = f"{comparison.name}{f' ({comparison.place})' if comparison.place else ''} at step {number}"
        if ours.shape != theirs.shape:
            raise Mismatch(f"{where} has another shape in tapdbg than in the script")
        counted = np.isfinite(theirs) & np.isfinite(ours)
        if (np.isfinite(theirs) != np.isfinite(ours)).any():
            if kind == "loss" or not np.isfinite(theirs).all():
                self.remark = self.remark or f"; but {where} is not finite in the same elements"
            if np.isfinite(theirs).all() and index == 0:
                raise Mismatch(f"{where} is not finite in tapdbg, and is in the script")
        with np.errstate(invalid="ignore"):
            apart = np.abs(ours - theirs)
        if kind == "gradient":
            self._noisy[comparison.weight] = self._noisy.get(comparison.weight, False) | (apart > 0.01 * np.abs(theirs))
        if kind == "update" and comparison.weight in self._noisy:
            noisy = self._noisy[comparison.weight]
            self._drifted |= root_mean_square(apart[noisy]) > 0.1 * root_mean_square(theirs)
            counted &= ~noisy
        is_late = index > 0 or comparison.is_late
        if kind == "output" and is_late and self._drifted:
            return
        tolerance = min(0.9, self._slack * (_LATER if is_late else _AT_FIRST)[kind])
        difference, floor = root_mean_square(apart[counted]), comparison.floor * self._slack * (10 if is_late else 1)
        error = difference / (root_mean_square(theirs[counted]) + floor / tolerance + 1e-30)
        # Far from the start, only a jump is a mismatch: rounding grows by degrees.
        if error > tolerance and (index < CHECKED_STEPS or self.worst.get(kind, 0) < tolerance / 200):
            at = int(np.argmax(np.where(counted, apart, 0)))
            raise Mismatch(
                f"{where} differs by {error:.1e} of its size: element {at * comparison.stride} is "
                f"{ours[at]:.7g} in tapdbg and {theirs[at]:.7g} in the script"
            )
        self.count += 1
        self.worst[kind] = max(self.worst.get(kind, 0), error)
