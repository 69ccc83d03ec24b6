"""`init` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigOption,
    DatesOption,
    DecimalOption,
    EncodingOption,
    FileArgument,
    FileOption,
    StateDirOption,
    file_inputs,
    parsed,
)
from monitor.config import values
from monitor.config.load import DEFAULT_CONFIG, config_path
from monitor.config.values import Duration
from monitor.engine.events import Stream
from monitor.logs import allow_quotes
from monitor.service.config_source import ConfigSource

SampleOption = Annotated[
    int, typer.Option(metavar="N", min=10, max=1_000_000, help="Records to take from each side.")
]
SearchOption = Annotated[
    str, typer.Option(metavar="DURATION", help="How long to look for the labels' predictions.")
]


def init(
    file: FileArgument = None,
    predictions_topic: Annotated[str, typer.Option(metavar="TOPIC")] = "predictions",
    labels_topic: Annotated[str, typer.Option(metavar="TOPIC", help="May be the same.")] = "labels",
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The brokers (localhost:9092).")
    ] = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use and carry over all but this config's tasks."),
    ] = None,
    task: Annotated[str, typer.Option(metavar="NAME", help="What to call the task.")] = "default",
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

    topics: dict[Stream, str] = {
        "predictions": parsed("--predictions-topic", values.parse_topic, predictions_topic),
        "labels": parsed("--labels-topic", values.parse_topic, labels_topic),
    }
    servers = bootstrap_servers and parsed(
        "--bootstrap-servers", values.parse_servers, bootstrap_servers
    )
    # A file that is about to be replaced keeps its connection settings.
    if config is None and not servers and force and output.is_file():
        config = output
    name = parsed("--task", values.parse_name, task.strip())
    effort = Effort(sample, parsed("--search", Duration.parse, search).us / 1e6)
    validation = (
        file_inputs([reference], None, None, encoding, dates, decimal) if reference else None
    )
    has_files = file or predictions or labels or not reference
    files = file_inputs(file, predictions, labels, encoding, dates, decimal) if has_files else None
    allow_quotes(True)
    init(name, files or topics, config, servers, output, force, effort, validation)


def check(
    file: FileArgument = None,
    config: ConfigOption = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Check only this task.")] = None,
    state_dir: StateDirOption = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    sample: SampleOption = 10_000,
    search: SearchOption = "30s",
) -> None:
    """Try a config on the state and a sample of the events, changing nothing."""
    from monitor.onboarding.check import check
    from monitor.onboarding.samples import Effort

    effort = Effort(sample, parsed("--search", Duration.parse, search).us / 1e6)
    settings = ConfigSource(config, state_dir).load()
    allow_quotes(True)
    files = file_inputs(file, predictions, labels, encoding, dates, decimal)
    check(settings, task, files, effort, config_path(config))
