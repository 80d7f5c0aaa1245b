"""Gives the values of a program the names that the config will use."""

from __future__ import annotations

import keyword
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .values import Kind, Name, Source, Value

_RESERVED = {
    *("step", "epoch", "rows", "batch_size", "per_step", "optimizer", "learning_rate"),
    *("pi", "inf", "nan", "true", "false", "True", "False", "None", "and", "or", "not"),
}
_DERIVED = ("grad", "update", "kept_grad")  # tapdbg puts these after other names.


def plain(text: str) -> str:
    """A name that expressions can hold."""
    text = ".".join(re.sub(r"\W", "_", part, flags=re.ASCII) for part in text.split(".") if part)
    return f"n{text}" if not text or text[0].isdigit() else text


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.of: dict[Value, list[str]] = defaultdict(list)  # The first is the one that statements use.
        self.outputs: set[Value] = set()  # Of modules and layers.
        self._taken = _RESERVED | set(taken)
        self._counts: dict[str, int] = {}

    def is_free(self, text: str) -> bool:
        return text not in self._taken and not ("." in text and text.rpartition(".")[2] in _DERIVED)

    def fresh(self, stem: str) -> str:
        """`stem`, or else stem_2, stem_3..."""
        text = stem
        while not self.is_free(text):
            self._counts[stem] = self._counts.get(stem, 1) + 1
            text = f"{stem}_{self._counts[stem]}"
        self._taken.add(text)
        return text

    def give(self, value: Value, text: str) -> bool:
        """Adds a name if it is free."""
        if not self.is_free(text) or keyword.iskeyword(text):
            return False
        self._taken.add(text)
        self.of[value].append(text)
        return True

    def choose(self, values: Sequence[Value], losses: Sequence[Value] = ()) -> None:
        """Modules come first, then Python's variables, printed labels, and what translations call their parts."""
        given = [(time, name, x) for x in values if x.kind is not Kind.VARIABLE for name, time in x.names.items()]
        given.sort(key=lambda entry: entry[0])
        calls = [(plain(n.owner.name) + n.text, x) for _, n, x in given if n.source is Source.MODULE and n.owner]
        # A second call of "dense" must not take the name of a layer "dense_2".
        first = {text: value for text, value in reversed(calls) if self.is_free(text)}
        self._taken.update(first)
        for text, value in calls:
            self.of[value].append(text if first.pop(text, None) is value else self.fresh(text))
            self.outputs.add(value)
        self._name_variables({name: x for _, name, x in given if name.source is Source.VARIABLE}, losses)
        for _, name, value in given:
            if name.source is Source.PRINTED:
                self.give(value, plain(name.text))
        for loss in losses:
            self._name_loss(loss, len(losses) == 1)
        for _, name, value in given:
            if name.source is Source.HINT and name.owner is not None and not self.of[value]:
                self.of[value].append(self.fresh(plain(f"{name.owner.name}.{name.text}")))

    def _name_variables(self, latest: dict[Name, Value], losses: Sequence[Value]) -> None:
        holders: dict[str, set[Value]] = defaultdict(set)
        for name, value in latest.items():
            holders[name.text].add(value)
        for name, value in latest.items():
            rivals = holders[name.text]
            if rivals == {value} or rivals.intersection(losses) == {value}:
                self.give(value, plain(name.text))
        for name, value in latest.items():
            if name.owner is not None:
                self.give(value, plain(f"{name.owner.name}.{name.text}"))

    def _name_loss(self, loss: Value, is_only: bool) -> None:
        """A loss goes by the script's word for it, and not by that of its criterion, since its means are named so."""
        names = self.of[loss]
        if loss.kind in (Kind.LAYER, Kind.PART):
            return
        modules = sum(name.source is Source.MODULE for name in loss.names)
        if len(names) == modules:
            names.append(self.fresh("loss"))
        elif is_only:
            self.give(loss, "loss")
        names.insert(0, names.pop(modules))
        self.outputs.discard(loss)
