"""Reads the JSON lines that tapdbg writes."""

from __future__ import annotations

import gzip
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Key = TypeVar("Key")
Record = dict[str, Any]


class Phase(Mapping[str, dict[Key, np.ndarray]]):
    """The values of one phase: for each watch's name, its arrays by step."""

    def __init__(self, *axes: str) -> None:
        self._axes = axes
        self._values: dict[str, dict[Key, np.ndarray]] = {}
        self._stats: dict[str, dict[Key, Record]] = {}

    def __getitem__(self, name: str) -> dict[Key, np.ndarray]:
        if name not in self._values:
            raise KeyError(f"{name} has no values here, as --show values gives; these have: {list(self._values)}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<tapdbg.{type(self).__name__} by {' and '.join(self._axes)} of {list(self._values | self._stats)}>"

    def scalars(self) -> pd.DataFrame:
        """A row for each step and a column for each scalar watch. Where a watch did not emit, the cell is NaN."""
        import pandas as pd

        columns = {
            name: pd.Series(np.stack(list(arrays.values())), index=list(arrays))
            for name, arrays in self._values.items()
            if all(array.ndim == 0 for array in arrays.values())
        }
        return self._by_step(pd.DataFrame(columns))

    def stats(self, name: str) -> pd.DataFrame:
        """A row for each step, with a watch's min, max, mean, std, norm and counts of zeros, nan and inf."""
        import pandas as pd

        if name not in self._stats:
            raise KeyError(f"{name} has no stats here, as --show stats gives; these have: {list(self._stats)}")
        rows = self._stats[name]
        return self._by_step(pd.DataFrame(list(rows.values()), index=list(rows)))

    def _by_step(self, frame: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        if len(self._axes) > 1:
            frame.index = pd.MultiIndex.from_tuples(list(frame.index), names=self._axes)
        return frame.rename_axis(list(self._axes)).sort_index()

    def _add(self, record: Record) -> None:
        name, place = record["name"], tuple(record[axis] for axis in self._axes)
        key: Any = place if len(place) > 1 else place[0]
        if "value" in record:
            # NumPy reads the strings that stand for NaN and the infinities. Nested lists lose an empty tensor's shape.
            array = np.array(record["value"], record["dtype"]).reshape(record["shape"])
            if self._values.setdefault(name, {}).setdefault(key, array).tobytes() != array.tobytes():
                raise ValueError(f"{name} has two values at step {record['step']}; read each run by itself")
        if "stats" in record:
            stats = {part: np.nan if number is None else number for part, number in record["stats"].items()}
            self._stats.setdefault(name, {})[key] = stats


class Stream(Phase[int]):
    """What a run emitted. `stream[name][step]` is an array of a training step, or an epoch's mean at its last step."""

    validation: Phase[tuple[int, int]]
    """The values of validation batches, by step and batch."""
    probe: Phase[int]
    """The values of --probe, by the last step of each epoch."""
    stops: list[Record]
    """The break, assert or nonfinite records that ended the run. Empty if no check failed."""

    def __init__(self) -> None:
        super().__init__("step")
        self.validation = Phase("step", "batch")
        self.probe = Phase("step")
        self.stops = []


def read(stream: str | os.PathLike[str] | Iterable[str | bytes]) -> Stream:
    """Reads what `--out` wrote, gzipped or not, or the lines of an open file or pipe."""
    if not isinstance(stream, (str, os.PathLike)):
        return _read_lines(stream, getattr(stream, "name", "the stream"))
    if os.path.isdir(stream):
        raise IsADirectoryError(f"{stream} is a folder, expected JSON lines; tapdbg.replay() reads a recording")
    with open(stream, "rb") as file:
        return _read_lines(gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file, stream)


def _read_lines(lines: Iterable[str | bytes], source: object) -> Stream:
    stream = Stream()
    phases: dict[str, Phase[Any]] = {"train": stream, "validation": stream.validation, "probe": stream.probe}
    for number, line in enumerate(_whole_lines(lines, source), 1):
        try:
            record = json.loads(line) if line.strip() else {"type": None}
            if record["type"] == "tensor":
                phases[record["phase"]]._add(record)
            elif record["type"] in ("break", "assert", "nonfinite"):
                stream.stops.append(record)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise ValueError(f"{source}:{number}: is not a record, as train --out writes them") from error
    return stream


def _whole_lines(lines: Iterable[str | bytes], source: object) -> Iterator[str | bytes]:
    """Leaves out a last record that is there in part, as when a run is still writing it."""
    last: str | bytes | None = None
    try:
        for line in lines:
            if last is not None:
                yield last
            last = line
    except EOFError:  # From gzip.
        warnings.warn(f"{source}: is cut short, so its last records are missing", stacklevel=4)
    if last is None:
        return
    try:
        if last[:1] in ("{", b"{"):
            json.loads(last)
    except ValueError:
        warnings.warn(f"{source}: its last record is cut short, and is left out", stacklevel=4)
    else:
        yield last
