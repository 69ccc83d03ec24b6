"""Predictions and their stated labels, by the time of the prediction, the outcome and the delay.

A *cohort* is the predictions of one slot of time. Slots merge in twos as they age, so each is at
most a 32nd of its age wide, and ten years take under 700. Which slot a time is in depends only on
the present, so counts that were merged at different times, or in different shards, still add up.

The cells are only in `all`, and are counted on arrival whatever the time basis.
"""

from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Integers, rows_by_value
from monitor.engine.counts.cells import Field, Layout
from monitor.engine.events import SECOND
from monitor.engine.names import Names
from monitor.engine.rows import DELAY_BOUNDS_US, NO_DELAY, Delta, SignedRows
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.windows import Windows

# Outcomes keep their classes while a task has no more. Beyond that, only `is_right` holds.
NAMED_CLASSES = 5
UNIT_BITS, _SLOT_BITS, _SLOTS_IN_A_LEVEL = 24, 28, 32  # the narrowest slot is 17 seconds
FIRST_BIN = int(DELAY_BOUNDS_US.searchsorted(1 << UNIT_BITS))  # it takes every shorter delay too
# From that one on: the age at which each bin ends, and eight delays that stand for it.
BIN_ENDS_S = DELAY_BOUNDS_US[FIRST_BIN:] / SECOND
BIN_DELAYS_S = BIN_ENDS_S[:, None] * 2 ** ((np.arange(8) - 7.5) / 32)
BIN_DELAYS_S[0] = 0
_REST_BITS = 15  # of the fields after the slot
LAYOUT = Layout(
    *(7, 1, 0),
    slot=Field(_SLOT_BITS),  # its start
    delay_bin=Field(8),  # NO_DELAY counts the predictions themselves, labelled or not
    is_right=Field(1),
    truth=Field(3, "classes"),
    predicted=Field(3, "classes"),
)
_LEAST_TO_MERGE = 4096  # cells


class CohortCells(NamedTuple):
    """In the order of time."""

    starts: Integers
    ends: Integers
    delay_bins: Integers
    is_right: Integers
    truths: Integers
    predicted: Integers
    counts: Integers


def _levels(slots: Integers, now: int) -> Integers:
    """How often each slot has been doubled by now."""
    shifts = np.arange(_SLOT_BITS, 0, -1)
    edges = (max(0, now) >> UNIT_BITS >> shifts) - _SLOTS_IN_A_LEVEL << shifts
    return _SLOT_BITS - edges.searchsorted(slots, side="right")


def _merged(keys: Integers, amounts: Integers, now: int) -> SparseCounts:
    slots = (keys - LAYOUT.base) >> _REST_BITS
    beyond_start = slots & (1 << _levels(slots, now)) - 1
    return SparseCounts.summing(keys - (beyond_start << _REST_BITS), amounts)


def read(counts: LazySum, now: int) -> CohortCells:
    own = total([LAYOUT.of(vector) for vector in counts])
    slots, *rest = LAYOUT.read((_merged(own.keys, own.values, now),))
    ends = slots + (1 << _levels(slots, now))
    return CohortCells(slots << UNIT_BITS, ends << UNIT_BITS, *rest)


class CohortCounter:
    """Adds the cells to `all`, and merges old slots whenever the cells may have doubled."""

    def __init__(self, windows: Windows, names: Names, epoch: int) -> None:
        """Predictions that arrived before the epoch are left out, and so are their labels."""
        self._windows = windows
        self._names = names
        self._epoch = epoch
        self._room = _LEAST_TO_MERGE

    def add(self, delta: Delta, now: int) -> None:
        made, stated = delta.arrivals.since(self._epoch), delta.stated.since(self._epoch)
        columns = self._columns(made, are_labels=False), self._columns(stated, are_labels=True)
        models, keys, signs = map(np.concatenate, zip(*columns, strict=True))
        for model, rows in rows_by_value(models):
            if cells := _merged(keys[rows], signs[rows], now):
                self._windows.add_to_all(model, cells)
                self._room -= len(cells)
        if self._room < 0:
            self._room = _LEAST_TO_MERGE
            for model in self._names.models.in_use:
                old = self._windows.take_from_all(model, LAYOUT.of)
                if cells := _merged(old.keys, old.values, now):
                    self._windows.add_to_all(model, cells)
                    self._room += len(cells)

    def _columns(self, signed: SignedRows, are_labels: bool) -> tuple[Integers, Integers, Integers]:
        """The model, the key and the amount of each row. One without a time adds nothing."""
        slots, predicted = signed.column("time") >> UNIT_BITS, signed.column("predicted")
        truths, bins = predicted, np.full_like(slots, NO_DELAY)
        if are_labels:
            truths, bins = signed.column("truth"), signed.column("delay_bin").clip(FIRST_BIN)
        is_named = (np.maximum(truths, predicted) < NAMED_CLASSES) & (not self._names.is_multilabel)
        dated = slots.clip(0, (1 << _SLOT_BITS) - 1)
        is_right = (truths == predicted).astype(np.int64)
        keys = LAYOUT.key(dated, bins, is_right, truths * is_named, predicted * is_named)
        return signed.column("model"), keys, signed.signs * (dated == slots)
