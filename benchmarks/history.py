"""The daily history and `monitor report`, at full size. It needs no broker, and runs no detector.

- Size: 400 days of 50 classes and three slices. It times the report on the last week, and follows
  the memory of the process that counts.
- Flights (see `real_streams`): every day and week against a pandas join, in two time zones. Then
  each week's report as it was, with 30 % of one carrier's answers flipped, and with only a quarter
  of the other carriers' flights. The alarms of those weeks are in `benchmarks.real_drift`.
"""

import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.real_streams import flights
from benchmarks.report import Report
from monitor.engine.batch import Batch, Coded
from monitor.engine.events import DAY_US, SECOND, SEPARATOR
from monitor.findings.periods import ReviewedPeriod, ReviewedVersion, Timeline, earlier
from monitor.findings.review import explanation, review
from monitor.outputs.page.render import render_review
from monitor.outputs.review import json_review
from monitor.store.rocks import RocksStore
from tests.support.task import T0, Task

DAYS, CLASSES, PAIRS_A_DAY = 400, 50, 20_000
SLICES = {"country": 30, "channel": 5, "product": 100}  # with their numbers of values
MODEL, BROKEN, HARD = f"m{SEPARATOR}", "UA", "MQ"


def count(task: Task, cases: pd.DataFrame, now_us: int) -> None:
    """Cases have `made` and `labelled` in microseconds, `prediction`, `label` and `version`."""

    def side(time_column: str, class_column: str) -> Batch:
        times, zeros = cases[time_column].to_numpy(), np.zeros(len(cases), np.int64)
        return Batch(ids, times, times, zeros, zeros, Coded.of(cases[class_column].tolist()))

    ids = [b"%d" % n for n in range(len(cases))]
    predictions = side("made", "prediction")
    predictions.models = Coded.of((MODEL + cases["version"]).tolist())
    predictions.slices = {name: Coded.of(cases[name].tolist()) for name in task.config.slices}
    task.now = now_us / SECOND - T0
    task.tell_time()
    task.runner.submit_whole_cases(predictions, side("labelled", "label"), now_us)


