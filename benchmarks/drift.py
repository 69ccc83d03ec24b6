"""False alarms and delays of the drift detectors. Run as `python -m benchmarks.drift`.

Pairs arrive as a Poisson process and are fed in 10-second ticks, as the service feeds them.
"""

import argparse
import itertools
import math
import statistics
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from benchmarks.report import Report
from benchmarks.rivals import Cells, PlainAdwin, Threshold
from benchmarks.streams import FIFTY, FIVE, Model
from monitor.drift.detector import Drift
from monitor.engine.drift_settings import DriftSettings
from monitor.engine.ticks.status import Change

TICK_US = 10_000_000
HOUR_US = 360 * TICK_US
DAY, WEEK, YEAR = 24, 7 * 24, 365 * 24
LOW, HIGH = 600, 100_000
RATES = {LOW: "10 a minute", HIGH: "100,000 an hour"}

Detector = Drift | PlainAdwin | Threshold
DETECTORS: dict[str, Callable[[], Detector]] = {
    "CUSUM (default)": lambda: Drift(DriftSettings()),
    "`adwin` (per class)": lambda: Drift(DriftSettings(detector="adwin")),
    "River's ADWIN": PlainAdwin,
    "Fixed threshold": Threshold,
}

Schedule = Callable[[np.random.Generator, int], Model]
"""The model during each hour, counted from 0."""


def steady(model: Model) -> Schedule:
    return lambda rng, hour: model


class Trial:
    """One detector on one stream, from a cold start."""

    def __init__(self, detector: Detector, per_hour: int, rng: np.random.Generator) -> None:
        self.detector, self.per_hour, self.rng = detector, per_hour, rng
        self.time_us = self.pairs = 0

    def changes(self, schedule: Schedule, hours: float) -> Iterator[Change]:
        """Run the stream, pausing at each change."""
        for hour in range(math.ceil(hours)):
            model = schedule(self.rng, hour)
            for cells in self._ticks(model, round(360 * min(1, hours - hour))):
                self.time_us += TICK_US
                if cells:
                    self.pairs += sum(cells.values())
                    yield from self.detector.observe_pairs(self.time_us, cells)

    def alarms(self, schedule: Schedule, hours: float) -> Iterator[Change]:
        return (c for c in self.changes(schedule, hours) if c.raised and c.kind == "quality")

    def warm_up(self, schedule: Schedule, hours: float) -> "Trial":
        # Up to five minutes more, so that a fault starts anywhere within a step.
        for _ in self.changes(schedule, hours + self.rng.random() / 12):
            pass
        return self

    def _ticks(self, model: Model, ticks: int) -> list[Cells]:
        # No detector looks at which wrong class was predicted, so one stands for them all.
        names = model.names
        keys = [*zip(names, names, strict=True), *zip(names, names[1:] + names[:1], strict=True)]
        means = np.concatenate([model.shares * model.recalls, model.shares * (1 - model.recalls)])
        counts = self.rng.poisson(means * self.per_hour / 360, (ticks, len(keys)))
        rows, columns = counts.nonzero()
        cells: list[dict[tuple[str, str], int]] = [{} for _ in range(ticks)]
        found = rows.tolist(), columns.tolist(), counts[rows, columns].tolist()
        for row, column, count in zip(*found, strict=True):
            cells[row][keys[column]] = count
        return cells


