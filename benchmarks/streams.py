"""The simulated classifiers that the benchmarks share."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Model:
    shares: np.ndarray
    recalls: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.shares))]

    def worse_by(self, drop: float) -> "Model":
        """Every recall, and so accuracy, is lower by `drop`."""
        return replace(self, recalls=self.recalls - drop)

    def with_recall(self, index: int, recall: float) -> "Model":
        recalls = self.recalls.copy()
        recalls[index] = recall
        return replace(self, recalls=recalls)

    def with_shares(self, *shares: float) -> "Model":
        return replace(self, shares=np.array(shares))

    def confusion(self) -> np.ndarray:
        """Each cell's probability. Errors go to the other classes in proportion to their shares."""
        others = self.shares * (1 - np.eye(len(self.shares)))
        wrong = others / others.sum(axis=1, keepdims=True) * (1 - self.recalls)[:, None]
        return (wrong + np.diag(self.recalls)) * self.shares[:, None]


_ZIPF = 1 / np.arange(1, 51)

FIVE = Model(np.array([0.8, 0.1, 0.05, 0.03, 0.02]), np.array([0.92, 0.85, 0.8, 0.8, 0.8]))
BINARY = Model(np.array([0.98, 0.02]), np.array([0.99, 0.8]))
FIFTY = Model(_ZIPF / _ZIPF.sum(), np.linspace(0.95, 0.75, 50))
