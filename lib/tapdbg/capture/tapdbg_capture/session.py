"""Between a recorder and the rest: where steps end, which of them are kept, and when the script is stopped.

A recorder is a module with a function `install(session)`, which the runner calls once the script has imported the
framework (see `RECORDERS` in runner.py). From then on it reports to `session.trace` and `session.names`.

- **Steps** are found from the events. A round is some backward passes and the updates after them; a step is the rounds
  until the first comes again. Report optimizers to `expect` as they are made, so that a step waits for all of them.
  A recorder that knows better, as in Keras's `fit`, calls `begin_step` and `end_step` around each.
- **Epochs** follow a variable called `epoch` in the user's frames, or else `session.epoch`.
- **State** is copied by the trace, while `trace.keeping`, when a step first reads it. A recorder takes no snapshots.
- **Skipping.** While `session.skipping`, operations may go unreported. Events must still be reported, but may be
  empty: `trace.backward(any value, [])`, and an `optimize` with no gradients; or only `begin_step` and `end_step`.
- **`--until nonfinite`.** If `session.request.until_nonfinite`, check each loss, gradient and new weight, and call
  `nonfinite` before the step ends.
- **Stopping.** When the capture is complete the session writes it, checks it, and ends the process, from inside
  `trace.backward` or `end_step`. No exception passes through the script, so none of its handlers saves anything.
- **Another kind of capture**, such as `fit` on arrays, writes into `request.folder` and calls `leave`.
"""

from __future__ import annotations

import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from .channel import Channel
from .places import user_frames
from .program import Difference, Program
from .rounds import Round, Rounds
from .self_check import CHECKED_STEPS, Mismatch, check
from .steps import Step, cut_out, start_of
from .trace import Trace
from .values import Assign, Backward, Event, Optimize, Optimizer, Refusal, clock
from .variable_names import VariableNames
from .writer import Writer

MOST_STEPS = 1000
MOST_BYTES = 2**30
_SNAPSHOT_EVERY = 8
_STEPS_BEFORE = 2  # At least so many are kept before one that is not finite.


@dataclass
class Request:
    script: str
    folder: Path  # It is empty, and tapdbg moves it into place if the capture succeeds.
    tapdbg: str
    steps: tuple[int, int | None] | None = None
    until_nonfinite: bool = False


