"""The bytes and text of a file, however it is compressed or encoded, as often as needed."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from monitor.errors import MonitorError, UsageError

STANDARD_INPUT = Path("-")
MAX_LINE_CHARS = 16 << 20
BLOCK_CHARS = 1 << 19
CODE_FENCE = "```"  # comes along with text that is copied from Markdown

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_REFUSED = {
    b"PK\x03\x04": "a spreadsheet (.xlsx, .ods) or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Pass it through zstdcat",
    b"ARROW1": "an Arrow file. Save it as Parquet or CSV",
    b"Obj\x01": "an Avro file. Save it as Parquet or JSON Lines",
}
_MARKS = {  # UTF-32's mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_AS_WINDOWS = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}


@dataclass
class Source:
    name: str
    path: Path
    encoding: str | None = None
    unit: str = "line"  # what a record's offset counts
    # What was assumed, for the user to check, by subject.
    notes: dict[str, str] = field(default_factory=dict)
    _readers: list[IO[bytes]] = field(default_factory=list)

    @property
    def position(self) -> int:
        """How many of the bytes on disk have been read."""
        return self._readers[0].tell() if self._readers else self.path.stat().st_size

    def note(self, text: str, subject: str | None = None) -> None:
        """It replaces an earlier note on the same subject, which by default is the text itself."""
        self.notes[subject or text] = f"{self.name}: {text}."

    def error(self, offset: int, text: str) -> UsageError:
        return UsageError(f"{self.name}, {self.unit} {offset}: {text}.")

    @contextlib.contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with open(self.path, "rb") as file, contextlib.ExitStack() as stack:
                self._readers.append(file)
                stack.callback(self._readers.remove, file)
                file.seek(0)
                start = _start(file)
                opener = next((o for m, o in _DECOMPRESSORS.items() if start.startswith(m)), None)
                yield stack.enter_context(opener(file)) if opener else file
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if reason := getattr(error, "strerror", None):
                raise UsageError(f"Cannot read {self.name}: {reason}. Check the path.") from None
            raise UsageError(
                f"{self.name} is damaged or cut short ({error}). Copy or export it again."
            ) from None

    def start(self) -> bytes:
        with self.binary() as file:
            return _start(file)

    @contextlib.contextmanager
    def text(self) -> Iterator["Text"]:
        with self.binary() as file:
            encoding = self._encoding(_start(file))
            errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
            with io.TextIOWrapper(file, encoding, errors) as text:
                try:
                    yield Text(self, text)
                except UnicodeError:
                    raise UsageError(
                        f"{self.name} is not all {encoding} text. Name its encoding with "
                        "--encoding, or save it as UTF-8."
                    ) from None

    def _encoding(self, start: bytes) -> str:
        for magic, what in _REFUSED.items():
            if start.startswith(magic):
                raise UsageError(f"{self.name} is {what}.")
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        if self.encoding:
            return self.encoding
        even, odd = start[::2].count(0), start[1::2].count(0)
        if abs(even - odd) > len(start) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        if len(re.findall(rb"[\0-\x08]", start)) > max(4, len(start) / 50):
            raise UsageError(f"{self.name} is not text. Give CSV, JSON, JSON Lines or Parquet.")
        return "utf-8-sig"


class Text:
    """Reads on through a file. Lines end in a line feed, whichever line end they have there."""

    def __init__(self, source: Source, file: IO[str]) -> None:
        self.lines_read = 0
        self._source = source
        self._file = file

    def read(self, chars: int) -> str:
        """Empty at the end of the file, as are `line` and `block`."""
        return self._checked(self._file.read(chars))

    def line(self) -> str:
        return self._to_line_end("")

    def block(self) -> str:
        """Whole lines: BLOCK_CHARS, and the rest of the line in which those end."""
        return self._to_line_end(self.read(BLOCK_CHARS))

    def _to_line_end(self, start: str) -> str:
        room = MAX_LINE_CHARS - (len(start) - start.rfind("\n") - 1)
        rest = self._file.readline(room)
        if len(rest) == room:
            raise self._source.error(
                self.lines_read + 1,
                f"it has over {MAX_LINE_CHARS:,} characters. Put one event on a line",
            )
        return start + self._checked(rest)

    def _checked(self, text: str) -> str:
        """Repaired byte by byte, because a file that two programs wrote to may be partly UTF-8."""
        self.lines_read += text.count("\n")
        if text.isascii() or not _STRAY_BYTE.search(text):
            return text
        self._source.note(
            "it is not UTF-8, and was read as Windows-1252. If names look wrong, give "
            "--encoding, such as cp1251 or shift_jis"
        )
        return text.translate(_AS_WINDOWS)


def _start(file: IO[bytes]) -> bytes:
    start = file.read(1024)
    file.seek(0)
    return start


@contextlib.contextmanager
def open_source(path: Path, encoding: str | None = None) -> Iterator[Source]:
    """A pipe can be read only once, so it is copied to a scratch file."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with contextlib.ExitStack() as stack:
        try:
            is_input = path == STANDARD_INPUT
            file = sys.stdin.buffer if is_input else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise UsageError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        if is_input or not path.is_file():
            try:
                copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="monitor-"))
                shutil.copyfileobj(file, copy)
                copy.flush()
            except OSError as error:
                raise no_room(error) from None
            path = Path(copy.name)
        yield Source(name, path, encoding)


def parse_encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except (LookupError, ValueError):
        raise ValueError("is not an encoding. Write it like cp1251 or shift_jis") from None
    return text


def no_room(error: OSError) -> MonitorError:
    return MonitorError(
        f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Point TMPDIR at a directory "
        "with about three times as much room as the files take."
    )
