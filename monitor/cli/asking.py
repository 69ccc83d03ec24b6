"""`gate`, `report` and `lookup`."""

import signal
from typing import Annotated, Literal

import typer

from monitor.cli.options import (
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
from monitor.config.sections import parse_days
from monitor.config.values import Duration
from monitor.errors import UsageError

Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Ask this service, and not files.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Which model, if several have it.")]
Version = Annotated[
    str | None, typer.Option(metavar="NAME", help="The version (the only new one).")
]
Window = Annotated[str, typer.Option(metavar="NAME", help="The window to judge.")]
Score = Annotated[
    str, typer.Option(metavar="NAME", help="The score to compare with the baseline's.")
]
Wait = Annotated[
    str | None, typer.Option(metavar="DURATION", help="With --url: wait this long for a verdict.")
]
At = Annotated[str | None, typer.Option(metavar="TIME", help="With files: judge as of this time.")]


def gate(
    file: FileArgument = None,
    url: Url = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    version: Version = None,
    model: Model = None,
    window: Window = "all",
    score: Score = "macro_f1",
    wait: Wait = None,
    at: At = None,
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Judge a model version: exit 0 (pass), 3 (fail) or 4 (too early to say)."""
    from monitor.cli.gate import Question, gate_files, gate_service
    from monitor.cli.remote import RemoteService

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    inputs = file_inputs(file, predictions, labels, encoding, dates, decimal)
    settings, question = load(config), Question(model, version, window, score)
    if inputs and url is None and wait is None:
        time = None if at is None else parsed("--at", values.parse_time, at)
        raise typer.Exit(gate_files(settings, task, inputs, time, question, config_path(config)))
    if inputs or at or url is None:
        raise UsageError("Give either --url, perhaps with --wait, or files, perhaps with --at.")
    wait_s = parsed("--wait", Duration.parse, wait or "0").us / 1e6
    service, stated = RemoteService(url, settings.http), settings if config else None
    raise typer.Exit(gate_service(service, stated, task, wait_s, question))


def report(
    file: FileArgument = None,
    url: Url = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    period: Annotated[str, typer.Option(metavar="DAYS", help="Such as 1d, 7d or 28d.")] = "7d",
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Take the last period that was whole then.")
    ] = None,
    form: Annotated[
        Literal["table", "json", "html", "csv", "prometheus", "openmetrics"],
        typer.Option("--format", help="What to print."),
    ] = "table",
    dates: DatesOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Set the last whole week beside the one before, and explain the change."""
    from monitor.cli.remote import RemoteService
    from monitor.cli.report import of_files, of_service, show

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    inputs = file_inputs(file, predictions, labels, encoding, dates, decimal)
    settings, days = load(config), parsed("--period", parse_days, period)
    time = None if at is None else parsed("--at", values.parse_time, at)
    if bool(inputs) == (url is not None):
        raise UsageError("Give either --url or files.")
    if inputs:
        show(of_files(settings, task, inputs, days, time, config_path(config)), form)
    else:
        show(of_service(RemoteService(url, settings.http), task, days, time), form)


def lookup(
    id_: Annotated[str, typer.Argument(metavar="ID")],
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The service (at http.listen).")
    ] = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    form: Annotated[
        Literal["text", "json"], typer.Option("--format", help="What to print.")
    ] = "text",
) -> None:
    """Show what a running service holds for one id, and why it counts as it does."""
    from monitor.cli.lookup import lookup
    from monitor.cli.remote import RemoteService

    lookup(RemoteService(url, load(config).http), task, id_, as_json=form == "json")
