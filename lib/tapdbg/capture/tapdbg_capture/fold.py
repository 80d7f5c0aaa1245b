"""Folds values into statements: one for each name, and for each result that leaves its line of Python."""

from __future__ import annotations

import bisect
import json
import linecache
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .naming import Names, plain
from .numbers import numbers_of, of_batch_size, with_numbers
from .places import Place, shown_path
from .steps import walk
from .trace import OPERAND, Trace
from .values import Kind, Owner, Refusal, Source, Value, Variable, literal

Statement = Any  # Text, or an object.
_LONGEST_FOLDED = 140
_CALLS_GRAD = re.compile(r"(?<!\w)grad\(")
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

    return OPERAND.sub(fill, template)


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
        else:
            text = _filled(self._template(value), [self.text[operand] for operand in value.operands])
        if not names and value not in self._pinned and (value in self._leaves or self._folds(value, text)):
            self.text[value] = text
            return
        name = self._name(value)
        if value in self._names.outputs:
            self.write({"name": name, "value": text, "role": "activation"}, value.place)
        else:
            self.write(f"{name} = {text}", value.place)

    def write(self, statement: Statement, place: Place | None) -> None:
        if place is not None:
            self.code[shown_path(place.file)][str(place.line)] = linecache.getline(*place).strip()
            statement = f"{statement}  # {place}" if isinstance(statement, str) else {**statement, "code": str(place)}
        self.statements.append(statement)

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


@dataclass
class Block:
    lines: list[Statement]
    variables: dict[str, Variable]
    constants: dict[str, np.ndarray]
    code: dict[str, dict[str, str]]
    aliases: dict[str, str]


def block_lines(
    trace: Trace, inputs: Mapping[str, Value], outputs: Mapping[str, Value], batch_size: int | None = None
) -> Block:
    """The statements of one traced function, which assign each of `outputs`. Python's variables keep their own names.

    Multiples of `batch_size` follow the batch, so trace with a size that nothing else has, such as 251.
    """
    given = set(inputs.values())

    def is_computed(value: Value) -> bool:
        return value not in given and value.kind is not Kind.OUTSIDE

    def is_sound(value: Value) -> bool:
        return all(x.kind is not Kind.REFUSED for x in walk([value], is_computed))

    values = walk([*outputs.values(), *filter(is_sound, trace.named)], is_computed)
    if refused := [value for value in values if value.kind is Kind.REFUSED]:
        raise Refusal(f"these operations have no translation:\n{refusals(refused)}")
    variables = {plain(x.variable.name): x.variable for x in values if x.variable is not None}
    names = Names([*inputs, *outputs, *variables])
    leaves = {value: name for name, value in inputs.items()}
    leaves.update({x: plain(x.variable.name) for x in values if x.variable is not None})
    constants = {}
    for value in values:
        if value.kind is Kind.OUTSIDE and value not in given:
            array = trace.to_array(value.data)
            leaves[value] = written_out(array) if is_small(array) else names.fresh("constant")
            if not is_small(array):
                constants[leaves[value]] = array
    labels = [(x, name, time) for x in values if x not in given for name, time in x.names.items()]
    for value, label, _ in sorted(labels, key=lambda entry: -entry[2]):
        if label.source is Source.MODULE and label.owner is not None:
            names.of[value].insert(0, names.fresh(plain(label.owner.name) + label.text))
        elif value.kind is not Kind.VARIABLE:
            names.give(value, plain(label.text))

    def template(value: Value) -> str:
        size = batch_size or 0
        following = {i: n for i, n in enumerate(numbers_of(value.text)) if size and n > 0 and n % size == 0}
        return with_numbers(value.text, {index: of_batch_size(int(n) // size) for index, n in following.items()})

    folder = Folder(values, names, leaves, template, [x for x in outputs.values() if x in names.of and names.of[x]])
    for value in values:
        folder.add(value)
    for alias, name in folder.aliases.items():
        folder.write(f"{alias} = {name}", None)
    for name, value in outputs.items():
        folder.write(f"{name} = {folder.text[value]}", value.place)
    return Block(folder.statements, variables, constants, dict(folder.code), folder.aliases)
