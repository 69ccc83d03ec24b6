"""Every alert, as PromQL.

- Alerts about a model are quiet while the instance is catching up, since a backlog is read in no
  order and would show old or partial numbers. That is exactly when MonitorLagging applies, so there
  is no state in which nothing can fire.
- They also drop the target's labels, so that a pair of instances pages once and nothing is added.
- Names from events reach a message or a query only through printf's %q.
"""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from monitor.config.schema import TaskConfig
from monitor.config.values import Duration, shortest
from monitor.core.events import SECOND
from monitor.core.scores import headlines
from monitor.core.windows import ALL

_MODEL = "task, model, model_version"
_WHO = (
    '{{ $labels.model | printf "%q" }} version {{ $labels.model_version | printf "%q" }} '
    "(task {{ $labels.task }})"
)
_CLASS = '{{ $labels.class | printf "%q" }}'
_VALUE = '{{ $value | printf "%.3f" }}'
_SHARE = "{{ $value | humanizePercentage }}"
_TASK = "task {{ $labels.task }}"
_WHERE = _TASK + " on {{ $labels.instance }}"


class Alert(NamedTuple):
    name: str  # without the prefix
    severity: Literal["critical", "warning", "info"]
    wait: str
    expr: str
    summary: str
    description: str
    keep_firing_for: str | None = None


def promql_duration(duration: Duration) -> str:
    """Prometheus takes neither fractions nor units out of order, which the config does."""
    ms = duration.us // 1000
    units = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))
    return next(f"{ms // size}{unit}" for unit, size in units if ms % size == 0)


