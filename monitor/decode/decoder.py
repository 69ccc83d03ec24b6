"""Turns one stream's records into events. A bad record becomes a rejection, never an exception."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.slices import Slice
from monitor.config.streams import key_in
from monitor.config.task import TaskConfig
from monitor.decode.classes import Classes, ClassReader
from monitor.decode.columns import Column, Faults, coded, map_or, pick
from monitor.decode.fields import JsonReader
from monitor.decode.ids import read_ids
from monitor.decode.outputs import OutputReader
from monitor.decode.records import BadEvent, Record, quoted
from monitor.decode.rows import RowReader, Rows
from monitor.decode.scores import ScoreReader
from monitor.decode.times import read_times
from monitor.decode.weights import WeightReader
from monitor.engine.batch import LOG_PLACE, NO_NAME, NUMBERS, Batch, Coded
from monitor.engine.columns import Floats, Integers
from monitor.engine.events import OTHER, SEPARATOR, Rejection, Stream
from monitor.syntax.text import NAME_RULE, as_text, is_name, without_zero_fraction

MISSING = "__missing__"


class Decoder:
    """`now` is the real clock. A record with no time at all is dated LONG_AGO."""

    _stream: ClassVar[Stream]

    def __init__(self, task: TaskConfig, reader: RowReader | None = None) -> None:
        """Without a `reader`, each record is one event in plain JSON."""
        self._task = task
        self._reader = reader or JsonReader(task, self._stream)
        self._classes = ClassReader(task, self._stream)
        self._outputs = OutputReader(task, self._stream)
        self._weights = WeightReader(task, self._stream)

    def decode(self, records: Sequence[Record], now: int) -> Batch:
        return self.decode_some(records, now, sys.maxsize)[0]

    def decode_some(self, records: Sequence[Record], now: int, max_rows: int) -> tuple[Batch, int]:
        """The first records, and how many. It stops at the one that makes `max_rows` rows."""
        if not records:
            return Batch(), 0
        rows, used = self._reader.read(records, max(max_rows, 1))
        return self.decode_rows(rows, now), used

    def decode_rows(self, rows: Rows, now: int) -> Batch:
        """Adds to the faults of `rows`. A row is rejected for the first that is found."""
        batch = Batch(passed_over=rows.passed_over)
        if not len(rows):
            return batch
        rows = replace(rows, columns=rows.columns.copy())  # the caller's stay as they were sent
        self._outputs.read(rows)
        ids = read_ids(rows, self._task.stream(self._stream), self._stream)
        times = read_times(rows, now, self._task.join.max_future.us)
        invalid = Faults()  # of amounts, which cost only themselves
        classes, numbers = self._classes_and_numbers(rows, invalid)
        if rows.log_places:
            numbers |= zip(LOG_PLACE, np.array(rows.log_places, np.float64).T, strict=True)
        if rows.times_ms and rows.times_ms[-1] > 0:
            numbers["sent_ms"] = np.fromiter(rows.times_ms, np.float64, len(rows))
        kept = self._add_own(batch, rows, classes)
        batch.ids, batch.times = pick(ids, kept), times[kept]
        batch.read_times = np.full(len(kept), now)
        batch.partitions, batch.offsets = rows.partitions[kept], rows.offsets[kept]
        batch.classes = classes.names.take(kept)
        batch.by_position = bool(classes.by_position[kept].any())
        batch.numbers = {key: column[kept] for key, column in numbers.items()}
        batch.rejections = _rejections(rows, rows.faults)
        invalid = Faults({row: fault for row, fault in invalid.items() if row not in rows.faults})
        batch.invalid_scores += _rejections(rows, invalid)
        return batch

    def _classes_and_numbers(
        self, rows: Rows, invalid: Faults
    ) -> tuple[Classes, dict[str, Floats]]:
        """An excluded row needs neither, and has no class."""
        is_excluded, faults = self._weights.excluded(rows), Faults()
        classes = self._classes.read(rows.values("class"), faults)
        classes.names.codes[is_excluded] = NO_NAME
        numbers = self._weights.numbers(rows, classes.names, is_excluded, faults, invalid)
        for row, fault in faults.items():
            if not is_excluded[row]:
                rows.faults.setdefault(row, fault)
        return classes, numbers

    def _add_own(self, batch: Batch, rows: Rows, classes: Classes) -> Integers:
        """Reads the stream's own fields, and gives the rows that are then without a fault."""
        return np.flatnonzero(rows.faults.free(len(rows)))


