"""`monitor evaluate`: the service's numbers, from files."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.text import Text

from monitor.commands.replay import Replay, replay
from monitor.config.schema import Config
from monitor.core.events import STREAMS, Stream
from monitor.core.windows import ALL
from monitor.decode.times import format_time
from monitor.errors import UsageError
from monitor.publish import tables
from monitor.publish.metrics import render_metrics
from monitor.publish.probability_tables import probability_tables
from monitor.publish.report import json_report
from monitor.publish.wording import model_title

UNLIMITED_WIDTH = 200


def evaluate(
    config: Config,
    task: str | None,
    paths: Mapping[Stream, Path],
    at: int | None,
    output_format: str,
    window: str,
) -> None:
    name = _choose_task(config, task)
    windows = config.tasks[name].window_names
    if window not in windows:
        raise UsageError(f"--window: {window!r} is not one of {', '.join(windows)}.")
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        result = replay(name, config.tasks[name], paths, at, progress)
    notes = list(_notes(result, paths))
    health = result.view.snapshot.health
    for stream in STREAMS:
        if 0 < health.events[stream] == sum(health.rejected[stream].values()):
            raise UsageError("\n".join([f"No event in {paths[stream]} can be used.", *notes]))
    if output_format == "table":
        console = Console(highlight=False, width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
        for block in _blocks(result, windows if result.is_dated else [ALL], window):
            console.print(block)
            console.print()
    elif output_format == "json":
        print(json.dumps(json_report(result.view, result.ignored), indent=2))
    else:
        sys.stdout.buffer.write(render_metrics([result.view]))
    sys.stdout.flush()
    for note in notes:
        print(note, file=sys.stdout if output_format == "table" else sys.stderr)


def _choose_task(config: Config, name: str | None) -> str:
    if name is None and len(config.tasks) == 1:
        return next(iter(config.tasks))
    if name is None or name not in config.tasks:
        problem = "The config has several tasks" if name is None else f"There is no task {name!r}"
        raise UsageError(f"{problem}. Choose one with --task: {', '.join(config.tasks)}.")
    return name


def _blocks(result: Replay, windows: list[str], window: str) -> Iterator[RenderableType]:
    task = result.view
    when = f"at {format_time(task.time)}" if result.is_dated else "from events without times"
    yield Text(f"Task {task.name}, {when}", style="bold")
    for model in task.snapshot.models:
        yield Text(f"Model {model_title(model)}", style="bold")
        yield tables.score_table(task, model, windows)
        yield from tables.detail_tables(task, model, window)
        yield from probability_tables(task, model, windows, window)
        if result.is_dated:
            yield from tables.drift_tables(task.snapshot.drift[model])
    yield tables.event_table(task, result.ignored)


def _notes(result: Replay, paths: Mapping[Stream, Path]) -> Iterator[str]:
    rejected = result.view.snapshot.health.rejected
    for (stream, reason), first in result.first_rejections.items():
        yield (
            f"{paths[stream]}: {rejected[stream][reason]:,} rejected as {reason}, the first on "
            f"line {first.offset}: {first.detail}."
        )
    for reason, first in result.first_invalid_scores.items():
        yield (
            f"{paths['predictions']}: {result.view.snapshot.health.invalid_scores[reason]:,} "
            f"counted without scores ({reason}), the first on line {first.offset}: {first.detail}."
        )
