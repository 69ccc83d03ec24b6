"""How often two equal versions get a verdict on real traffic, where mistakes come in runs.

Run as `python -m benchmarks.real_comparisons [--hotels FILE]`. Each run begins at a random time,
and reads the verdicts in `all` after every so many cases. A case counts when it is predicted.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_streams import SAMPLE, RealStream, flights, hotels
from benchmarks.report import Report
from monitor.engine.batch import Batch
from monitor.engine.events import SECOND, SEPARATOR
from monitor.findings import verdicts
from tests.support.segments import batches
from tests.support.task import T0, Task

LOOKS, SCORES = 40, ("accuracy", "macro_f1")
VERSIONS = [f"m{SEPARATOR}{version}" for version in "12"]
# Each version's answer to each case, or -1 if it is not asked.
Answers = Callable[[pd.DataFrame, np.random.Generator], np.ndarray]


def canary(*shares: float, key: str = "id") -> Answers:
    """It has each share for an equal part of the run. Cases with one `key` go to one version."""

    def answers(cases: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        codes = pd.factorize(cases[key], use_na_sentinel=False)[0]
        share = np.array(shares)[np.arange(len(cases)) * len(shares) // len(cases)]
        is_canary = rng.random(len(cases))[codes] < share
        return np.where([~is_canary, is_canary], cases["answer"], -1)

    return answers


def shadow(key: str) -> Answers:
    """Two different models. To make them equally good, they swap places at random by `key`."""

    def answers(cases: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        both = cases[["answer", "rival"]].to_numpy().T
        return np.where(rng.random(len(cases))[pd.factorize(cases[key])[0]] < 0.5, both, both[::-1])

    return answers


def prepared(stream: RealStream) -> pd.DataFrame:
    """The rival is trained alike, on other cases. A group is booked at once, by one agent."""
    cases, inputs = stream.scored(), stream.inputs
    sample = cases.sample(SAMPLE, random_state=1)
    rival = type(stream.model)(random_state=1).fit(sample[inputs], sample["is_second"])
    day = cases["prediction_time"].dt.floor("D")
    return cases.assign(
        answer=(cases["score"] > 0.5).astype(int),
        rival=rival.predict(cases[inputs]).astype(int),
        time=cases["prediction_time"].dt.as_unit("us").astype("int64"),
        day=day,
        group=cases.groupby([day, *stream.slices], observed=True).ngroup(),
    )


def standings(cases: pd.DataFrame, answers: np.ndarray, slices: list[str]) -> Iterator[list[str]]:
    paths = {name: name for name in slices}
    task = Task(compare={"baseline": "1"}, betas=[], windows=["24h"], slices=paths)
    columns = {name: pd.factorize(cases[name])[0] for name in slices}
    columns["truth"], times = cases["is_second"].to_numpy(int), cases["time"].to_numpy()
    times = times - times[0] + task.now_us
    for rows in np.array_split(np.arange(len(cases)), LOOKS):
        parts = []
        for version, own in zip(VERSIONS, answers[:, rows], strict=True):
            some = {name: column[rows] for name, column in columns.items()}
            made, labels = batches(some | {"predicted": own.clip(0)}, times[rows], rows[0], version)
            parts.append(made.where(own >= 0))
        task.now = times[rows[-1]] / SECOND - T0
        task.tell_time()
        task.runner.submit_whole_cases(Batch.joined(parts), labels, task.now_us)
        view = task.view()
        if VERSIONS[1] in view.snapshot.counts and (found := view.comparison(VERSIONS[1], "all")):
            scores = {each.score.name: each.score for each in found.differences}
            yield [verdicts.standing(view, found, scores[name])[0] for name in SCORES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--cases", type=int, default=30_000, help="in each run")
    parser.add_argument("--hotels", type=Path, help="the file of bookings")
    parser.add_argument("--only", default="", help="words of the rows to run")
    options, report = parser.parse_args(), Report("Equal versions", "Runs with a verdict")
    streams = {"Strong": (flights(), "tailnum"), "Weak": (flights(is_strong=False), "tailnum")}
    if options.hotels:
        streams["Hotels"] = hotels(options.hotels), "group"
    for name, (stream, key) in streams.items():
        whole = prepared(stream)
        for title, answers in {
            "split 50/50": canary(0.5),
            "split 95/5": canary(0.05),
            "ramped from 2 to 90 %": canary(0.02, 0.1, 0.5, 0.9),
            "started later": canary(0, 0.2, 0.2, 0.2),
            f"split by {key}": canary(0.5, key=key),
            "as shadows": shadow("day"),
        }.items():
            if options.only not in f"{name}, {title}":
                continue
            runs = []
            for seed in range(options.runs):
                rng = np.random.default_rng(seed)
                cases = whole[rng.integers(max(1, len(whole) - options.cases)) :][: options.cases]
                looks = np.array(list(standings(cases, answers(cases, rng), stream.slices)))
                runs.append((looks != "undecided").any(axis=0))
            shares = [statistics.fmean(own) for own in zip(*runs, strict=True)]
            result = "{:.0%} on accuracy, {:.0%} on macro-F1".format(*shares)
            report.row(f"{name}, {title}", result, target="5%", met=max(shares) <= 0.05)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
