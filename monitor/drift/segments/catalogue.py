"""One model version's segments: a row of numbers for each, within bounds.

Every slice value is a segment. So is every two values of different slices, among each slice's
commonest. Each true class has a row too, as has the whole, but those are never tested.
"""

import math
from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.lib.recfunctions import require_fields

from monitor.drift.normal import SIZES, TEST
from monitor.engine.batch import Coded
from monitor.engine.columns import Floats, Integers, Mask, Records
from monitor.engine.events import DAY_US
from monitor.engine.ticks.status import Segment

MAX_CROSSED = 4096
MAX_CROSSED_VALUES = 32  # of one slice
GONE_AFTER_US = 7 * DAY_US
_HOLD = 1.25  # a crossed value keeps its place until another is this much commoner

# It is stored as it is. Pairs and errors are weighted, and then divided by the usual weight.
_TESTED = np.dtype(
    [
        ("key", "<i8"),  # the ids of its two values. The second is 0 if it has one
        ("slice", "<i2"),  # of a single value: the position of its slice in `ValueIds.ids`
        ("depth", "i1"),  # how many slice values it has
        ("is_crossed", "?"),  # of a single value: it is among the commonest
        ("seen", "<f8"),  # pairs, ever
        ("seen_us", "<i8"),
        ("new_us", "<i8"),  # of a value that first came after learning was over: when. Otherwise 0
        ("usual_weight", "<f8"),
        ("effect", "<f8"),  # see `expectation`
        ("information", "<f8"),
        ("pairs", "<f8"),  # in its baseline
        ("errors", "<f8"),
        ("traffic", "<f8"),  # see `expectation.note_traffic`
        ("traffic_lately", "<f8"),
        ("test", TEST),
    ]
)
# For `missing`, and stored beside the rest. Predictions and labels are weighted.
_LABELS = np.dtype(
    [
        ("at_us", "<i8"),  # of its last step
        ("new", "<f8"),  # predictions since then
        ("usual", "<f8", 2),  # predictions and labels. These fade, like the next three
        ("timed", "<f8", 2),  # the number of mistakes and of successes
        ("delays", "<f8", 2),  # the sums of theirs, in doublings
        ("delays_s", "<f8", 2),
        ("awaited", "<f8"),  # the most labels that can still be on their way
        ("lately", "<f8"),  # missing labels whose mistakes may be yet to come
        ("missing", "<f8", len(SIZES)),  # labels, in each run
        ("came", "<f8", len(SIZES)),
    ]
)
ROW = np.dtype([*_TESTED.descr, ("labels", _LABELS)])
NOTHING, WHOLE = 0, 1  # the first two rows. A pair without a value in some slice has NOTHING there
_CLASSES = ""  # which no slice is called
_ID_BITS = 32


def rows_of_format_2(stored: bytes) -> Records:
    """They ended in the runs of another test, which are left behind."""
    return require_fields(np.frombuffer(stored, [*_TESTED.descr[:-1], ("runs", "V112")]), ROW)


def dumped(rows: Records) -> tuple[bytes, bytes]:
    return require_fields(rows, _TESTED).tobytes(), rows["labels"].tobytes()


def loaded(tested: bytes, labels: bytes) -> Records:
    rows = require_fields(np.frombuffer(tested, _TESTED), ROW)
    if labels:
        rows["labels"] = np.frombuffer(labels, _LABELS)
    return rows


class ValueIds(Struct):
    ids: dict[str, dict[str, int]] = {}  # by slice, then value
    last_id: int = 0

    @property
    def paths(self) -> set[str]:
        return {path for path, ids in self.ids.items() if ids and path != _CLASSES}


class CellRows(NamedTuple):
    """Which rows the cells of one step belong to."""

    rows: Integers  # those that any cell does, in order. NOTHING and WHOLE are always among them
    # Positions in `rows`: a column for each cell. The lines are the whole, the class, each slice
    # and each two slices.
    table: Integers

    def sums(self, amounts: Floats) -> Floats:
        each = np.broadcast_to(amounts, self.table.shape).ravel()
        totals = np.bincount(self.table.ravel(), each, len(self.rows)).astype(
            np.float64, copy=False
        )
        totals[NOTHING] = 0  # a cell may be in it many times
        return totals

    def cells_in(self, is_chosen: Mask) -> Mask:
        return np.asarray(is_chosen[self.table].any(axis=0))


