"""The service's memory, both processes together, under five loads that could make it grow.

`benchmarks.scale` has a sixth: 20 million predictions pending.
"""

import argparse
import statistics
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from benchmarks import harness
from benchmarks.contestants import check, release
from benchmarks.peers.job import memory_bytes
from benchmarks.report import Report
from benchmarks.service import configured, cpu_seconds, peak_memory, read_until
from benchmarks.shapes import ManyClasses, ManyTags, Scored, Served, slice_pairs
from benchmarks.workload import MODEL_VERSION, Draw, Numbers, Record, Workload, differences, fill
from tests.support.broker import PROGRAMS, Broker
from tests.support.exposition import Metrics
from tests.support.service import Service

MAX_MB = 600
SCRAPE_S = 2
SETTLE_S = 5
IDLE_S = 15
TASKS = 50
VERSIONS_GRACE = "2s"


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    limit: float | None = None


class Stage(NamedTuple):
    """Where a scenario runs."""

    broker: Broker
    scratch: Path
    code: Path
    shrink: int  # divides the sizes, for a trial

    def topics(self) -> dict[str, Any]:
        name = uuid.uuid4().hex[:8]
        return {"predictions_topic": f"{name}-p", "labels_topic": f"{name}-l"}

    def service(self, workload: Workload, client: str = "confluent") -> Service:
        (directory := self.scratch / client).mkdir()
        return configured(self.broker.address, workload, directory, client, self.code)


def count(service: Service, workload: Workload) -> None:
    read_until(service, "events_total", workload.events, SCRAPE_S)
    check(workload.mistakes(service.metrics()))


def peak(what: str, service: Service) -> Figure:
    return Figure(what, peak_memory(service) / 1e6, "MB", MAX_MB)


def backlog(stage: Stage) -> Iterator[Figure]:
    messages = 10_000 // stage.shrink
    workload = Served(messages * 1000, rows=1000, label_every=1001, **stage.topics())
    workload.publish(stage.broker)
    with stage.service(workload) as service:
        count(service, workload)
        yield peak(f"A backlog of {messages:,} oip messages of 1,000 rows", service)


