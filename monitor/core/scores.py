"""Scores, each a plain function of one confusion matrix. They equal scikit-learn's.

- Macro and weighted averages run over the classes that are true or predicted; balanced accuracy
  over those that are true.
- A collapsed model gets bad numbers, not none: a class that is always missed has F-beta 0, and a
  model that predicts one class has MCC 0.
- Any other 0/0 is None.
"""

import math
from collections import Counter
from collections.abc import Mapping


class Confusion:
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

    def precision(self, name: str) -> float | None:
        return _ratio(self.correct[name], self.predicted[name])

    def recall(self, name: str) -> float | None:
        return _ratio(self.correct[name], self.support[name])

    def fbeta(self, name: str, beta: float) -> float | None:
        # The denominator is (1 + b²)·TP + b²·FN + FP, regrouped.
        weight = beta * beta
        return _ratio(
            (1 + weight) * self.correct[name], weight * self.support[name] + self.predicted[name]
        )

    def accuracy(self) -> float | None:
        return _ratio(self.correct.total(), self.pairs)

    def balanced_accuracy(self) -> float | None:
        recalls = [self.correct[name] / support for name, support in self.support.items()]
        return _ratio(math.fsum(recalls), len(recalls))

    def macro_fbeta(self, beta: float) -> float | None:
        total = math.fsum(self.fbeta(name, beta) or 0 for name in self.classes)
        return _ratio(total, len(self.classes))

    def weighted_fbeta(self, beta: float) -> float | None:
        total = math.fsum(n * (self.fbeta(name, beta) or 0) for name, n in self.support.items())
        return _ratio(total, self.pairs)

    def mcc(self) -> float | None:
        if len(self.predicted) == 1:
            return 0.0
        square = self.pairs**2
        true_spread = square - sum(n * n for n in self.support.values())
        predicted_spread = square - sum(n * n for n in self.predicted.values())
        return _ratio(self._beyond_chance(), math.sqrt(true_spread * predicted_spread))

    def cohen_kappa(self) -> float | None:
        return _ratio(self._beyond_chance(), self.pairs**2 - self._by_chance())

    def _by_chance(self) -> int:
        """The agreement expected by chance, times pairs²."""
        return sum(n * self.predicted[name] for name, n in self.support.items())

    def _beyond_chance(self) -> int:
        return self.correct.total() * self.pairs - self._by_chance()


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
