"""What several commands take, and how it is read."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from monitor.config.load import config_path, load_config
from monitor.config.schema import Config
from monitor.engine.events import STREAMS
from monitor.errors import UsageError
from monitor.logs import allow_quotes

if TYPE_CHECKING:
    from monitor.sources.files.parts import Inputs

FILE_HELP = "CSV, JSON or Parquet: files, a directory or a pattern; - is standard input."
WHICH_FILES = "Give --predictions FILE and --labels FILE, or one FILE that holds both."
T = TypeVar("T")
ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The config. Without it: ./config.yaml, else the defaults."),
]
TaskOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which task, if the config has several.")
]
StateDirOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the state is kept (./state).")
]


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


FileArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="Predictions and labels in the same files."),
]
FileOption = Annotated[list[Path] | None, typer.Option(metavar="FILE...", help=FILE_HELP)]
DatesOption = Annotated[
    str | None,
    typer.Option(metavar="STYLE", help="A file's times: dmy, mdy, ymd, excel, epoch or a pattern."),
]
DecimalOption = Annotated[
    DecimalMark | None, typer.Option(help="A table's decimal mark, if 1,000 or 1.000 is unclear.")
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of files without a byte-order mark.")
]


class ReadsFiles(TyperCommand):
    """Takes `--labels a b`, which a shell makes of `--labels *`, for `--labels a --labels b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-") and word != "-":
                option = word.partition("=")[0]
            elif option in ("--predictions", "--labels") and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def file_inputs(
    both: list[Path] | None,
    predictions: list[Path] | None,
    labels: list[Path] | None,
    encoding: str | None,
    dates: str | None,
    decimal: DecimalMark | None,
    needs_both: bool = True,
) -> "Inputs | None":
    """None if no file is given."""
    from monitor.sources.files.parts import Inputs
    from monitor.sources.files.source import ReadOptions, parse_encoding
    from monitor.syntax.times import parse_date_style

    if not (both or predictions or labels):
        if encoding or dates or decimal:
            raise UsageError(f"--dates, --decimal and --encoding are for files. {WHICH_FILES}")
        return None
    if both and not (predictions or labels):
        predictions = labels = both
    elif both:
        raise UsageError(WHICH_FILES)
    elif needs_both and not (predictions and labels):
        raise UsageError("Give both --predictions and --labels, or one FILE that holds both.")
    options = ReadOptions(
        encoding and parsed("--encoding", parse_encoding, encoding),
        dates and parsed("--dates", parse_date_style, dates),
        decimal,
    )
    given = zip(STREAMS, (predictions, labels), strict=True)
    return Inputs({stream: paths for stream, paths in given if paths}, options)


def load(path: Path | None) -> Config:
    """Output that goes to a file or a pipe may reach others, so it is as discreet as the log."""
    config = load_config(config_path(path))
    allow_quotes(config.http.show_ids or (sys.stdout.isatty() and sys.stderr.isatty()))
    return config


def parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {text!r} {error}.") from None
