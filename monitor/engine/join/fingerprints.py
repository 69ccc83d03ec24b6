"""Recognises a prediction that is sent again after its case has been dropped.

A prediction's fingerprint is 55 bits of a hash of its id, model version and time. It is filed as
soon as the prediction has a label or is replaced, so dropping a finished case needs no look at it.
One that expires without a label is filed then, with a further bit that says so. Fingerprints are
filed under the minute of their time, so only old predictions cost a look-up.

A label that was read before its prediction gets one too when that comes, but only for `timers`.

Each minute has one open block, which is written again as it grows. When that is full, its
fingerprints move to a closed block, whose key goes on with a serial number.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import numpy.typing as npt
from xxhash import xxh3_64_intdigest

from monitor.engine import keys
from monitor.engine.columns import (
    Buffer,
    Integers,
    Mask,
    Records,
    distinct,
    grouped,
    is_first,
    joined,
)
from monitor.engine.events import DAY_US, SECOND
from monitor.engine.join.cases import NEVER, Aged, Cases
from monitor.engine.rows import LABEL, NO_CLASS, REPLAYED, REPLAYED_PAIR, EventRows
from monitor.engine.rules import Rules
from monitor.engine.state import State
from monitor.engine.storage import Step, Storage, prefix_end

KEPT_US = 30 * DAY_US  # after a case's end
OPEN_BLOCK_BYTES = 1024
PIECE_BYTES = 1 << 20  # of blocks, compared or swept at a time
# Comparing more fingerprints than this for each timer would take longer than reading the cases.
MOST_PER_TIMER = 300

Hashes = npt.NDArray[np.uint64]
MARK = np.dtype([("fingerprint", "<u8"), ("minute", "<u4")])  # what is filed, and where

_MINUTE_US = 60 * SECOND
_BYTES = 7
_HEAD = struct.Struct("<H?")  # the day on which it was written, and whether closed blocks follow
_TIME_FACTOR, _MODEL_FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_NO_PAIR = np.uint64(1 << 55)
_LAST = np.uint64(1 << 56)  # above every fingerprint
_SIEVE = np.uint64((1 << 20) - 1)


def hashes_of(ids: Iterable[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, ids), np.uint64)


def _fingerprints(id_hashes: Hashes, predictions: Records) -> Hashes:
    """This is part of the state format."""
    times, models = (predictions[field].astype(np.uint64) for field in ("time", "model"))
    mixed: Hashes = id_hashes + times * _TIME_FACTOR + models * _MODEL_FACTOR
    return mixed >> np.uint64(9)


def marks_of(id_hashes: Hashes, events: Records) -> Records:
    """A label's fingerprint goes by when it was read, so that a replay of it has another."""
    marks = np.empty(len(events), MARK)
    if events.dtype == LABEL:
        mixed = ~id_hashes + events["read_time"].astype(np.uint64) * _TIME_FACTOR
        marks["fingerprint"] = mixed >> np.uint64(9)
    else:
        marks["fingerprint"] = _fingerprints(id_hashes, events)
    marks["minute"] = _minutes(events["time"])
    return marks


