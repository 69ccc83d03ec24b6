"""The kinds of count. A new one is a module like `confusion`, and an entry in KINDS."""

from monitor.core.counts import confusion, coverage, delays, probabilities, slices

KINDS = [
    confusion.KIND,
    slices.KIND,
    delays.KIND,
    coverage.PREDICTED,
    coverage.LABELLED,
    probabilities.PAIRS,
    probabilities.PREDICTIONS,
]
