"""`init` and `check`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, Files, StateDirOption, option, parse_seconds, parsed
from monitor.config.load import DEFAULT_CONFIG, config_path
from monitor.config.values import parse_name, parse_servers, parse_topic
from monitor.engine.events import Stream
from monitor.logs import allow_quotes
from monitor.service.config_source import ConfigSource

SampleOption = Annotated[
    int, typer.Option(metavar="N", min=10, max=1_000_000, help="Records to take from each side.")
]
SearchOption = Annotated[
    str, option("--search DURATION", "How long to look for the labels' predictions.")
]


def init(
    files: Files,
    predictions_topic: Annotated[
        str, option("--predictions-topic TOPIC", None, parse_topic)
    ] = "predictions",
    labels_topic: Annotated[
        str, option("--labels-topic TOPIC", "May be the same.", parse_topic)
    ] = "labels",
    servers: Annotated[
        str | None,
        option("--bootstrap-servers HOST:PORT", "The brokers (localhost:9092).", parse_servers),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use and carry over all but this config's tasks."),
    ] = None,
    task: Annotated[str, option("--task NAME", "What to call the task.")] = "default",
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file.")] = False,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A scored validation set, as the baseline for drift."),
    ] = None,
    sample: SampleOption = 2000,
    search: SearchOption = "30s",
) -> None:
    """Write a config from a sample of two topics, or of files."""
    from monitor.onboarding.init import init
    from monitor.onboarding.samples import Effort

    topics: dict[Stream, str] = {"predictions": predictions_topic, "labels": labels_topic}
    # A file that is about to be replaced keeps its connection settings.
    if config is None and not servers and force and output.is_file():
        config = output
    name = parsed("--task", parse_name, task.strip())
    effort = Effort(sample, parsed("--search", parse_seconds, search))
    validation = None
    if reference:
        validation = replace(files, file=[reference], predictions=None, labels=None).inputs()
    inputs = files.inputs() if files.are_given or not reference else None
    allow_quotes(True)
    init(name, inputs or topics, config, servers, output, force, effort, validation)


def check(
    files: Files,
    config: ConfigOption = None,
    task: Annotated[str | None, option("--task NAME", "Check only this task.")] = None,
    state_dir: StateDirOption = None,
    sample: SampleOption = 10_000,
    search: SearchOption = "30s",
) -> None:
    """Try a config on the state and a sample of the events, changing nothing."""
    from monitor.onboarding.check import check
    from monitor.onboarding.samples import Effort

    effort = Effort(sample, parsed("--search", parse_seconds, search))
    settings = ConfigSource(config, state_dir).load()
    allow_quotes(True)
    check(settings, task, files.inputs(), effort, config_path(config))
