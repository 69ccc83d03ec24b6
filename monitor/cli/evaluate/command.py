"""Replays a task's files and prints the result."""

import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rich.console import Console, RenderableType
from rich.text import Text

from monitor.cli.evaluate.backfill import backfill
from monitor.cli.evaluate.backtest import backtest
from monitor.cli.evaluate.mistakes_file import mistakes_file
from monitor.cli.evaluate.notes import with_file_findings
from monitor.cli.evaluate.replay import FileJob, Replay, open_replay
from monitor.cli.evaluate.time_order import Looks
from monitor.engine.windows import ALL
from monitor.errors import MonitorError, UsageError
from monitor.findings.judgement import judgement_of
from monitor.findings.view import TaskView
from monitor.findings.wording import model_title
from monitor.outputs import tables
from monitor.outputs.episodes import Backtest, backtest_tables, with_backtest
from monitor.outputs.metrics import render_metrics
from monitor.outputs.page.render import render_file
from monitor.outputs.report import json_report
from monitor.outputs.schema import to_json
from monitor.syntax.times import format_time

UNLIMITED_WIDTH = 200


def evaluate(
    job: FileJob,
    form: str,
    window: str,
    mistakes: Path | None,
    looks: Looks,
    extra_labels: Mapping[str, str],
    *,
    backtests: bool,
) -> None:
    """`looks` are those of the backtest, or the points of openmetrics."""
    if window not in (windows := job.config.window_names):
        raise UsageError(f"--window: {window!r} is not one of {', '.join(windows)}.")
    with open_replay(job) as replay:
        if form == "openmetrics":
            history, counted = backfill(replay, looks, extra_labels)
        else:
            paths = (s.path for side in replay.sides.values() for s in side.source.sources)
            with mistakes_file(mistakes, job.config, paths) if mistakes else nullcontext() as write:
                counted = replay.run(write)
        view = with_file_findings(replay, counted)
        past = backtest(replay, view, looks) if backtests else None
        if not replay.progress.disable:
            replay.progress.stop()
        with writing():
            if form == "openmetrics":
                sys.stdout.buffer.writelines(history)
            elif form == "prometheus":
                sys.stdout.buffer.write(render_metrics([counted]))  # as a service would
            elif form == "html":
                sys.stdout.buffer.write(render_file(view, window, past))
            elif form == "json":
                report = json_report(view, replay.ignored)
                print(to_json(with_backtest(report, past) if past else report, indent=2))
            else:
                sys.stdout.write(as_text(blocks(replay, view, window, past)))
    if form != "table" or not sys.stdout.isatty():
        _warn(view)


def _warn(task: TaskView) -> None:
    """Whoever keeps the output in a file must still hear that its scores may be wrong."""
    for finding in judgement_of(task).findings:
        if finding.effect == "doubt" or finding in task.source_findings:
            print(f"{finding.severity.capitalize()}: {finding.in_full}", file=sys.stderr)


@contextmanager
def writing() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class may not fit the locale
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more on its way out, and would report that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise MonitorError(
            f"Cannot write the output: {error.strerror}. Send it somewhere else."
        ) from None


def as_text(blocks: Iterator[RenderableType], is_plain: bool = False) -> str:
    """For standard output, or else without colours and with no regard to any terminal."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    if is_plain:
        console = Console(color_system=None, force_jupyter=False, width=UNLIMITED_WIDTH)
    with console.capture() as capture:
        for block in blocks:
            console.print(block, soft_wrap=isinstance(block, Text))
            console.print()
    return re.sub(" +$", "", capture.get(), flags=re.MULTILINE)


def blocks(
    replay: Replay, task: TaskView, window: str, past: Backtest | None
) -> Iterator[RenderableType]:
    windows = task.config.window_names if replay.is_dated else [ALL]
    when = f"at {format_time(task.time)}" if replay.is_dated else "from events without times"
    if period := task.event_period:
        events = f"from {format_time(period[0])} to {format_time(period[1])}"
        when = events if period[1] == task.time else f"{events}, judged {when}"
    yield Text(f"Task {task.name}, {when}", style="bold")
    if past:
        yield Text(f"{past.headline} The backtest is at the end.")
    yield from tables.judgement(task)
    for model in task.snapshot.models:
        yield Text(f"Model {model_title(model)}", style="bold")
        yield tables.score_table(task, model, windows)
        yield from tables.verdict_tables(task, model, window)
        yield from tables.detail_tables(task, model, window)
        yield from tables.cost_and_gap_tables(task, model, windows, window)
        yield from tables.probability_tables(task, model, windows, window)
        if replay.is_dated:
            yield from tables.drift_tables(task, model)
    yield tables.event_table(task, replay.ignored)
    if past:
        yield from backtest_tables(past)
