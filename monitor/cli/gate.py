"""`monitor gate`: prints one version's release verdict, from the report of files or a service."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from monitor.cli.evaluate.notes import with_file_findings
from monitor.cli.evaluate.replay import FileJob, open_replay
from monitor.cli.remote import NotNow, RemoteService, Unreachable
from monitor.config.alerting import AlertsConfig, CompareConfig
from monitor.config.schema import Config
from monitor.errors import UsageError
from monitor.findings.release import Decision, has_lower_number
from monitor.findings.wording import model_title, printable
from monitor.outputs.report import OMITTABLE, json_alerts, json_report
from monitor.outputs.schema import AlertsJson, ReportJson, VersionJson
from monitor.scores.scores import headlines

POLL_S = 5
LAGGING_SHADOW_S = 60  # its predictions may come after their labels, and until then look skipped
EXIT_STATUSES: dict[Decision, int] = {"pass": 0, "fail": 3, "too_early": 4}


class Question(NamedTuple):
    model: str | None
    version: str | None
    window: str
    score: str  # of the comparison


class GateAnswer(NamedTuple):
    decision: Decision
    subject: str  # what was judged, or why nothing was
    lines: Sequence[str] = ()
    may_be_lag: bool = False  # it fails for nothing but the ids that a shadow lacks


def gate_files(job: FileJob, question: Question) -> int:
    """Returns the exit status, like the next."""
    _check_question(question, json_alerts(job.config), job.config.compare, job.config.window_names)
    with open_replay(job, shows_progress=False) as replay:
        report = json_report(with_file_findings(replay, replay.run()), replay.ignored)
    return _announce(_answer(report, question))


def gate_service(
    service: RemoteService,
    stated: Config | None,
    task: str | None,
    wait_s: float,
    question: Question,
) -> int:
    """`stated` is the config that --config names, whose criteria must be the service's."""
    whole_at = time.monotonic()
    deadline = whole_at + wait_s
    while True:
        left_s = deadline - time.monotonic()
        try:
            answer = _ask(service, stated, task, question)
            if not answer.may_be_lag:
                whole_at = time.monotonic()
            may_mend = answer.may_be_lag and time.monotonic() - whole_at < LAGGING_SHADOW_S
            if left_s <= 0 or not (answer.decision == "too_early" or may_mend):
                return _announce(answer)
        except Unreachable:
            if left_s <= 0:
                raise
        time.sleep(max(0, min(POLL_S, deadline - time.monotonic())))


def _ask(
    service: RemoteService, stated: Config | None, task: str | None, question: Question
) -> GateAnswer:
    try:
        entry = service.task(task)
        # Only the verdicts are needed, so it works however large the task is.
        window = question.window if question.window in entry.windows else entry.windows[0]
        report = service.get(
            ReportJson, "tasks", entry.task, window=window, omit=",".join(OMITTABLE)
        )
    except NotNow as error:
        return GateAnswer("too_early", str(error))
    if stated:
        _check_criteria(stated, report)
    _check_question(question, report.alerts, report.compare, entry.windows)
    if not report.caught_up:  # so even which versions there are is not known yet
        problem = entry.problem or "It is reading a backlog."
        return GateAnswer("too_early", f"The service is not caught up. {problem}")
    return _answer(report, question)


def _check_question(
    question: Question, alerts: AlertsJson, compare: CompareConfig | None, windows: list[str]
) -> None:
    """Refuses one that no events could answer."""
    if question.window not in windows:
        raise UsageError(f"--window: {question.window!r} is not one of {', '.join(windows)}.")
    if question.score not in headlines():
        raise UsageError(f"--score: {question.score!r} is not one of {', '.join(headlines())}.")
    if AlertsConfig(**msgspec.structs.asdict(alerts)).has_objectives:
        return
    if not compare or not compare.baseline:
        raise UsageError(
            "There is nothing to judge by. Give the task `alerts.objectives` or `compare.baseline`."
        )
    if question.version == compare.baseline:
        raise UsageError(
            f"Version {question.version} is the baseline, and the task has no objectives, so there "
            "is nothing to judge by. Give --version another."
        )


