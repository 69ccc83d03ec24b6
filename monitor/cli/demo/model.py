"""Two river models that spot anomalies in the Statlog (Shuttle) data, which river bundles."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

TRAINING_ROWS = 10_000
ANOMALY_SHARE = 0.02
FRAGILE_FEATURE, STAND_IN = "f1", 92  # what the model takes if the feature is missing
CLASSES = ("normal", "anomaly")
VERSIONS = ("1", "2")  # the second does without the fragile feature

Features = dict[str, float]


class ShuttleModel:
    def __init__(self) -> None:
        from river import compose, datasets, linear_model, preprocessing  # slow to import

        rows: list[tuple[Features, int]] = list(datasets.Shuttle())
        training, self._rows = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
        self._models: dict[str, Any] = {
            version: compose.Pipeline(
                preprocessing.StandardScaler(), linear_model.LogisticRegression()
            )
            for version in VERSIONS
        }
        for version, model in self._models.items():
            for features, is_anomaly in training:
                model.learn_one(seen_by(version, features), bool(is_anomaly))

    def cases(self, rng: random.Random) -> Iterator[tuple[Features, str]]:
        """Rows that the models have not seen, without end, with anomalies made rare."""
        normal, anomalous = ([row for row, y in self._rows if y == kind] for kind in (0, 1))
        for _ in itertools.count():
            is_anomaly = rng.random() < ANOMALY_SHARE
            yield rng.choice(anomalous if is_anomaly else normal), CLASSES[is_anomaly]

    def predict(self, version: str, features: Features) -> dict[str, float]:
        """Each class's probability."""
        scores = self._models[version].predict_proba_one(
            seen_by(version, {FRAGILE_FEATURE: STAND_IN} | features)
        )
        return {CLASSES[is_anomaly]: score for is_anomaly, score in scores.items()}


def damaged(features: Features) -> Features:
    return {name: value for name, value in features.items() if name != FRAGILE_FEATURE}


def seen_by(version: str, features: Features) -> Features:
    return features if version == VERSIONS[0] else damaged(features)
