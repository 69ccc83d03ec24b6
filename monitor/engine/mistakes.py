"""The wrong pairs with their ids, and a bounded sample of the recent ones."""

from collections.abc import Sequence

import numpy as np

from monitor.engine import batch, keys, outcomes
from monitor.engine.batch import Coded, Table
from monitor.engine.columns import Integers, combinations, starts_of
from monitor.engine.counts import slices
from monitor.engine.events import SECOND
from monitor.engine.names import Names
from monitor.engine.rows import NO_DELAY, Delta
from monitor.engine.storage import Step, Storage, scan_prefix

KEPT = 5000  # of a task. Up to twice as many are held between two thinnings
KEPT_FOR_US = 30 * 86_400 * SECOND  # behind the newest
NOWHERE = -1  # the partition of a label that is implied, or whose place is not known
_MAX_PARTS = 200
_NEWEST_SHARE = 8  # a version's newest mistakes count as this many groups


class Mistakes(Table):
    """Classes, versions and values are by name. It is stored, so fields may only be added."""

    ids: list[bytes]
    # `sign` is -1 for a mistake that is taken back. The others are named in `of`.
    numbers: dict[str, Integers]
    models: Coded
    truths: Coded  # tags are joined by SEPARATOR, here and in the next
    predicted: Coded
    values: dict[str, Coded]  # by slice

    @classmethod
    def of(cls, delta: Delta, names: Names) -> "Mistakes | None":
        rows = outcomes.wrong_rows(delta.pairs, names)
        if not len(rows) or delta.pairs.cases is None:
            return None
        pairs = delta.pairs.take(rows)
        numbers = {
            name: pairs.column(name) for name in ("pair_time", "time", "partition", "offset")
        }
        numbers["sign"] = pairs.signs
        numbers["is_implied"] = (pairs.column("delay_bin") == NO_DELAY).astype(np.int64)
        for name in ("time", "partition", "offset"):
            told = pairs.labels.rows[name].astype(np.int64) if pairs.labels else NOWHERE
            numbers[f"label_{name}"] = np.where(pairs.column("label") > 0, told, NOWHERE)
        return cls(
            list(map(delta.id_of, delta.pairs.cases[rows].tolist())),
            numbers,
            Coded.naming(pairs.column("model"), lambda code: names.models[code].name),
            *outcomes.named(pairs, names),
            slices.named(slices.table_of(pairs.predictions), names),
        )


def standing(parts: Sequence[Mistakes]) -> Mistakes:
    """Those that have not been taken back, newest first. The parts are in the order of counting."""
    whole = Mistakes.joined(parts)
    rows, numbers = np.arange(len(whole)), whole.numbers
    if (numbers["sign"] < 0).any():
        last = dict(
            zip(zip(whole.ids, whole.models.codes.tolist(), strict=True), rows, strict=True)
        )
        rows = np.fromiter(last.values(), np.int64, len(last))
        rows = rows[numbers["sign"][rows] > 0]
    order = np.lexsort([numbers[name][rows] for name in ("offset", "partition", "pair_time")])
    return whole.take(rows[order[::-1]])


class RecentMistakes:
    """Keeps the newest of every version, every two classes and every slice value.

    So a rare class or a small segment has its examples, however many mistakes the others make.
    """

    def __init__(self, storage: Storage, prefix: bytes, most: int) -> None:
        """With `most` 0, what is stored is deleted."""
        self._prefix = prefix + keys.MISTAKES
        self._most = most
        stored = dict(scan_prefix(storage, self._prefix))
        if stored and not most:
            storage.write(dict.fromkeys(stored))
            stored = {}
        self._keys = list(stored)
        # It is replaced whole, so other threads need no lock.
        self.parts: tuple[Mistakes, ...] = tuple(map(_decode, stored.values()))

    def add(self, mistakes: Mistakes, step: Step) -> None:
        parts = [*self.parts, mistakes]
        if len(parts) > _MAX_PARTS or sum(map(len, parts)) > 2 * self._most:
            step.changes.update(dict.fromkeys(self._keys))
            parts, self._keys = [_thinned(standing(parts), self._most)], []
        self._keys.append(self._prefix + step.next_serial().to_bytes(8))
        step.changes[self._keys[-1]] = batch.encode(parts[-1])
        self.parts = tuple(parts)


_decode = batch.decoder(Mistakes).decode


def _thinned(mistakes: Mistakes, most: int) -> Mistakes:
    models, times = mistakes.models.codes, mistakes.numbers["pair_time"]
    groups = [[mistakes.truths.codes, mistakes.predicted.codes]]
    groups += [[column.codes] for column in mistakes.values.values()]
    ranks = np.min(
        [_ranks([models]) // _NEWEST_SHARE, *(_ranks([models, *own]) for own in groups)], axis=0
    )
    rows = np.flatnonzero(times >= times[:1].sum() - KEPT_FOR_US)
    return mistakes.take(np.sort(rows[ranks[rows].argsort(kind="stable")[:most]]))


def _ranks(columns: list[Integers]) -> Integers:
    """How many earlier rows have the same values."""
    _, groups = combinations(columns)
    order, ranks = groups.argsort(kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - starts_of(np.bincount(groups))[groups[order]]
    return ranks
