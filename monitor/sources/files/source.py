"""The bytes and text of a file, however it is compressed or encoded, as often as needed."""

import codecs
import contextlib
import io
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import filterfalse
from pathlib import Path
from typing import IO

import chardet
from xopen import xopen

from monitor.errors import MonitorError, UsageError

MAX_LINE_CHARS = 16 << 20
BLOCK_CHARS = 1 << 19
START_BYTES = 1024
CODE_FENCE = "```"  # comes along with text that is copied from Markdown
PANDAS_LINES = 'to_json(orient="records", lines=True)'

# Left to choose among all code pages, chardet gets many small Windows-1252 files wrong.
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # by a byte-order mark
_ENCODINGS = (*_MARKED, "ascii", "utf-8", "utf-16-le", "utf-16-be", "cp1252")
_TO_FIRST_ACCENT = re.compile(rb"[\0-\x7f]*.{0,64}", re.DOTALL)  # a stray byte may follow
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class Unclear(UsageError):
    """A value could mean two things, and an option has to say which."""


@dataclass(frozen=True)
class ReadOptions:
    """What a file may not show. Each is named after its option on the command line."""

    encoding: str | None = None
    dates: str | None = None
    decimal: str | None = None


def parse_encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except (LookupError, ValueError):
        raise ValueError("is not an encoding. Write it like cp1251 or shift_jis") from None
    return text


@dataclass
class FileNote:
    """What was assumed, for the user to check."""

    file: str
    text: str
    remedy: str
    on_values: bool  # and not on columns
    is_in_other_parts: bool = False

    @property
    def summary(self) -> str:
        first = f"{self.file}: {self.text}."
        return f"{first} The same goes for other parts." if self.is_in_other_parts else first

    def __str__(self) -> str:
        return f"{self.summary} {self.remedy}"


Notes = dict[str, FileNote]  # by subject. The parts of a file share it


@dataclass
class Source:
    """One file, which may be one of several parts. It is open only while it is read."""

    name: str
    path: Path
    options: ReadOptions = ReadOptions()
    number: int = 0  # its position among the parts
    keys: dict[str, str] = field(default_factory=dict)  # columns that its directories stand for
    notes: Notes = field(default_factory=dict)
    unit: str = "line"  # what a record's offset counts
    _readers: list[IO[bytes]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def position(self) -> int:
        """How many of the bytes on disk have been read."""
        return self._readers[0].tell() if self._readers else self.size

    def note(self, text: str, remedy: str, subject: str = "", *, on_values: bool = False) -> None:
        """Only the first note on a subject is kept. By default that is all that it says."""
        note = FileNote(self.name, text, remedy, on_values)
        first = self.notes.setdefault(subject or text + remedy, note)
        first.is_in_other_parts |= first.file != self.name

    def place(self, offset: int) -> str:
        return f"{self.name}, {self.unit} {offset}"

    def error(self, offset: int, text: str) -> UsageError:
        return UsageError(f"{self.place(offset)}: {text}.")

    def row_id(self, offset: int) -> str:
        """For a row that has no id. No other part's row gets the same."""
        return f"{self.number}:{offset}"

    @contextlib.contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        is_compressed = False
        try:
            with open(self.path, "rb") as named, contextlib.ExitStack() as stack:
                # Without a name, because xopen would trust that over the content.
                file = stack.enter_context(open(named.fileno(), "rb", closefd=False))
                self._readers.append(file)
                stack.callback(self._readers.remove, file)
                file.seek(0)
                content = stack.enter_context(xopen(file, "rb", threads=0))
                is_compressed = content is not file
                yield content
        except MonitorError:
            raise
        except Exception as error:  # each decompressor has its own kind
            if reason := getattr(error, "strerror", None):
                raise UsageError(f"Cannot read {self.name}: {reason}. Check the path.") from None
            if not is_compressed and not isinstance(error, OSError):
                raise
            raise UsageError(
                f"{self.name} is damaged or cut short ({error}). Copy or export it again."
            ) from None

    def start(self) -> bytes:
        with self.binary() as file:
            return file.read(START_BYTES)

    @contextlib.contextmanager
    def text(self) -> Iterator["Text"]:
        """As in Kafka, a stray byte in UTF-8 costs an event only in a field that is used."""
        codec = self._codec
        errors = "strict"
        if codecs.lookup(codec).name in ("utf-8", "utf-8-sig"):
            codec, errors = "utf-8-sig", "surrogateescape"
        with self.binary() as file, io.TextIOWrapper(file, codec, errors) as text:
            try:
                yield Text(self, text)
            except UnicodeError:
                raise UsageError(
                    f"{self.name} is not all {codec} text. Name its encoding with --encoding, or "
                    "save it as UTF-8."
                ) from None

    @cached_property
    def _codec(self) -> str:
        """By the first text that is not ASCII, however far into the file that is."""
        with self.binary() as file:
            blocks = iter(partial(file.read, START_BYTES), b"")
            sample = next(filterfalse(bytes.isascii, blocks), b"") + file.read(64) or self.start()
        found = chardet.detect(_TO_FIRST_ACCENT.findall(sample)[0], include_encodings=_ENCODINGS)[
            "encoding"
        ]
        if found and found.lower() in _MARKED:
            return found
        if self.options.encoding:
            return self.options.encoding
        if not found and self.start().startswith(b'{"'):
            return "utf-8"  # a topic's dump may hold binary records, which are rejected one by one
        if not found:
            raise UsageError(
                f"{self.name} is not text. Give CSV, JSON, JSON Lines or Parquet, or if it is "
                "text, name its encoding with --encoding."
            )
        if found not in ("ascii", "utf-8"):
            self.note(
                f"it is not UTF-8, and was read as {found}",
                "If names look wrong, give --encoding, such as cp1251 or shift_jis.",
                on_values=True,
            )
        return found


class Text:
    """Reads on through a file. Lines end in a line feed, whichever line end they have there."""

    def __init__(self, source: Source, file: IO[str]) -> None:
        self.lines_read = 0
        self._source = source
        self._file = file

    def read(self, chars: int) -> str:
        """Empty at the end of the file, as are `block` and `lines`."""
        return self._checked(self._file.read(chars))

    def block(self) -> str:
        return self.lines(BLOCK_CHARS)

    def lines(self, chars: int) -> str:
        """So many characters, and the rest of the line in which those end."""
        start = self.read(chars)
        room = MAX_LINE_CHARS - (len(start) - start.rfind("\n") - 1)
        if len(rest := self._file.readline(room)) == room:
            raise self._source.error(
                self.lines_read + 1,
                f"it has over {MAX_LINE_CHARS:,} characters. Put one event on a line, as "
                f"pandas does with {PANDAS_LINES}",
            )
        return start + self._checked(rest)

    def _checked(self, text: str) -> str:
        self.lines_read += text.count("\n")
        if not text.isascii() and _STRAY_BYTE.search(text):
            self._source.note(
                "some of it is not UTF-8. An id or class with such bytes is rejected, and such a "
                "slice value counts as __other__",
                "Save all of it as UTF-8.",
                on_values=True,
            )
        return text


def no_room(error: OSError) -> MonitorError:
    return MonitorError(
        f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Point TMPDIR at a directory "
        "with about three times as much room as the files take."
    )
