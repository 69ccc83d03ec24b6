"""Pairs, by slice value, true class and predicted class."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from monitor.core.columns import is_first, owners, spans
from monitor.core.counts import confusion
from monitor.core.counts.cells import CLASS, SLICE_VALUE, Cells, Kind, Layout
from monitor.core.names import Names
from monitor.core.rows import Extra, SignedRows
from monitor.core.tally import Pile, Tally

LAYOUT = Layout(1, value=SLICE_VALUE, truth=CLASS, predicted=CLASS)
VALUES = Extra(0, np.dtype("<u4"))  # the code of the prediction's value in each slice


def _cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    if names.slice_groups:
        _, sizes, codes = pairs.predictions.extra(VALUES)
        rows, values = owners(sizes), codes.astype(np.int64)
        classes = (pairs.column(field)[rows] for field in ("truth", "predicted"))
        yield Cells(LAYOUT.key(values, *classes), rows)


KIND = Kind(LAYOUT, "pairs", _cells)


def of_other_values(codes: Sequence[int], tally: Tally) -> Tally:
    values, *_ = LAYOUT.read((tally,))
    own, is_chosen = LAYOUT.of(tally), ~np.isin(values, codes)
    return Tally(own.keys[is_chosen], own.values[is_chosen])


def by_value(tally: Tally) -> Iterator[tuple[int, Tally]]:
    """Of a tally that holds nothing but this kind."""
    values, *_ = LAYOUT.read((tally,))
    return ((code, Tally(tally.keys[span], tally.values[span])) for code, span in spans(values))


class Slices:
    """One window's slices. A value's matrix is made only when it is asked for."""

    def __init__(
        self, pile: Pile, classes: Sequence[str], values: Mapping[int, tuple[str, str]]
    ) -> None:
        codes, self._truths, self._predicted, self._pairs = LAYOUT.read(pile)
        self._classes = classes
        self._by_path: defaultdict[str, list[tuple[int, str, slice]]] = defaultdict(list)
        sizes = np.add.reduceat(self._pairs, is_first(codes).nonzero()[0]).tolist()
        for (code, span), size in zip(spans(codes), sizes, strict=True):
            if code in values:  # otherwise it is not in use
                path, value = values[code]
                self._by_path[path].append((-size, value, span))

    def size(self, path: str) -> int:
        return len(self._by_path[path])

    def largest(self, path: str, most: int | None) -> dict[str, confusion.Matrix]:
        return {
            value: confusion.named(
                self._truths[span], self._predicted[span], self._pairs[span], self._classes
            )
            for _, value, span in sorted(self._by_path[path])[:most]
        }