class LabelDecoder(Decoder):
    _stream = "labels"


class PredictionDecoder(Decoder):
    _stream = "predictions"

    def __init__(self, task: TaskConfig, reader: RowReader | None = None) -> None:
        super().__init__(task, reader)
        self._scores = ScoreReader(task)

    def _classes_and_numbers(
        self, rows: Rows, invalid: Faults
    ) -> tuple[Classes, dict[str, Floats]]:
        """An excluded row's score is noted, so that no threshold is advised among such cases."""
        classes, numbers = super()._classes_and_numbers(rows, invalid)
        if (positive := self._task.positive_class) and np.any(numbers.get("excluded", 0)):
            is_excluded = numbers["excluded"] > 0
            stand_in = Coded(np.zeros(len(rows), np.int64), [positive])
            if given := self._scores.read(rows, stand_in, is_excluded, Faults())[0]:
                is_own = given.classes.looked_up(n == positive for n in given.classes.names) > 0
                at = np.flatnonzero(is_excluded).repeat(given.sizes)[is_own]
                numbers["excluded_bin"] = np.full(len(rows), NUMBERS["excluded_bin"])
                numbers["excluded_bin"][at] = given.codes["bin"][is_own]
        return classes, numbers

    def _add_own(self, batch: Batch, rows: Rows, classes: Classes) -> Integers:
        faults = rows.faults
        names = coded(partial(_model_part, "default"), rows.column("model"), faults)
        versions = coded(partial(_model_part, "unknown"), rows.column("version"), faults)
        is_kept = faults.free(len(rows))
        kept = np.flatnonzero(is_kept)
        batch.models = _models(names, versions, kept)
        batch.slices = {
            own.text: _slice_values(own, rows.column(key_in("slices", own.path))).take(kept)
            for own in dict.fromkeys(self._task.slices.values())
        }
        invalid = Faults()
        batch.probabilities, batch.ranked = self._scores.read(rows, classes.names, is_kept, invalid)
        batch.invalid_scores = _rejections(rows, invalid)
        return kept


def _rejections(rows: Rows, faults: Faults) -> list[Rejection]:
    at = sorted(faults)
    places = zip(at, rows.partitions[at].tolist(), rows.offsets[at].tolist(), strict=True)
    return [Rejection(faults[row].reason, faults[row].detail, *place) for row, *place in places]


def _models(names: Coded, versions: Coded, kept: Integers) -> Coded:
    width = len(versions.names)
    if not len(kept):
        return Coded()
    pairs = names.codes[kept] * width + versions.codes[kept]
    found = np.unique(pairs) if width > 1 else np.arange(len(names.names))
    texts = [
        names.names[pair // width] + SEPARATOR + versions.names[pair % width]
        for pair in found.tolist()
    ]
    return Coded(found.searchsorted(pairs), texts).take(np.arange(len(kept)))


def _model_part(absent: str, raw: object) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        raise BadEvent(
            "bad_model", f"the model or version is {quoted(raw)}; it must be {NAME_RULE}"
        )
    return text or absent


def _slice_values(own: Slice, column: Column) -> Coded:
    if not own.bins:
        return coded(_slice, column, Faults())
    numbers = np.array(map_or(float, column, lambda _: math.nan))
    codes, names = np.searchsorted(own.bins, numbers, side="right"), own.bin_names
    for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
        codes[row] = len(names) + (_slice(column[row]) != MISSING)
    return Coded(codes, [*names, MISSING, OTHER])


def _slice(raw: object) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        return OTHER
    return without_zero_fraction(text) or MISSING
