"""Cluster mode against a lone instance: CPU for each event, the spread of work, and rebuilding.

Every run has new topics, and its events are published only once its workers are ready. CPU is that
of all the monitor's processes, from then until the last event is counted. Counts are checked.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from benchmarks.report import Report
from benchmarks.service import configured, cpu_seconds, peak_memory
from benchmarks.workload import Record, Workload, publish_records
from tests.support.broker import Broker
from tests.support.exposition import Metrics
from tests.support.processes import wait_for
from tests.support.service import Service
from tests.support.workers import Workers

TARGET = 1.6
SHARDS = 16
PACED_EVENTS_PER_S = 10_000
PACED_S = 20
PACED_SLACK = 1.1  # times as long as that, publishing may take
IDLE_S = 10
TIMEOUT_S = 1800


class Run:
    """A lone instance if `workers` is 0."""

    def __init__(self, broker: Broker, cases: int, workers: int, shards: int, client: str) -> None:
        name = uuid.uuid4().hex[:8]
        self.broker = broker
        self.workload = Workload(cases, predictions_topic=f"{name}-p", labels_topic=f"{name}-l")
        self.workload.create_topics(broker)
        (scratch := broker.directory / name).mkdir()
        lone = configured(broker.address, self.workload, scratch, client)
        lone.config["kafka"]["group_id"] = self.group = f"{name}-group"
        self.cluster = Workers(scratch, lone.config, shards, session_timeout="15s")
        self.services: list[Service] = [self.cluster.add() for _ in range(workers)]
        if not workers:
            self.services = [lone.start()]

    @contextlib.contextmanager
    def ready(self) -> Iterator["Run"]:
        try:
            if self.cluster.live:
                self.cluster.wait_until_balanced(120)
            self.count_until(time.time())
            yield self
        finally:
            for service in self.services:
                service.kill()
            ours = [topic for topic in self.broker.topics() if topic.startswith(self.group[:8])]
            for answer in self.broker.admin.delete_topics(ours).values():
                answer.result()

    def count_until(self, time_s: float) -> Metrics:
        def scrape() -> Metrics | None:
            scrapes = (service.metrics() for service in self.services)
            watermark = "monitor_progress_timestamp_seconds"
            return next((m for m in scrapes if m.total(watermark) >= time_s), None)

        return wait_for(scrape, TIMEOUT_S, 1)

    def cpu_s(self) -> float:
        return cpu_seconds([pid for service in self.services for pid in service.pids])

    def publish(self) -> None:
        self.workload.publish_predictions(self.broker.address)
        self.workload.publish_labels(self.broker.address)

    def check(self) -> None:
        if self.count_until(time.time()).confusion() != self.workload.expected_confusion():
            sys.exit("The counts are wrong.")

    def topic_bytes(self, kind: str) -> int:
        logs = (self.broker.directory / "data").glob(f"{self.group}.*.{kind}-*/*.log")
        return sum(log.stat().st_size for log in logs)


class Cost(NamedTuple):
    """Microseconds of CPU for each event."""

    monitor: float
    broker: float  # with its share of publishing


@contextlib.contextmanager
def _metered(run: Run, costs: list[Cost]) -> Iterator[None]:
    def meters() -> tuple[float, float]:
        return run.cpu_s(), cpu_seconds([run.broker.process.pid])

    before = meters()
    yield
    run.check()
    spent = (after - start for start, after in zip(before, meters(), strict=True))
    costs.append(Cost(*(1e6 * seconds / run.workload.events for seconds in spent)))


def _burst(run: Run) -> Cost:
    costs: list[Cost] = []
    with _metered(run, costs):
        run.publish()
    return costs[0]


def _paced(run: Run) -> Cost:
    """Each topic keeps its producer, since connecting takes longer than a step."""
    costs: list[Cost] = []
    workload, steps, start = run.workload, PACED_S * 4, time.monotonic()

    def in_steps(records: Callable[[range], Iterator[Record]]) -> Iterator[Record]:
        for step in range(steps):
            yield from records(range(*(workload.cases * n // steps for n in (step, step + 1))))
            time.sleep(max(0, start + (step + 1) / 4 - time.monotonic()))

    with _metered(run, costs), ThreadPoolExecutor() as pool:
        streams = map(in_steps, (workload.predictions, workload.labels))
        list(pool.map(partial(publish_records, run.broker.address), workload.topics, streams))
        if time.monotonic() - start > PACED_SLACK * PACED_S:
            sys.exit(f"This machine could not publish {PACED_EVENTS_PER_S:,} events a second.")
    return costs[0]


def _expiry(run: Run) -> float:
    """Microseconds of CPU for each event, to expire and delete every case."""
    for service in run.services:
        service.stop()
        service.config["tasks"]["bench"]["join"] = {"horizon": "0", "grace": "0"}
    for service in run.services:
        service.start("--accept-changes", "bench")
        wait_for(lambda s=service: s.metrics().samples[1:], interval_s=0.05)
    before = run.cpu_s()
    run.check()
    return 1e6 * (run.cpu_s() - before) / run.workload.events


def _spread(run: Run, name: str) -> str:
    counts = [service.metrics().total(name) for service in run.services]
    return ", ".join(f"{100 * count / sum(counts):.0f}" for count in counts)


# By whether the load is paced, and by client: each run's workers and shards. The first is lone.
SETTINGS = {
    (False, "confluent"): [(0, 1), (1, SHARDS), (2, SHARDS), (4, SHARDS), (1, 64)],
    (False, "kafka-python"): [(0, 1), (2, SHARDS)],
    (True, "confluent"): [(0, 1), (2, 4), (2, SHARDS)],
}


def measure_cpu(broker: Broker, cases: int, repeats: int) -> bool:
    """Settings take turns, so that a change in the machine's speed falls on all of them."""
    paced_cases = PACED_EVENTS_PER_S * PACED_S // 2
    report = Report(
        *("Load", "Workers", "Shards", "µs an event", "Times lone", "Broker µs"),
        *("% read by each", "% counted by each", "CPU % of each", "Peak MB of one"),
    )
    for (is_paced, client), variants in SETTINGS.items():
        load = f"{PACED_EVENTS_PER_S:,} events/s" if is_paced else "Backlog"
        how, size = (_paced, paced_cases) if is_paced else (_burst, cases)
        costs: dict[tuple, list[Cost]] = {variant: [] for variant in variants}
        notes = {}
        for variant in variants * repeats:
            workers, shards = variant
            with Run(broker, size, workers, shards, client).ready() as run:
                before = [cpu_seconds(service.pids) for service in run.services]
                costs[variant].append(how(run))
                spent = [cpu_seconds(s.pids) - b for s, b in zip(run.services, before, strict=True)]
                notes[variant] = [
                    _spread(run, "monitor_worker_forwarded_events_total") if workers else "",
                    _spread(run, "monitor_worker_applied_events_total") if workers else "",
                    ", ".join(f"{100 * own / sum(spent):.0f}" for own in spent) if workers else "",
                    f"{max(map(peak_memory, run.services)) / 1e6:.0f}",
                ]
        medians = {v: Cost(*map(statistics.median, zip(*c, strict=True))) for v, c in costs.items()}
        for variant, cost in medians.items():
            workers, shards = variant
            ratio = cost.monitor / medians[variants[0]].monitor
            report.row(
                *(f"{load}, `{client}`", str(workers or "lone"), str(shards if workers else "")),
                *(f"{cost.monitor:.1f}", f"{ratio:.2f}", f"{cost.broker:.1f}", *notes[variant]),
                target=f"At most {TARGET}" if workers else "",
                met=ratio <= TARGET,
            )
    return not report.missed