def _check_criteria(stated: Config, report: ReportJson) -> None:
    """A config without any criteria only gives the login."""
    if not any(own.alerts.has_objectives or own.compare.baseline for own in stated.tasks.values()):
        return
    if task := stated.tasks.get(report.task):
        ours = _settings(json_alerts(task), task.compare if task.compare.baseline else None)
        theirs = _settings(report.alerts, report.compare)
        found = [
            f"{key} is {json.dumps(value)} in --config, and {json.dumps(theirs[key])} there"
            for key, value in ours.items()
            if value != theirs[key]
        ]
    else:
        found = [f"--config has no task {report.task!r}"]
    if found:
        raise UsageError(
            f"The service judges by other settings: {'; '.join(found)}. Give the service this "
            "config, or the gate the service's."
        )


def _settings(alerts: AlertsJson, compare: CompareConfig | None) -> dict[str, object]:
    own = {f"alerts.{key}": value for key, value in msgspec.to_builtins(alerts).items()}
    return own | {"compare": msgspec.to_builtins(compare)}


def _has_successor(own: VersionJson, versions: Iterable[VersionJson]) -> bool:
    others = (each.model_version for each in versions if each.model == own.model)
    return any(has_lower_number(own.model_version, other) for other in others)


def _answer(report: ReportJson, question: Question) -> GateAnswer:
    found = [each for each in report.models if question.model in (None, each.model)]
    if question.version is not None:
        found, old = [each for each in found if each.model_version == question.version], []
    else:
        baseline = report.compare and report.compare.baseline
        found = [each for each in found if each.model_version != baseline]
        # Without a baseline, an idle version may be a new one that was rolled back.
        old = [
            each
            for each in found
            if each.why_old and (baseline or len(found) == 1 or _has_successor(each, found))
        ]
        found = [each for each in found if each not in old]
    if len(found) > 1:
        raise UsageError(f"Choose one with --version or --model: {_titles(found)}.")
    lines = [f"Not judged without --version: {_titles([each])}. {each.why_old}" for each in old]
    if not found:
        wanted = "such version" if question.version or question.model else "new version to judge"
        in_use = _titles(report.models) or "none"
        return GateAnswer("too_early", f"There is no {wanted} yet. In use: {in_use}.", lines)
    answer = _verdict(report, found[0], question)
    if question.version is None:
        lines.append("No --version was given. If you meant a newer one, it has no predictions yet.")
    return answer._replace(lines=[*answer.lines, *lines])


def _verdict(report: ReportJson, version: VersionJson, question: Question) -> GateAnswer:
    window = version.windows[question.window]
    release = window.release
    assert release, "the question was checked"
    reasons = [each for each in release.reasons if each.score in (None, question.score)]
    lines = []
    for reason in reasons:
        why = f"{reason.why} [{reason.code}]" if reason.code else reason.why
        lines.append(f"- {_title(reason.verdict).capitalize()}: {why}" if reason.verdict else why)
    lines += _other_findings(report, version, {reason.code for reason in reasons})
    if not window.complete:
        lines.append("The window is incomplete: the events do not reach back to its start.")
    if not report.compare and len(report.models) > 1:
        lines.append("It was compared with no other version: the task has no `compare.baseline`.")
    period = f", from {release.start} to {release.end}" if release.start else ""
    return GateAnswer(
        release.verdicts[question.score],
        f"Model {_titles([version])}, in the window {question.window}{period}.",
        lines,
        {each.may_be_lag for each in reasons if each.verdict == "fail"} == {True},
    )


def _other_findings(
    report: ReportJson, version: VersionJson, told: set[str | None]
) -> Iterator[str]:
    for finding in filter(version.is_affected_by, report.findings):
        if finding.code not in told:
            yield f"{finding.severity.capitalize()}: {finding.summary} [{finding.code}]"


def _titles(versions: Iterable[VersionJson]) -> str:
    return "; ".join(model_title(each.key) for each in versions)


def _title(decision: Decision) -> str:
    return decision.upper().replace("_", " ")


def _announce(answer: GateAnswer) -> int:
    for line in (f"{_title(answer.decision)}. {answer.subject}", *answer.lines):
        print(printable(line))
    return EXIT_STATUSES[answer.decision]
