"""Finds the parts of a file: those in a directory, those that fit a pattern, or several named."""

import contextlib
import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from monitor.decode.records import listed
from monitor.engine.events import STREAMS, Rejection, Stream
from monitor.errors import UsageError
from monitor.sources.files.source import Notes, ReadOptions, Source, no_room
from monitor.syntax.text import natural

STANDARD_INPUT = Path("-")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Inputs:
    """Each stream's files, as the command line gave them. Only `send` takes one stream alone."""

    paths: Mapping[Stream, Path | Sequence[Path]]
    options: ReadOptions = field(default_factory=ReadOptions)
    names: Mapping[Path, str] = field(default_factory=dict)  # of scratch files that hold a table

    def given(self, stream: Stream) -> list[Path]:
        paths = self.paths[stream]
        return [paths] if isinstance(paths, Path) else list(paths)

    def arguments(self) -> list[str]:
        """For another command that is to read the same."""
        pairs: list[tuple[str, str]] = [
            (stream, str(path)) for stream in STREAMS for path in self.given(stream)
        ]
        pairs += [(name, value) for name, value in vars(self.options).items() if value]
        return [word for name, value in pairs for word in (f"--{name}", value)]


@dataclass(eq=False)
class Parts:
    """One stream's files, in order. A record's partition is the position of its file."""

    name: str
    sources: list[Source]
    notes: Notes  # on them all

    def place(self, rejection: Rejection) -> str:
        source = self.sources[rejection.partition]
        place = f"{source.unit} {rejection.offset}"
        return place if source.name == self.name else f"{place} of {source.name}"


@contextlib.contextmanager
def open_inputs(inputs: Inputs) -> Iterator[dict[Stream, Parts]]:
    """If both streams have the same files, they get the same object. No file is left open."""
    found = {stream: _find(inputs.given(stream)) for stream in inputs.paths}
    with contextlib.ExitStack() as stack:
        sides: dict[Stream, Parts] = {}
        for stream, paths in found.items():
            if sides and paths.keys() == found["predictions"].keys():
                sides[stream] = sides["predictions"]
                continue
            given = inputs.given(stream)
            name = inputs.names.get(given[0]) or listed(map(_name, given), most=2, show=str)
            sides[stream] = parts = Parts(name, [], Notes())
            for number, path in enumerate(paths.values()):
                own, keys = (
                    inputs.names.get(path, _name(path)),
                    {} if given == [path] else _keys(path),
                )
                kept = _rereadable(path, stack)
                parts.sources.append(Source(own, kept, inputs.options, number, keys, parts.notes))
        yield sides


def _rereadable(path: Path, scratch: contextlib.ExitStack) -> Path:
    """A pipe can be read only once, so it is copied to a scratch file."""
    with contextlib.ExitStack() as stack:
        is_input = path == STANDARD_INPUT
        try:
            file = sys.stdin.buffer if is_input else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if not is_input and path.is_file():
            return path
        try:
            copy = scratch.enter_context(tempfile.NamedTemporaryFile(prefix="monitor-"))
            shutil.copyfileobj(file, copy)
            copy.flush()
        except OSError as error:
            raise no_room(error) from None
        return Path(copy.name)


def _name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _find(given: Sequence[Path]) -> dict[object, Path]:
    """By what tells files apart, so that one that is named twice is read once."""
    found: dict[object, Path] = {}
    for path in given:
        # A shell's * gives _SUCCESS and its like as well.
        if len(given) > 1 and _is_marker(path) and path.exists():
            continue
        for part in _expand(path):
            found.setdefault(_identity(part), part)
    if not found:
        raise UsageError(f"{listed(map(str, given), show=str)} hold no events. Check the paths.")
    return found


def _identity(path: Path) -> object:
    with contextlib.suppress(OSError):
        if path != STANDARD_INPUT and (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return path


def _expand(path: Path) -> list[Path]:
    is_pattern = not os.path.lexists(path) and re.search(r"[*?[]", str(path))
    if path == STANDARD_INPUT or not (is_pattern or os.path.isdir(path)):
        return [path]
    matches = [path]
    if is_pattern:
        # What the pattern spells out is wanted, whatever it is called.
        spelled = {part for part in path.parts if not re.match(r"[*?[]", part)}
        matches = [
            match
            for match in map(Path, glob.glob(str(path), recursive=True))
            if not _is_marker(match)
            and not any(_is_hidden(name) and name not in spelled for name in match.parent.parts)
        ]
    try:
        parts = [part for match in matches for part in _within(match, ())]
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path."
        ) from None
    if not parts:
        raise UsageError(
            f"No file fits the pattern {path}. Check it."
            if is_pattern
            else f"{path} has no files, or only ones that begin with . or _. Check the path."
        )
    return sorted(parts, key=lambda path: ([natural(name) for name in path.parts], str(path)))


def _within(path: Path, above: tuple[object, ...]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (identity := _identity(path)) not in above:  # a link may lead back up
        for entry in sorted(path.iterdir()):
            if entry.name in _TABLE_LOGS:
                raise UsageError(
                    f"{path} is a {_TABLE_LOGS[entry.name]} table, whose files also hold rows that "
                    "were replaced or deleted. Export it as Parquet."
                )
            if not _is_hidden(entry.name):
                yield from _within(entry, (*above, identity))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_marker(path: Path) -> bool:
    return (
        path.name.startswith("_")
        and not re.search("[.=]", path.name)
        and path.name not in _TABLE_LOGS
    )


def _keys(path: Path) -> dict[str, str]:
    """The columns that Hive and Spark write as directories, such as model=a/."""
    pairs = (name.partition("=") for name in path.parent.parts)
    return {
        unquote(key): "" if value == _NO_VALUE else unquote(value)
        for key, sign, value in pairs
        if key and sign
    }