class Benchmark:
    def __init__(self, seed: int, shrink: int) -> None:
        self.seed, self.shrink = seed, shrink
        self.report = Report("Scenario", *DETECTORS)

    def trials(self, title: str, column: int, per_hour: int, runs: int) -> Iterator[Trial]:
        """Every detector gets the same streams, and no row depends on another."""
        for run in range(runs):
            rng = np.random.default_rng([self.seed, zlib.crc32(title.encode()), run])
            yield Trial(list(DETECTORS.values())[column](), per_hour, rng)

    def fewer(self, runs: int) -> int:
        return math.ceil(runs / self.shrink)

    def row(self, title: str, cells: list[str], target: str = "", met: bool = True) -> None:
        blanks = [""] * (len(DETECTORS) - len(cells))
        self.report.row(title, *cells, *blanks, target=target, met=met)

    def false_alarms(
        self,
        title: str,
        schedule: Schedule,
        per_hour: int,
        runs: int,
        hours: int,
        rival_hours: int,
        *,
        yearly: bool = False,
        most: float | None = None,
    ) -> None:
        """Each overall or class alarm counts, even when several come together."""
        title = f"{title}, {RATES[per_hour]}"
        cells, rates, mix_alarms = [], [], 0
        for column in range(len(DETECTORS)):
            count, length = (1, rival_hours) if column else (self.fewer(runs), hours)
            length /= self.shrink
            alarms = pairs = 0
            for trial in self.trials(title, column, per_hour, count):
                kinds = [change.kind for change in trial.changes(schedule, length) if change.raised]
                alarms += kinds.count("quality")
                mix_alarms += 0 if column else kinds.count("class_mix")
                pairs += trial.pairs
            rates.append(alarms / (count * length / YEAR if yearly else pairs / 1e6))
            extent = f"{count * length / DAY:.0f} days" if yearly else f"{pairs / 1e6:.1f}M"
            cells.append(f"{rates[-1]:,.{0 if yearly else 2}f} ({alarms:,} in {extent})")
        cells[0] += f"; {mix_alarms} mix"
        unit = "a year" if yearly else "per million"
        target = "" if most is None else f"at most {most}"
        self.row(f"{title}: alarms {unit}", cells, target, most is None or rates[0] <= most)

    def delay(
        self,
        title: str,
        before: Schedule,
        after: Schedule,
        per_hour: int,
        history: float,
        *,
        patience: int = 84,
        rivals: bool = True,
        most: int | None = None,
    ) -> None:
        """The median delay: in pairs at the low rate, in minutes at the high one."""
        history /= self.shrink
        title = f"{title}, {RATES[per_hour]}, after {history:g} h"
        unit = "pairs" if per_hour == LOW else "min"
        cells, medians = [], []
        for column in range(len(DETECTORS) if rivals else 1):
            runs = self.fewer({LOW: (61, 11), HIGH: (15, 3)}[per_hour][column > 0])
            delays = []
            for trial in self.trials(title, column, per_hour, runs):
                trial.warm_up(before, history)
                time_us, pairs = trial.time_us, trial.pairs
                found = next(trial.alarms(after, patience / self.shrink), None)
                minutes = (trial.time_us - time_us) / 60e6
                delay = trial.pairs - pairs if per_hour == LOW else minutes
                delays.append(delay if found else math.inf)
            medians.append(statistics.median(delays))
            text = f"{medians[-1]:,.{int(per_hour == HIGH)}f} {unit}"
            misses = delays.count(math.inf)
            text = "missed" if math.isinf(medians[-1]) else text
            cells.append(f"{text} ({misses} of {runs} missed)" if misses else text)
        target = "" if most is None else f"at most {most:,}"
        self.row(title, cells, target, most is None or medians[0] <= most)

    def mix_shift(self, per_hour: int, history: float, hours: float) -> None:
        history, hours = history / self.shrink, hours / self.shrink
        title = f"Class mix shifts, {RATES[per_hour]}, after {history:g} h"
        shifted = steady(FIVE.with_shares(0.5, 0.2, 0.15, 0.1, 0.05))
        cells, alarmed, delays = [], [], []
        for column in range(len(DETECTORS)):
            runs = self.fewer(5 if column else 30)
            alarmed.append(0)
            for trial in self.trials(title, column, per_hour, runs):
                start_us = trial.warm_up(steady(FIVE), history).time_us
                raised = [change for change in trial.changes(shifted, hours) if change.raised]
                alarmed[-1] += any(change.kind == "quality" for change in raised)
                if not column:
                    times = [change.at_us for change in raised if change.kind == "class_mix"]
                    delays.append((min(times, default=math.inf) - start_us) / 60e6)
            cells.append(f"{alarmed[-1]} of {runs}")
        self.row(
            f"{title}: runs with a quality alarm in {hours:g} h", cells, "none", not alarmed[0]
        )
        self.row(f"{title}: `class_mix` delay", [f"{statistics.median(delays):.1f} min"])

    def life_of_an_alarm(self, title: str, fault: Model, per_hour: int, hours: float) -> None:
        history, hours = DAY / self.shrink, hours / self.shrink
        title = f"{title} for {hours:g} h, {RATES[per_hour]}, after {history:g} h"
        dating, clearing, flaps, runs = [], [], 0, self.fewer(31 if per_hour == LOW else 11)
        for trial in self.trials(title, 0, per_hour, runs):
            start_us = trial.warm_up(steady(FIVE), history).time_us
            changes = _quality(trial.changes(steady(fault), hours))
            dating.append(abs(changes[0].began_us - start_us) / 60e6 if changes else math.inf)
            flaps += 0 in itertools.accumulate(1 if change.raised else -1 for change in changes)
            start_us, cleared = trial.time_us, math.inf
            for _ in trial.changes(steady(FIVE), WEEK / self.shrink):
                if not trial.detector.status().quality.active:
                    cleared = (trial.time_us - start_us) / 60e6
                    break
            clearing.append(cleared)
        self.row(f"{title}: error in `began`", [f"{statistics.median(dating):.1f} min"])
        self.row(f"{title}: runs that went quiet too soon", [f"{flaps} of {runs}"])
        cell = f"{statistics.median(clearing):.1f} min (longest {max(clearing):.0f})"
        self.row(f"{title}: time to clear", [cell])


