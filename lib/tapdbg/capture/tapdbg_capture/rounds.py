"""Groups rounds into steps. A round is some backward passes and the updates after them, as a GAN's step has two."""

from __future__ import annotations

from dataclasses import dataclass, field

from .values import Event, Optimizer, Value

_PATIENCE = 12  # How many rounds the first step waits for an optimizer that has not yet run.


@dataclass(eq=False)
class Round:
    after: int  # The time of the update before it.
    updated_at: int = 0
    key: object = None  # What made its first update: an optimizer, or the weight that was assigned.
    optimizers: set[Optimizer] = field(default_factory=set)
    has_backward: bool = False
    nonfinite: bool = False
    is_own: bool = True  # Whether that came from this process.
    epoch: object = None
    events: list[Event] = field(default_factory=list)
    named: list[Value] = field(default_factory=list)


class Rounds:
    def __init__(self) -> None:
        self.expected: set[Optimizer] = set()
        self._waiting: list[Round] = []
        self._length = 0  # The rounds of a step, once the first has ended.

    @property
    def is_settled(self) -> bool:
        return self._length > 0

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def add(self, ended: Round) -> None:
        self._waiting.append(ended)

    def is_whole(self, rounds: list[Round]) -> bool:
        return len(rounds) >= self._length

    def steps_after_this_round(self) -> int:
        """How many more steps will have ended once the running round has."""
        return (len(self._waiting) + 1) // self._length if self._length else 0

    def take_all(self) -> list[Round]:
        taken, self._waiting = self._waiting, []
        return taken

    def take_step(self, at_end: bool = False) -> list[Round]:
        """The rounds of the next step, if it has ended."""
        if not self._length and self._waiting:
            self._length = self._first_length(at_end)
        if not self._length or len(self._waiting) < self._length and not at_end:
            return []
        taken, self._waiting = self._waiting[: self._length], self._waiting[self._length :]
        return taken

    def _first_length(self, at_end: bool) -> int:
        """The first step lasts until its rounds come again, once every optimizer has run."""
        rounds = self._waiting
        keys, is_late = [part.key for part in rounds], at_end or len(rounds) >= _PATIENCE
        ran: set[Optimizer] = set()
        starts = []
        for count, part in enumerate(rounds):
            if count and part.key == keys[0] and ran >= self.expected:
                starts.append(count)
            ran |= part.optimizers
        # A critic may have further rounds after the generator's, so that its second round begins no step.
        telling = max(map(keys.index, keys))  # The round that brought the last new update.
        for count in starts:
            if keys[count:] == keys[:-count] and (is_late or len(keys) > count + telling):
                return count
        if not is_late:
            return 0
        if starts:
            return starts[0]
        if at_end and ran >= self.expected:
            return len(rounds)
        return next((count for count, part in enumerate(rounds) if count and part.key == rounds[0].key), len(rounds))
