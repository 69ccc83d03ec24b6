"""Intervals and drift detection under weights and tags. Run as `python -m benchmarks.weights`."""

import argparse
import statistics
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.intervals import BETAS, scores
from benchmarks.report import Report
from benchmarks.streams import BINARY, FIVE, Model
from monitor.drift.detector import Drift
from monitor.engine.confusion import CASE, NO_TAG, Cell, Confusion, WeightSums, wrong
from monitor.engine.drift_settings import DriftSettings
from monitor.scores.scores import bounded_class_scores, bounded_headline_scores

TICK_US = 10_000_000
TICKS_BEFORE, TICKS_AFTER = 360, 1080
TAG_POPULATION = 3_000_000  # cases, whose scores count as the true ones
TAG_SHARES = np.array([0.4, 0.3, 0.2, 0.1, 0.1, 0.05])


class Log(NamedTuple):
    """A model whose largest class is logged at a rate, and whose pairs may weigh an amount."""

    model: Model
    rate: float
    spread: float = 0  # of the logarithm of the amounts

    def draw(
        self, cases: int, rng: np.random.Generator
    ) -> tuple[dict[Cell, int], dict[Cell, WeightSums]]:
        chances, names = self.model.confusion(), self.model.names
        rates = np.where(np.arange(len(names)) == 0, self.rate, 1)
        logged = rng.poisson(cases * chances * rates)
        cells, weight_sums = {}, {}
        for i, j in np.argwhere(logged).tolist():
            count = cells[names[i], names[j]] = int(logged[i, j])
            total, squares = count, count
            if self.spread:
                amounts = rng.lognormal(0, self.spread, count)
                total, squares = amounts.sum(), (amounts**2).sum()
            weight_sums[names[i], names[j]] = WeightSums(total / rates[j], squares / rates[j] ** 2)
        return cells, weight_sums


def coverage(log: Log, cases: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Of the headline scores, and the precision, recall and F1 of the second class."""
    chances, name = log.model.confusion(), log.model.names[1]
    right, true, predicted = chances[1, 1], chances[1].sum(), chances[:, 1].sum()
    truth = [*scores(chances), right / predicted, right / true, 2 * right / (true + predicted)]
    matrices = (Confusion(*log.draw(cases, rng)) for _ in range(samples))
    found = (
        [*bounded_headline_scores(m, BETAS), *bounded_class_scores(m, name, ())] for m in matrices
    )
    return _percent_within(truth, found)


def tag_coverage(cases: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    """A tagger that is lost on a fifth of the cases, so that its mistakes come together."""

    def draw(size: int) -> Confusion:
        true = rng.random((size, len(TAG_SHARES))) < TAG_SHARES
        slips = np.where(rng.random((size, 1)) < 0.2, 0.5, 0.02) * np.where(true, 1, TAG_SHARES)
        said = true ^ (rng.random(true.shape) < slips)
        cells = {(CASE, wrong(n)): k for n, k in enumerate(np.bincount((true != said).sum(axis=1)))}
        for tag, (is_true, is_said) in enumerate(zip(true.T, said.T, strict=True)):
            cells[f"t{tag}", f"t{tag}"] = (is_true & is_said).sum()
            cells[f"t{tag}", NO_TAG] = (is_true & ~is_said).sum()
            cells[NO_TAG, f"t{tag}"] = (~is_true & is_said).sum()
        return Confusion({cell: int(n) for cell, n in cells.items() if n}, None, len(TAG_SHARES))

    def bounded(matrix: Confusion) -> list:
        return [*bounded_headline_scores(matrix, BETAS), *bounded_class_scores(matrix, "t1", ())]

    truth = [score.value for score in bounded(draw(TAG_POPULATION))]
    return _percent_within(truth, (bounded(draw(cases)) for _ in range(samples)))


def _percent_within(truth: list[float], samples: Iterator[list]) -> np.ndarray:
    within = [
        [
            bool(s.bounds) and s.bounds[0] <= true <= s.bounds[1]
            for true, s in zip(truth, own, strict=True)
        ]
        for own in samples
    ]
    return 100 * np.mean(within, axis=0)


def alarms(
    phases: list[tuple[Log, int]], rng: np.random.Generator, detector: str = "cusum"
) -> list[tuple[str, int]]:
    """Each phase is a log for so many ticks of 1,000 cases. Gives each alarm's kind and tick."""
    drift, tick, raised = Drift(DriftSettings(detector=detector)), 0, []
    for log, ticks in phases:
        for _ in range(ticks):
            tick += 1
            changes = drift.observe_pairs(tick * TICK_US, *log.draw(1000, rng))
            raised += [(change.kind, tick) for change in changes if change.raised]
    return raised


def interval_report(samples: int, rng: np.random.Generator) -> Report:
    titles = "Accuracy", "Balanced", "Macro-F1", "F0.5", "F2", "Precision", "Recall", "F1"
    report = Report("Stream", "Cases", *titles)
    for name, log in (
        ("5 classes, the largest logged at 10 %", Log(FIVE, 0.1)),
        ("2 % positives, the others logged at 10 %", Log(BINARY, 0.1)),
        ("5 classes, log-normal weights", Log(FIVE, 1, spread=1)),
        ("6 tags", None),
    ):
        for cases in 3_000, 30_000, 100_000:
            percent = (
                coverage(log, cases, samples, rng)
                if log
                else tag_coverage(cases // 10, samples, rng)
            )
            report.row(
                name,
                f"{cases if log else cases // 10:,}",
                *(f"{value:.1f}" for value in percent),
                target="93 to 97 %" if log and cases > 3_000 else "",
                met=percent.min() >= 93 and percent.max() <= 97,
            )
    return report


def drift_report(runs: int, rng: np.random.Generator) -> Report:
    report = Report("Stream", "Change", "Quality alarms", "Mix alarms", "Median cases")
    before, after = TICKS_BEFORE, TICKS_AFTER
    for name, model, spread in (
        ("5 classes", FIVE, 0),
        ("2 % positives", BINARY, 0),
        ("5 classes, weights", FIVE, 1),
    ):
        worse = model.with_recall(1, 0.5)
        for change, first, second in (
            ("None, at 10 %", Log(model, 0.1), Log(model, 0.1)),
            ("100 % to 10 %", Log(model, 1), Log(model, 0.1)),
            ("10 % to 1 %", Log(model, 0.1), Log(model, 0.01)),
            ("1 % to 100 %", Log(model, 0.01), Log(model, 1)),
            ("A class's recall to 0.5, at 10 %", Log(model, 0.1), Log(worse, 0.1)),
        ):
            phases = [
                (first._replace(spread=spread), before),
                (second._replace(spread=spread), after),
            ]
            found = [alarms(phases, rng) for _ in range(runs)]
            firsts = [
                min(own) for run in found if (own := [t for kind, t in run if kind == "quality"])
            ]
            is_fault = second.model is worse
            report.row(
                name,
                change,
                f"{len(firsts)} of {runs}",
                f"{sum(any(kind == 'class_mix' for kind, _ in run) for run in found)}",
                f"{1000 * (statistics.median(firsts) - before):,.0f}"
                if is_fault and firsts
                else "",
                target="all" if is_fault else "none",
                met=len(firsts) == runs * is_fault and min(firsts, default=after) > before,
            )
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--samples", type=int, default=4000, help="for each row of intervals")
    parser.add_argument("--runs", type=int, default=50, help="for each row of drift")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    intervals = interval_report(options.samples, rng)
    print()
    return int(drift_report(options.runs, rng).missed or intervals.missed)


if __name__ == "__main__":
    sys.exit(main())