class Session:
    def __init__(self, request: Request, channel: Channel) -> None:
        self.request = request
        self.trace = Trace()
        self.trace.listener = self._on_event
        self.names = VariableNames(self.trace)
        self.epoch: object = None  # A new epoch begins with a step at whose first backward pass this has changed.
        self.skipping = False
        self.before_writing: list[Callable[[], None]] = []  # To settle names, and to take hooks off.
        self.note, self.warn = channel.note, channel.warn
        self._channel = channel
        self._first, self._last = request.steps or (1, None)
        self._rounds = Rounds()
        self._round = Round(0)
        self._explicit = False  # Between begin_step and end_step.
        self._done = 0  # Steps that have ended.
        self._epochs = 0
        self._last_epoch: object = object()
        self._program: Program | None = None
        self._step_bytes = 0
        self._recent: deque[Step] = deque()
        self._half_precision = False
        self._failed = False
        self._look_ahead(0)

    def expect(self, optimizer: Optimizer) -> None:
        self._rounds.expected.add(optimizer)

    def begin_step(self) -> None:
        """Drops what has been reported since the last step."""
        self.trace.events.clear()
        self.trace.named.clear()
        self._round, self._explicit = Round(self.trace.updated_at), True
        self._round.epoch = self._current_epoch()

    def end_step(self) -> None:
        self._collect_names()
        self.trace.updated_at = next(clock)
        self._end_round(self.trace.updated_at)
        self._explicit = False
        self._end_step(self._rounds.take_all())
        self._look_ahead(self._done)

    def nonfinite(self, own: bool = True) -> None:
        """`own` is false if it came from another process of a distributed run."""
        if not self._round.nonfinite:
            self._round.nonfinite, self._round.is_own = True, own

    def half_precision(self, dtype: str) -> None:
        if not self._half_precision:
            self.warn(f"the script computes in {dtype}, which is captured as float32; overflows will differ")
        self._half_precision = True

    def script_ended(self, failure: str = "") -> NoReturn:
        """`failure` says how, if the script did not end well."""
        self._collect_names()
        if self._round.key is not None or self._round.nonfinite:
            self._end_round(next(clock))
        self._failed = bool(failure)
        while rounds := self._rounds.take_step(at_end=True):
            if not failure or self.request.until_nonfinite or self._rounds.is_whole(rounds):
                self._end_step(rounds)
        script, done = self.request.script, f"{self._done} step{'s' * (self._done != 1)}"
        if failure and self._done:
            hint = f"; --steps {self._first}:{self._done} captures those" if self._done >= self._first else ""
            self.fail(f"{script} {failure} after {done}{hint}")
        if failure:
            self.fail(f"{script} {failure} before it had trained a step")
        if not self._done:
            found = "computed gradients but never updated a weight" if self._round.has_backward else "never trained"
            self.fail(f"{script} {found}; a capture needs a step of Keras, TensorFlow or PyTorch")
        if self.request.until_nonfinite:
            self.note(f"{script} ended after {done}, all of them finite; there is nothing to capture")
            self._channel.leave(0, written=False)
        if self._program is None:
            self.fail(f"--steps: {script} ended after {done}, before step {self._first}")
        self._finish(f"the script ended after step {self._done}" if self._last else "")

    def leave(self, status: int = 0) -> NoReturn:
        self._channel.leave(status, written=status == 0)

    def fail(self, message: str) -> NoReturn:
        self._channel.fail(message)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Backward):
            self._collect_names()
            if self._round.key is not None and not self._explicit:
                self._end_round(start_of(event.loss, self.trace.updated_at) or event.time)
                while rounds := self._rounds.take_step():
                    self._end_step(rounds)
            if not self._round.has_backward and not self._explicit:
                self._round.epoch = self._current_epoch()
                self._drop_set_up(event)
            self._round.has_backward = True
        elif self._round.has_backward and not self._explicit and self._is_update(event):
            if self._round.key is None:
                self._round.key = event.optimizer if isinstance(event, Optimize) else event.variable
                self._collect_names()
                self._look_ahead(self._done + self._rounds.steps_after_this_round())
            if isinstance(event, Optimize):
                self._round.optimizers.add(event.optimizer)
            self.trace.updated_at = event.time

    def _is_update(self, event: Event) -> bool:
        """Without an optimizer, a parameter's change is one; after an optimizer it is clamping or averaging."""
        by_hand = isinstance(event, Assign) and event.variable.trained and not self._round.optimizers
        return by_hand or isinstance(event, Optimize)

    def _drop_set_up(self, event: Backward) -> None:
        if not self.trace.updated_at:
            start = start_of(event.loss, 0) or event.time
            self.trace.events = [other for other in self.trace.events if other.time > start]

    def _look_ahead(self, done: int) -> None:
        """Tells the trace and the recorder what is needed of the step after `done`."""
        number = done + 1
        if self.request.until_nonfinite:
            self.trace.keeping = done % _SNAPSHOT_EVERY == 0
        else:
            self.trace.keeping = self._first <= number < self._first + CHECKED_STEPS
        self.trace.keeping |= not self._done and not self._rounds.is_settled
        self.skipping = self._done > 0 and number < self._first - 1

    def _current_epoch(self) -> object:
        counters = (frame.f_locals.get("epoch") for frame in user_frames())
        return next((counter for counter in counters if isinstance(counter, int)), self.epoch)

    def _collect_names(self) -> None:
        if not self.skipping:
            self.names.visit(user_frames())
            self.names.collect()

    def _end_round(self, end: int) -> None:
        trace, ended = self.trace, self._round
        ended.events = [event for event in trace.events if event.time < end]
        ended.named = [value for value in trace.named if value.time < end]
        ended.updated_at = trace.updated_at
        trace.events = trace.events[len(ended.events) :]
        later = [value for value in trace.named if value.time >= end]
        trace.named.clear()
        trace.named.extend(later)
        self._rounds.add(ended)
        self._round = Round(trace.updated_at)

    def _end_step(self, rounds: list[Round]) -> None:
        self._done += 1
        if rounds[0].epoch != self._last_epoch:
            self._epochs, self._last_epoch = self._epochs + 1, rounds[0].epoch
        events = [event for part in rounds for event in part.events]
        named = [value for part in rounds for value in part.named]
        self.trace.closed_at = rounds[-1].updated_at
        events, extras = cut_out(events, named, rounds[0].after, self.trace.closed_at)
        step = Step(self._done, self._epochs, events, extras)
        if self.request.until_nonfinite:
            self._remember(step, next((part for part in rounds if part.nonfinite), None))
        elif step.number >= self._first and (self._last or not self._failed):
            self._keep(step)

    def _keep(self, step: Step) -> None:
        try:
            if self._program is None:
                self._program = Program(step, self.trace.to_array)
            else:
                self._program.add(step)
        except Difference as difference:
            flags = f"--steps {step.number}:{step.number}"
            self._finish(f"step {step.number} {difference}, so it is left out; {flags} would capture it")
        count = len(self._program.instances)
        if count <= 2 and self._program.refused() and (count == 2 or step.number == self._last):
            self._finish("")
        if count in (2, 8):
            self._step_bytes = self._program.bytes_per_step()
        if step.number == self._last:
            self._finish("")
        more = f"--steps {step.number + 1}: would capture the next ones"
        if count == MOST_STEPS and self._last is None:
            self._finish(f"the script was stopped after {MOST_STEPS:,} steps; {more}")
        if (count + 1) * self._step_bytes > MOST_BYTES and self._last is None:
            self._finish(f"the script was stopped at 1 GiB of batches; {more}")

    def _remember(self, step: Step, failed: Round | None) -> None:
        """Holds the steps since a snapshot, and writes them once one is not finite."""
        self._recent.append(step)
        if len(self._recent) == _SNAPSHOT_EVERY + _STEPS_BEFORE + 1:
            for _ in range(_SNAPSHOT_EVERY):
                self._recent.popleft()
        if failed is None:
            return
        if not failed.is_own:
            self.note(f"step {step.number} is not finite because of another rank's batch; this rank writes nothing")
            self._channel.leave(0, written=False)
        self.note(f"step {step.number} is the first that is not finite")
        for start in range(0, len(self._recent), _SNAPSHOT_EVERY):
            first, *rest = list(self._recent)[start:]
            self._program = Program(first, self.trace.to_array)
            try:
                for other in rest:
                    self._program.add(other)
            except Difference as difference:
                reason = f"step {other.number} {difference}"
            else:
                self._finish("")
        self.fail(f"{reason}; capture the step that fails with --steps {step.number}:{step.number}")

    def _finish(self, remark: str) -> NoReturn:
        assert self._program is not None
        request, steps = self.request, self._program.instances
        try:
            for action in self.before_writing:
                action()
            writer = Writer(self._program)
            writer.write(request.folder)
            agreement = check(writer, request.tapdbg, request.folder, self._half_precision, request.until_nonfinite)
        except (Refusal, Mismatch) as error:
            self.fail(f"{request.script} cannot be captured: {error}")
        except OSError as error:
            self._channel.fail(f"the capture cannot be written: {error}", 3)
        except Exception:  # The script must not get to handle it.
            self._channel.fail(f"the capture failed, which is a bug in tapdbg:\n{traceback.format_exc()}", 3)
        if remark:
            self.warn(remark)
        span = f"step {steps[0].number}" if len(steps) == 1 else f"steps {steps[0].number} to {steps[-1].number}"
        self.note(f"captured {span} of {request.script}; {agreement}")
        self.leave()