class TaskAlerts:
    def __init__(self, name: str, config: TaskConfig) -> None:
        self._name = name
        self._config = config
        self._limits = config.alerts
        self._window = config.alert_window
        longest = max(config.windows, key=lambda window: window.us, default=None)
        self._longest_window = longest.text if longest else ALL
        self._wait = promql_duration(config.alerts.for_)

    def __iter__(self) -> Iterator[Alert]:
        keep = self._limits.keep_firing_for
        for alert in (
            *self._objectives(),
            *self._early_warning(),
            *self._changes(),
            *self._events(),
        ):
            yield alert._replace(keep_firing_for=promql_duration(keep) if keep else None)
        yield from self._service()

    def _series(self, name: str, **labels: str) -> str:
        matchers = {"task": self._name, **labels}.items()
        inside = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in matchers)
        return f"classifier_{name}{{{inside}}}"

    def _when_caught_up(self, by: str, *conditions: str) -> str:
        caught_up = [
            f"and on (job, instance, task) ({self._series('monitor_caught_up')} == 1",
            f"  or {self._is_recent()})",
        ]
        return "\n  ".join([f"max by ({by}) (", *conditions, *caught_up]) + "\n)"

    def _is_recent(self) -> str:
        """Progress trails by design behind a producer that keeps long transactions open."""
        progress = self._series("monitor_progress_timestamp_seconds")
        return f"time() - {progress} < {shortest(self._limits.max_lag.us / 1e6)}"

    def _unless_zero(self, name: str, window: str) -> str:
        return f"unless on (job, instance, {_MODEL}) {self._series(name, window=window)} == 0"

    def _when_fair(self) -> list[str]:
        """No label is implied where labels went unread, which leaves only the stated ones there."""
        if self._config.join.implied_label is None:
            return []
        return [self._unless_zero("window_complete", self._window)]

    def _context(self) -> str:
        """Coverage and delay, without which a score cannot be judged."""
        parts = []
        for name, words, function in (
            ("label_coverage", "Label coverage", "humanizePercentage"),
            ("label_delay_median_seconds", "Median label delay", "humanizeDuration"),
        ):
            query = f"max(classifier_{name}{{task=%q,model=%q,model_version=%q,window=%q}})"
            arguments = f'$labels.task $labels.model $labels.model_version "{self._window}"'
            parts.append(
                f'{{{{ with printf "{query}" {arguments} | query }}}} {words}: '
                f"{{{{ . | first | value | {function} }}}}.{{{{ end }}}}"
            )
        return "".join(parts)

    def _objectives(self) -> Iterator[Alert]:
        window = self._window
        enough = f"{self._series('pairs', window=window)} >= {self._limits.min_pairs}"
        for score, objective in self._limits.objectives.items():
            definition = headlines()[score]
            words = definition.title + "-beta" * definition.takes_beta
            with_value = definition.title + "{{ $labels.beta }}" * definition.takes_beta
            name = "".join(word[0].upper() + word[1:] for word in re.findall(r"\w+", words))
            yield Alert(
                f"{name}Low",
                "critical",
                self._wait,
                self._when_caught_up(
                    f"{_MODEL}, window" + ", beta" * definition.takes_beta,
                    self._series(score, window=window),
                    f"and {self._series(f'{score}_upper', window=window)} < {shortest(objective)}",
                    f"and ignoring (beta) {enough}",
                    *self._when_fair(),
                ),
                f"A model's {words} is under its objective.",
                f"The {with_value} of {_WHO} is {_VALUE} in the window {window}, "
                f"and its whole 95 % interval is under {shortest(objective)}.{self._context()}",
            )

    def _early_warning(self) -> Iterator[Alert]:
        window = self._window
        objectives = {
            score: objective
            for score, objective in self._limits.objectives.items()
            if headlines()[score].estimate
        }
        if not objectives or not self._config.score_paths:
            return
        low = "\n  or ".join(
            f"label_replace({self._series(f'estimated_{score}', window=window)} "
            f'< {shortest(objective)}, "score", "{score}", "", "")'
            for score, objective in objectives.items()
        )
        enough = f"{self._series('scored_predictions', window=window)} >= {self._limits.min_pairs}"
        matchers = "task=%q,model=%q,model_version=%q,window=%q,beta=%q"
        error = f"max(classifier_estimated_%s_error{{{matchers}}})"
        arguments = " ".join(
            f"$labels.{name}" for name in ("score", *_MODEL.split(", "), "window", "beta")
        )
        yield Alert(
            "EstimateLow",
            "warning",
            self._wait,
            self._when_caught_up(
                f"{_MODEL}, window, score, beta", f"({low})", f"and ignoring (score, beta) {enough}"
            ),
            "A model's probabilities say that it will miss an objective.",
            f"The {{{{ $labels.score }}}} of {_WHO} is estimated at {_VALUE} for the predictions "
            f"of the window {window}, which is under its objective."
            f'{{{{ with printf "{error}" {arguments} | query }}}} The estimate was recently off by '
            '{{ . | first | value | printf "%.3f" }}.{{ end }}',
        )

    def _changes(self) -> Iterator[Alert]:
        limits, window = self._limits, self._window
        # An alarm clears only on new data, which a version that was rolled back never gets.
        in_use = self._unless_zero("pairs", self._longest_window)
        by_class = f"{self._series('class_drift_active')} == 1"
        overall = f"{self._series('drift_active', kind='quality')} == 1"
        yield Alert(
            "QualityDrift",
            "critical",
            "1m",
            self._when_caught_up(
                f"{_MODEL}, class",
                f"({by_class}",
                f"  or on (job, instance, {_MODEL}) {overall})",
                in_use,
            ),
            "A model is worse than its baseline.",
            f"{_WHO} has become worse {{{{ if $labels.class }}}}at finding the class {_CLASS}"
            f"{{{{ else }}}}overall{{{{ end }}}}.{self._context()}",
        )
        yield Alert(
            "ClassCollapsed",
            "critical",
            self._wait,
            self._when_caught_up(
                f"{_MODEL}, window, class",
                f"{self._series('class_recall', window=window)} "
                f"<= {shortest(limits.min_class_recall)}",
                f"and {self._series('class_support', window=window)} >= {limits.min_class_support}",
            ),
            "A model has all but stopped finding a class.",
            f"{_WHO} finds {_SHARE} of the class {_CLASS} in the window {window}.{self._context()}",
        )
        for kind, name, words in (
            ("class_mix", "ClassMixShift", "true classes"),
            ("prediction_mix", "PredictionMixShift", "predicted classes"),
        ):
            yield Alert(
                name,
                "info",
                "1m",
                self._when_caught_up(_MODEL, f"{self._series('drift_active', kind=kind)} == 1"),
                f"The shares of the {words} have moved.",
                f"The {words} of {_WHO} are mixed differently than in its baseline.",
            )

    def _events(self) -> Iterator[Alert]:
        limits = self._limits
        predictions, labels = (
            self._series("monitor_events_total", stream=s) for s in ("predictions", "labels")
        )
        after = promql_duration(limits.predictions_silent_after)
        yield Alert(
            "PredictionsSilent",
            "warning",
            "1m",
            self._when_caught_up("task", f"{predictions} == {predictions} offset {after}"),
            "No predictions are coming in.",
            f"Task {{{{ $labels.task }}}} has read no prediction for {after}.",
        )
        after = promql_duration(limits.labels_silent_after)
        yield Alert(
            "LabelsSilent",
            "warning",
            "1m",
            self._when_caught_up(
                "task",
                f"{labels} == {labels} offset {after}",
                f"and ignoring (stream) {predictions} != {predictions} offset {after}",
            ),
            "Predictions are coming in, but no labels.",
            f"Task {{{{ $labels.task }}}} has read no label for {after}, so its scores are stale.",
        )
        window = self._longest_window
        yield Alert(
            "CoverageLow",
            "warning",
            "15m",
            self._when_caught_up(
                f"{_MODEL}, window",
                f"{self._series('label_coverage', window=window)} "
                f"< {shortest(limits.min_coverage)}",
                f"and {self._series('predictions', window=window)} >= {limits.min_pairs}",
                f"and {self._series('window_complete', window=window)} == 1",
            ),
            "Few predictions get a label.",
            f"Only {_SHARE} of the predictions of {_WHO} in the window {window} have a label.",
        )
        rejections = self._series("monitor_rejected_events_total")
        rejected = f"sum without (reason) (increase({rejections}[15m]))"
        yield Alert(
            "EventsRejected",
            "warning",
            "5m",
            "max by (task, stream) (\n"
            f"  {rejected}\n  / increase({self._series('monitor_events_total')}[15m])"
            f" > {shortest(limits.max_rejected_share)}\n  and {rejected} >= 10\n)",
            "Many events are being rejected.",
            f"In 15m, {_TASK} rejected {_SHARE} of its {{{{ $labels.stream }}}}.",
        )
        # A label is called unmatched only after the horizon, so count those still waiting too.
        yield Alert(
            "LabelsUnmatched",
            "warning",
            "15m",
            self._when_caught_up(
                "task",
                f"sum without (reason) (delta({self._series('monitor_waiting_labels')}[15m])",
                f"  + increase({self._series('monitor_unmatched_labels_total')}[15m]))",
                f"/ ignoring (stream) (increase({labels}[15m]) >= 20)"
                f" > {shortest(limits.max_unmatched_share)}",
            ),
            "Many labels match no prediction.",
            f"{_SHARE} of the labels that {_TASK} read in 15m match nothing.",
        )

    def _service(self) -> Iterator[Alert]:
        caught_up, broker_up = self._series("monitor_caught_up"), self._series("monitor_broker_up")
        max_lag = self._limits.max_lag
        yield Alert(
            "MonitorLagging",
            "warning",
            "5m",
            f"{caught_up} == 0\nand {broker_up} == 1\nunless {self._is_recent()}",
            "The monitor is behind, and its quality alerts are off.",
            f"The scores of {_WHERE} are more than {promql_duration(max_lag)} behind Kafka.",
        )
        # Each time that a cluster withholds its scores, every other alert's wait begins again.
        yield Alert(
            "ScoresWithheld",
            "warning",
            "30m",
            f"max by (task) (max_over_time({self._series('monitor_stale_shards')}"
            f"[{max(60, self._limits.for_.us // SECOND)}s])) > 0",
            "A cluster keeps withholding its scores, so its quality alerts cannot fire.",
            f"For 30m the scores of {_TASK} have never been there for {self._wait} on end.",
        )
        yield Alert(
            "KafkaUnreachable",
            "warning",
            "5m",
            f"{broker_up} == 0",
            "The monitor cannot reach Kafka, and its quality alerts are off.",
            f"Kafka does not answer for {_WHERE}.",
        )
        yield Alert(
            "EventsLost",
            "warning",
            "0s",
            f"time() - {self._series('monitor_last_gap_timestamp_seconds')} < 3600",
            "Events were deleted from Kafka before the monitor read them.",
            f"A topic of {_WHERE} was trimmed, cut back or recreated, so its counts have a gap.",
        )
        yield Alert(
            "MonitorDown",
            "critical",
            "5m",
            f"absent({caught_up})",
            "No monitor is watching a task.",
            "Prometheus gets no metrics for task {{ $labels.task }}, so nothing else can alert.",
        )
        yield Alert(
            "MonitorInstanceDown",
            "warning",
            "5m",
            f"(max_over_time({caught_up}[1d])\n"
            f"  or max_over_time({self._series('monitor_worker_exports')}[1d]))\n"
            "and on (job, instance) up == 0\n"
            f"and on (task) {caught_up}",
            "One of a task's monitors is down.",
            f"Prometheus cannot scrape {_WHERE}. Another instance still watches the task.",
        )
