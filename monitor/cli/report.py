"""`monitor report`: one period beside the one before, from files or from a service."""

import sys
import time
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from monitor.cli.evaluate.backtest import backtest, with_backlog_read
from monitor.cli.evaluate.command import as_text, writing
from monitor.cli.evaluate.notes import with_file_findings
from monitor.cli.evaluate.replay import FileJob, open_replay
from monitor.cli.evaluate.time_order import Looks
from monitor.cli.remote import NotNow, RemoteService
from monitor.engine.events import DAY_US
from monitor.errors import UsageError
from monitor.findings.periods import ReviewedPeriod, Timeline
from monitor.findings.wording import model_title, printable
from monitor.outputs import review_forms as forms
from monitor.outputs.episodes import json_episode
from monitor.outputs.notices import notable
from monitor.outputs.page.render import render_review
from monitor.outputs.review import ReviewJson, json_review
from monitor.outputs.schema import to_json
from monitor.outputs.tables import STYLES, table
from monitor.syntax.times import format_time

LOOKS = 168  # in the backtest of the period. Alarms and silences are dated exactly all the same
PATIENCE_S, POLL_S = 120, 2


def of_files(job: FileJob, days: int) -> ReviewJson:
    with open_replay(job) as replay:
        view = with_file_findings(replay, replay.run(detects=False))
        if not view.period:
            raise UsageError(
                "A report needs events with a time, and none that was counted has one. Check "
                "`predictions.time`, `labels.time` and --at."
            )
        # An export's labels go on after its predictions, and a period of those alone says nothing.
        newest = view.snapshot.health.newest_event.get("predictions", view.time)
        until = newest + view.rules.settle_us + DAY_US if job.at is None else None
        period = ReviewedPeriod(Timeline(view, until), days)
        start, end = max(period.now.start, view.period.start), min(period.now.end - 1, view.time)
        # The detectors wait until the period is known, so that they run once for its backtest too.
        period.task = view = with_backlog_read(replay, view, min(start, end))
        replay.at, looks = end, Looks(days * DAY_US // LOOKS, start)
        episodes = backtest(replay, view, looks, resumes=True).episodes if start <= end else ()
        return json_review(period, [json_episode(job.name, own) for own in notable(view, episodes)])


def of_service(service: RemoteService, task: str | None, days: int, at: int | None) -> ReviewJson:
    """It waits a while for one that is starting, or is reading its cluster's history."""
    query = {"period": f"{days}d"} | ({} if at is None else {"at": format_time(at)})
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return service.get(ReviewJson, "tasks", service.task(task).task, "review", **query)
        except NotNow:
            if time.monotonic() > deadline:
                raise
        time.sleep(POLL_S)


def show(report: ReviewJson, form: str) -> None:
    with writing():
        if form == "table":
            sys.stdout.write(as_text(_blocks(report)))
        elif form == "json":
            print(to_json(report, indent=2))
        elif form == "html":
            sys.stdout.buffer.write(render_review(report))
        elif form == "csv":  # with the mark by which a spreadsheet knows UTF-8
            sys.stdout.buffer.write(forms.as_csv(report).encode("utf-8-sig"))
        else:
            sys.stdout.buffer.write(forms.as_metrics(report, is_dated=form == "openmetrics"))


def _blocks(report: ReviewJson) -> Iterator[RenderableType]:
    now, before = map(forms.period_title, (report.period, report.before))
    yield Text(f"Task {printable(report.task)}: {now} ({report.timezone})", style="bold")
    lines = [Text(report.verdict, style="bold")]
    for severity, text in forms.first_screen(report):
        mark = f"{forms.MARKS[severity]}: " if severity in forms.MARKS else ""
        lines.append(Text.assemble((mark, STYLES.get(severity, "")), printable(text)))
    if forms.has_before(report):
        lines.append(Text(f"The period before is {before}."))
    yield Text("\n").join(lines)
    for version in report.models:
        yield Text(f"Model {model_title(version.key)}", style="bold")
        yield from (block for own in forms.sections(version, report) for block in _section(own))
    if report.episodes:
        yield from _section(forms.episode_section(report))


def _section(section: forms.Section) -> Iterator[RenderableType]:
    yield Text(printable(section.title))
    yield table(*section[1:])
