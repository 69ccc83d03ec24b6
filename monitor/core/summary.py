"""A window's cells, sorted into what is known about each model version."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from monitor.core import delays
from monitor.core.cells import DELAY, LABELLED, PAIR, PREDICTED, SLICE, Cell
from monitor.core.confusion import Confusion
from monitor.core.events import SEPARATOR

Cells = dict[tuple[str, str], int]


class Summary:
    """One model version in one window."""

    def __init__(self) -> None:
        self.cells: Cells = {}
        self.slice_cells: defaultdict[str, defaultdict[str, Cells]]  # by path, then value
        self.slice_cells = defaultdict(lambda: defaultdict(dict))
        self.delay_bins: dict[int, int] = {}
        self.predicted: Counter[str] = Counter()
        self.labelled = 0

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion(self.cells)

    @property
    def predictions(self) -> int:
        return self.predicted.total()

    @property
    def coverage(self) -> float | None:
        """The share of the window's predictions that have a label."""
        return self.labelled / self.predictions if self.predictions else None

    def delay_s(self, share: float) -> float | None:
        return delays.quantile_s(self.delay_bins, share)

    def slices(self, path: str, most: int | None = None) -> dict[str, Confusion]:
        """The matrices of the `most` largest values, largest first."""
        values: Mapping[str, Cells] = self.slice_cells.get(path, {})
        largest = sorted(values, key=lambda value: (-sum(values[value].values()), value))
        return {value: Confusion(values[value]) for value in largest[:most]}

    def slice_values(self, path: str) -> int:
        return len(self.slice_cells.get(path, ()))


def summarise(counts: Mapping[Cell, int], models: Sequence[str]) -> dict[str, Summary]:
    summaries = {model: Summary() for model in models}
    for cell, count in counts.items():
        if (summary := summaries.get(cell[1])) is None:
            continue
        kind = cell[0]
        if kind == PAIR:
            summary.cells[cell[2:]] = count
        elif kind == SLICE:
            path, _, value = cell[4].partition(SEPARATOR)
            summary.slice_cells[path][value][cell[2:4]] = count
        elif kind == DELAY:
            summary.delay_bins[cell[2]] = count
        elif kind == PREDICTED:
            summary.predicted[cell[2]] = count
        elif kind == LABELLED:
            summary.labelled = count
    return summaries
