"""The kinds of count. A new one is a `Layout`, and a function in COUNTERS that gives its cells."""

from collections.abc import Callable, Iterable
from typing import Literal

from monitor.engine.counts import (
    cohorts,  # noqa: F401  It counts for itself, but `cells.LAYOUTS` must have its layout
    comparisons,
    confusion,
    coverage,
    probabilities,
    ranks,
    slices,
)
from monitor.engine.counts.cells import Cells, only
from monitor.engine.names import Names
from monitor.engine.rows import SignedRows

# The signed rows of a `Delta`. "compared" are its pairs, and "shared" those that a baseline has
# too, both from when that baseline was set.
Rows = Literal["pairs", "labelled", "settled", "excluded", "arrivals", "compared", "shared"]

COUNTERS: list[tuple[Rows, Callable[[SignedRows, Names], Iterable[Cells]]]] = [
    ("pairs", confusion.cells),
    ("pairs", slices.cells),
    ("pairs", coverage.delay_cells),
    ("pairs", ranks.cells),
    ("pairs", probabilities.pair_cells),
    ("labelled", coverage.labelled_cells),
    ("settled", coverage.predicted_cells),
    ("excluded", coverage.excluded_cells),
    ("excluded", probabilities.excluded_cells),
    ("arrivals", probabilities.prediction_cells),
    ("compared", comparisons.own_cells),
    ("shared", comparisons.shared_cells),
]

# A cluster sums these for each bucket too, so their cells must be few.
of_a_bucket = only(
    *(confusion.LAYOUT, confusion.WEIGHTS_LAYOUT),
    *(coverage.DELAYS, coverage.PREDICTED, coverage.LABELLED),
)
