"""The kinds of count. A new one is a module like `confusion`, and an entry in KINDS."""

from monitor.engine.counts import (
    comparisons,
    confusion,
    coverage,
    delays,
    probabilities,
    ranks,
    slices,
    weights,
)

KINDS = [
    confusion.KIND,
    slices.KIND,
    delays.KIND,
    coverage.PREDICTED,
    coverage.LABELLED,
    coverage.EXCLUDED,
    weights.KIND,
    slices.WEIGHTS,
    ranks.KIND,
    probabilities.PAIRS,
    probabilities.PREDICTIONS,
    probabilities.EXCLUDED,
    *comparisons.KINDS,
]
