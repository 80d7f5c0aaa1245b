"""Holds the steps that are to be captured, and writes them once there are enough."""

from __future__ import annotations

import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from .channel import Channel
from .places import Place
from .program import Difference, Program
from .rounds import Round
from .self_check import Mismatch, check, departure
from .steps import Step
from .trace import Trace
from .values import Assign, Refusal
from .writer import Writer

MOST_STEPS = 1000
MOST_BYTES = 2**30
SNAPSHOT_EVERY = 8
_STEPS_BEFORE = 2  # At least so many are kept before one that is not finite.


@dataclass
class Request:
    script: str
    folder: Path  # It is empty, and tapdbg moves it into place if the capture succeeds.
    tapdbg: str
    steps: tuple[int, int | None] | None = None
    until_nonfinite: bool = False


class Keeper:
    def __init__(self, request: Request, channel: Channel, trace: Trace) -> None:
        self.program: Program | None = None
        self.before_writing: list[Callable[[], None]] = []
        self.half_precision = False
        self.script_has_ended = False
        self._request, self._channel, self._trace = request, channel, trace
        self._last = request.steps[1] if request.steps else None
        self._step_bytes = 0
        self._inference_mode: tuple[int, Place] | None = None  # Its first step, even if that is left out.
        self._recent: deque[Step] = deque()

    def keep(self, step: Step, is_final: bool) -> None:
        if is_final and self.program is not None:
            # What is assigned after the last step, as when the best weights are loaded, is no part of it.
            while len(step.events) > len(self.program.events) and isinstance(step.events[-1], Assign):
                step.events.pop()
        if self._inference_mode is None and (call := step.call_in_inference_mode()) and call.place:
            self._inference_mode = step.number, call.place
        try:
            if self.program is None:
                self.program = Program(step, self._trace.to_array)
            else:
                self.program.add(step)
        except Difference as difference:
            flags = f"--steps {step.number}:{step.number}"
            self.finish(f"step {step.number} {difference}, so it is left out; {flags} would capture it")
        count = len(self.program.instances)
        if count <= 2 and self.program.refused() and (count == 2 or step.number == self._last):
            self.finish("")
        if count in (2, 8):
            self._step_bytes = self.program.bytes_per_step()
        if step.number == self._last:
            self.finish("")
        if self._last is not None or self.script_has_ended:
            return
        more = f"--steps {step.number + 1}: would capture the next ones"
        if count == MOST_STEPS:
            self.finish(f"the script was stopped after {MOST_STEPS:,} steps; {more}")
        if (count + 1) * self._step_bytes > MOST_BYTES:
            self.finish(f"the script was stopped at 1 GiB of batches; {more}")

    def remember(self, step: Step, failed: Round | None) -> None:
        """Holds the steps since a snapshot, and writes them once one is not finite."""
        self._recent.append(step)
        if len(self._recent) == SNAPSHOT_EVERY + _STEPS_BEFORE + 1:
            for _ in range(SNAPSHOT_EVERY):
                self._recent.popleft()
        if failed is None:
            return
        if not failed.is_own:
            self._channel.note(
                f"step {step.number} is not finite because of another rank's batch; this rank writes nothing"
            )
            self._channel.leave(0, written=False)
        self._channel.note(f"step {step.number} is the first that is not finite")
        reason = ""
        for start in [*range(0, len(self._recent), SNAPSHOT_EVERY), *[-1] * step.has_state()]:
            first, *rest = list(self._recent)[start:]
            self.program = Program(first, self._trace.to_array)
            try:
                for other in rest:
                    self.program.add(other)
            except Difference as difference:
                reason = f"step {other.number} {difference}"
            else:
                self.finish(reason and f"earlier steps are left out, since {reason}")
        self._channel.fail(f"{reason}; capture the step that fails with --steps {step.number}:{step.number}")

    def finish(self, remark: str) -> NoReturn:
        assert self.program is not None
        request, steps = self._request, self.program.instances
        try:
            for action in self.before_writing:
                action()
            writer = Writer(self.program)
            writer.write(request.folder, self._inference_mode)
            agreement = check(writer, request.tapdbg, request.folder, self.half_precision, request.until_nonfinite)
            is_followed = not (request.until_nonfinite or self.half_precision)
            drift = departure(writer, request.tapdbg, request.folder) if is_followed else ""
        except (Refusal, Mismatch) as error:
            self._channel.fail(f"{request.script} cannot be captured: {error}")
        except OSError as error:
            self._channel.fail(f"the capture cannot be written: {error}", 3)
        except Exception:  # The script must not get to handle it.
            self._channel.fail(f"the capture failed, which is a bug in tapdbg:\n{traceback.format_exc()}", 3)
        for warning in filter(None, (remark, drift)):
            self._channel.warn(warning)
        span = f"step {steps[0].number}" if len(steps) == 1 else f"steps {steps[0].number} to {steps[-1].number}"
        self._channel.note(f"captured {span} of {request.script}; {agreement}")
        self._channel.leave(0, written=True)
