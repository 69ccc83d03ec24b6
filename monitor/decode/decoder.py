"""Turns one stream's records into events. A bad record becomes a rejection, never an exception."""

import math
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.inputs import Slice
from monitor.config.streams import Rates, key_in
from monitor.config.task import TaskConfig
from monitor.decode.classes import Classes, ClassReader
from monitor.decode.columns import Column, Faults, attempts, coded, lengths, map_or, pick, put
from monitor.decode.inputs import InputReader
from monitor.decode.outputs import OutputReader
from monitor.decode.records import BadEvent, Record, quoted
from monitor.decode.rows import RowReader, Rows, is_among
from monitor.decode.scores import ScoreReader
from monitor.decode.times import read_times
from monitor.engine.batch import LOG_PLACE, NO_NAME, NUMBERS, Batch, Coded
from monitor.engine.columns import Floats, Integers, Mask
from monitor.engine.events import BAD_VALUE, OTHER, SEPARATOR, Rejection, Stream
from monitor.engine.weights import LEAST_RATE, LEAST_WEIGHT, MOST_VALUE, MOST_WEIGHT
from monitor.syntax.text import (
    MAX_ID_CHARS,
    NAME_RULE,
    as_text,
    is_encodable,
    is_name,
    without_zero_fraction,
)

MISSING = "__missing__"
# For each key whose field is a number: its title, its least and most, and those in words.
_RANGES = {
    "sample_rate": ("sample rate", LEAST_RATE, 1, f"a chance from {LEAST_RATE:f} to 1"),
    "weight": (
        "weight",
        LEAST_WEIGHT,
        MOST_WEIGHT,
        f"0, or from {LEAST_WEIGHT:f} to {MOST_WEIGHT:,.0f}",
    ),
    "value": ("amount", 0, MOST_VALUE, "a number from 0 to 10^15"),
}
_OVER_ONE = ". If 10 means one in ten, name it under `weight`; if it means 10 %, send 0.1"


