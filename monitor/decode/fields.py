"""Plain JSON, with one event in each record, into a column for each path."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from operator import iadd
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import astuple

from monitor.config.task import TaskConfig
from monitor.decode.class_names import fenced
from monitor.decode.columns import (
    Column,
    Faults,
    attempts,
    follow_all,
    integers,
    map_or,
    pick,
    put,
    small_integers,
)
from monitor.decode.documents import (
    MAX_DEPTH,
    MAX_INFLATED_BYTES,
    decode_text,
    document_of,
    field_at,
    growth,
)
from monitor.decode.records import BadEvent, Record
from monitor.decode.rows import Rows, is_among
from monitor.engine.events import Stream
from monitor.syntax.paths import EventPath, PathStep, follow

Steps = tuple[PathStep, ...]

_PARSED_AT_ONCE = 512  # so that their structs are still in the processor's cache when they are read
_SCAN_BYTES = 1 << 18  # how much JSON is copied at a time, to count its brackets


class JsonReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._stream = stream
        self._max_bytes = task.limits.event_bytes
        self._where = task.stream(stream).where
        self._paths = task.fields(stream)
        # To the text that a class is taken out of. With `wrong`, what cannot be is a mistake.
        is_strict = stream == "predictions" and task.unknown_predictions != "wrong"
        self._answer_steps = task.predictions.class_.steps[:-1] if is_strict else ()
        paths = [*self._paths.values(), *self._where]
        self._steps = {path.steps for path in paths if path.origin == "value"}
        self._shape = _Shape(self._steps) if _has_keys(self._steps) else None
        self._decode = self._shape and msgspec.json.Decoder(self._shape.struct).decode

    def read(self, records: Sequence[Record], max_rows: int) -> tuple[Rows, int]:
        records, faults = records[:max_rows], Faults()
        found, others = self._typed([record.value for record in records])
        sizes = np.cumsum([growth(records[row].value, self._max_bytes) for row in others])
        if len(others) and sizes[-1] > MAX_INFLATED_BYTES:
            last = others[int(sizes.searchsorted(MAX_INFLATED_BYTES))]
            if last + 1 < len(records):
                return self.read(records, last + 1)
        tombstones = self._read_others(records, found, others, faults)

        def column(path: EventPath) -> Column:
            if path.origin == "value":
                return found[path.steps]
            return [field_at(record, None, path) for record in records]

        rows = Rows(
            small_integers([record.partition for record in records]),
            integers([record.offset for record in records]),
            {key: column(path) for key, path in self._paths.items()},
            faults,
            [record.time_ms for record in records],
        )
        if self._answer_steps:
            self._find_fences(rows, records)
        if tombstones:
            self._read_tombstones(rows, records, tombstones)
        if not self._where:
            return rows, len(records)
        is_wanted = np.ones(len(records), bool)
        for path, wanted in self._where.items():
            is_met = is_among(column(path), wanted)
            if path.origin == "value":
                is_met[tombstones] = True  # they have no value to fail a condition with
            is_wanted &= is_met
        if self._stream == "predictions":
            is_wanted[tombstones] = False
        return rows.passing(is_wanted), len(records)

    def _find_fences(self, rows: Rows, records: Sequence[Record]) -> None:
        """A path does not lead into an answer in a code fence, which is then the cause."""
        classes = rows.columns["class"] = rows.columns["class"].copy()
        for row in [row for row, raw in enumerate(classes) if raw is UNSET]:
            with contextlib.suppress(BadEvent):
                answer = follow(document_of(records[row], self._max_bytes), self._answer_steps)
                if isinstance(answer, str) and answer.lstrip().startswith("```"):
                    classes[row] = fenced("that holds the class")

    def _read_tombstones(
        self, rows: Rows, records: Sequence[Record], tombstones: list[int]
    ) -> None:
        ids = rows.columns["id"] = rows.columns["id"].copy()
        keyed = [row for row in tombstones if ids[row] is UNSET]
        no_key = BadEvent("no_id", "it is a tombstone with no id at `@key`")
        put(ids, keyed, (decode_text(records[row].key) or no_key for row in keyed))
        classes = rows.columns["class"] = rows.column("class").copy()
        put(classes, tombstones, [None] * len(tombstones))

    def _read_others(
        self,
        records: Sequence[Record],
        found: dict[Steps, Column],
        others: Sequence[int],
        faults: Faults,
    ) -> list[int]:
        """Fills in the values that do not fit the shape, and gives the rows that have none."""
        parse = partial(document_of, max_bytes=self._max_bytes)
        documents: Column = attempts(parse, records, others, faults, UNSET)
        for steps, column in found.items():
            put(column, others, follow_all(documents, steps))
        return [row for row in others if records[row].value is None]

    def _typed(self, values: Column) -> tuple[dict[Steps, Column], Sequence[int]]:
        """The columns of the values that fit the shape, and the rows of those that do not."""
        shape = self._shape
        if not shape or not self._decode:
            return {steps: [UNSET] * len(values) for steps in self._steps}, range(len(values))
        others: list[int] = []

        def set_aside(start: int, row: int) -> object:
            others.append(start + row)
            return shape.blank

        for row in _may_exceed_limits(values, self._max_bytes):
            values[row] = None
        found: dict[Steps, Column] = {steps: [] for steps in self._steps}
        for start in range(0, len(values), _PARSED_AT_ONCE):
            some = values[start : start + _PARSED_AT_ONCE]
            structs = map_or(self._decode, some, partial(set_aside, start))
            for steps, column in shape.columns(structs).items():
                found[steps] += column
        return found, others


class _Shape:
    """A struct of just the keys that some paths use. Its decoder skips the others unbuilt."""

    def __init__(self, paths: Iterable[Steps]) -> None:
        self._rests: defaultdict[PathStep, set[Steps]] = defaultdict(set)
        for steps in paths:
            self._rests[steps[0]].add(steps[1:])
        self._inner = {key: _Shape(rests) for key, rests in self._rests.items() if _has_keys(rests)}
        names = {f"field{number}": key for number, key in enumerate(self._rests)}
        fields = [
            (name, inner.struct | None, None)
            if (inner := self._inner.get(key))
            else (name, Any, UNSET)
            for name, key in names.items()
        ]
        rename = {name: str(key) for name, key in names.items()}
        self.struct: Any = msgspec.defstruct("Event", fields, rename=rename, gc=False)
        self.blank = self.struct()

    def columns(self, structs: Column) -> dict[Steps, Column]:
        flat: Column = reduce(iadd, map(astuple, structs), [])
        found: dict[Steps, Column] = {}
        for number, (key, rests) in enumerate(self._rests.items()):
            column = flat[number :: len(self._rests)]
            if inner := self._inner.get(key):
                below = inner.columns([inner.blank if each is None else each for each in column])
            else:
                below = {rest: follow_all(column, rest) for rest in rests}
            found |= {(key, *rest): values for rest, values in below.items()}
        return found


def _has_keys(paths: set[Steps]) -> bool:
    """Whether each begins with a key that a struct's field can have."""
    firsts = [steps[0] if steps else None for steps in paths]
    return bool(firsts) and all(
        isinstance(key, str) and not {'"', "\\"} & set(key) for key in firsts
    )


def _may_exceed_limits(values: Column, max_bytes: int) -> list[int]:
    """The rows that are too large, or have brackets enough to be nested too deeply."""
    sizes = small_integers([len(value) if type(value) is bytes else 0 for value in values])
    found: list[int] = np.flatnonzero(sizes > max_bytes).tolist()
    long = np.flatnonzero((sizes > 2 * MAX_DEPTH) & (sizes <= max_bytes))
    texts, ends = pick(values, long), sizes[long].cumsum()
    start = 0
    while start < len(long):
        before = ends[start] - sizes[long[start]]
        end = max(start + 1, int(ends.searchsorted(before + _SCAN_BYTES)))
        characters = np.frombuffer(b"".join(texts[start:end]), np.uint8)
        openings = np.flatnonzero(characters | 0x20 == ord("{"))  # which makes [ a {
        counts = np.diff(openings.searchsorted(ends[start:end] - before), prepend=0)
        found += long[start:end][counts > MAX_DEPTH].tolist()
        start = end
    return found