def _quality(changes: Iterable[Change]) -> list[Change]:
    return [change for change in changes if change.kind == "quality"]


def uniform(rng: np.random.Generator, hour: int) -> Model:
    return FIVE.worse_by(rng.uniform(-0.01, 0.01))


def gaussian(rng: np.random.Generator, hour: int) -> Model:
    return FIVE.worse_by(rng.normal(0, 0.01))


def daily(rng: np.random.Generator, hour: int) -> Model:
    return FIVE.worse_by(0.01 * math.sin(2 * math.pi * hour / DAY))


def decay(rng: np.random.Generator, hour: int) -> Model:
    return FIVE.worse_by(0.01 * hour / DAY)


def quiet(bench: Benchmark) -> None:
    five, fifty = steady(FIVE), steady(FIFTY)
    # No alarm in 30 million pairs puts the rate under 0.1 per million with 95 % confidence.
    bench.false_alarms("Steady", five, LOW, 30, 10 * WEEK, 10 * WEEK, most=0.1)
    bench.false_alarms("Steady", five, HIGH, 10, 2 * DAY, 2 * DAY, most=0.1)
    bench.false_alarms("Steady, 50 classes", fifty, LOW, 5, 2 * WEEK, 2 * WEEK)
    bench.false_alarms("Steady, 50 classes", fifty, HIGH, 5, DAY, DAY)
    bench.mix_shift(LOW, DAY, 2 * DAY)
    bench.mix_shift(HIGH, 2, 2)


def wander(bench: Benchmark) -> None:
    for title, schedule in ("Wander, uniform ±1 point", uniform), ("Wander, sd 1 point", gaussian):
        bench.false_alarms(title, schedule, HIGH, 12, YEAR // 12, 3 * DAY, yearly=True, most=5)
    bench.false_alarms("Daily cycle, ±1 point", daily, HIGH, 3, 10 * DAY, 3 * DAY, yearly=True)


def faults(bench: Benchmark) -> None:
    five, fifty = steady(FIVE), steady(FIFTY)
    drop = "Accuracy -5 points", five, steady(FIVE.worse_by(0.05))
    rare = "2 % class, recall 0.8 to 0.3", five, steady(FIVE.with_recall(4, 0.3))
    for fault, pairs in (drop, 1_500), (rare, 2_500):
        bench.delay(*fault, LOW, DAY, most=pairs)
        bench.delay(*fault, HIGH, DAY, patience=6, most=5)
        bench.delay(*fault, LOW, 8, rivals=False)
        bench.delay(*fault, HIGH, 1, patience=6, rivals=False)
    bench.delay(*drop, LOW, WEEK, rivals=False)
    slight = "Accuracy -2 points", five, steady(FIVE.worse_by(0.02))
    bench.delay(*slight, LOW, DAY)
    bench.delay(*slight, LOW, WEEK, rivals=False)
    bench.delay(
        "Accuracy -5 points amid wander of sd 1",
        gaussian,
        lambda rng, hour: gaussian(rng, hour).worse_by(0.05),
        HIGH,
        DAY,
        rivals=False,
    )
    bench.delay("Decay of 1 point a day", five, decay, LOW, DAY, patience=2 * WEEK)
    bench.delay("Decay of 1 point a day", five, decay, HIGH, DAY, patience=WEEK)
    bench.delay("50 classes, accuracy -5 points", fifty, steady(FIFTY.worse_by(0.05)), LOW, DAY)
    collapse = steady(FIFTY.with_recall(10, 0.3))
    bench.delay("50 classes, 2 % class, recall 0.91 to 0.3", fifty, collapse, LOW, DAY)
    bench.delay(
        "Accuracy -5 points, as in the baseline's first 1,200 pairs",
        lambda rng, hour: FIVE.worse_by(0.05 if hour < 2 else 0),
        drop[2],
        LOW,
        DAY,
        rivals=False,
    )
    bench.delay("Accuracy -5 points while still learning", *drop[1:], LOW, 2, rivals=False)


def recovery(bench: Benchmark) -> None:
    cases = ("Accuracy -5 points", FIVE.worse_by(0.05)), ("2 % class", FIVE.with_recall(4, 0.3))
    for (title, fault), (per_hour, hours) in itertools.product(cases, ((LOW, 72), (HIGH, 6))):
        bench.life_of_an_alarm(title, fault, per_hour, hours)


def main() -> int:
    parts = {part.__name__: part for part in (quiet, wander, faults, recovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--shrink", type=int, default=1, help="divides runs and hours, for a trial")
    arguments = parser.parse_args()
    bench = Benchmark(arguments.seed, arguments.shrink)
    for name in [arguments.only] if arguments.only else parts:
        parts[name](bench)
    return int(bench.report.missed)


if __name__ == "__main__":
    sys.exit(main())
