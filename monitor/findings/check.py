"""How a check is declared, with its alert, and what it is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from monitor.engine.confusion import Confusion
from monitor.engine.ticks.status import DriftStatus
from monitor.engine.windows import ALL
from monitor.findings import verdicts
from monitor.findings.finding import Effect, Finding, Found, Severity
from monitor.findings.remedies import contradiction
from monitor.findings.streams import JudgedTask
from monitor.findings.verdicts import Objective
from monitor.findings.view import TaskView
from monitor.scores.summary import Summary


@dataclass(frozen=True)
class JudgedVersion:
    """What a version's checks are given, with what several of them work out."""

    task: JudgedTask
    model: str

    @property
    def view(self) -> TaskView:
        return self.task.view

    @property
    def window(self) -> str:
        """The alerts' window, or a longer one if labels come too seldom for that."""
        return self.task.window

    @property
    def summary(self) -> Summary:
        return self.view.windows[self.window][self.model]

    @property
    def shown_window(self) -> str:
        """A service is asked about the present, and files about all that they hold."""
        return self.window if self.view.reading and self.summary.cells else ALL

    @property
    def drift(self) -> DriftStatus:
        return self.view.snapshot.drift[self.model].status

    @cached_property
    def periods(self) -> dict[str, Confusion]:
        """What it may be judged on, shortest first: the alerts' window and each longer one.

        With an implied label, an incomplete window has only the stated labels, so it is left out.
        Labels that are unseen count as right, so that their absence is held against no version.
        """
        view, implies = self.view, self.view.config.join.implied_label is not None
        names = [*(window.name for window in view.timed_windows), ALL]
        unfair = {w.name for w in view.snapshot.windows if implies and not w.complete}
        return {
            name: self.pairs_in(name).at_best
            for name in names[names.index(view.config.alert_window) :]
            if name not in unfair and view.windows[name][self.model].cells
        }

    @cached_property
    def judged_window(self) -> str:
        """The shortest period with `alerts.min_pairs`, or else `all`."""
        least = self.view.config.alerts.min_pairs
        return next((name for name, own in self.periods.items() if own.pairs >= least), ALL)

    @cached_property
    def objectives(self) -> list[tuple[str, Objective]]:
        """Each with the period that it is judged on."""
        return verdicts.on_enough_pairs(self.view, self.model, list(self.periods))

    @cached_property
    def contradiction(self) -> Found | None:
        """Mistakes that only come sooner than the successes contradict nothing."""
        ever = self.pairs_in(ALL)
        best = ever.at_best if self.view.late.are_late else ever
        is_explained = best.right > best.total / 2 and ever.plain.right < ever.plain.total / 2
        return None if is_explained else contradiction(self.view, self.model)

    @cached_property
    def skill(self) -> verdicts.Verdict:
        return verdicts.skill(list(self.periods.values()), is_final=self.view.reading is None)

    @cached_property
    def is_in_use(self) -> bool:
        """An alarm clears only on new pairs, which a version that was rolled back never gets."""
        view = self.view
        longest = [ALL, *(window.name for window in view.timed_windows)][-1]
        return view.reading is None or bool(view.windows[longest][self.model].cells)

    @property
    def is_predicting(self) -> bool:
        """The same for an alarm that needs no label."""
        longest = [ALL, *(window.name for window in self.view.timed_windows)][-1]
        return self.is_in_use or bool(self.view.windows[longest][self.model].predictions)

    @property
    def is_current(self) -> bool:
        """A backlog is read in no order, and would show old or partial scores."""
        return self.task.read_until is not None

    def pairs_in(self, window: str) -> Confusion:
        return self.view.windows[window][self.model].confusion


Subject = TypeVar("Subject")


class AlertSpec(NamedTuple):
    """The rule that reads a check's findings from `classifier_finding`."""

    name: str  # without the prefix. Several checks may share one
    summary: str
    wait: str | None = "1m"  # None is `alerts.for`


class Check(NamedTuple, Generic[Subject]):
    code: str
    severity: Severity
    remedy: str
    effect: Effect | None
    alert: AlertSpec | None  # None if it has none, or if its rule is a threshold in PromQL
    look: Callable[[Subject], Iterable[Found]]


class Checks(list[Check[Subject]]):
    """In the order of declaration, which is that of their findings within a severity."""

    def __call__(
        self,
        code: str,
        severity: Severity,
        remedy: str,
        effect: Effect | None = None,
        alert: AlertSpec | None = None,
    ) -> Callable[[Callable[[Subject], Iterable[Found]]], None]:
        return lambda look: self.append(Check(code, severity, remedy, effect, alert, look))

    def findings(self, subject: Subject, model: str | None = None) -> list[Finding]:
        return [
            Finding(
                *(check.code, check.severity, check.effect, model),
                *(own.labels, own.since, own.figures, own.summary),
                *(own.remedy or check.remedy, own.settings, own.grounds, own.is_certain),
            )
            for check in self
            for own in check.look(subject)
        ]


task_check = Checks[JudgedTask]()
version_check = Checks[JudgedVersion]()