class Catalogue:
    def __init__(self, names: ValueIds, rows: Records, max_values: int) -> None:
        self.names = names
        self._max_values = max_values
        self.rows = rows
        if not len(rows):
            self.rows = np.zeros(2, ROW)
            self.rows["key"][NOTHING] = -1

    def register(
        self, truths: Coded, values: dict[str, Coded], counts: Floats, now: int
    ) -> CellRows:
        """Rows may come and go, so positions from before do not hold."""
        self._keep_to_limit()
        lines = [self._note(path, own, counts, now) for path, own in sorted(values.items())]
        self._choose_crossed(now)
        classes = self._note(_CLASSES, truths, counts, now)
        keys = [np.zeros(len(counts), np.int64), classes << _ID_BITS, *self._keys(lines)]
        present, table = np.unique(np.concatenate([[-1], *keys]), return_inverse=True)
        self._add_crossed(present)
        return CellRows(self.find(present), table[1:].reshape(len(keys), -1))

    def count_predictions(self, values: dict[str, Coded], weights: Floats) -> None:
        """In the rows that there are."""
        lines = [
            own.looked_up(self.names.ids.get(path, {}).get(name, 0) for name in own.names).clip(0)
            for path, own in sorted(values.items())
        ]
        keys = np.concatenate([np.zeros(len(weights), np.int64), *self._keys(lines)])
        at = self.find(keys).clip(max=len(self.rows) - 1)
        amounts = np.resize(weights, len(keys)) * (self.rows["key"][at] == keys) * (keys >= 0)
        self.rows["labels"]["new"] += np.bincount(at, amounts, len(self.rows))

    def keep_slices(self, paths: Collection[str]) -> None:
        """What the others' rows added on average goes to the whole."""
        for path in sorted(self.names.paths.difference(paths)):
            whole, before = self.rows["pairs"][WHOLE], self.rows["effect"] @ self.rows["pairs"]
            self._drop(np.array(list(self.names.ids[path].values())), self.rows["depth"] > 0)
            lost = before - self.rows["effect"] @ self.rows["pairs"]
            self.rows["effect"][WHOLE] += lost / max(1, whole)
            self.names.ids[path] = {}

    def find(self, keys: Integers) -> Integers:
        """Where those rows are, or would be."""
        found: Integers = self.rows["key"].searchsorted(keys)
        return found

    def new_since(self, key: int) -> int:
        """The `new_us` of the newer of a segment's values."""
        ids = np.array(divmod(key, 1 << _ID_BITS))
        return int(self.rows["new_us"][self.find(ids << _ID_BITS)].max())

    def segments(self, keys: Integers) -> list[Segment]:
        names = self.names.ids.items()
        named = {id_: (path, value) for path, own in names for value, id_ in own.items()}
        return [
            tuple(named[id_] for id_ in divmod(key, 1 << _ID_BITS) if id_) for key in keys.tolist()
        ]

    def _keys(self, lines: list[Integers]) -> list[Integers]:
        """From the cells' ids in each slice: their keys there, and in each two slices."""
        crossed = [ids * self.rows["is_crossed"][self.find(ids << _ID_BITS)] for ids in lines]
        keys = [np.where(ids > 0, ids << _ID_BITS, -1) for ids in lines]
        keys += [np.where(a * b > 0, a << _ID_BITS | b, -1) for a, b in combinations(crossed, 2)]
        return keys

    def _note(self, path: str, column: Coded, counts: Floats, now: int) -> Integers:
        """Each cell's id, or 0."""
        ids = self.names.ids.setdefault(path, {})
        # Sorted, so that nothing depends on the order of reading.
        if new := sorted(name for name in column.names if name not in ids):
            first, self.names.last_id = self.names.last_id + 1, self.names.last_id + len(new)
            ids.update(zip(new, range(first, first + len(new)), strict=True))
            rows = np.zeros(len(new), ROW)
            rows["key"] = np.arange(first, first + len(new)) << _ID_BITS
            rows["slice"], rows["depth"] = list(self.names.ids).index(path), path != _CLASSES
            self.rows = np.concatenate([self.rows, rows])
        own = np.array([*map(ids.__getitem__, column.names), 0])
        at = self.find(own[:-1] << _ID_BITS)
        self.rows["seen"][at] += np.bincount(column.codes + 1, counts, len(own))[1:]
        self.rows["seen_us"][at] = now
        found: Integers = own[column.codes]
        return found

    def _of_slices(self, more_than: int) -> list[Integers]:
        """The rows of each slice that has more values than that."""
        return [
            np.flatnonzero((self.rows["depth"] == 1) & (self.rows["slice"] == number))
            for number, (path, own) in enumerate(self.names.ids.items())
            if path != _CLASSES and len(own) > more_than
        ]

    def _choose_crossed(self, now: int) -> None:
        slices = len(self._of_slices(0))
        most = min(MAX_CROSSED_VALUES, math.isqrt(MAX_CROSSED // max(1, math.comb(slices, 2))))
        rows = self.rows
        is_chosen = rows["depth"] == 1
        for own in self._of_slices(most):
            size = rows["seen"][own] * np.where(rows["is_crossed"][own], _HOLD, 1)
            size[now - rows["seen_us"][own] > GONE_AFTER_US] = 0
            is_chosen[own[np.argsort(-size, kind="stable")[most:]]] = False
        left, rows["is_crossed"] = rows["key"][rows["is_crossed"] & ~is_chosen], is_chosen
        if len(left):
            self._drop(left >> _ID_BITS, rows["depth"] == 2)

    def _add_crossed(self, keys: Integers) -> None:
        at = self.find(keys)
        is_new = self.rows["key"].take(at, mode="clip") != keys
        if is_new.any():
            rows = np.zeros(is_new.sum(), ROW)
            rows["key"], rows["depth"] = keys[is_new], 2
            # It may only now have got a place, so it is taken to have had its share all along.
            traffic = self.rows["traffic"]
            a, b = (
                traffic[self.find(ids << _ID_BITS)] for ids in np.divmod(rows["key"], 1 << _ID_BITS)
            )
            rows["traffic"] = a * b / max(traffic[WHOLE], 1e-300)
            self.rows = np.insert(self.rows, at[is_new], rows)

    def _keep_to_limit(self) -> None:
        """The values that have gone unseen the longest make room."""
        for own in self._of_slices(self._max_values):
            newest = np.argsort(-self.rows["seen_us"][own], kind="stable")
            gone = self.rows["key"][own[newest[self._max_values :]]] >> _ID_BITS
            is_gone = set(gone.tolist()).__contains__
            for path, ids in self.names.ids.items():
                self.names.ids[path] = {v: id_ for v, id_ in ids.items() if not is_gone(id_)}
            self._drop(gone, self.rows["depth"] > 0)
            return self._keep_to_limit()

    def _drop(self, ids: Integers, is_liable: Mask) -> None:
        has_any = np.isin(np.divmod(self.rows["key"], 1 << _ID_BITS), ids).any(axis=0)
        self.rows = self.rows[~(has_any & is_liable)]
