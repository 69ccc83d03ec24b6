"""Pairs, by slice value, true class and predicted class."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.engine import outcomes
from monitor.engine.batch import NO_NAME, Coded
from monitor.engine.columns import Integers, is_first, owners, rows_by_value, runs, spans, starts_of
from monitor.engine.confusion import CASE, Confusion
from monitor.engine.counts import confusion, weights
from monitor.engine.counts.cells import (
    CLASS,
    FEW_CLASSES,
    PLACE,
    SLICE_VALUE,
    Cells,
    Field,
    Kind,
    Layout,
    in_digits,
)
from monitor.engine.names import Dictionary, Names
from monitor.engine.outcomes import Outcomes
from monitor.engine.rows import EventRows, Extra, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.weights import weights_of

LAYOUT = Layout(1, value=SLICE_VALUE, truth=CLASS, predicted=CLASS)
WEIGHTS_LAYOUT = Layout(
    9, value=SLICE_VALUE, truth=FEW_CLASSES, predicted=FEW_CLASSES, measure=Field(1), place=PLACE
)
VALUES = Extra(0, np.dtype("<u4"))  # the code of the prediction's value in each slice


class _Value(NamedTuple):
    smallness: int
    name: str
    code: int
    span: slice


def table_of(predictions: EventRows) -> Integers:
    """A column of codes for each prediction, filled up with NO_NAME."""
    _, sizes, codes = predictions.extra(VALUES)
    table = np.full((len(sizes), sizes.max(initial=0)), NO_NAME)
    table[np.arange(table.shape[1]) < sizes[:, None]] = codes
    return table.T


def named(table: Integers, names: Names) -> dict[str, Coded]:
    """The values in such a table, by slice. Those of a slice that has been removed are left out."""

    def name_of(group: str, code: int) -> str | None:
        return entry.name if (entry := names.slice_values[code]).group == group else None

    columns = {}
    for path, group in names.listed_groups.items():
        own = Coded.naming(table.ravel(), partial(name_of, group))
        columns[path] = Coded(
            own.codes.reshape(table.shape).max(axis=0, initial=NO_NAME), own.names
        )
    return columns


def _each_value(pairs: SignedRows, names: Names) -> tuple[Integers, Outcomes]:
    """Every outcome once for each slice: the value, and the outcome."""
    _, sizes, codes = pairs.predictions.extra(VALUES)
    rows, truths, predicted = outcomes.of_pairs(pairs, names)
    values, own = codes.take(runs(starts_of(sizes)[rows], sizes[rows])), owners(sizes[rows])
    return values.astype(np.int64), Outcomes(rows[own], truths[own], predicted[own])


def _cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    if names.slice_groups:
        values, (rows, truths, predicted) = _each_value(pairs, names)
        yield Cells(LAYOUT.key(values, truths, predicted), rows)


def _weight_cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    if names.slice_groups and names.is_weighted:
        values, (rows, truths, predicted) = _each_value(pairs, names)
        own = weights_of(pairs).as_pair[rows]
        for measure, numbers in ((weights.WEIGHT, own), (weights.SQUARE, own * own)):
            rest = np.full(len(rows), measure), np.zeros_like(rows)
            yield in_digits(WEIGHTS_LAYOUT.key(values, truths, predicted, *rest), rows, numbers)


KIND = Kind(LAYOUT, "pairs", _cells)
WEIGHTS = Kind(WEIGHTS_LAYOUT, "pairs", _weight_cells)


def of_other_values(codes: Sequence[int], counts: SparseCounts) -> SparseCounts:
    own = total([LAYOUT.of(counts), WEIGHTS_LAYOUT.of(counts)])
    is_chosen = ~np.isin(_values(own), codes)
    return SparseCounts(own.keys[is_chosen], own.values[is_chosen])


def by_value(counts: SparseCounts) -> Iterator[tuple[int, SparseCounts]]:
    """Of counts that hold nothing but these kinds."""
    groups = rows_by_value(_values(counts))
    return ((code, SparseCounts(counts.keys[rows], counts.values[rows])) for code, rows in groups)


def _values(counts: SparseCounts) -> Integers:
    return np.concatenate([layout.read((counts,))[0] for layout in (LAYOUT, WEIGHTS_LAYOUT)])


class Slices:
    """One window's slices. A value's matrix is made only when it is asked for."""

    def __init__(self, counts: LazySum, dictionary: Dictionary, rules: Rules) -> None:
        codes, self._truths, self._predicted, self._pairs = LAYOUT.read(counts)
        self._weights = WEIGHTS_LAYOUT.read_sums(counts) if rules.is_weighted else None
        self._classes = dictionary.classes
        self._listed_tags = rules.listed_tags
        self._by_path: defaultdict[str, list[_Value]] = defaultdict(list)
        cases = self._pairs
        if CASE in dictionary.classes:
            cases = cases * (self._truths == dictionary.classes.index(CASE))
        sizes = np.add.reduceat(cases, is_first(codes).nonzero()[0]).tolist()
        for (code, span), size in zip(spans(codes), sizes, strict=True):
            if code in dictionary.slice_values:  # otherwise it is not in use
                path, name = dictionary.slice_values[code]
                self._by_path[path].append(_Value(-size, name, code, span))

    def pairs(self, path: str) -> dict[str, int]:
        return {value.name: -value.smallness for value in self._by_path[path]}

    def largest(self, path: str, most: int | None) -> Iterator[tuple[str, Confusion]]:
        return ((value.name, self._matrix(value)) for value in sorted(self._by_path[path])[:most])

    def _matrix(self, value: _Value) -> Confusion:
        columns = (column[value.span] for column in (self._truths, self._predicted, self._pairs))
        truths, predicted, pairs = columns
        cells, weight_sums = confusion.named(truths, predicted, pairs, self._classes), None
        if self._weights:
            (codes, truths, predicted, measures), sums = self._weights
            own = slice(*codes.searchsorted([value.code, value.code + 1]))
            weight_sums = weights.weight_sums(
                truths[own], predicted[own], measures[own], sums[own], self._classes
            )
        return Confusion(cells, weight_sums, self._listed_tags)
