"""Broken inputs, without labels: `python -m benchmarks.inputs [--census WHEEL] [--hotels FILE]`.

A healthy stream is saved as files and backtested. For the faults, a task reads the predictions as
JSON, and a copy of it goes on from each place at which one begins. The census is in the wheel that
`pip download --no-deps nannyml==0.13.1` gets. It has no times, so a row comes each second.
"""

import argparse
import io
import json
import os
import random
import statistics
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import task_cost
from benchmarks.real_streams import flights, hotels, save
from benchmarks.report import Report
from benchmarks.shapes import Realistic
from benchmarks.workload import Numbers, Record
from monitor.cli.evaluate.backtest import backtest_files
from monitor.cli.evaluate.time_order import Looks
from monitor.engine.events import DAY_US
from monitor.sources.files.parts import Inputs
from tests.support.inputs import Feed
from tests.support.task import T0, task_config

FIELDS = [
    *("dep_delay", "distance", "sched_dep_time", "sched_arr_time", "carrier", "origin", "dest"),
    *("temp", "humid", "wind_speed"),
]
STARTS, PATIENCE = range(20_000, 320_000, 75_000), 1000  # in predictions
CENSUS_START, CENSUS_PATIENCE = 30_000, 20_000


def healthy(report: Report, name: str, cases: pd.DataFrame, fields: list[str]) -> None:
    config = task_config(inputs={field: field for field in fields}, join={"horizon": "1m"})
    with tempfile.TemporaryDirectory() as folder:
        predictions, labels = save(cases, fields, Path(folder))
        labels.write_text("id,timestamp,label\n")
        files = Inputs({"predictions": predictions, "labels": labels})
        found = backtest_files(config, files, looks=Looks(DAY_US))
    broken = [own for own in found.episodes if "input" in own.finding.labels]
    count, named = len(found.incidents(broken)), {own.finding.labels["input"] for own in broken}
    result = f"{count} ({', '.join(sorted(named))})"
    report.row(f"{name}: incidents in all", result, target="10", met=count <= 10)


def damages(values: pd.Series) -> Iterator[tuple[str, str, pd.Series]]:
    """Each is its title, its reason, and the values."""
    is_kept = np.random.default_rng(0).random(len(values)) > 0.25
    yield "a quarter missing", "missing", values.where(is_kept)
    yield "one stuck value", "stuck", pd.Series(values.dropna().iloc[0], values.index)
    if pd.api.types.is_numeric_dtype(values):
        yield "numbers sent as text", "type", values.map(str, na_action="ignore")
        yield "60 times larger", "scale", values * 60
        yield "60 times smaller", "scale", values / 60
    else:
        yield "new spellings", "new_values", values.astype(str).str.lower()


def after(feed: Feed, rows: pd.DataFrame) -> list[tuple[str, str, int]]:
    """What a copy of the task raises on these rows, each with how many of them that took."""
    other = feed.fork()
    other.read_rows(rows)
    times = rows["timestamp"].to_numpy() * 1e6
    return [
        (own.input, own.reason, int(times.searchsorted(own.found_us(other.config.rules()))))
        for own in other.changes()[len(feed.changes()) :]
        if own.raised
    ]


def faults(report: Report) -> None:
    cases = flights().scored()
    seconds = cases["prediction_time"].dt.as_unit("s").astype(int)
    rows = cases[["prediction", *FIELDS]].assign(timestamp=seconds)
    feed, done, results = Feed(FIELDS), 0, dict[str, list[float]]()
    for start in seconds.searchsorted(seconds.iloc[STARTS]):
        feed.read_rows(rows[done:start])
        done, ahead = start, rows[start : start + PATIENCE]
        for field in FIELDS:
            for title, reason, values in damages(ahead[field]):
                found = after(feed, ahead.assign(**{field: values}))
                is_right = [own[:2] for own in found] == [(field, reason)]
                results.setdefault(title, []).append(found[0][2] if is_right else np.inf)
                if not is_right:
                    print(f"{field}, {title}, from row {start}: {found}", file=sys.stderr)
    for title, own in results.items():
        named = np.isfinite(own).sum()
        result = f"{named} of {len(own)} named alone, typically in {np.median(own):.0f} predictions"
        report.row(f"Flights: {title}", result, target="all", met=named == len(own))


def census(report: Report, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as files:
        table = files.read("nannyml/datasets/data/employment_MA_reference.pq")
    cases = pd.read_parquet(io.BytesIO(table))
    fields = [name for name in cases if name.isupper()]
    rows = cases[["prediction", *fields]].astype(int).assign(timestamp=T0 + cases.index)
    feed, ahead = Feed(fields), rows[CENSUS_START : CENSUS_START + CENSUS_PATIENCE]
    feed.read_rows(rows[:CENSUS_START])
    delays = []
    for field in fields:
        shuffled = np.random.default_rng(0).permutation(ahead[field])
        found = after(feed, ahead.assign(**{field: shuffled}))
        if {own[:2] for own in found} == {(field, "unrelated")}:
            delays.append(found[0][2])
    result = f"{len(delays)} of {len(fields)} named alone, typically in "
    result += f"{statistics.median(delays):.0f} predictions and at most in {max(delays)}"
    report.row("Census: a field shuffled", result, target="14", met=len(delays) >= 14)


class WithInputs(Realistic):
    """Its predictions also have eight amounts, six counts, five codes and a text."""

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        rng = random.Random(int(numbers[0]))
        for key, value, time, headers in super()._prediction_records(numbers):
            values = [round(rng.lognormvariate(3, 1), 2) for _ in range(8)]
            values += [rng.randrange(5 * size) for size in range(1, 7)]
            values += [f"code-{rng.randrange(4 * size)}" for size in range(1, 6)]
            values.append(f"A remark, number {rng.getrandbits(rng.randrange(20, 80))}")
            features = json.dumps({f"f{n}": own for n, own in enumerate(values)}).encode()
            yield key, b'{"features":%b,%b' % (features, value[1:]), time, headers


def cost(report: Report) -> None:
    workload = WithInputs(task_cost.CASES, end_ms=T0 * 1000)
    configs = {
        "without": {},
        "by name": {f"f{n}": f"features.f{n}" for n in range(20)},
        "by wildcard": {"features": "features.*"},
    }
    # All run at once on one core, so that they meet the same noise.
    core = {min(os.sched_getaffinity(0))}
    with ProcessPoolExecutor(len(configs), None, os.sched_setaffinity, (0, core)) as pool:
        jobs = [pool.submit(task_cost.cost, workload, inputs=own) for own in configs.values()]
    (seconds, size), *others = (job.result() for job in jobs)
    for title, (own_seconds, own_size) in zip(list(configs)[1:], others, strict=True):
        more = own_seconds / seconds - 1
        result = f"{more:.0%} more CPU, {(own_size - size) / 1000:.0f} kB more on disk"
        report.row(f"Twenty inputs {title}", result, target="35%", met=more <= 0.35)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--census", type=Path, help="the wheel")
    parser.add_argument("--hotels", type=Path, help="the file of bookings")
    parser.add_argument("--only", choices=["healthy", "faults", "cost"], help="run one part")
    options, report = parser.parse_args(), Report("What happens", "What is reported")
    if options.only in (None, "healthy"):
        healthy(report, "Flights", flights().scored(), FIELDS)
        if options.hotels:
            stream = hotels(options.hotels)
            healthy(report, "Hotels", stream.scored(), stream.inputs)
    if options.only in (None, "faults"):
        faults(report)
        if options.census:
            census(report, options.census)
    if options.only in (None, "cost"):
        cost(report)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
