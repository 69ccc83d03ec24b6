"""A river model that spots anomalies in the Statlog (Shuttle) data, which river bundles."""

import itertools
import random
from collections.abc import Iterator
from statistics import fmean
from typing import Any

TRAINING_ROWS = 10_000
ANOMALY_SHARE = 0.02
BROKEN_FEATURES = ("f1", "f7", "f9")
CLASSES = ("normal", "anomaly")

Features = dict[str, float]


class ShuttleModel:
    def __init__(self) -> None:
        from river import compose, datasets, linear_model, preprocessing  # slow to import

        rows: list[tuple[Features, int]] = list(datasets.Shuttle())
        training, self._rows = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
        self._model: Any = compose.Pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression()
        )
        for features, is_anomaly in training:
            self._model.learn_one(features, bool(is_anomaly))
        self._means = {name: fmean(row[name] for row, _ in training) for name in BROKEN_FEATURES}

    def cases(self, rng: random.Random) -> Iterator[tuple[Features, str]]:
        """Rows that the model has not seen, without end, with anomalies made rare."""
        normal, anomalous = ([row for row, y in self._rows if y == kind] for kind in (0, 1))
        for _ in itertools.count():
            is_anomaly = rng.random() < ANOMALY_SHARE
            yield rng.choice(anomalous if is_anomaly else normal), CLASSES[is_anomaly]

    def predict(self, features: Features, is_broken: bool) -> dict[str, float]:
        """Each class's probability.

        Broken, it gets training means for three features, as when a feature store fails.
        """
        scores = self._model.predict_proba_one(features | self._means if is_broken else features)
        return {CLASSES[is_anomaly]: score for is_anomaly, score in scores.items()}
