"""A backtest in the JSON report and in the terminal. The HTML file shows the same rows."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from rich.console import RenderableType
from rich.text import Text

from monitor.engine.events import SECOND
from monitor.findings.finding import Severity
from monitor.findings.wording import counted, duration, model_title, percent
from monitor.outputs import schema
from monitor.outputs.episodes import Backtest, Episode, Incident
from monitor.outputs.report import json_subject
from monitor.outputs.tables import MAX_ROWS, table
from monitor.syntax.times import format_time

MAX_WARNING_ROWS = 10


class EpisodeJson(Struct):
    code: str
    severity: Severity
    subject: schema.Subject
    began: schema.Time
    found: schema.Time
    cleared: schema.Time | None
    summary: str


class CodeCountJson(Struct):
    severity: Severity
    episodes: int
    incidents: int
    time_share: float


class BacktestJson(Struct):
    start: schema.Time = field(name="from")
    end: schema.Time = field(name="to")
    step_seconds: int
    critical_incidents: int
    alarm_share: float
    warnings: int
    codes: dict[str, CodeCountJson]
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
        codes={own.code: CodeCountJson(*own[1:]) for own in backtest.counts},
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
        [own.code, own.severity, f"{own.episodes:,}", f"{own.incidents:,}", percent(own.share)]
        for own in backtest.counts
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
