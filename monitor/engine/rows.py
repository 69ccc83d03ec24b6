"""Predictions and labels as the join holds them, and the signed rows that it gives out.

Rows are stored as they are, so their types are part of the state format. Whatever else a kind of
count needs of an event is an *extra*: bytes that the join carries and never reads.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from monitor.engine.columns import (
    Buffer,
    Integers,
    Mask,
    Records,
    joined,
    no_integers,
    read_at,
    runs,
    starts_of,
    write_at,
)

NO_CLASS = -1
NO_DELAY = 255
# The upper bounds of a `delay_bin`, each 1.19 times the last, from 10 ms to four years. A label
# that precedes its prediction has the delay 0.
DELAY_BOUNDS_US = np.array([0, *(round(10_000 * 2 ** (step / 4)) for step in range(136))])
PENDING, EXPIRED, IMPLIED = range(3)  # a prediction's fate: what it means to have no label
# In place of a fate: it was in a case that has been dropped, without a pair or with one.
REPLAYED, REPLAYED_PAIR = 3, 4

_EVENT = [("time", "<i8"), ("read_time", "<i8"), ("offset", "<i8"), ("partition", "<i4")]
LABEL = np.dtype([*_EVENT, ("truth", "<i4"), ("extras_size", "<u2")])  # NO_CLASS withdraws it
PREDICTION = np.dtype(
    [
        *_EVENT,
        ("model", "<i4"),
        (
            "predicted",
            "<i4",
        ),  # NO_CLASS if excluded or REPLAYED_PAIR: it only takes its label
        # The rest records how it is counted now. Undoing from the record, and not from the rules,
        # stays exact after a change of settings. An epoch says which windows existed at the time.
        ("truth", "<i4"),
        ("pair_time", "<i8"),
        ("arrival_epoch", "<u4"),
        ("settled_epoch", "<u4"),  # 0 until it enters the windows
        ("pair_epoch", "<u4"),  # 0 until it has been counted as a pair
        ("delay_bin", "u1"),  # NO_DELAY unless its label is a stated one
        ("fate", "u1"),
        ("extras_size", "<u2"),
        ("label", "u1"),  # if labels have extras: which of its case's, from 1. 0 is none
    ]
)
_EXTRA_HEAD = np.dtype([("number", "<u2"), ("size", "<u2")])


class Extra(NamedTuple):
    """One kind of extra: any number of items for each event."""

    number: int  # stored, so never used for another
    item: np.dtype[Any]


class Items(NamedTuple):
    """An extra's items: the first `sizes[0]` belong to the first event, and so on."""

    extra: Extra
    sizes: Integers
    items: Records


class EventRows:
    """PREDICTION or LABEL rows, and for each where its extras begin in a buffer."""

    __slots__ = ("buffer", "extras_at", "rows")

    def __init__(self, rows: Records, extras_at: Integers, buffer: Buffer) -> None:
        self.rows = rows
        self.extras_at = extras_at
        self.buffer = buffer

    @classmethod
    def with_extras(cls, rows: Records, extras: Sequence[Items] = ()) -> "EventRows":
        sizes = [
            (e.sizes * e.items.itemsize + _EXTRA_HEAD.itemsize) * (e.sizes > 0) for e in extras
        ]
        rows["extras_size"] = whole = sum(sizes, np.zeros(len(rows), np.int64))
        buffer, at = np.empty(whole.sum(), np.uint8), starts_of(whole)
        made = cls(rows, at, buffer)
        for (extra, counts, items), size in zip(extras, sizes, strict=True):
            having = counts.nonzero()[0]
            heads = np.empty(len(having), _EXTRA_HEAD)
            heads["number"], heads["size"] = extra.number, size[having]
            write_at(buffer, at[having], heads)
            write_at(buffer, runs(at + _EXTRA_HEAD.itemsize, counts, items.itemsize), items)
            at = at + size
        return made

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "EventRows") -> "EventRows":
        if not self or not other:
            return self or other
        rows = joined([self.rows, other.rows])
        if self.buffer is other.buffer:
            return EventRows(rows, np.concatenate([self.extras_at, other.extras_at]), self.buffer)
        extras_at = np.concatenate([self.extras_at, other.extras_at + len(self.buffer)])
        return EventRows(rows, extras_at, np.concatenate([self.buffer, other.buffer]))

    def take(self, positions: Integers) -> "EventRows":
        return EventRows(self.rows.take(positions), self.extras_at.take(positions), self.buffer)

    @property
    def has_extras(self) -> bool:
        return bool(self.rows["extras_size"].any())

    def extra(self, extra: Extra) -> Items:
        sizes, offsets = self._find(extra)
        return Items(extra, sizes, read_at(self.buffer, offsets, extra.item))

    def overwrite(self, items: Items) -> None:
        """With as many items as there are. Other rows that shared the buffer keep theirs."""
        self.buffer = self.buffer.copy()
        write_at(self.buffer, self._find(items.extra)[1], items.items)

    def _find(self, extra: Extra) -> tuple[Integers, Integers]:
        """How many items each event has, and where each item is."""
        starts, sizes = np.zeros((2, len(self)), np.int64)
        at, ends = self.extras_at.copy(), self.extras_at + self.rows["extras_size"]
        while len(left := (at < ends).nonzero()[0]):
            heads = read_at(self.buffer, at[left], _EXTRA_HEAD)
            is_wanted = heads["number"] == extra.number
            found = left[is_wanted]
            starts[found] = at[found] + _EXTRA_HEAD.itemsize
            sizes[found] = (heads["size"][is_wanted] - _EXTRA_HEAD.itemsize) // extra.item.itemsize
            at[left] += heads["size"]
            ends[found] = 0
        return sizes, runs(starts, sizes, extra.item.itemsize)


