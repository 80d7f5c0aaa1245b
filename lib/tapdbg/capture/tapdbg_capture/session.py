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

from typing import NoReturn

from .channel import Channel
from .keeper import SNAPSHOT_EVERY, Keeper, Request
from .places import user_frames
from .rounds import Round, Rounds
from .self_check import CHECKED_STEPS
from .steps import Step, cut_out, start_of, values_of, walk
from .trace import Trace
from .values import Assign, Backward, Event, Optimize, Optimizer, Value, clock
from .variable_names import VariableNames


class Session:
    def __init__(self, request: Request, channel: Channel) -> None:
        self.request = request
        self.trace = Trace()
        self.trace.listener = self._on_event
        self.names = VariableNames(self.trace)
        self.epoch: object = None  # A new epoch begins with a step at whose first backward pass this has changed.
        self.skipping = False
        self._keeper = Keeper(request, channel, self.trace)
        self.before_writing = self._keeper.before_writing  # To settle names, and to take hooks off.
        self.note, self.warn = channel.note, channel.warn
        self._channel = channel
        self._first, self._last = request.steps or (1, None)
        self._rounds = Rounds()
        self._round = Round(0)
        self._explicit = False  # Between begin_step and end_step.
        self._done = 0  # Steps that have ended.
        self._epochs = 0
        self._last_epoch: object = object()
        self._failed = False
        self._has_warned_of_evaluation = False
        self._doubted: Value | None = None
        self._look_ahead(0)

    @property
    def may_take_whole_run(self) -> bool:
        """Whether no flag asks for certain steps, and none has run."""
        return not (self.request.steps or self.request.until_nonfinite or self._done or self._round.has_backward)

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
        self._doubted = None
        if not self._round.nonfinite:
            self._round.nonfinite, self._round.is_own = True, own
            # Weights that have not yet been updated can still be copied, in case this step is unlike the others.
            self.trace.keeping = True
            for value in walk(value for event in self.trace.events for value in values_of(event)):
                if value.variable is not None and value.variable.latest is value:
                    self.trace.read(value.variable)

    def doubt(self, loss: Value) -> None:
        """For a scalar with a gradient that the script looks at and is not finite. It may skip the backward pass."""
        self._doubted = self._doubted or loss

    def half_precision(self, dtype: str) -> None:
        if not self._keeper.half_precision:
            self.warn(f"the script computes in {dtype}, which is captured as float32; overflows will differ")
        self._keeper.half_precision = True

    def script_ended(self, failure: str = "") -> NoReturn:
        """`failure` says how, if the script did not end well."""
        if self._doubted is not None:
            self._give_up_on(self._doubted)
        self._collect_names()
        if self._round.key is not None or self._round.nonfinite:
            self._end_round(next(clock))
        self._failed, self._keeper.script_has_ended = bool(failure), True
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
        if self._keeper.program is None:
            self.fail(f"--steps: {script} ended after {done}, before step {self._first}")
        self._keeper.finish(f"the script ended after step {self._done}" if self._last else "")

    def leave(self, status: int = 0) -> NoReturn:
        self._channel.leave(status, written=status == 0)

    def fail(self, message: str) -> NoReturn:
        self._channel.fail(message)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Backward):
            if self._doubted is not None and self._doubted not in walk([event.loss]):
                self._give_up_on(self._doubted)
            self._doubted = None
            self._collect_names()
            if self._round.key is not None and not self._explicit:
                self._end_round(start_of(event.loss, self.trace.updated_at) or event.time)
                while rounds := self._rounds.take_step():
                    self._end_step(rounds)
            if not self._round.has_backward and not self._explicit:
                self._round.epoch = self._current_epoch()
                self._drop_set_up(event)
            self._round.has_backward = True
        elif self._round.has_backward and not self._explicit and (key := self._updater(event)) is not None:
            if self._round.key is None:
                self._round.key = key
                self._collect_names()
                self._look_ahead(self._done + self._rounds.steps_after_this_round())
            if isinstance(event, Optimize):
                self._round.optimizers.add(event.optimizer)
            self.trace.updated_at = event.time

    def _updater(self, event: Event) -> object:
        """Without an optimizer, a parameter's change is an update; after one it is clamping or averaging."""
        if isinstance(event, Assign) and event.variable.trained and not self._round.optimizers:
            return event.variable
        return event.optimizer if isinstance(event, Optimize) else None

    def _give_up_on(self, loss: Value) -> NoReturn:
        """Completes the step that the script left once it had seen its loss."""
        self._doubted = None
        self.trace.events = [event for event in self.trace.events if event.time < loss.time]
        weights = {x.variable: None for x in walk([loss]) if x.variable is not None and x.variable.trained}
        self.trace.at(loss.place)
        self.trace.backward(loss, weights)
        self.nonfinite()
        self.script_ended()

    def _drop_set_up(self, event: Backward) -> None:
        if not self.trace.updated_at:
            start = start_of(event.loss, 0) or event.time
            self.trace.events = [other for other in self.trace.events if other.time > start]

    def _look_ahead(self, done: int) -> None:
        """Tells the trace and the recorder what is needed of the step after `done`."""
        number = done + 1
        if self.request.until_nonfinite:
            self.trace.keeping = done % SNAPSHOT_EVERY == 0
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
        for event in [event for event in ended.events if _is_of_evaluation(event, ended.updated_at)]:
            ended.events.remove(event)
            if not self._has_warned_of_evaluation:
                self.warn(f"{event.place} runs in training mode between steps; its change to buffers is left out")
            self._has_warned_of_evaluation = True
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
            self._keeper.remember(step, next((part for part in rounds if part.nonfinite), None))
        elif step.number >= self._first and (self._last or not self._failed):
            self._keeper.keep(step, is_final=self._keeper.script_has_ended and self._rounds.is_empty)


def _is_of_evaluation(event: Event, updated_at: int) -> bool:
    """Whether a model changed its running statistics after the update, in a call that no loss needs."""
    if not isinstance(event, Assign) or event.variable.trained:
        return False
    return 0 < updated_at < event.value.began < event.value.time
