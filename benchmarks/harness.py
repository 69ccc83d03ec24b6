"""What a benchmark runs in: its command line, a scratch directory, and rounds of contestants."""

import argparse
import contextlib
import shutil
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmarks.contestants import ContestantError, Result
from benchmarks.report import Report
from tests.support.broker import CACHE


def command_line(name: str, description: str | None, repeats: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    add_number(parser, "--repeats", repeats, "runs, of which the median is shown")
    return parser


def add_number(parser: argparse.ArgumentParser, flag: str, default: int, meaning: str) -> None:
    def positive(text: str) -> int:
        if not text.isdecimal() or int(text) < 1:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
        return int(text)

    parser.add_argument(
        flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default:,})"
    )


def add_names(parser: argparse.ArgumentParser, flag: str, names: list[str]) -> None:
    meaning = "any of: %(choices)s (default: all)"
    parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help=meaning)


def add_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", metavar="REV", help="measure this git revision instead")


def conduct(measure: Callable[[Path], Report], *programs: str) -> None:
    """Calls `measure` with a scratch directory, and exits with 1 if a target was missed."""
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"The benchmark needs JDK 17 and Maven; not on PATH: {', '.join(missing)}.")
    # Unwinding stops the broker and the running contestant.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    CACHE.mkdir(exist_ok=True)
    try:
        # Not the system's temporary directory, which is often memory: stores must be on a disk.
        with directory_in(CACHE) as scratch:
            sys.exit(measure(scratch).missed)
    except ContestantError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


@contextlib.contextmanager
def directory_in(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as directory:
        yield Path(directory)


def in_rounds(
    runs: Mapping[str, Callable[[Path], Result]], repeats: int, scratch: Path
) -> dict[str, Result]:
    """Each one's medians. They take turns, so that they share a slow spell of the machine."""
    results: dict[str, list[Result]] = {name: [] for name in runs}
    for number in range(1, repeats + 1):
        for name, run in runs.items():
            with directory_in(scratch) as directory:
                try:
                    results[name].append(result := run(directory))
                except ContestantError as error:
                    raise ContestantError(f"{name}: {error}") from None
            say(f"{name}, round {number}: {result.elapsed_s:.1f} s, {result.cpu_s:.1f} s of CPU")
    return {name: _medians(own) for name, own in results.items()}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _medians(results: list[Result]) -> Result:
    """For memory, the highest."""
    with_expiry = [result.with_expiry for result in results if result.with_expiry]
    return Result(
        statistics.median(result.elapsed_s for result in results),
        statistics.median(result.cpu_s for result in results),
        max(result.peak_rss_bytes for result in results),
        _medians(with_expiry) if with_expiry else None,
    )
