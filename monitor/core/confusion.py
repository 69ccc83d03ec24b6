"""A sparse confusion matrix with its totals: what every score of predicted classes is made from."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property


class Confusion:
    """Pairs by true and predicted class, and their totals by class."""

    def __init__(self, cells: Mapping[tuple[str, str], int]) -> None:
        """`cells` maps (true class, predicted class) to a positive count."""
        self.cells = cells
        self.support: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.correct: Counter[str] = Counter()
        for (truth, predicted), count in cells.items():
            self.support[truth] += count
            self.predicted[predicted] += count
            if truth == predicted:
                self.correct[truth] = count
        self.classes = sorted(self.support.keys() | self.predicted.keys())
        self.pairs = self.support.total()

    @cached_property
    def totals(self) -> dict[str, tuple[int, int, int]]:
        """Each class's correct, true and predicted pairs, in the order of the cells."""
        names = dict.fromkeys(name for cell in self.cells for name in cell)
        return {n: (self.correct[n], self.support[n], self.predicted[n]) for n in names}
