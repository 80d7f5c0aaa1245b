"""Folds values into statements: one for each name, and for each result that leaves its line of Python."""

from __future__ import annotations

import bisect
import json
import linecache
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .naming import Names, plain
from .places import Place, shown_path
from .trace import OPERAND
from .values import Kind, Owner, Value, literal

Statement = Any  # Text, or an object.
_LONGEST_FOLDED = 140
_CALLS_GRAD = re.compile(r"(?<!\w)grad\(")
_NEEDLESS_PARENTHESES = re.compile(r"(\[|, |\w=)\(([^(),]*)\)(?=[,\])])")
_BRACKETS = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")


def _is_atom(text: str) -> bool:
    """Whether an expression needs no parentheses as an operand."""
    count = 1
    while count:
        text, count = _BRACKETS.subn("", text)
    return re.fullmatch(r"[\w.]*", text) is not None


def _filled(template: str, operands: Sequence[str]) -> str:
    def fill(match: re.Match[str]) -> str:
        text = operands[int(match[1])]
        before, after = template[: match.start()].rstrip()[-1:], template[match.end() :][:1]
        is_argument = (before in "([," or template[match.start() - 1] == "=") and after in ",)]"
        return text if is_argument or _is_atom(text) else f"({text})"

    return OPERAND.sub(fill, _NEEDLESS_PARENTHESES.sub(r"\1\2", template))


def is_small(array: np.ndarray) -> bool:
    """Whether a constant is written out."""
    return 0 < array.size <= 8 and array.ndim <= 2


def written_out(array: np.ndarray) -> str:
    if array.ndim:
        return f"[{', '.join(written_out(np.asarray(row)) for row in array)}]"
    return literal(float(str(array.astype(np.float32))) if array.dtype.kind == "f" else array)


class Folder:
    """Takes values, oldest first, and writes statements.

    `leaves` has the text of the values that are not computed. `pinned` values get a statement whatever their use.
    Nothing is folded across the times in `barriers`, at which variables change.
    """

    def __init__(
        self,
        values: Sequence[Value],
        names: Names,
        leaves: Mapping[Value, str],
        template: Callable[[Value], str],
        pinned: Iterable[Value] = (),
        barriers: Sequence[int] = (),
    ) -> None:
        self.statements: list[Statement] = []
        self.code: dict[str, dict[str, str]] = defaultdict(dict)
        self.aliases: dict[str, str] = {}
        self.text: dict[Value, str] = {}  # How each value so far is written.
        self._names, self._leaves, self._template, self._barriers = names, leaves, template, barriers
        self._layers: dict[Owner | None, str] = {}
        self._pinned = set(pinned)
        self._uses: Counter[Value] = Counter()
        self._user: dict[Value, Value] = {}
        for value in values:
            if value in leaves:
                continue
            for number in OPERAND.findall(value.text):
                self._uses[value.operands[int(number)]] += 1
                self._user[value.operands[int(number)]] = value
            if value.kind is not Kind.EXPRESSION or _CALLS_GRAD.search(value.text):
                self._pinned.update(x for x in value.operands if x.kind not in (Kind.VARIABLE, Kind.GRADIENT))
        self._first_transposes = self._repeated_transposes(values)
        self._pinned.update(self._first_transposes.values())

    def add(self, value: Value) -> None:
        names = self._names.of[value]
        if value in self._leaves:
            text = self._leaves[value]
        elif value.kind is Kind.PART:
            self.text[value] = self.text[value.operands[0]] + value.text
            self.aliases.update(dict.fromkeys(names, self.text[value]))
            return
        elif value.kind is Kind.LAYER:
            return self._add_layer(value)
        elif value in self._first_transposes:
            first = self._first_transposes[value]
            text = f"{self.text[value.operands[0]]}.T" if value is first else self.text[first]
        else:
            text = _filled(self._template(value), [self.text[operand] for operand in value.operands])
        is_short = value in self._leaves or value in self._first_transposes
        if not names and value not in self._pinned and (is_short or self._folds(value, text)):
            self.text[value] = text
            return
        name = self._name(value)
        if value in self._names.outputs:
            self.write({"name": name, "value": text, "role": "activation"}, value.place)
        else:
            self.write(f"{name} = {text}", value.place)

    def write(self, statement: Statement, place: Place | None) -> None:
        if place is not None:
            self.quote(place)
            statement = f"{statement}  # {place}" if isinstance(statement, str) else {**statement, "code": str(place)}
        self.statements.append(statement)

    def _repeated_transposes(self, values: Sequence[Value]) -> dict[Value, Value]:
        """The first of each that a loop makes of one weight. Sharing it makes the weight's gradient one product."""
        groups: dict[object, list[Value]] = defaultdict(list)
        for value in values:
            is_transpose = value.text == "transpose($0)" and value not in self._leaves and not self._names.of[value]
            if is_transpose and value.operands[0].kind is Kind.VARIABLE:
                groups[value.operands[0], bisect.bisect(self._barriers, value.time)].append(value)
        return {value: group[0] for group in groups.values() if len(group) > 2 for value in group}

    def quote(self, place: Place) -> str:
        """Keeps the text of a line."""
        self.code[shown_path(place.file)][str(place.line)] = linecache.getline(*place).strip()
        return str(place)

    def _folds(self, value: Value, text: str) -> bool:
        user = self._user.get(value)
        if user is None:
            return True
        return (
            self._uses[value] == 1
            and user.place == value.place
            and len(text) <= _LONGEST_FOLDED
            and bisect.bisect(self._barriers, value.time) == bisect.bisect(self._barriers, user.time)
        )

    def _name(self, value: Value) -> str:
        names = self._names.of[value]
        if not names:
            names.append(self._names.fresh(f"{plain(value.owner.name)}._t" if value.owner else "_t"))
        self.text[value] = names[0]
        self.aliases.update(dict.fromkeys(names[1:], names[0]))
        return names[0]

    def _add_layer(self, value: Value) -> None:
        given = json.loads(value.text)
        operands = [self.text[operand] for operand in value.operands]
        statement = json.loads(OPERAND.sub(lambda match: json.dumps(operands[int(match[1])])[1:-1], value.text))
        name = self._name(value)
        if value.owner in self._layers:
            arguments = [key for key in given if key in ("input", "training") or "$" in json.dumps(given[key])]
            statement = {"type": "shared", "layer": self._layers[value.owner], **{x: statement[x] for x in arguments}}
        self._layers.setdefault(value.owner, name)
        self.write({"type": statement["type"], "name": name, **statement}, value.place)


def refusals(values: Iterable[Value]) -> str:
    """One line for each operation and place."""
    return "\n".join(dict.fromkeys(f"  {x.place}: {x.text}" if x.place else f"  {x.text}" for x in values))
