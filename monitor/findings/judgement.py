"""Runs every check on a task's view, and gives each version its state. All outputs read this."""

from functools import cached_property
from typing import NamedTuple, get_args

from monitor.engine.events import split_model
from monitor.findings.check import JudgedVersion, task_check, version_check
from monitor.findings.checks import healthy
from monitor.findings.finding import Finding, Sentence, Severity, State, plain
from monitor.findings.streams import JudgedTask
from monitor.findings.view import TaskView
from monitor.scores.once import once


class VersionJudgement(NamedTuple):
    state: State
    reason: Sentence  # the summary of the finding that decides the state, or why it is healthy
    findings: list[Finding]  # its own, worst first


class Judgement:
    """Each part is worked out on first use. Get it from `judgement_of`."""

    def __init__(self, view: TaskView) -> None:
        self._task = JudgedTask(view)

    @cached_property
    def of_task(self) -> list[Finding]:
        """Those of the task as a whole, worst first. They bear on every version."""
        return _worst_first([*task_check.findings(self._task), *self._task.view.source_findings])

    @property
    def findings(self) -> list[Finding]:
        """The task's and every version's, worst first."""
        models = self._task.view.snapshot.models
        return _worst_first(self.of_task + [f for m in models for f in self.of_version(m).findings])

    @once
    def of_version(self, model: str) -> VersionJudgement:
        version = JudgedVersion(self._task, model)
        own = _worst_first(version_check.findings(version, model))
        if own and own[0].severity == "critical":
            own = [finding for finding in own if finding.code not in healthy.WANTING_PAIRS]
        if split_model(version.model)[1] in version.view.config.alerts.ignore_versions:
            return VersionJudgement("ignored", plain("It is in `alerts.ignore_versions`."), own)
        deciding = [(state, f) for f in (*own, *self.of_task) if (state := state_of(f))]
        if not deciding:
            return VersionJudgement("healthy", healthy.why_healthy(version), own)
        state, finding = min(deciding, key=lambda each: _PRECEDENCE.index(each[0]))
        return VersionJudgement(state, finding.summary, own)


_PRECEDENCE: tuple[State, ...] = "alarm", "idle", "warning", "unknown"


def judgement_of(view: TaskView) -> Judgement:
    """One for each view, so that its outputs share the work."""
    return view.shared(Judgement)


def state_of(finding: Finding) -> State | None:
    """The best that a version can be with this finding, if that is less than healthy."""
    if finding.severity != "info":
        return "alarm" if finding.severity == "critical" else "warning"
    if finding.effect:
        return "idle" if finding.effect == "idle" else "unknown"
    return None


def _worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
