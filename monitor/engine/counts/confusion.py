"""Pairs by true and predicted class, with their weights, squared weights and weighted amounts."""

from collections.abc import Iterator, Sequence

from monitor.engine import outcomes
from monitor.engine.confusion import Cell, WeightSums
from monitor.engine.counts.cells import (
    CLASS,
    PLACE,
    VALUE,
    Cells,
    Field,
    Layout,
    by_name,
    in_name_order,
    weight_sums,
)
from monitor.engine.names import Names
from monitor.engine.rows import SignedRows
from monitor.engine.sparse_counts import LazySum
from monitor.engine.weights import weights_of

LAYOUT = Layout(0, truth=CLASS, predicted=CLASS)
WEIGHTS_LAYOUT = Layout(8, truth=CLASS, predicted=CLASS, measure=Field(2), place=PLACE)

Matrix = dict[tuple[str, str], int]  # (true class, predicted class): pairs


def cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    rows, truths, predicted = outcomes.of_pairs(pairs, names)
    yield Cells(LAYOUT.key(truths, predicted), rows)
    # Amounts go by what each prediction carries, so that they are undone after `value` is removed.
    if names.is_weighted or pairs.predictions.has_extras:
        _, weights, values = weights_of(pairs)
        if names.is_weighted:
            yield from WEIGHTS_LAYOUT.weighed(rows, weights[rows], truths, predicted)
        if values.any():
            yield WEIGHTS_LAYOUT.in_digits(rows, (weights * values)[rows], truths, predicted, VALUE)


def read(counts: LazySum, classes: Sequence[str]) -> Matrix:
    """Sorted by name, so that not even a score's rounding depends on the classes' codes."""
    return in_name_order(LAYOUT.read(counts), slice(None), classes)


def read_weight_sums(counts: LazySum, classes: Sequence[str]) -> dict[Cell, WeightSums]:
    columns, sums = WEIGHTS_LAYOUT.read_sums(counts)
    return weight_sums([*columns, sums], slice(None), classes)


def read_values(counts: LazySum, classes: Sequence[str]) -> dict[Cell, float]:
    (truths, predicted, measures), sums = WEIGHTS_LAYOUT.read_sums(counts)
    return dict(sorted(by_name([truths, predicted, sums], measures == VALUE, classes).items()))