def measure_state(broker: Broker, cases: int) -> None:
    report = Report("What", "Measured")
    with Run(broker, cases, 1, 1, "confluent").ready() as run:
        _burst(run)
        for kind in ("events", "cases"):
            size = run.topic_bytes(kind)
            report.row(f"The {kind} topic, for each event", f"{size / run.workload.events:.0f} B")
        (worker,) = run.services
        for empty_disk, words in ((True, "an empty disk"), (False, "its own disk")):
            run.cluster.stop(worker)
            run.cluster.start(worker, empty_disk=empty_disk)
            run.check()
            seconds = worker.metrics().value("monitor_worker_last_rebuild_seconds")
            report.row(f"Rebuilding a shard of {cases:,} cases on {words}", f"{seconds:.1f} s")
    for workers, words in ((0, "lone"), (1, f"{SHARDS} shards")):
        with Run(broker, cases, workers, SHARDS, "confluent").ready() as run:
            before = run.cpu_s()
            time.sleep(IDLE_S)
            report.row(f"Idle, {words}", f"{100 * (run.cpu_s() - before) / IDLE_S:.1f} % of a core")
            _burst(run)
            report.row(f"Expiry, for each event, {words}", f"{_expiry(run):.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as directory,
        Broker(directory, heap="1g") as broker,
    ):
        is_met = measure_cpu(broker, options.cases, options.repeats)
        print()
        measure_state(broker, options.cases)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
