"""How soon, and how rightly, a segment is named. Run as `python -m benchmarks.segments`.

Batches go through the task runner: the join, the ticks and the detectors. Three slices have 20, 4
and 5 values, whose error rates differ from the start. Each run has a baseline of its own.
"""

import argparse
import math
import statistics
import sys
from functools import cache

import numpy as np

from benchmarks.report import Report
from tests.support.segments import Trial, World, named

AFTER = 40_000  # pairs that are watched once something has changed
STEADY = 1_000_000  # pairs in each run in which nothing does


@cache
def _learned(seed: int, run: int, baseline: int) -> tuple[Trial, World]:
    rng = np.random.default_rng([seed, run])
    world = World.drawn(rng)
    return Trial(rng).run(world, baseline), world


def begun(options: argparse.Namespace, run: int, scenario: int) -> tuple[Trial, World]:
    trial, world = _learned(options.seed, run, options.baseline)
    return trial.fork([options.seed, run, scenario]), world


def faults(report: Report, options: argparse.Namespace) -> None:
    for title, points, segment, most, least_right in (
        (
            "A crossed segment with 2 % loses 30 points",
            0.3,
            {"country": 1, "channel": 1},
            5000,
            0.95,
        ),
        ("One value with 7 % loses 10 points", 0.1, {"country": 0}, 15_000, None),
    ):
        delays, right = [], 0
        for run in range(options.runs):
            trial, world = begun(options, run, most)
            raised = trial.run(world.losing(points, **segment), AFTER).raised
            found = [each for each in raised if each.segment == named(**segment)]
            delays.append(trial.pairs_by(found[0].at_us) - options.baseline if found else math.inf)
            right += len(found) == len(raised) == 1
        median, share = statistics.median(delays), right / options.runs
        report.row(
            title, f"named after {median:,.0f} pairs", target=f"{most:,}", met=median <= most
        )
        target = f"{least_right:.0%}" if least_right else ""
        report.row(
            "", f"it alone in {share:.1%} of runs", target=target, met=share >= (least_right or 0)
        )


def decoys(report: Report, options: argparse.Namespace) -> None:
    changes = {
        "Everything loses 5 points": lambda w: w.losing(0.05),
        "Everything loses 40 points": lambda w: w.losing(0.4),
        "One class loses 50 points everywhere": lambda w: w.losing(0.5, truth=1),
        "30 % of the traffic moves to the hardest value": lambda w: w.crowding(
            0.3, country=w.hardest("country")
        ),
        "30 % moves to the hardest crossed segment": lambda w: w.crowding(
            0.3, country=w.hardest("country"), channel=w.hardest("channel")
        ),
    }
    for number, (title, change) in enumerate(changes.items()):
        blamed = shifts = 0
        for run in range(options.runs):
            trial, world = begun(options, run, number)
            blamed += bool(trial.run(change(world), AFTER).raised)
            shifts += trial.status.shift is not None
        result = (
            f"a fall is named in {blamed / options.runs:.1%}, a move in {shifts / options.runs:.1%}"
        )
        report.row(title, result, target="a fall in under 5%", met=blamed < 0.05 * options.runs)


def steady(report: Report, options: argparse.Namespace) -> None:
    alarms = 0
    for run in range(options.millions):
        world = World.drawn(rng := np.random.default_rng([options.seed, 1 << 20, run]))
        trial = Trial(rng)
        for _ in range(10):
            trial.run(world, STEADY // 10)
        alarms += len(trial.raised)
    result = f"{alarms} false alarms in {options.millions * STEADY:,} pairs"
    report.row(
        "Nothing changes", result, target="0.1 a million", met=alarms <= options.millions / 10
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--millions", type=int, default=40, help="runs of a million steady pairs")
    parser.add_argument("--baseline", type=int, default=100_000, help="pairs before the change")
    parser.add_argument("--seed", type=int, default=0)
    options, report = parser.parse_args(), Report("What happens", "What is reported")
    for part in (faults, decoys, steady):
        part(report, options)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
