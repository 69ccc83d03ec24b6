"""`evaluate` and `send`."""

import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    WHICH_FILES,
    ConfigOption,
    DatesOption,
    DecimalOption,
    EncodingOption,
    FileArgument,
    FileOption,
    TaskOption,
    file_inputs,
    load,
    parsed,
)
from monitor.config import values
from monitor.config.load import config_path
from monitor.errors import UsageError


class Format(StrEnum):
    table = "table"
    json = "json"
    html = "html"
    prometheus = "prometheus"
    openmetrics = "openmetrics"


def evaluate(
    file: FileArgument = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Score as of this time (that of the newest event)."),
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="What to print.")
    ] = Format.table,
    window: Annotated[
        str,
        typer.Option(metavar="NAME", help="The window of the table's per-class rows, or of html."),
    ] = "all",
    mistakes: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write every wrong case here.")
    ] = None,
    backtest: Annotated[
        bool,
        typer.Option("--backtest", help="Also show what a service would have raised, and when."),
    ] = False,
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Between a backtest's looks, or openmetrics' points."
        ),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Begin a backtest, or openmetrics, here."),
    ] = None,
    extra_label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="openmetrics: add this label to every series."),
    ] = None,
) -> None:
    """Compute the same scores from files, or their history for Prometheus."""
    from monitor.cli.evaluate.backfill import Backfill, parse_label, parse_step
    from monitor.cli.evaluate.backtest import Looks
    from monitor.cli.evaluate.command import evaluate

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    if not (inputs := file_inputs(file, predictions, labels, encoding, dates, decimal)):
        raise UsageError(WHICH_FILES)
    output: str | Backfill = output_format
    step_us = parsed("--step", parse_step, step) if step else None
    first = parsed("--from", values.parse_time, start) if start else None
    if backtest and output_format in (Format.prometheus, Format.openmetrics):
        raise UsageError("--backtest needs --format table, json or html.")
    if output_format == Format.openmetrics:
        if mistakes:
            raise UsageError("--mistakes cannot go with --format openmetrics. Run them apart.")
        extra = dict(parsed("--extra-label", parse_label, text) for text in extra_label or ())
        output = Backfill(step_us or parse_step("1m"), first, extra)
    elif extra_label or ((step or start) and not backtest):
        raise UsageError(
            "--step, --from and --extra-label need --format openmetrics. The first two also go "
            "with --backtest."
        )
    time = None if at is None else parsed("--at", values.parse_time, at)
    looks = Looks(step_us, first) if backtest else None
    evaluate(load(config), task, inputs, time, output, window, mistakes, looks, config_path(config))


def send(
    file: FileArgument = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    again: Annotated[
        bool, typer.Option("--again", help="Send every row, without looking for it in the topic.")
    ] = False,
) -> None:
    """Publish the events in files to a task's topics."""
    from monitor.cli.send.command import send

    inputs = file_inputs(file, predictions, labels, encoding, dates, decimal, needs_both=False)
    if not inputs:
        raise UsageError("Give --labels FILE, --predictions FILE or both.")
    send(load(config), task, inputs, again=again)
