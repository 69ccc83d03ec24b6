"""What one window's cells say about one model version. Each part is read when it is first used."""

from collections import Counter
from functools import cached_property

from monitor.core.confusion import Confusion
from monitor.core.counts import confusion, coverage, delays
from monitor.core.counts.confusion import Matrix
from monitor.core.counts.slices import Slices
from monitor.core.delays import quantile_s
from monitor.core.names import Legend
from monitor.core.tally import Pile


class Summary:
    """One model version in one window."""

    def __init__(self, pile: Pile, legend: Legend) -> None:
        self._pile = pile
        self._legend = legend

    @cached_property
    def cells(self) -> Matrix:
        return confusion.read(self._pile, self._legend.classes)

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion(self.cells)

    @cached_property
    def predicted(self) -> Counter[str]:
        return coverage.read_predicted(self._pile, self._legend.classes)

    @cached_property
    def labelled(self) -> int:
        return coverage.read_labelled(self._pile)

    @property
    def predictions(self) -> int:
        return self.predicted.total()

    @property
    def coverage(self) -> float | None:
        """The share of the window's predictions that have a label."""
        return self.labelled / self.predictions if self.predictions else None

    def delay_s(self, share: float) -> float | None:
        return quantile_s(delays.read(self._pile), share)

    def slices(self, path: str, most: int | None = None) -> dict[str, Confusion]:
        """The matrices of the `most` largest values, largest first."""
        return {value: Confusion(own) for value, own in self._slices.largest(path, most).items()}

    def slice_values(self, path: str) -> int:
        return self._slices.size(path)

    @cached_property
    def _slices(self) -> Slices:
        return Slices(self._pile, self._legend.classes, self._legend.slice_values)
