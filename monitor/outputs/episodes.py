"""Follows findings from their beginning to their end, for the log and for a backtest.

A backtest is part of the JSON report and of the terminal's. The HTML file shows the same rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, get_args

import msgspec
from msgspec import Struct, field
from rich.console import RenderableType
from rich.text import Text

from monitor.engine.events import DAY_US, SECOND, split_model
from monitor.findings.finding import Finding, Severity
from monitor.findings.view import TaskView
from monitor.findings.wording import counted, duration, model_title, percent
from monitor.outputs import schema
from monitor.outputs.report import json_subject, judge
from monitor.outputs.tables import MAX_ROWS, table
from monitor.syntax.times import format_time

LOOK_INTERVAL_US = 10 * SECOND
ENDS_AFTER_US = 300 * SECOND  # without a finding, so that one near its limit does not flap

_SEVERITIES = get_args(Severity)  # worst first
_Key = tuple[str, str | None, frozenset[tuple[str, str]]]


@dataclass
class Episode:
    """One finding, for as long as it holds."""

    finding: Finding  # as it was when it was found
    found: int
    cleared: int | None = None  # the first look that no longer had it

    @property
    def began(self) -> int:
        """An estimate, if the finding has one."""
        return min(self.finding.since or self.found, self.found)


class Follower:
    """Of one task."""

    def __init__(self) -> None:
        self._open: dict[_Key, tuple[Episode, int]] = {}  # each with when it was last seen

    def look(self, task: TaskView) -> tuple[list[Episode], list[Episode]]:
        """Those that begin, and those that end. Until it ends, an episode may lose `cleared`."""
        now, present = task.time, {_key(each): each for each in judge(task).findings}
        begun, ended = [], []
        for key, (episode, seen_at) in list(self._open.items()):
            if key not in present:
                episode.cleared = episode.cleared or now
            # One that is back is known to have been gone only since it was cleared.
            gone_since = (episode.cleared or now) if key in present else seen_at
            if now - gone_since >= ENDS_AFTER_US:
                ended.append(self._open.pop(key)[0])
        if not task.is_for_later and present.keys() - self._open.keys():
            worded = judge(replace(task, is_for_later=True)).findings
            present |= {_key(each): each for each in worded}
        for key, finding in present.items():
            if key in self._open:
                (episode := self._open[key][0]).cleared = None
            else:
                begun.append(episode := Episode(finding, now))
            self._open[key] = episode, now
        return begun, ended


def _key(finding: Finding) -> _Key:
    """A check may move to a longer window for enough evidence, and it is the same finding."""
    subject = frozenset(label for label in finding.labels.items() if label[0] != "window")
    return finding.code, finding.model, subject


class Incident(NamedTuple):
    """Episodes that are less than a day apart."""

    episodes: list[Episode]  # in the order in which they were found
    up_us: int  # for how long any of them held

    @property
    def found(self) -> int:
        return self.episodes[0].found

    @property
    def cleared(self) -> int | None:
        ends = [episode.cleared for episode in self.episodes if episode.cleared]
        return max(ends) if len(ends) == len(self.episodes) else None


class CodeCount(Struct):
    severity: Severity
    episodes: int
    incidents: int
    time_share: float


@dataclass(frozen=True)
class Backtest:
    """What a service would have found, had it read the events as they came."""

    start: int
    end: int
    step_us: int  # no two looks are further apart
    episodes: Sequence[Episode]  # in the order in which they were found
    ignored_versions: Sequence[str] = ()  # they page nobody
    caveat: str | None = None

    def incidents(self, episodes: Iterable[Episode]) -> list[Incident]:
        incidents, until = list[Incident](), self.start - DAY_US
        for episode in episodes:
            own, up_us = incidents.pop() if episode.found - until < DAY_US else ([], 0)
            own.append(episode)
            start, until = max(until, episode.found), max(until, episode.cleared or self.end)
            incidents.append(Incident(own, up_us + until - start))
        return incidents

    def share(self, incidents: Iterable[Incident]) -> float:
        """Of the time."""
        return sum(incident.up_us for incident in incidents) / max(1, self.end - self.start)

    def of(self, severity: Severity) -> list[Episode]:
        """Without those of ignored versions."""
        return [
            episode
            for episode in self.episodes
            if (finding := episode.finding).severity == severity
            if finding.model is None or split_model(finding.model)[1] not in self.ignored_versions
        ]

    @cached_property
    def alarms(self) -> list[Incident]:
        return self.incidents(self.of("critical"))

    @cached_property
    def counts(self) -> dict[str, CodeCount]:
        """By code: the worst first, then the commonest."""
        by_code = defaultdict[tuple[str, Severity], list[Episode]](list)
        for episode in self.episodes:
            by_code[episode.finding.code, episode.finding.severity].append(episode)
        counts = {}
        for code, severity in sorted(
            by_code, key=lambda k: (_SEVERITIES.index(k[1]), -len(by_code[k]))
        ):
            incidents = self.incidents(own := by_code[code, severity])
            counts[code] = CodeCount(severity, len(own), len(incidents), self.share(incidents))
        return counts

    @property
    def headline(self) -> str:
        alarms = "no critical incident"
        if self.alarms:
            share = percent(self.share(self.alarms))
            alarms = (
                f"{counted(len(self.alarms), 'critical incident')} ({share} of the time in alarm)"
            )
        span, warnings = duration((self.end - self.start) / SECOND), len(self.of("warning"))
        return f"In {span}, a service would have had {alarms} and {counted(warnings, 'warning')}."

    @property
    def basis(self) -> str:
        text = "Findings less than a day apart are one incident. The task was judged every "
        text += duration(self.step_us / SECOND)
        if self.step_us > LOOK_INTERVAL_US:
            text += (
                ". Silences and the detectors' alarms are dated exactly. Other findings may be "
                "dated that much late, or missed if they are shorter. `--step` sets that"
            )
        return f"{text}. {self.caveat or ''}".strip()


MAX_WARNING_ROWS = 10


class EpisodeJson(Struct):
    code: str
    severity: Severity
    subject: schema.Subject
    began: schema.Time
    found: schema.Time
    cleared: schema.Time | None
    summary: str


class BacktestJson(Struct):
    start: schema.Time = field(name="from")
    end: schema.Time = field(name="to")
    step_seconds: int
    critical_incidents: int
    alarm_share: float
    warnings: int
    codes: dict[str, CodeCount]
    basis: str


class BacktestReportJson(schema.ReportJson):
    """Only `evaluate --backtest` gives it."""

    backtest: BacktestJson
    episodes: list[EpisodeJson]


def with_backtest(report: schema.ReportJson, backtest: Backtest) -> BacktestReportJson:
    totals = BacktestJson(
        start=format_time(backtest.start),
        end=format_time(backtest.end),
        step_seconds=backtest.step_us // SECOND,
        critical_incidents=len(backtest.alarms),
        alarm_share=backtest.share(backtest.alarms),
        warnings=len(backtest.of("warning")),
        codes=backtest.counts,
        basis=backtest.basis,
    )
    episodes = [json_episode(report.task, each) for each in backtest.episodes]
    fields = msgspec.structs.asdict(report)
    return BacktestReportJson(**fields, backtest=totals, episodes=episodes)


def json_episode(task: str, episode: Episode) -> EpisodeJson:
    return EpisodeJson(
        code=episode.finding.code,
        severity=episode.finding.severity,
        subject=json_subject(task, episode.finding),
        began=format_time(episode.began),
        found=format_time(episode.found),
        cleared=None if episode.cleared is None else format_time(episode.cleared),
        summary=str(episode.finding.summary),
    )


def lasted(spell: Episode | Incident) -> str:
    return (
        "to the end" if spell.cleared is None else duration((spell.cleared - spell.found) / SECOND)
    )


def backtest_tables(backtest: Backtest) -> Iterator[RenderableType]:
    yield Text(f"Backtest. {backtest.headline}", style="bold")
    warnings = [Incident([each], 0) for each in backtest.of("warning")]
    yield from _longest("Critical incident", backtest.alarms, MAX_ROWS, backtest.end)
    yield from _longest("Warning", warnings, MAX_WARNING_ROWS, backtest.end)
    rows = (
        [code, own.severity, f"{own.episodes:,}", f"{own.incidents:,}", percent(own.time_share)]
        for code, own in backtest.counts.items()
    )
    yield table(["Finding", "Severity", "Episodes", "Incidents", "Of the time"], rows, names=2)
    yield Text(backtest.basis)


def _longest(title: str, all_: list[Incident], most: int, end: int) -> Iterator[RenderableType]:
    shown = sorted(all_, key=lambda own: own.found - (own.cleared or end))[:most]
    rows = []
    for incident in sorted(shown, key=lambda own: own.found):
        first, *later = (episode.finding for episode in incident.episodes)
        whose = "" if first.model is None else f" of {model_title(first.model)}"
        more = f" Then {counted(len(later), 'more finding')}." if later else ""
        what = f"{first.code}{whose}: {first.summary}{more}"
        rows.append([format_time(incident.found), lasted(incident), what])
    if rows:
        yield table([f"{title} found", "Lasted", "What"], rows, names=3)
    if left_out := len(all_[most:]):
        yield Text(f"{left_out:,} shorter ones are in --format json and html.")
