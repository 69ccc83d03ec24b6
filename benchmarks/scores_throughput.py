"""The service's throughput with and without probabilities, on one Apache Kafka broker."""

import argparse
import signal
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import service
from benchmarks.contestants import ContestantError
from benchmarks.report import Report
from benchmarks.workload import ACCURACY, CLASSES, PARTITIONS, Record, Workload
from tests.support.broker import CACHE, Broker

MIN_RATIO = 0.7
_SCORES = (',"scores":{' + ",".join(f'"{name}":%.6g' for name in CLASSES) + "}}").encode()


@dataclass(frozen=True)
class ScoredWorkload(Workload):
    """The same cases. Each prediction also maps all five classes to random probabilities."""

    def predictions(self, part: range | None = None) -> Iterator[Record]:
        rng, others = np.random.default_rng(self.seed), len(CLASSES) - 1
        for key, value, time_ms in super().predictions(part):
            predicted = CLASSES.index(value.split(b'"')[7].decode())
            doubt = 0.5 * rng.random() ** (0.5 / (1 - ACCURACY) - 1)
            scores = (doubt * rng.dirichlet(np.ones(others))).tolist()
            scores.insert(predicted, 1 - doubt)
            yield key, value[:-1] + _SCORES % tuple(scores), time_ms


def measure(address: str, workload: Workload, scratch: Path, client: str) -> tuple[float, float]:
    """Events a second, and CPU seconds a million events."""
    with service.configured(address, workload, scratch, client) as running:
        elapsed_s, cpu_s = service.time_events(running, 0, workload.events)
        metrics = running.metrics()
    scored = workload.cases if isinstance(workload, ScoredWorkload) else 0
    if (
        metrics.confusion() != workload.expected_confusion()
        or metrics.total("scored_pairs", window="all") != scored
    ):
        raise ContestantError("The service got the counts wrong.")
    return workload.events / elapsed_s, cpu_s / workload.events * 1e6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scores_throughput", description=__doc__)
    parser.add_argument("--cases", type=int, default=500_000, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--client", choices=["confluent", "kafka-python"], default="confluent")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding stops the broker
    plain = Workload(options.cases)
    scored = ScoredWorkload(options.cases, end_ms=plain.end_ms, predictions_topic="scored")
    runs: dict[Workload, list[tuple[float, float]]] = {plain: [], scored: []}
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scores-", dir=CACHE) as home, Broker(home) as broker:
        plain.create_topics(broker)
        broker.create_topic(scored.predictions_topic, PARTITIONS)
        plain.publish_labels(broker.address)
        for workload in runs:
            workload.publish_predictions(broker.address)
        # The first run warms the broker up, and is not counted. The others take turns.
        for number, workload in enumerate([plain, *[plain, scored] * options.repeats]):
            with tempfile.TemporaryDirectory(dir=home) as scratch:
                result = measure(broker.address, workload, Path(scratch), options.client)
            runs[workload] += [result] if number else []
    (base, base_cpu), (rate, cpu) = (
        map(statistics.median, zip(*results, strict=True)) for results in runs.values()
    )
    report = Report("Predictions", "Events/s", "CPU s per million events", "Ratio")
    report.row("without scores", f"{base:,.0f}", f"{base_cpu:.1f}", "1.00")
    report.row(
        *(f"with scores of {len(CLASSES)} classes", f"{rate:,.0f}", f"{cpu:.1f}"),
        f"{rate / base:.2f}",
        target=f"above {MIN_RATIO}",
        met=rate / base > MIN_RATIO,
    )
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
