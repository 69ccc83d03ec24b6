"""A task and its model versions in the window that is shown: what every view is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from monitor.engine.confusion import Confusion
from monitor.engine.events import LONG_AGO, split_model
from monitor.engine.snapshot import WindowStatus
from monitor.engine.ticks.status import Change, DriftReport, Kind
from monitor.engine.windows import ALL
from monitor.findings import matrices, segments, verdicts
from monitor.findings.finding import Finding, Severity, State
from monitor.findings.judgement import VersionJudgement, judgement_of
from monitor.findings.segments import NamedSegment
from monitor.findings.verdicts import Objective, Standing
from monitor.findings.view import TaskView
from monitor.findings.wording import score_title
from monitor.outputs.bounds import give_way
from monitor.outputs.cases import MistakeJson, Wanted, recent_mistakes, slices_of
from monitor.outputs.gauges import plain_scores, scores_by_amount
from monitor.outputs.page.address import PageAddress
from monitor.scores import scores
from monitor.scores.comparison import Difference
from monitor.scores.scores import Score
from monitor.scores.summary import Summary
from monitor.syntax.text import natural

STATES: tuple[State, ...] = get_args(State)  # worst first
EXAMPLES = 30  # recent mistakes in a view


def each_once(row: Sequence[Score]) -> list[Score]:
    """F-beta with a beta of 1 is F1."""
    titles = [score_title(score) for score in row]
    return [score for n, score in enumerate(row) if titles.index(titles[n]) == n]


@dataclass(frozen=True)
class ShownVersion:
    task: TaskView
    model: str
    window: WindowStatus
    address: PageAddress

    @property
    def summary(self) -> Summary:
        return self.task.windows[self.window.name][self.model]

    @property
    def confusion(self) -> Confusion:
        return self.summary.confusion

    @property
    def drift(self) -> DriftReport:
        return self.task.snapshot.drift[self.model]

    @property
    def judgement(self) -> VersionJudgement:
        give_way()
        return judgement_of(self.task).of_version(self.model)

    @property
    def findings(self) -> list[Finding]:
        """Its own and its task's, worst first."""
        found = *judgement_of(self.task).of_task, *self.judgement.findings
        return sorted(found, key=lambda finding: get_args(Severity).index(finding.severity))

    def findings_about(self, part: PageAddress) -> list[Finding]:
        """Those of a class or segment, and those that bear on all the version's numbers."""

        def bears_on_it(finding: Finding) -> bool:
            if own := part.of_finding(finding):
                return self._overlaps(own, part)
            is_general = finding.model is None or finding.effect == "doubt"
            return is_general or not finding.figures  # which would be taken for the part's

        return list(filter(bears_on_it, self.findings))

    @cached_property
    def alarms(self) -> dict[PageAddress, Finding]:
        """The first critical finding of each class or segment that has one."""
        found = judgement_of(self.task).of_version(self.model).findings
        critical = [own for own in found[::-1] if own.severity == "critical"]
        return {part: own for own in critical if (part := self.address.of_finding(own))}

    def alarm_within(self, segment: PageAddress) -> Finding | None:
        """The slice value's own, or else one of it together with another slice's."""
        shared = (own for part, own in self.alarms.items() if self._overlaps(part, segment))
        return self.alarms.get(segment) or next(shared, None)

    @cached_property
    def headline(self) -> list[Score]:
        return self.task.headline(self.model, self.window.name)

    def plain_headline(self, matrix: Confusion) -> list[Score]:
        return plain_scores(matrix, self.task.config.betas)

    @property
    def key_scores(self) -> list[Score]:
        """The two that a list has room for."""
        own = scores.headline_scores(self.confusion, ())
        return [score for score in own if score.name in ("accuracy", "macro_f1")]

    @property
    def is_dated(self) -> bool:
        return any(time > LONG_AGO for time in self.task.snapshot.health.newest_event.values())

    def has_news_for(self, kind: Kind) -> bool:
        """Whether that detector has been given anything lately. If not, its quiet says nothing."""
        task = self.task
        if kind in ("prediction_mix", "input") and task.reading and task.timed_windows:
            newest = task.windows[task.timed_windows[0].name][self.model]
            return task.is_caught_up and bool(newest.predictions)
        is_stale = any(finding.effect in ("stale", "idle") for finding in self.findings)
        return task.is_caught_up and not is_stale

    @cached_property
    def objectives(self) -> list[Objective]:
        """The missed first."""
        found = verdicts.objectives(self.task, self.model, self.window.name)
        return sorted(found, key=lambda own: ("missed", "undecided", "met").index(own.verdict))

    def address_of(self, objective: Objective) -> PageAddress | None:
        """That of its class or slice value, if it has one."""
        if objective.slice is not None and objective.slice_value is not None:
            return self.address.of_segment(objective.slice, objective.slice_value)
        return self.address.of_class(objective.class_name) if objective.class_name else None

    @property
    def is_baseline(self) -> bool:
        return split_model(self.model)[1] == self.task.config.compare.baseline

    def compared(self, window: str) -> list[tuple[Difference, Standing]]:
        """Against the baseline, for each headline score. The baseline itself has none."""
        if (found := self.task.comparison(self.model, window)) is None:
            return []
        shown = each_once([own.score for own in found.differences])
        rows = (own for own in found.differences if own.score in shown)
        return [(own, verdicts.standing(self.task, found, own.score)[0]) for own in rows]

    @property
    def decision(self) -> tuple[Difference, Standing] | None:
        """As in `monitor gate`, by `all`, where the bounds hold however often the page is read."""
        return next((row for row in self.compared(ALL) if row[0].score.name == "macro_f1"), None)

    def recent_mistakes(self, part: PageAddress) -> list[MistakeJson]:
        wanted = Wanted(*split_model(self.model), class_name=part.class_name)
        meanings = slices_of(self.task.config, *part.segment) if part.segment else [{}]
        return recent_mistakes(self.task, EXAMPLES, *(wanted._replace(slices=m) for m in meanings))

    def further_scores(self) -> list[tuple[str, float | None]]:
        """Those that only some tasks have."""
        summary, config = self.summary, self.task.config
        secondary = scores.secondary_scores(summary.confusion, ())
        found = [(score_title(s), s.value) for s in secondary if s.definition.for_tags]
        found += [(f"Top-{k} accuracy", summary.top_k_accuracy(k)) for k in config.top_k]
        for name in self.task.classes(self.model)[:1] if config.predictions.value else ():
            found += [(f"{title} of {name}", value) for title, value in self.by_amount(name)]
        return found

    def by_amount(self, name: str) -> list[tuple[str, float | None]]:
        if not self.task.config.predictions.value:
            return []
        own = scores_by_amount(self.summary.amounts, name)
        return [(f"{score_title(score)} by amount", score.value) for score in own]

    def has_class(self, name: str) -> bool:
        return name in self.task.classes(self.model)

    def segment(self, labels: tuple[str, str]) -> NamedSegment | None:
        """What the labels `slice` and `slice_value` mean, if this version has met such values."""
        for named, _ in segments.alarms(self.task, self.model):
            if tuple(named.labels.values()) == labels:
                return named
        ever = self.task.windows[ALL][self.model].counts
        for values in slices_of(self.task.config, *labels):
            if all(
                self.of_segment(own).pairs or matrices.of_slice_value(self.task, ever, *own).pairs
                for own in values.items()
            ):
                return NamedSegment(values)
        return None

    def _overlaps(self, one: PageAddress, other: PageAddress) -> bool:
        """Whether they are the same, or `one` has two slices' values, of which `other` is one."""
        if one == other or not (one.segment and other.segment):
            return one == other
        meanings = slices_of(self.task.config, *one.segment)
        return any(other.segment in values.items() for values in meanings)

    def changes(self, only: NamedSegment | None = None) -> list[Change]:
        """The alarms that have gone up and down, newest first."""
        return [
            change for change in self.drift.history[::-1] if only in (None, self._named(change))
        ]

    def what_changed(self, change: Change) -> str:
        return segments.change_title(self.task, change)

    def _named(self, change: Change) -> NamedSegment:
        return NamedSegment.of(change.segment, self.task.config)

    def of_segment(self, value: tuple[str, str]) -> Confusion:
        """For one value of one slice."""
        part = matrices.of_slice_value(self.task, self.summary.counts, *value)
        return self.summary.corrected(part)