class SignedRows(NamedTuple):
    """Things to count (sign +1) and retractions (sign -1), with what places them in the windows."""

    predictions: EventRows
    signs: Integers
    is_revision: Mask  # it retracts or replaces something that was given out before
    time_field: str
    epoch_field: str
    labels: EventRows | None = (
        None  # the label of each pair, if any of them has extras or is wanted
    )
    cases: Integers | None = None  # of pairs: the number of each one's case in the step
    baseline: "SignedRows | None" = None  # of shared pairs: the baseline's, row by row

    def take(self, rows: Integers) -> "SignedRows":
        """Without `cases`."""
        return SignedRows(
            *(self.predictions.take(rows), self.signs[rows], self.is_revision[rows]),
            *(self.time_field, self.epoch_field),
            labels=self.labels.take(rows) if self.labels else None,
            baseline=self.baseline.take(rows) if self.baseline else None,
        )

    def since(self, epoch: int) -> "SignedRows":
        """Those that were counted in that epoch or later."""
        is_later = self.column(self.epoch_field) >= epoch
        return self if is_later.all() else self.take(is_later.nonzero()[0])

    def column(self, field: str) -> Integers:
        return self.predictions.rows[field].astype(np.int64)


class HealthChange(Struct):
    """What became of events, apart from any count: additions to the totals in `Health`."""

    duplicates: dict[str, int] = {}  # by stream
    corrections: dict[str, int] = {}
    waiting: dict[str, int] = {}  # by reason
    unmatched: dict[str, int] = {}
    # The times of labels that came to match nothing (sign +1) or ceased to (-1), and those signs.
    unmatched_times: tuple[Integers, Integers] = no_integers(), no_integers()
    replaced: int = 0
    expired: int = 0
    implied: int = 0


class Delta(NamedTuple):
    """All that one step of the join changed."""

    arrivals: SignedRows  # predictions, as soon as they are read
    settled: SignedRows  # predictions, once they enter the windows
    pairs: SignedRows  # settled predictions that have a label, by pair time
    stated: SignedRows  # arrivals that have a stated label, settled or not
    pending: SignedRows  # predictions that wait for a label
    excluded: SignedRows  # the excluded predictions, once they would enter the windows
    first_delays_us: Integers  # of the predictions that got their first label
    notes: HealthChange
    shared: Mapping[str, SignedRows]  # by baseline version: pairs whose case it has a pair of too
    case_keys: Sequence[bytes] = ()  # by number. Each is its id after a prefix of this length
    prefix_size: int = 0

    def id_of(self, case: int) -> bytes:
        return self.case_keys[case][self.prefix_size :]

    @property
    def labelled(self) -> SignedRows:
        """The pairs, by prediction time."""
        return self.pairs._replace(time_field="time", epoch_field="settled_epoch")