def tasks(stage: Stage) -> Iterator[Figure]:
    """Each has topics of its own. Nothing is scraped while they are idle."""
    workloads = {
        f"task-{n}": Workload(40_000 // stage.shrink, seed=n, **stage.topics())
        for n in range(TASKS)
    }
    with ThreadPoolExecutor(10) as pool:  # most of the time is spent waiting for the broker
        list(pool.map(lambda own: own.publish(stage.broker), workloads.values()))
    workload = workloads["task-0"]
    for client in ("confluent", "kafka-python"):
        service = stage.service(workload, client)
        service.config["tasks"] = {name: own.task for name, own in workloads.items()}
        with service:
            read_until(service, "events_total", len(workloads) * workload.events, SETTLE_S)
            metrics = service.metrics()
            for name, own in workloads.items():
                check(differences(metrics.confusion(task=name), own.expected_confusion()))
            service.wait_until_ready()
            time.sleep(SETTLE_S)
            before = cpu_seconds(service.pids)
            time.sleep(IDLE_S)
            share = (cpu_seconds(service.pids) - before) / IDLE_S
            yield peak(f"{TASKS} tasks, each {workload.events:,} events behind, {client}", service)
            yield Figure(f"{TASKS} tasks idle, {client}", 100 * share, "% of a core", 15)


@dataclass(frozen=True)
class Sliced(Workload):
    """A third of the pairs are spread over each default window, so that all buckets hold some."""

    NAMES = ("s0", "s1", "s2", "s3", "s4")
    VALUES = 1000
    AGES_MS = (24 * 3_600_000, 3_600_000, 300_000, 0)

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {"slices": {name: name for name in self.NAMES}}

    def mistakes(self, metrics: Metrics) -> list[str]:
        """Only each slice's largest values are exported."""
        counted, expected = slice_pairs(metrics), {}
        for name, values in zip(self.NAMES, self._values(self._numbers(None)), strict=True):
            sizes = Counter((name, f"v{value}") for value in values)
            expected |= {key: n for key, n in sizes.items() if key in counted}
            if max(sizes.values()) not in (counted.get(key) for key in sizes):
                return [f"The largest value of the slice {name} is not exported."]
        return super().mistakes(metrics) + differences(counted, expected)

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        template = "".join(f',"{name}":"v%d"' for name in self.NAMES).encode() + b"}"
        plain, ends = super()._prediction_records(numbers), fill(template, *self._values(numbers))
        for (key, value, *rest), end in zip(plain, ends, strict=True):
            yield key, value[:-1] + end, *rest

    def _values(self, numbers: Numbers) -> list[list[int]]:
        drawn = self._below(numbers, Draw.FEATURES, self.VALUES ** len(self.NAMES))
        return [(drawn // self.VALUES**n % self.VALUES).tolist() for n in range(len(self.NAMES))]

    def _prediction_times_ms(self, numbers: Numbers) -> Numbers:
        ages_ms = np.interp(numbers, np.linspace(0, self.cases, len(self.AGES_MS)), self.AGES_MS)
        return self.end_ms - ages_ms.astype(np.int64)

    _label_times_ms = _prediction_times_ms


def slices(stage: Stage) -> Iterator[Figure]:
    workload = Sliced(600_000 // stage.shrink, **stage.topics())
    workload.publish(stage.broker)
    with stage.service(workload) as service:
        count(service, workload)
        yield peak(f"5 slices of 1,000 values, with {workload.cases:,} pairs", service)
        service.stop()
        service.start().wait_until_ready(600)
        restart_s = cpu_seconds(service.pids)
        count(service, workload)
        yield peak("The same after a restart", service)
        yield Figure("That restart, until ready", restart_s, "CPU s")


@dataclass(frozen=True)
class Versioned(Scored):
    """Each model version has a few pairs, all made at `end_ms`, and retires within seconds."""

    PAIRS = 20

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {
            "windows": ["2s"],
            "join": {"horizon": "1s", "grace": VERSIONS_GRACE},
        }

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        field = b'"model_version":"%b"'
        versions = (numbers // self.PAIRS).astype("S").tolist()
        plain = super()._prediction_records(numbers)
        for (key, value, *rest), version in zip(plain, versions, strict=True):
            yield key, value.replace(field % MODEL_VERSION.encode(), field % version), *rest

    def _prediction_times_ms(self, numbers: Numbers) -> Numbers:
        return np.full_like(numbers, self.end_ms)

    _label_times_ms = _prediction_times_ms


def versions(stage: Stage) -> Iterator[Figure]:
    """They come 40 a second, which keeps those in use within `limits.models`."""
    wave, size = 40, Versioned.PAIRS
    early, late = (wave * max(1, n // stage.shrink // wave) for n in (200, 2000))
    workload, address, resident = Versioned(late * size, **stage.topics()), stage.broker.address, {}
    workload.create_topics(stage.broker)
    with stage.service(workload) as service:
        service.wait_until_ready()
        for done in range(wave, late + 1, wave):
            began = time.monotonic()
            part = range((done - wave) * size, done * size)
            workload = replace(workload, end_ms=time.time_ns() // 1_000_000)
            workload.publish_predictions(address, part)
            workload.publish_labels(address, part)
            metrics = Metrics(read_until(service, "events_total", 2 * part.stop).text)
            check(_version_mistakes(workload, metrics, done))
            time.sleep(max(0, began + 1 - time.monotonic()))
            if done in (early, late):
                time.sleep(SETTLE_S)
                resident[done] = sum(memory_bytes(pid, "VmRSS") for pid in service.pids) / 1e6
    for done, megabytes in resident.items():
        yield Figure(f"In use after {done:,} successive versions", megabytes, "MB")
    yield Figure("Growth between them", 100 * (resident[late] / resident[early] - 1), "%", 10)


def _version_mistakes(workload: Versioned, metrics: Metrics, done: int) -> list[str]:
    """Every pair is counted, and the versions that are exported have their own."""
    counted = {"pairs": metrics.total("monitor_label_delay_seconds_count")}
    mistakes = differences(counted, {"pairs": done * workload.PAIRS})
    exported = metrics.select("scored_pairs", window="all")
    for version in (int(sample.labels["model_version"]) for sample in exported):
        part = range(version * workload.PAIRS, (version + 1) * workload.PAIRS)
        cells = metrics.confusion(model_version=str(version))
        mistakes += differences(cells, workload.expected_confusion(part))
    return mistakes if exported else ["No version is exported with probabilities."]


def tags(stage: Stage) -> Iterator[Figure]:
    """The CPU time is from the start until the task is ready, so the detectors' work is in it."""
    cpu_s = []
    for what, shape in (("1,000 classes", ManyClasses), ("5 to 10 of 1,000 tags", ManyTags)):
        workload = shape(1_000_000 // stage.shrink, **stage.topics())
        workload.publish(stage.broker)
        with stage._replace(scratch=Path(mkdtemp(dir=stage.scratch))).service(workload) as service:
            service.wait_until_ready(3600)
            cpu_s.append(cpu_seconds(service.pids))
            count(service, workload)
            yield peak(f"{workload.cases:,} cases with {what}", service)
        yield Figure(f"Reading those with {what}", workload.events / cpu_s[-1], "events a CPU s")
    yield Figure("CPU for tags, against classes", cpu_s[1] / cpu_s[0], "times", 3)


SCENARIOS = {own.__name__: own for own in (backlog, tasks, slices, versions, tags)}


def measure(options: argparse.Namespace, scratch: Path) -> Report:
    code, report = release(options.release), Report("What", "Measured")
    with Broker(scratch) as broker:
        for name in options.only:
            runs = []
            for _ in range(options.repeats):
                with harness.directory_in(scratch) as directory:
                    stage = Stage(broker, directory, code, options.shrink)
                    runs.append(list(SCENARIOS[name](stage)))
            for figures in zip(*runs, strict=True):
                what, _, unit, limit = figures[0]
                value = statistics.median(figure.value for figure in figures)
                target, met = (f"under {limit}", value < limit) if limit else ("", True)
                report.row(what, f"{value:,.1f} {unit}", target=target, met=met)
    return report


def main() -> None:
    parser = harness.command_line("memory", __doc__, repeats=1)
    harness.add_names(parser, "--only", list(SCENARIOS))
    harness.add_number(parser, "--shrink", 1, "divides the sizes, for a trial")
    harness.add_release(parser)
    harness.conduct(partial(measure, parser.parse_args()), *PROGRAMS)


if __name__ == "__main__":
    main()
