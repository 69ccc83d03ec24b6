"""What several commands take, and how it is read."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand

from monitor.config.load import config_path, load_config
from monitor.config.schema import Config
from monitor.config.values import Duration
from monitor.engine.events import SECOND, STREAMS
from monitor.errors import UsageError
from monitor.logs import allow_quotes
from monitor.syntax.times import parse_date_style

if TYPE_CHECKING:
    from monitor.sources.files.parts import Inputs

FILE_HELP = "CSV, JSON or Parquet: files, a directory or a pattern; - is standard input."
WHICH_FILES = "Give --predictions FILE and --labels FILE, or one FILE that holds both."
T = TypeVar("T")


def parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {text!r} {error}.") from None


def parse_seconds(text: str) -> float:
    return Duration.parse(text).us / SECOND


def option(usage: str, help_: str | None, parse: Callable[[str], object] = str) -> Any:
    """`usage` is like `--at TIME`. The command gets what `parse` makes of the text."""
    flag, metavar = usage.split()
    return typer.Option(flag, metavar=metavar, help=help_, parser=lambda t: parsed(flag, parse, t))


ConfigOption = Annotated[
    Path | None,
    option("--config FILE", "The config. Without it: ./config.yaml, else the defaults.", Path),
]
TaskOption = Annotated[str | None, option("--task NAME", "Which task, if the config has several.")]
StateDirOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the state is kept (./state).")
]
_Paths = Annotated[list[Path] | None, typer.Option(metavar="FILE...", help=FILE_HELP)]
_STYLE_HELP = "A file's times: dmy, mdy, ymd, excel, epoch or a pattern."


@dataclass(frozen=True)
class Files:
    """The arguments of every command that reads files."""

    file: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Predictions and labels in the same files."),
    ] = None
    predictions: _Paths = None
    labels: _Paths = None
    dates: Annotated[str | None, option("--dates STYLE", _STYLE_HELP, parse_date_style)] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="A table's decimal mark, if 1,000 or 1.000 is unclear."),
    ] = None
    encoding: Annotated[
        str | None, option("--encoding NAME", "Of files without a byte-order mark.")
    ] = None

    @property
    def are_given(self) -> bool:
        return bool(self.file or self.predictions or self.labels)

    def inputs(self, needs_both: bool = True) -> "Inputs | None":
        """None if no file is given."""
        from monitor.sources.files.parts import Inputs
        from monitor.sources.files.source import ReadOptions, parse_encoding

        if not self.are_given:
            if self.encoding or self.dates or self.decimal:
                raise UsageError(f"--dates, --decimal and --encoding are for files. {WHICH_FILES}")
            return None
        if self.file and (self.predictions or self.labels):
            raise UsageError(WHICH_FILES)
        given = self.file or self.predictions, self.file or self.labels
        if needs_both and not all(given):
            raise UsageError("Give both --predictions and --labels, or one FILE that holds both.")
        encoding = self.encoding and parsed("--encoding", parse_encoding, self.encoding)
        paths = {stream: own for stream, own in zip(STREAMS, given, strict=True) if own}
        return Inputs(paths, ReadOptions(encoding, self.dates, self.decimal))


def with_files(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the fields of Files in place of the command's first parameter."""
    shared = inspect.signature(Files).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        command(Files(**{name: given.pop(name) for name in shared}), **given)

    spread.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return spread


class ReadsFiles(TyperCommand):
    """Takes `--labels a b`, which a shell makes of `--labels *`, for `--labels a --labels b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = ""
        for word in args:
            if word.startswith("-") and word != "-":
                flag = word.partition("=")[0]
            elif flag in ("--predictions", "--labels") and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


def load(path: Path | None) -> Config:
    """Output that goes to a file or a pipe may reach others, so it is as discreet as the log."""
    config = load_config(config_path(path))
    allow_quotes(config.http.show_ids or (sys.stdout.isatty() and sys.stderr.isatty()))
    return config