def size(store: RocksStore, report: Report) -> None:
    task, rng = Task(store, slices={name: name for name in SLICES}), np.random.default_rng(0)
    task.runner._watch.record = lambda *_: None  # type: ignore[method-assign]
    peaks_mb = []
    for day in range(DAYS):
        truth, other = rng.integers(CLASSES, size=(2, PAIRS_A_DAY))
        predicted = np.where(rng.random(PAIRS_A_DAY) < 0.85, truth, other)
        columns = {name: rng.integers(most, size=PAIRS_A_DAY) for name, most in SLICES.items()}
        cases = pd.DataFrame(columns | {"label": truth, "prediction": predicted}).astype(str)
        times = T0 * SECOND + day * DAY_US + rng.integers(DAY_US, size=PAIRS_A_DAY)
        count(task, cases.assign(made=times, labelled=times, version="1"), int(times.max()))
        peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    began = time.process_time()
    render_review(json_review(ReviewedPeriod(Timeline(task.view()), 7)))
    took_s = time.process_time() - began
    report.row("CPU for the report", f"{took_s:.1f} s", target="under 3 s", met=took_s < 3)
    figure = f"{peaks_mb[DAYS // 2]:.0f} and {peaks_mb[-1]:.0f} MB"
    is_flat = peaks_mb[-1] < 1.05 * peaks_mb[DAYS // 2]
    report.row("Memory after 200 and 400 days", figure, target="within 5 %", met=is_flat)
    stored = sum(len(value) for _, value in store.scan(b"Tz", b"T{")) / DAYS
    report.row("A day's counts, before compression", f"{stored / 1e6:.2f} MB")


def flight_cases(is_strong: bool) -> pd.DataFrame:
    cases = flights(is_strong).scored().astype({"origin": str, "carrier": str})
    made, labelled = (
        cases[name].dt.as_unit("us").astype("int64") for name in ("prediction_time", "label_time")
    )
    return cases.assign(made=made, labelled=labelled, version="1")


def flight_task(store: RocksStore, prefix: bytes, zone: str, cases: pd.DataFrame) -> Task:
    slices = {"origin": "origin", "carrier": "carrier"}
    task = Task(store, prefix, slices=slices, history={"timezone": zone})
    task.runner._watch.record = lambda *_: None  # type: ignore[method-assign]
    count(task, cases, int(cases["labelled"].max()))
    return task


def exactness(store: RocksStore, report: Report) -> None:
    cases = flight_cases(is_strong=True)
    for zone in ("UTC", "America/New_York"):
        timeline = Timeline(flight_task(store, zone.encode(), zone, cases).view())
        local, found, expected = (
            cases["label_time"].dt.tz_convert(zone).dt.tz_localize(None),
            {},
            {},
        )
        for length, unit in (1, "D"), (7, "W"):
            starts = local.dt.to_period(unit).dt.start_time.dt.tz_localize(zone)
            sizes = cases.groupby([starts, "carrier", "label", "prediction"]).size()
            expected |= {(length, *key): size for key, size in sizes.to_dict().items()}
            for number in range(380 // length):
                span = timeline.span(earlier(timeline.current(length), number))
                start = pd.Timestamp(span.start, unit="us", tz="UTC").tz_convert(zone)
                for value, own in span.summary(MODEL + "1").slices("carrier").items():
                    found |= {(length, start, value, *cell): n for cell, n in own.cells.items()}
        figure = f"{len(expected):,} cells"
        report.row(f"Days and weeks in {zone}", figure, target="equal", met=found == expected)


def verdicts(store: RocksStore, report: Report, is_strong: bool) -> None:
    """Each changed week is a version of its own, so the healthy one stands in for its past."""
    cases, rng = flight_cases(is_strong), np.random.default_rng(0)
    weeks, draws = ((cases["labelled"] // DAY_US + 3) // 7).astype(str), rng.random(len(cases))
    flipped = cases["prediction"].map({"late": "on_time", "on_time": "late"})
    answers = flipped.where((cases["carrier"] == BROKEN) & (draws < 0.3), cases["prediction"])
    broken = cases.assign(version="broken" + weeks, prediction=answers)
    moved = cases.assign(version="moved" + weeks)[(cases["carrier"] == HARD) | (draws < 0.25)]
    task = flight_task(store, b"F%d" % is_strong, "UTC", pd.concat([cases, broken, moved]))
    view, rows = task.view(), []
    for week in sorted(set(map(int, weeks)))[2:-1]:
        period = ReviewedPeriod(Timeline(view, (7 * week + 4) * DAY_US), 7)
        healthy, faulty, mixed = (
            _judged(period, version) for version in ("1", f"broken{week}", f"moved{week}")
        )
        rows.append(
            {
                "healthy weeks that need no attention": healthy[0] == "none",
                "broken weeks that need attention": faulty[0] == "needed",
                "broken weeks that name the carrier first": f"carrier = {BROKEN}" in faulty[1],
                "moved weeks that say so": f"carrier = {HARD} went from" in mixed[2],
                "moved weeks that need no attention": mixed[0] == "none",
            }
        )
    for title, column in pd.DataFrame(rows).items():
        model = "Strong" if is_strong else "Weak"
        report.row(f"{model} model: {title}", f"{column.sum()} of {len(column)}")


def _judged(period: ReviewedPeriod, version: str) -> tuple[str, str, str]:
    """Whether it needs attention, the first cause that it names, and all that it says."""
    period.versions = [ReviewedVersion(period, MODEL + version)]
    judged = review(period, [])
    urgent = [str(own.summary) for own in judged.findings if own.code == "period_part_worse"]
    text = explanation(period.versions[0], judged.findings)[1]
    said = " ".join([text, *(str(own.summary) for own in judged.findings)])
    return judged.attention, (urgent or text.split(", and "))[0], said


def measure(scratch: Path) -> Report:
    report = Report("What", "Figure")
    with RocksStore(scratch / "state") as store:
        size(store, report)
        exactness(store, report)
        for is_strong in (True, False):
            verdicts(store, report, is_strong)
    return report


def main() -> None:
    harness.conduct(measure)


if __name__ == "__main__":
    main()
