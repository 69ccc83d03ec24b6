"""Predictions by class, how many have a label or are excluded, and how long the labels took.

The delays go by the time of the pair, and the others by that of the prediction.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.engine.confusion import CASE
from monitor.engine.counts.cells import CLASS, Cells, Field, Layout
from monitor.engine.events import SECOND
from monitor.engine.names import Names
from monitor.engine.rows import DELAY_BOUNDS_US, NO_DELAY, SignedRows
from monitor.engine.sparse_counts import LazySum

DELAYS = Layout(2, delay_bin=Field(8))  # of the pairs with a stated label
PREDICTED = Layout(3, predicted=CLASS)
LABELLED = Layout(4, 0, nothing=Field(0))
EXCLUDED = Layout(7, 0, nothing=Field(0))


def predicted_cells(settled: SignedRows, names: Names) -> Iterator[Cells]:
    predicted = settled.column("predicted")
    if names.is_multilabel:
        predicted[:] = names.class_code(CASE)
    yield Cells(PREDICTED.key(predicted))


def labelled_cells(labelled: SignedRows, _: Names) -> Iterator[Cells]:
    yield Cells(np.full_like(labelled.signs, LABELLED.base, np.int64))


def excluded_cells(excluded: SignedRows, _: Names) -> Iterator[Cells]:
    yield Cells(np.full_like(excluded.signs, EXCLUDED.base, np.int64))


def delay_cells(pairs: SignedRows, _: Names) -> Iterator[Cells]:
    bins = pairs.column("delay_bin")
    stated = (bins != NO_DELAY).nonzero()[0]
    yield Cells(DELAYS.key(bins[stated]), stated)


def read_predicted(addends: LazySum, classes: Sequence[str]) -> Counter[str]:
    codes, counts = (column.tolist() for column in PREDICTED.read(addends))
    return Counter(dict(zip(map(classes.__getitem__, codes), counts, strict=True)))


def delay_quantile_s(counts: LazySum, share: float) -> float | None:
    """The delay that `share` of the pairs do not exceed, within 10 % (or 10 ms)."""
    bins, pairs = DELAYS.read(counts)
    if not len(reached := bins[pairs.cumsum() >= share * pairs.sum()]):
        return None
    upper = int(DELAY_BOUNDS_US[min(reached[0], len(DELAY_BOUNDS_US) - 1)])
    lower = int(DELAY_BOUNDS_US[reached[0] - 1]) if reached[0] > 1 else upper
    return float(f"{math.sqrt(lower * upper) / SECOND:.3g}")