class Fingerprints:
    """Those of one task."""

    def __init__(self, rules: Rules, state: State, storage: Storage, prefix: bytes) -> None:
        self._state = state
        self._storage = storage
        self._prefix = prefix + keys.FINGERPRINTS
        self._forgets, self._grace_us = rules.forgets, rules.grace_us
        self._due: list[Records] = []  # the marks of those to be filed
        # A label may come a horizon after its prediction, and is then held for another.
        self._case_us = 2 * max(rules.horizon_us, rules.settle_us)
        self._sweep_day, self._sweep_from = 0, self._prefix

    def mark_replays(self, predictions: Records, id_hashes: Hashes) -> None:
        """Sets the fate of those that are filed. Only old ones can have been dropped."""
        old = np.flatnonzero(predictions["time"] < self._state.dropped_before)
        if not len(old):
            return
        marks = marks_of(id_hashes[old], predictions[old])
        wanted, found = marks["fingerprint"], self._alike(marks)
        predictions["fate"][old[_is_among(wanted | _NO_PAIR, found)]] = REPLAYED
        predictions["fate"][old[_is_among(wanted, found)]] = REPLAYED_PAIR

    def are_among(self, marks: Records) -> Mask:
        """Which have been filed. Where a minute has a great many others, some may be missed."""
        pieces = 1 + len(marks) * MOST_PER_TIMER * _BYTES // PIECE_BYTES
        return _is_among(marks["fingerprint"], self._alike(marks, pieces))

    def note_added(
        self, id_hashes: Hashes, held: Cases, new: tuple[EventRows, Integers], after: Cases
    ) -> None:
        """`id_hashes` are by case, and `new` are the predictions that came, each with its case."""
        rows = joined([held.predictions.rows, new[0].rows])
        case = np.concatenate([held.prediction_case, new[1]])
        marks, kept = marks_of(id_hashes[case], rows), after.predictions.rows
        offered = marks["fingerprint"]
        is_open = kept["truth"] == NO_CLASS
        # In most cases all that were offered are still open, or none is. Neither needs a search.
        opened = np.bincount(after.prediction_case[is_open], minlength=after.size)
        has_closed = np.bincount(case, minlength=after.size) > opened
        is_open &= has_closed[after.prediction_case]
        still_open = _fingerprints(id_hashes[after.prediction_case[is_open]], kept[is_open])
        not_due = np.concatenate([offered[self.is_filed(rows)], still_open])
        is_due = has_closed[case] & ~_is_among(offered, not_due)
        self._due.append(marks[is_due])
        was_lone = np.zeros(held.size, np.bool)
        was_lone[new[1]], was_lone[held.prediction_case] = True, False
        lone = was_lone[held.label_case]
        self._due.append(marks_of(id_hashes[held.label_case[lone]], held.labels.rows[lone]))

    def note_aged(self, case_keys: list[bytes], prefix_size: int, held: Cases, aged: Aged) -> None:
        rows, case = aged.cases.predictions.rows, held.prediction_case
        has_pair, is_dropped = rows["truth"] != NO_CLASS, aged.dues == NEVER
        is_due = has_pair | (is_dropped[case] & (rows["fate"] != REPLAYED))
        due = np.flatnonzero(is_due & ~self.is_filed(held.predictions.rows))
        ids = (case_keys[number][prefix_size:] for number in case[due].tolist())
        marks = marks_of(hashes_of(ids), rows[due])
        marks["fingerprint"][~has_pair[due]] |= _NO_PAIR
        self._due.append(marks)

    def file(self, now: int, step: Step) -> None:
        """What has been noted. Call it once in a step."""
        due, self._due = self._due, []
        if not (due and self._forgets):
            return
        marks = joined(due)
        marks = marks.take(marks["fingerprint"].argsort())
        fingerprints, minutes = marks["fingerprint"].copy(), marks["minute"].astype(np.int64)
        is_new = is_first(fingerprints.view(np.int64)) | is_first(minutes)
        order, groups = grouped(minutes[is_new])
        packed = _packed(fingerprints[is_new][order])
        by_minute = {self._key(minute): packed[span].tobytes() for minute, span in groups}
        open_blocks = self._storage.get_many(list(by_minute))
        for (key, more), block in zip(by_minute.items(), open_blocks, strict=True):
            block = block or _HEAD.pack(0, False)
            day, has_closed = _HEAD.unpack_from(block)
            day = max(day, now // DAY_US)
            filed = block[_HEAD.size :] + more
            if len(filed) > OPEN_BLOCK_BYTES:
                step.changes[key + step.next_serial().to_bytes(8)] = _HEAD.pack(day, False) + filed
                filed, has_closed = b"", True
            step.changes[key] = _HEAD.pack(day, has_closed) + filed

    def sweep(self, watermark: int, step: Step) -> None:
        """Deletes some of the blocks that have had their time. It goes over them once a day."""
        if self._sweep_day != (day := watermark // DAY_US):
            self._sweep_day, self._sweep_from = day, self._prefix
        ended_by, size = day * DAY_US - KEPT_US, 0
        end = self._key(max(0, ended_by - self._case_us) // _MINUTE_US)
        if self._sweep_from >= end:
            return
        blocks, self._sweep_from = self._storage.scan(self._sweep_from, end), end
        for key, block in blocks:
            if (size := size + len(key) + len(block)) > PIECE_BYTES + len(block):
                self._sweep_from = key
                break
            if (_HEAD.unpack_from(block)[0] + 1) * DAY_US + self._grace_us <= ended_by:
                step.changes[key] = None

    def is_filed(self, predictions: Records) -> Mask:
        """As having made a pair. An earlier format filed nothing."""
        is_later = predictions["arrival_epoch"] >= self._state.fingerprints_epoch
        has_pair = is_later & (predictions["truth"] != NO_CLASS)
        is_filed: Mask = has_pair | (predictions["fate"] == REPLAYED_PAIR)
        return is_filed

    def _alike(self, marks: Records, most_pieces: int | None = None) -> Hashes:
        """Those of the marks' minutes that may be theirs. The sieve spares a search for most."""
        sieve = np.zeros(_SIEVE + 1, np.bool)
        sieve[marks["fingerprint"] & _SIEVE] = True
        minutes, _ = distinct(marks["minute"].astype(np.int64))
        pieces = islice(_in_pieces(self._blocks(minutes.tolist())), most_pieces)
        return np.concatenate([filed[sieve[filed & _SIEVE]] for filed in pieces])

    def _blocks(self, minutes: list[int]) -> Iterator[bytes]:
        own_keys = list(map(self._key, minutes))
        for key, block in zip(own_keys, self._storage.get_many(own_keys), strict=True):
            if block and _HEAD.unpack_from(block)[1]:
                yield from (each for _, each in self._storage.scan(key, prefix_end(key)))
            elif block:
                yield block

    def _key(self, minute: int) -> bytes:
        return self._prefix + minute.to_bytes(4)


def _minutes(times: Integers) -> Integers:
    return (times // _MINUTE_US).clip(0, (1 << 32) - 1)


def _is_among(fingerprints: Hashes, known: Hashes) -> Mask:
    """`np.isin` is ten times slower."""
    known = np.append(np.sort(known), _LAST)
    is_known: Mask = known[known.searchsorted(fingerprints)] == fingerprints
    return is_known


def _packed(fingerprints: Hashes) -> Buffer:
    """A row for each."""
    return fingerprints.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_BYTES].copy()


def _in_pieces(blocks: Iterable[bytes]) -> Iterator[Hashes]:
    """Their fingerprints, in at least one piece."""
    piece = bytearray()
    for block in blocks:
        piece += block[_HEAD.size :]
        if len(piece) >= PIECE_BYTES:
            yield _unpacked(piece)
            piece = bytearray()
    yield _unpacked(piece)


def _unpacked(packed: bytearray) -> Hashes:
    padded = np.zeros((len(packed) // _BYTES, 8), np.uint8)
    padded[:, :_BYTES] = np.frombuffer(packed, np.uint8).reshape(-1, _BYTES)
    return padded.view("<u8").ravel()
