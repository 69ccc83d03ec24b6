"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import logging
import signal
import sys
from typing import Annotated

import typer

from monitor import __version__
from monitor.cli import commands, serving, setup
from monitor.cli.options import ReadsFiles, with_files
from monitor.errors import MonitorError
from monitor.logs import start_logging

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serving.demo)
app.command(cls=ReadsFiles)(with_files(setup.init))
app.command(cls=ReadsFiles)(with_files(setup.check))
app.command()(serving.run)
for _command in (commands.evaluate, commands.report, commands.send, commands.gate):
    app.command(cls=ReadsFiles)(with_files(_command))
app.command()(commands.lookup)

_generate = typer.Typer(no_args_is_help=True, help="Print alert rules or a dashboard for a config.")
_generate.command()(commands.rules)
_generate.command()(commands.dashboard)
app.add_typer(_generate, name="generate")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"classifier-monitor {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Live, exact classification scores from Kafka events, as Prometheus metrics."""


def main() -> None:
    # Batches make many short-lived objects and no cycles; the default setting scans them all.
    gc.set_threshold(100_000)
    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        app(prog_name="monitor")
    except MonitorError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except Exception:
        logging.getLogger(__name__).exception("The monitor failed.")
        sys.exit(1)