@dataclass(frozen=True)
class ShownTask:
    task: TaskView
    chosen_window: str | None

    @cached_property
    def window(self) -> str:
        """Unless one is chosen: that of the alerts, or the next longer one that has pairs."""
        task, usual = self.task, self.task.config.alert_window
        names = [*(window.name for window in task.timed_windows), ALL]
        longer = names[names.index(usual) :] if usual in names else []
        filled = (name for name in longer if any(s.cells for s in task.windows[name].values()))
        return self.address.window or next(filled, usual)

    @property
    def address(self) -> PageAddress:
        has_it = self.chosen_window in self.task.config.window_names
        return PageAddress(self.task.name, window=self.chosen_window if has_it else None)

    @property
    def findings(self) -> list[Finding]:
        return judgement_of(self.task).of_task

    @cached_property
    def versions(self) -> dict[str, ShownVersion]:
        window = next(own for own in self.task.snapshot.windows if own.name == self.window)
        return {
            model: ShownVersion(self.task, model, window, self.address.of_version(model))
            for model in sorted(self.task.snapshot.models, key=natural)
        }

    @property
    def worst_first(self) -> list[ShownVersion]:
        return sorted(self.versions.values(), key=lambda own: STATES.index(own.judgement.state))

    @property
    def why_not_compared(self) -> list[str]:
        reasons = (verdicts.why_not_compared(self.task, model) for model in self.versions)
        return list(dict.fromkeys(filter(None, reasons)))
