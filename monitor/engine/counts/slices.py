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
from monitor.engine.counts.cells import (
    CLASS,
    FEW_CLASSES,
    PLACE,
    SLICE_VALUE,
    Cells,
    Field,
    Layout,
    in_name_order,
    only,
    weight_sums,
)
from monitor.engine.names import Dictionary, Names
from monitor.engine.rows import EventRows, Extra, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.sparse_counts import LazySum, SparseCounts
from monitor.engine.weights import weights_of

LAYOUT = Layout(1, value=SLICE_VALUE, truth=CLASS, predicted=CLASS)
WEIGHTS_LAYOUT = Layout(
    9, value=SLICE_VALUE, truth=FEW_CLASSES, predicted=FEW_CLASSES, measure=Field(1), place=PLACE
)
_of_both = only(LAYOUT, WEIGHTS_LAYOUT)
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


def cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    """Every outcome once for each slice."""
    if not names.slice_groups:
        return
    _, sizes, codes = pairs.predictions.extra(VALUES)
    found = outcomes.of_pairs(pairs, names)
    values = codes.take(runs(starts_of(sizes)[found.rows], sizes[found.rows])).astype(np.int64)
    own = owners(sizes[found.rows])
    rows, truths, predicted = (column[own] for column in found)
    yield Cells(LAYOUT.key(values, truths, predicted), rows)
    if names.is_weighted:
        weights = weights_of(pairs).as_pair[rows]
        yield from WEIGHTS_LAYOUT.weighed(rows, weights, values, truths, predicted)


def of_other_values(codes: Sequence[int], counts: SparseCounts) -> SparseCounts:
    own = _of_both(counts)
    return own.take(~np.isin(_values(own), codes))


def by_value(counts: SparseCounts) -> Iterator[tuple[int, SparseCounts]]:
    """Of counts that hold nothing but these kinds."""
    return ((code, counts.take(rows)) for code, rows in rows_by_value(_values(counts)))


def _values(counts: SparseCounts) -> Integers:
    return np.concatenate([layout.read((counts,))[0] for layout in (LAYOUT, WEIGHTS_LAYOUT)])


class Slices:
    """One window's slices. A value's matrix is made only when it is asked for."""

    def __init__(self, counts: LazySum, dictionary: Dictionary, rules: Rules) -> None:
        codes, *self._columns = LAYOUT.read(counts)
        self._weights = WEIGHTS_LAYOUT.read_sums(counts) if rules.is_weighted else None
        self._classes = dictionary.classes
        self._listed_tags = rules.listed_tags
        self._by_path: defaultdict[str, list[_Value]] = defaultdict(list)
        truths, _, cases = self._columns
        if CASE in dictionary.classes:
            cases = cases * (truths == dictionary.classes.index(CASE))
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
        pairs, weights = in_name_order(self._columns, value.span, self._classes), None
        if self._weights:
            (codes, *columns), sums = self._weights
            own = slice(*codes.searchsorted([value.code, value.code + 1]))
            weights = weight_sums([*columns, sums], own, self._classes)
        return Confusion(pairs, weights, self._listed_tags)
