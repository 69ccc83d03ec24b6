"""How often the 95 % intervals hold the true score. Run as `python -m benchmarks.intervals`."""

import argparse
import sys

import numpy as np

from benchmarks.report import Report
from benchmarks.streams import BINARY, FIFTY, FIVE, Model
from monitor.engine.confusion import Confusion
from monitor.scores.scores import bounded_headline_scores

BETAS = (0.5, 2.0)
SAMPLES = 10_000


def scores(matrix: np.ndarray) -> list[float]:
    """Accuracy, balanced accuracy, macro-F1 and macro-F-beta for each of `BETAS`."""
    right, true, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    seen = true + predicted > 0
    fbetas = [
        np.mean((1 + beta**2) * right[seen] / (beta**2 * true + predicted)[seen])
        for beta in (1, *BETAS)
    ]
    return [right.sum() / true.sum(), np.mean(right[true > 0] / true[true > 0]), *fbetas]


def coverage(model: Model, pairs: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    confusion, names = model.confusion(), model.names
    truth = scores(confusion)
    covered = np.zeros(len(truth))
    for _ in range(samples):
        matrix = rng.multinomial(pairs, confusion.ravel()).reshape(confusion.shape)
        cells = {(names[i], names[j]): int(matrix[i, j]) for i, j in np.argwhere(matrix).tolist()}
        bounds = [score.bounds for score in bounded_headline_scores(Confusion(cells), BETAS)]
        covered += [low <= true <= high for true, (low, high) in zip(truth, bounds, strict=True)]
    return 100 * covered / samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2026)
    rng = np.random.default_rng(parser.parse_args().seed)
    report = Report("Stream", "Pairs", "Accuracy", "Balanced", "Macro-F1", "F0.5", "F2")
    for name, model, samples, has_target in (
        ("5 classes", FIVE, SAMPLES, True),
        ("2 % positives, recall 0.8", BINARY, SAMPLES, True),
        ("2 % positives, recall 0.95", BINARY.with_recall(1, 0.95), SAMPLES, False),
        ("50 classes", FIFTY, SAMPLES // 5, False),
    ):
        for pairs in 100, 1_000, 3_000, 10_000, 100_000:
            percent = coverage(model, pairs, samples, rng)
            report.row(
                name,
                f"{pairs:,}",
                *(f"{value:.1f}" for value in percent),
                target="93 to 97 %" if has_target and pairs >= 1_000 else "",
                met=percent.min() >= 93 and percent.max() <= 97,
            )
    return int(report.missed)


if __name__ == "__main__":
    sys.exit(main())
