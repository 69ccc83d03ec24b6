"""The alerts about models and events: thresholds on scores, and those that read findings."""

import re
from collections import defaultdict
from collections.abc import Iterator

import monitor.findings.checks  # noqa: F401  It declares the checks.
from monitor.config.task import TaskConfig
from monitor.config.values import shortest
from monitor.findings.check import AlertSpec, task_check, version_check
from monitor.findings.finding import SUBJECT_LABELS, Severity
from monitor.outputs.generate.messages import (
    CLASS,
    SLICE_VALUE,
    SUBJECT,
    VALUE,
    WHO,
    Context,
    figures,
    with_gauge,
)
from monitor.outputs.generate.promql import (
    MODEL,
    Alert,
    TaskSeries,
    duration,
    labelled,
    once_for_each,
)
from monitor.scores.scores import PerClass, declared, headlines

_OBJECTIVE = "{{ $labels.objective }}"


def _camel_case(words: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"\w+", words))


def _any_of(conditions: list[str]) -> str:
    return "(" + "\n    or ".join(conditions) + ")"


class ObjectiveAlerts:
    """Yields the alerts on one task's objectives, for its scores and for their estimates."""

    def __init__(self, series: TaskSeries, config: TaskConfig) -> None:
        self._series = series
        self._config = config
        self._limits = config.alerts
        self._window = config.alert_window
        self._wait = duration(config.alerts.for_)
        self._context = Context(series, config)

    def __iter__(self) -> Iterator[Alert]:
        yield from self._objectives()
        yield from self._class_objectives()
        yield from self._slice_objectives()
        yield from self._early_warning()

    def _gauge(self, name: str, **labels: str) -> str:
        return self._series.of_models(name, window=self._window, **labels)

    def _is_under(self, score: str, objective: float, **labels: str) -> str:
        """The score, where its whole interval is under the objective."""
        upper = self._gauge(f"{score}_upper", **labels)
        return f"{self._gauge(score, **labels)}\n  and {upper} < {shortest(objective)}"

    def _has_enough(self, count: str) -> str:
        return f"{self._gauge(count)} >= {self._limits.min_pairs}"

    def _alert(
        self,
        name: str,
        by: str,
        conditions: list[str],
        subject: str,
        whose: str,
        objective: str = _OBJECTIVE,
    ) -> Alert:
        # No label is implied where labels went unread, which leaves only the stated ones there.
        if self._config.join.implied_label is not None:
            incomplete = f"{self._gauge('window_complete')} == 0"
            conditions.append(f"unless on (job, instance, {MODEL}) {incomplete}")
        return Alert(
            f"{name}Low",
            "critical",
            self._wait,
            self._series.when_caught_up(f"{MODEL}, window{by}", *conditions),
            f"A model's {subject} is under its objective.",
            f"The {whose} is {VALUE} in the window {self._window}, and its whole 95 % interval is "
            f"under {objective}.{self._context.of_score()}",
            codes=("objective_missed",),
        )

    def _objectives(self) -> Iterator[Alert]:
        for score, objective in sorted(self._limits.objectives.items()):
            words = title = (definition := headlines()[score]).title
            if definition.takes_beta:
                words, title = f"{title}-beta", title + "{{ $labels.beta }}"
            enough = f"and ignoring (beta) {self._has_enough('pairs')}"
            conditions = [self._is_under(score, objective), enough]
            by, whose = ", beta" if definition.takes_beta else "", f"{title} of {WHO}"
            yield self._alert(_camel_case(words), by, conditions, words, whose, shortest(objective))

    def _class_objectives(self) -> Iterator[Alert]:
        for score, title in ((own.name, own.title) for own in declared(PerClass)):
            low = [
                labelled(
                    self._is_under(f"class_{score}", least, class_=name), objective=shortest(least)
                )
                for name, objectives in sorted(self._limits.class_objectives.items())
                for wanted, least in objectives.items()
                if wanted == score
            ]
            if low:
                conditions = [
                    _any_of(low),
                    f"and ignoring (objective) {self._has_evidence(score)}",
                    f"and ignoring (class, objective) {self._has_enough('pairs')}",
                ]
                texts = f"{title} for one class", f"{title} of {WHO} for the class {CLASS}"
                yield self._alert(
                    f"Class{_camel_case(title)}", ", class, objective", conditions, *texts
                )

    def _has_evidence(self, score: str) -> str:
        """Recall rests on the class's pairs, precision on those predicted as it, and F1 on both."""
        least = self._limits.min_class_support
        true = f"{self._gauge('class_support')} >= {least}"
        predicted = f"{self._gauge('class_predicted_pairs')} >= {least}"
        return {"recall": true, "precision": predicted}.get(score, _any_of([true, predicted]))

    def _slice_objectives(self) -> Iterator[Alert]:
        low = [
            labelled(
                self._is_under(f"slice_{score}", least), score=score, objective=shortest(least)
            )
            for score, least in sorted(self._limits.slice_objectives.items())
        ]
        if low:
            enough = f"and ignoring (score, beta, objective) {self._has_enough('slice_pairs')}"
            score = "{{ $labels.score }}{{ with $labels.beta }} (beta {{ . }}){{ end }}"
            texts = "score in one slice", f"{score} of {WHO} where {SLICE_VALUE}"
            by = ", slice, slice_value, score, beta, objective"
            yield self._alert("SliceScore", by, [_any_of(low), enough], *texts)

    def _early_warning(self) -> Iterator[Alert]:
        low = [
            labelled(f"{self._gauge(f'estimated_{score}')} < {shortest(objective)}", score=score)
            for score, objective in sorted(self._limits.objectives.items())
            if headlines()[score].estimate
        ]
        if not low or not self._config.score_paths or self._config.is_multilabel:
            return
        error = with_gauge(
            '(printf "estimated_%s_error" $labels.score)',
            'The estimate was recently off by {{ . | first | value | printf "%.3f" }}.',
            window="$labels.window",
            beta="$labels.beta",
        )
        yield Alert(
            "EstimateLow",
            "warning",
            self._wait,
            self._series.when_caught_up(
                f"{MODEL}, window, score, beta",
                _any_of(low),
                f"and ignoring (score, beta) {self._has_enough('scored_predictions')}",
            ),
            "A model's probabilities say that it will miss an objective.",
            f"The {{{{ $labels.score }}}} of {WHO} is estimated at {VALUE} for the predictions "
            f"of the window {self._window}, which is under its objective."
            f"{error}{self._context.caveats()}",
            codes=("estimate_low",),
        )


def finding_alerts(series: TaskSeries, config: TaskConfig) -> Iterator[Alert]:
    """One for each `AlertSpec`. It has no `code` label, so it fires on when another takes over."""
    codes_of = defaultdict[tuple[AlertSpec, Severity], list[str]](list)
    for checks in (version_check, task_check):
        for check in checks:
            if check.alert:
                codes_of[check.alert, check.severity].append(check.code)
    context = Context(series, config)
    endings = {"critical": context.of_score(), "warning": context.caveats(), "info": ""}
    of_versions = {check.code for check in version_check}
    for (spec, severity), codes in codes_of.items():
        found = series.of_models("finding", f'code=~"{"|".join(codes)}"')
        by, ending = ", ".join([MODEL, *SUBJECT_LABELS]), ""
        expr = once_for_each(by, found)  # what is wrong with the events shows in a backlog too
        if of_versions.intersection(codes):
            expr, ending = series.when_caught_up(by, found), endings[severity]
        yield Alert(
            spec.name,
            severity,
            spec.wait or duration(config.alerts.for_),
            expr,
            spec.summary,
            f"{SUBJECT}: {spec.summary}{figures(codes)}{ending}",
            codes=tuple(codes),
        )
