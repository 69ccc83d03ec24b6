"""Pairs, by where the true class stands among the prediction's likeliest, for top-k accuracy."""

from collections.abc import Iterator

import numpy as np

from monitor.engine.columns import owners, starts_of
from monitor.engine.counts.cells import PLACE, Cells, Field, Layout
from monitor.engine.events import INVALID
from monitor.engine.names import Names
from monitor.engine.rows import NO_CLASS, Extra, SignedRows
from monitor.engine.sparse_counts import LazySum
from monitor.engine.weights import weights_of

# The depth is how many ranks were kept, so that a larger k starts empty. Rank 0 is beyond them.
LAYOUT = Layout(10, depth=Field(5), rank=Field(5), place=PLACE)
_CUT_SHORT = 31  # a rank: the label is not in the list, which is shorter than the depth
RANKED = Extra(5, np.dtype("<i4"))  # the likeliest classes in order, filled up with NO_CLASS


def cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    if not pairs.predictions.has_extras:
        return
    _, depths, classes = pairs.predictions.extra(RANKED)
    rows = np.flatnonzero(
        (depths > 0) & (pairs.column("arrival_epoch") >= names.scored.since_epoch)
    )
    if len(rows):
        owner, ranks = owners(depths), np.zeros(len(depths), np.int64)
        starts = starts_of(depths)[rows]
        is_short = classes[starts + depths[rows] - 1] == NO_CLASS
        ranks[rows[is_short & (classes[starts] != names.known_class(INVALID))]] = _CUT_SHORT
        hits = np.flatnonzero(classes == pairs.column("truth")[owner])
        ranks[owner[hits]] = hits - starts_of(depths)[owner[hits]] + 1
        yield LAYOUT.in_digits(rows, weights_of(pairs).as_pair[rows], depths[rows], ranks[rows])


def cut_short_share(counts: LazySum) -> float | None:
    """Of the pairs, those that a longer list might have had right."""
    (_, ranks), weights = LAYOUT.read_sums(counts)
    return float(weights[ranks == _CUT_SHORT].sum() / weights.sum()) if weights.sum() else None


def top_k_accuracy(counts: LazySum, k: int) -> float | None:
    (depths, ranks), weights = LAYOUT.read_sums(counts)
    known = float(weights[depths >= k].sum())
    return (
        float(weights[(depths >= k) & (ranks > 0) & (ranks <= k)].sum()) / known if known else None
    )