class Decoder:
    """`now` is the real clock. A record with no time at all is dated LONG_AGO."""

    def __init__(self, task: TaskConfig, stream: Stream, reader: RowReader) -> None:
        self._task = task
        self._stream = stream
        self._config = task.stream(stream)
        self._paths = self._config.fields()
        self._reader = reader
        self._classes = ClassReader(task, stream)
        self._outputs = OutputReader(task, stream)
        self._scores = ScoreReader(task)
        self._inputs = InputReader(task)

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
        ids = self._ids(rows)
        times = read_times(rows, now, self._task.join.max_future.us)
        invalid = Faults()  # of amounts, which cost only themselves
        classes, numbers = self._classes_and_numbers(rows, invalid)
        if rows.log_places:
            numbers |= zip(LOG_PLACE, np.array(rows.log_places, np.float64).T, strict=True)
        if rows.times_ms and rows.times_ms[-1] > 0:
            numbers["sent_ms"] = np.fromiter(rows.times_ms, np.float64, len(rows))
        if self._stream == "predictions":
            self._add_predictions(batch, rows, classes.names)
        kept = np.flatnonzero(rows.faults.free(len(rows)))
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

    def _ids(self, rows: Rows) -> list[bytes]:
        """As UTF-8, however the producer typed them."""
        column = texts = rows.column("id")
        if int in map(type, column[:: len(column) // 8 + 1]):
            texts = [str(raw) if type(raw) is int else raw for raw in column]
        ids = map_or(str.encode, map_or(str.strip, texts, lambda _: ""), lambda _: b"")
        sizes = lengths(ids)
        odd = np.flatnonzero((sizes == 0) | (sizes > MAX_ID_CHARS)).tolist()
        put(ids, odd, attempts(self._id, column, odd, rows.faults, b""))
        return ids

    def _id(self, raw: object) -> bytes:
        if isinstance(raw, BadEvent):
            raise raw.bare()
        text = as_text(raw)
        if isinstance(raw, float) and abs(raw) >= 2**53:
            raise BadEvent("bad_id", f"the id {quoted(raw)} has lost digits: send it as text")
        if text and len(text) <= MAX_ID_CHARS and is_encodable(text):
            return text.encode()
        where = self._config.place_of(self._config.id)
        if raw is UNSET or raw is None or text == "":
            remedy = f"send one, or if it is elsewhere set `{self._stream}.id`"
            raise BadEvent("no_id", f"there is no id {where}: {remedy}")
        rule = f"it must be text or a number, of at most {MAX_ID_CHARS} characters"
        raise BadEvent("bad_id", f"the id {where} is {quoted(raw)}; {rule}")

    def _classes_and_numbers(
        self, rows: Rows, invalid: Faults
    ) -> tuple[Classes, dict[str, Floats]]:
        """An excluded row needs neither, and has no class."""
        config, is_excluded, faults = self._config, np.zeros(len(rows), bool), Faults()
        for path, values in config.exclude.items():
            is_excluded |= is_among(rows.column(key_in("exclude", path)), values)
        classes = self._classes.read(rows.values("class"), faults)
        classes.names.codes[is_excluded] = NO_NAME
        numbers: dict[str, Floats] = {"excluded": is_excluded * 1.0} if config.exclude else {}
        read, rates = partial(self._number, rows, classes.names.codes >= 0), config.sample_rate
        if "sample_rate" in self._paths:
            numbers["weight"] = 1 / read("sample_rate", faults)
        if self._stream == "predictions":
            for key, own in (("weight", rates), ("audit", self._task.labels.sample_rate)):
                if own and isinstance(own, dict):
                    numbers[key] = _inverse_rates(own, classes.names)
            if self._task.positive_class and is_excluded.any():
                numbers |= self._excluded_bins(rows, is_excluded, self._task.positive_class)
        if config.weight:
            numbers["weight"] = read("weight", faults) * numbers.get("weight", 1)
        if "value" in self._paths:
            numbers["value"] = read("value", invalid)
        for row, fault in faults.items():
            if not is_excluded[row]:
                rows.faults.setdefault(row, fault)
        return classes, numbers

    def _number(self, rows: Rows, is_needed: Mask, key: str, faults: Faults) -> Floats:
        values, (title, least, most, wanted) = rows.values(key), _RANGES[key]
        numbers, where = values.floats, f"`{self._paths[key].text}`"
        is_valid = (numbers >= least) & (numbers <= most) | (numbers == 0) & (key == "weight")
        for row in np.flatnonzero(is_needed & ~is_valid).tolist():
            raw, number = values.column[row], numbers[row]
            if raw is UNSET or raw is None or raw == "":
                remedy = f"send one with every event, or correct `{self._stream}.{key}`"
                detail = f"the {title} is missing at {where}: {remedy}"
            else:
                cause = "negative" if number < 0 else "out of range"
                cause = f"{quoted(raw)}, which is {'not a number' if np.isnan(number) else cause}"
                detail = f"the {title} at {where} is {cause}: it must be {wanted}"
                detail += _OVER_ONE if key == "sample_rate" and number > 1 else ""
            faults.add(row, BadEvent(BAD_VALUE if key == "value" else "bad_weight", detail))
        return np.where(is_valid, numbers, NUMBERS.get(key, 1))

    def _excluded_bins(self, rows: Rows, is_excluded: Mask, positive: str) -> dict[str, Floats]:
        """An excluded row's score is noted, so that no threshold is advised among such cases."""
        stand_in = Coded(np.zeros(len(rows), np.int64), [positive])
        if not (given := self._scores.read(rows, stand_in, is_excluded, Faults())[0]):
            return {}
        is_own = given.classes.looked_up(name == positive for name in given.classes.names) > 0
        bins = np.full(len(rows), NUMBERS["excluded_bin"])
        bins[np.flatnonzero(is_excluded).repeat(given.sizes)[is_own]] = given.codes["bin"][is_own]
        return {"excluded_bin": bins}

    def _add_predictions(self, batch: Batch, rows: Rows, classes: Coded) -> None:
        """The fields that labels do not have."""
        names = coded(partial(_model_part, "default"), rows.column("model"), rows.faults)
        versions = coded(partial(_model_part, "unknown"), rows.column("version"), rows.faults)
        kept = np.flatnonzero(is_kept := rows.faults.free(len(rows)))
        batch.models = _models(names, versions, kept)
        batch.slices = {
            own.text: _slice_values(own, rows.column(key_in("slices", own.path))).take(kept)
            for own in dict.fromkeys(self._task.slices.values())
        }
        batch.inputs = self._inputs.read(rows, classes, kept)
        invalid = Faults()
        batch.probabilities, batch.ranked = self._scores.read(rows, classes, is_kept, invalid)
        batch.invalid_scores = _rejections(rows, invalid)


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


def _inverse_rates(rates: Rates, classes: Coded) -> Floats:
    """A class that is not named has rate 1."""
    return np.array([*(1 / rates.get(name, 1) for name in classes.names), 1.0]).take(classes.codes)
