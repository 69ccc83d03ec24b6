"""The text of /metrics."""

from collections import Counter
from collections.abc import Iterable, Sequence

from prometheus_client import CollectorRegistry
from prometheus_client.core import HistogramMetricFamily, Metric

from monitor import __version__
from monitor.publish import health_metrics, score_metrics
from monitor.publish.exposition import exposition
from monitor.publish.score_metrics import Sample
from monitor.publish.view import TaskView

SCORE_PREFIX = "classifier_"
HEALTH_PREFIX = "classifier_monitor_"


class TaskCollector:
    def __init__(self, tasks: Sequence[TaskView]) -> None:
        self._tasks = tasks

    def collect(self) -> Iterable[Metric]:
        scores = _Families(SCORE_PREFIX, score_metrics.HELP)
        health = _Families(HEALTH_PREFIX, health_metrics.HELP)
        delays = HistogramMetricFamily(
            HEALTH_PREFIX + health_metrics.DELAY_HISTOGRAM,
            health_metrics.DELAY_HELP + ".",
            labels=["task"],
        )
        for task in self._tasks:
            health.add(health_metrics.reading_samples(task))
            if task.share and (task.share.withheld or not task.share.exports):
                continue
            hidden: Counter[str] = Counter()
            scores.add(score_metrics.score_samples(task, hidden))
            health.add(health_metrics.health_samples(task, hidden))
            buckets = health_metrics.delay_buckets(task)
            delays.add_metric([task.name], buckets, task.snapshot.health.delay_sum_s)
        health.add([("build_info", {"version": __version__}, 1)])
        return [*scores.filled(), *health.filled(), *([delays] if delays.samples else [])]


class _Families:
    def __init__(self, prefix: str, help_texts: dict[str, str]) -> None:
        self._prefix = prefix
        self._families = {
            name: Metric(
                prefix + name.removesuffix("_total"),
                text + ".",
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in help_texts.items()
        }

    def add(self, samples: Iterable[Sample]) -> None:
        for name, labels, value in samples:
            if value is not None:
                self._families[name].add_sample(self._prefix + name, labels, value)

    def filled(self) -> list[Metric]:
        return [family for family in self._families.values() if family.samples]


def render_metrics(tasks: Sequence[TaskView]) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(TaskCollector(tasks))
    return exposition(registry)
