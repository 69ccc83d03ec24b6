"""Probabilities, in the cells that `probabilities.layout` describes.

Pairs are counted like the confusion matrix. Predictions are counted as they arrive, in windows that
end at the clock whatever the time basis: an estimate that waited for labels would warn of nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats, Integers, Mask, Records, mapped, owners, starts_of
from monitor.engine.counts.cells import PLACE, Cells, Field, Layout, only
from monitor.engine.events import INVALID
from monitor.engine.names import Names
from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import (
    BAND_SHIFT,
    BINS,
    CHOSEN,
    CODE,
    MAX_LOSS,
    PROBABILITY_UNITS,
    SUM_UNITS,
)
from monitor.engine.probabilities.layout import NO_NUMBER, TENTHS, UNNAMED, ModelHistograms, key
from monitor.engine.probabilities.numbering import Numbering
from monitor.engine.rows import NO_CLASS, Extra, SignedRows
from monitor.engine.sparse_counts import LazySum, SparseCounts
from monitor.engine.weights import digits, weights_of

_SCORED = Field(6, "scored classes")
# The place comes first here, so that plain counts, whose place is 0, have `layout`'s own keys.
_FIELDS = {
    "place": PLACE,
    "part": Field(3),
    "first": _SCORED,
    "second": _SCORED,
    "hit": Field(1),
    "bin": Field(16),
}
PAIRS_LAYOUT, PREDICTIONS_LAYOUT = Layout(5, **_FIELDS), Layout(6, **_FIELDS)
SCORES = Extra(1, np.dtype([("class", "u1"), *CODE.descr]))  # by the model's own numbering
# Of an excluded prediction only this is kept: the bin of a binary task's positive class.
EXCLUDED_BIN, EXCLUDED_LAYOUT = Extra(8, np.dtype("<u2")), Layout(7, 13, 0, bin=Field(16))
STRAY = 128  # added to each class there if the answer has no number, and so counts as INVALID


class _Scored(NamedTuple):
    """The rows that have probabilities, and one entry for each class that a row scores."""

    rows: Integers
    sizes: Integers
    models: Integers
    predicted: Integers
    entries: Records
    classes: Integers  # by entry, like the next two
    bins: Integers
    owner: Integers  # a position in `rows`
    is_confidence: Mask  # by row: its classes are CHOSEN and REST

    def summed(self, by_entry: Integers | Mask) -> Integers:
        sums: Integers = np.add.reduceat(by_entry, starts_of(self.sizes), dtype=np.int64)
        return sums


def _scored(signed: SignedRows, names: Names) -> _Scored | None:
    _, sizes, entries = signed.predictions.extra(SCORES)
    # One that was read before the probabilities started afresh is now one without scores.
    is_valid = signed.column("arrival_epoch") >= names.scored.since_epoch
    if not len(rows := (is_valid & (sizes > 0)).nonzero()[0]):
        return None
    if not is_valid.all():
        entries = entries[is_valid.repeat(sizes)]
    models = signed.column("model")[rows]
    classes, bins = (entries[field].astype(np.int64) for field in ("class", "bin"))
    is_stray, classes = classes[starts_of(sizes := sizes[rows])] >= STRAY, classes & STRAY - 1
    chosen = mapped(lambda model: names.scored[model].number(CHOSEN) or NO_NUMBER, models)
    is_confidence = classes[starts_of(sizes)] == chosen
    predicted = signed.column("predicted")[rows]
    if (is_stray := is_stray & ~is_confidence).any():
        predicted[is_stray] = names.class_code(INVALID)
    predicted[is_confidence] = NO_CLASS
    predicted = mapped(names.scored_number, models, predicted)
    return _Scored(
        rows, sizes, models, predicted, entries, classes, bins, owners(sizes), is_confidence
    )


def _prediction_cells(arrivals: SignedRows, names: Names) -> Iterator[Cells]:
    if scored := _scored(arrivals, names):
        base, predicted = PREDICTIONS_LAYOUT.base, scored.predicted
        bands = key(
            layout.BAND, predicted[scored.owner], scored.classes, 0, scored.bins >> BAND_SHIFT
        )
        yield Cells(base | bands, scored.rows[scored.owner])
        yield Cells(base | key(layout.CELL, predicted), scored.rows)


def _pair_cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    if not (scored := _scored(pairs, names)):
        return
    rows, sizes, models, predicted, entries, classes, bins, owner, is_confidence = scored
    base, entry_rows = PAIRS_LAYOUT.base, rows[owner]
    truths, is_right = (
        pairs.column("truth")[rows],
        pairs.column("truth") == pairs.column("predicted"),
    )
    truths = mapped(names.scored_number, models, np.where(is_confidence, NO_CLASS, truths))
    truths[is_confidence & ~is_right[rows]] = UNNAMED
    is_true = classes == truths[owner]
    if not classes.all():
        is_true |= (classes == UNNAMED) & (scored.summed(is_true) == 0)[owner]
    hits = is_true.astype(np.int64)
    bands = key(layout.BAND, predicted[owner], classes, hits, bins >> BAND_SHIFT)
    yield Cells(base | bands, entry_rows)
    full = np.flatnonzero(~is_confidence[owner]) if is_confidence.any() else slice(None)
    yield Cells(base | key(layout.RANK, classes, 0, hits, bins)[full], entry_rows[full])
    yield Cells(base | key(layout.CELL, predicted, truths), rows)

    unscored = 1 - scored.summed(hits)  # the true class has probability 0
    losses = scored.summed(entries["loss"] * hits) + unscored * MAX_LOSS
    yield Cells(np.full(len(rows), base | key(layout.LOSS)), rows, losses * ~is_confidence)
    probabilities = entries["probability"].astype(np.int64)
    misses = probabilities - hits * PROBABILITY_UNITS
    squares = scored.summed(_rescaled(misses * misses, PROBABILITY_UNITS**2, PROBABILITY_UNITS))
    briers = _rescaled(squares + unscored * PROBABILITY_UNITS, PROBABILITY_UNITS)
    yield Cells(np.full(len(rows), base | key(layout.BRIER)), rows, briers * ~is_confidence)

    positives = mapped(names.scored.positive_number, models)
    is_positive = classes == positives[owner]
    is_binary = (sizes == 2) & (scored.summed(is_positive) > 0)
    subjects = np.where(is_binary, positives, predicted)
    claims = scored.summed(probabilities * (classes == subjects[owner]))
    # Half a unit makes up for the rounding of a probability such as 0.3, which is on an edge.
    tenths = np.minimum((2 * claims + 1) * TENTHS // (2 * PROBABILITY_UNITS), TENTHS - 1)
    yield Cells(base | key(layout.CLAIM, 0, 0, (truths == subjects).astype(np.int64), tenths), rows)
    yield Cells(base | key(layout.CLAIMED, bin_=tenths), rows, _rescaled(claims, PROBABILITY_UNITS))

    placed = (((sizes == 2) & ~is_confidence)[owner] & (~is_binary[owner] | is_positive)).nonzero()[
        0
    ]
    places = key(layout.PLACE, classes[placed], 0, hits[placed], bins[placed])
    yield Cells(base | places, entry_rows[placed], entries["place"][placed].astype(np.int64))


def _weighted(
    plain: Callable[[SignedRows, Names], Iterator[Cells]], signed: SignedRows, names: Names
) -> Iterator[Cells]:
    """In a weighted task, plain counts are kept only of the parts that say how many there are.

    The predictions' bands are among them, since a few heavy overrides are no contradiction.
    """
    if not names.is_weighted:
        yield from plain(signed, names)
        return
    all_weights = weights_of(signed)
    weights = all_weights.as_pair if plain is _pair_cells else all_weights.own
    kept = (layout.CELL, layout.CLAIM if plain is _pair_cells else layout.BAND)
    for cells in plain(signed, names):
        assert cells.rows is not None
        if len(cells.keys) and layout.kind_of(int(cells.keys[0])) in kept:
            yield cells
        amounts = 1 if cells.amounts is None else cells.amounts
        owner, places, own = digits(weights[cells.rows] * amounts)
        yield Cells(cells.keys[owner] | places << layout.KEY_BITS, cells.rows[owner], own)


def excluded_cells(excluded: SignedRows, names: Names) -> Iterator[Cells]:
    _, sizes, bins = excluded.predictions.extra(EXCLUDED_BIN)
    rows = sizes.nonzero()[0]
    is_valid = excluded.column("arrival_epoch")[rows] >= names.scored.since_epoch
    yield Cells(EXCLUDED_LAYOUT.key(bins[is_valid].astype(np.int64)), rows[is_valid])


pair_cells = partial(_weighted, _pair_cells)
prediction_cells = partial(_weighted, _prediction_cells)
of_all_kinds = only(PAIRS_LAYOUT, PREDICTIONS_LAYOUT, EXCLUDED_LAYOUT)


def read_excluded(counts: LazySum) -> Floats:
    """How many there are in each bin."""
    bins, sizes = EXCLUDED_LAYOUT.read(counts)
    return np.bincount(bins, sizes, BINS).astype(np.float64)


def of_pairs(counts: LazySum) -> LazySum:
    """With the keys of `layout`."""
    return _without_kind(PAIRS_LAYOUT, counts)


def _without_kind(kind: Layout, counts: LazySum) -> LazySum:
    return tuple(SparseCounts(own.keys - kind.base, own.values) for own in map(kind.of, counts))


def read(totals: Mapping[str, LazySum], numbering: Numbering, is_weighted: bool) -> ModelHistograms:
    """`totals` is by window name."""

    def lazy_sums(kind: Layout) -> dict[str, LazySum]:
        return {name: _without_kind(kind, counts) for name, counts in totals.items()}

    scored = frozenset(numbering.scored)
    return ModelHistograms(
        numbering.names, scored, lazy_sums(PREDICTIONS_LAYOUT), lazy_sums(PAIRS_LAYOUT), is_weighted
    )


def _rescaled(values: Integers, units: int, new_units: int = SUM_UNITS) -> Integers:
    ratio = units // new_units
    return (values + ratio // 2) // ratio
