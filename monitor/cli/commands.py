"""The options of the commands that print a result and end."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from monitor.cli.options import (
    WHICH_FILES,
    ConfigOption,
    Files,
    TaskOption,
    load,
    option,
    parse_seconds,
    parsed,
)
from monitor.config.sections import parse_days
from monitor.config.values import Duration, parse_time
from monitor.engine.events import SECOND
from monitor.errors import UsageError

log = logging.getLogger("monitor")
_FORMAT = typer.Option("--format", help="What to print.")
UrlOption = Annotated[str | None, option("--url URL", "Ask this service, and not files.")]


def _parse_step(text: str) -> int:
    if (step := Duration.parse(text).us) < SECOND or step % SECOND:
        raise ValueError("is not a whole number of seconds. Write it like 30s or 5m")
    return step


def _parse_label(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(?!__)([a-zA-Z_][a-zA-Z0-9_]*)=([^\ud800-\udfff]+)", text)):
        raise ValueError("is not NAME=VALUE. Write it like job=classifier-monitor")
    return match[1], match[2]


def _at(help_: str) -> Any:
    return option("--at TIME", help_, parse_time)


def evaluate(
    files: Files,
    config: ConfigOption = None,
    task: TaskOption = None,
    at: Annotated[int | None, _at("Score as of this time (that of the newest event).")] = None,
    form: Annotated[
        Literal["table", "json", "html", "prometheus", "openmetrics"], _FORMAT
    ] = "table",
    window: Annotated[
        str, option("--window NAME", "The window of the table's per-class rows, or of html.")
    ] = "all",
    mistakes: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write every wrong case here.")
    ] = None,
    backtest: Annotated[
        bool,
        typer.Option("--backtest", help="Also show what a service would have raised, and when."),
    ] = False,
    step_us: Annotated[
        int | None,
        option(
            "--step DURATION", "Between a backtest's looks, or openmetrics' points.", _parse_step
        ),
    ] = None,
    start: Annotated[
        int | None, option("--from TIME", "Begin a backtest, or openmetrics, here.", parse_time)
    ] = None,
    extra_label: Annotated[
        list[str] | None,
        option("--extra-label NAME=VALUE", "openmetrics: add this label to every series."),
    ] = None,
) -> None:
    """Compute the same scores from files, or their history for Prometheus."""
    from monitor.cli.evaluate.command import evaluate
    from monitor.cli.evaluate.replay import FileJob
    from monitor.cli.evaluate.time_order import Looks

    if not (inputs := files.inputs()):
        raise UsageError(WHICH_FILES)
    if backtest and form in ("prometheus", "openmetrics"):
        raise UsageError("--backtest needs --format table, json or html.")
    if form == "openmetrics" and mistakes:
        raise UsageError("--mistakes cannot go with --format openmetrics. Run them apart.")
    looks = Looks(step_us, start)
    if form != "openmetrics" and (extra_label or (looks != Looks() and not backtest)):
        raise UsageError(
            "--step, --from and --extra-label need --format openmetrics. The first two also go "
            "with --backtest."
        )
    labels = dict(parsed("--extra-label", _parse_label, text) for text in extra_label or ())
    job = FileJob.of(load(config), task, inputs, at, config)
    evaluate(job, form, window, mistakes, looks, labels, backtests=backtest)


def report(
    files: Files,
    url: UrlOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    period: Annotated[str, option("--period DAYS", "Such as 1d, 7d or 28d.")] = "7d",
    at: Annotated[int | None, _at("Take the last period that was whole then.")] = None,
    form: Annotated[
        Literal["table", "json", "html", "csv", "prometheus", "openmetrics"], _FORMAT
    ] = "table",
) -> None:
    """Set the last whole week beside the one before, and explain the change."""
    from monitor.cli.evaluate.replay import FileJob
    from monitor.cli.remote import RemoteService
    from monitor.cli.report import of_files, of_service, show

    inputs, settings, days = files.inputs(), load(config), parsed("--period", parse_days, period)
    if bool(inputs) == (url is not None):
        raise UsageError("Give either --url or files.")
    if inputs:
        show(of_files(FileJob.of(settings, task, inputs, at, config), days), form)
    else:
        show(of_service(RemoteService(url, settings.http), task, days, at), form)


def gate(
    files: Files,
    url: UrlOption = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    version: Annotated[
        str | None, option("--version NAME", "The version (the only new one).")
    ] = None,
    model: Annotated[str | None, option("--model NAME", "Which model, if several have it.")] = None,
    window: Annotated[str, option("--window NAME", "The window to judge.")] = "all",
    score: Annotated[
        str, option("--score NAME", "The score to compare with the baseline's.")
    ] = "macro_f1",
    wait_s: Annotated[
        float | None,
        option("--wait DURATION", "With --url: wait this long for a verdict.", parse_seconds),
    ] = None,
    at: Annotated[int | None, _at("With files: judge as of this time.")] = None,
) -> None:
    """Judge a model version: exit 0 (pass), 3 (fail) or 4 (too early to say)."""
    from monitor.cli.evaluate.replay import FileJob
    from monitor.cli.gate import Question, gate_files, gate_service
    from monitor.cli.remote import RemoteService

    inputs, settings = files.inputs(), load(config)
    question = Question(model, version, window, score)
    if inputs and url is None and wait_s is None:
        raise typer.Exit(gate_files(FileJob.of(settings, task, inputs, at, config), question))
    if inputs or at is not None or url is None:
        raise UsageError("Give either --url, perhaps with --wait, or files, perhaps with --at.")
    service, stated = RemoteService(url, settings.http), settings if config else None
    raise typer.Exit(gate_service(service, stated, task, wait_s or 0, question))


def send(
    files: Files,
    config: ConfigOption = None,
    task: TaskOption = None,
    again: Annotated[
        bool, typer.Option("--again", help="Send every row, without looking for it in the topic.")
    ] = False,
) -> None:
    """Publish the events in files to a task's topics."""
    from monitor.cli.send.command import send

    if not (inputs := files.inputs(needs_both=False)):
        raise UsageError("Give --labels FILE, --predictions FILE or both.")
    send(load(config), task, inputs, again=again)


def lookup(
    id_: Annotated[str, typer.Argument(metavar="ID")],
    url: Annotated[str | None, option("--url URL", "The service (at http.listen).")] = None,
    config: ConfigOption = None,
    task: TaskOption = None,
    form: Annotated[Literal["text", "json"], _FORMAT] = "text",
) -> None:
    """Show what a running service holds for one id, and why it counts as it does."""
    from monitor.cli.lookup import lookup
    from monitor.cli.remote import RemoteService

    lookup(RemoteService(url, load(config).http), task, id_, as_json=form == "json")


def rules(
    config: ConfigOption = None,
    form: Annotated[
        Literal["prometheus", "prometheusrule"],
        typer.Option("--format", help="A rule file, or Kubernetes resources."),
    ] = "prometheus",
) -> None:
    """Print Prometheus alert rules."""
    from monitor.outputs.generate.rules import render_rules

    settings = load(config)
    print(render_rules(settings, as_resource=form == "prometheusrule"), end="")
    for name, task in settings.tasks.items():
        alerts = task.alerts
        if not (alerts.objectives or alerts.class_objectives or alerts.slice_objectives):
            log.warning(
                "Task %s has no alerts.objectives, so no alert is on its scores' level.", name
            )


def dashboard(config: ConfigOption = None) -> None:
    """Print a Grafana dashboard."""
    from monitor.outputs.generate.dashboard import render_dashboard

    print(render_dashboard(load(config)), end="")
