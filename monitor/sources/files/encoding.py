"""Which encoding a file is in."""

import io
import re
from typing import IO, NamedTuple

import charset_normalizer

# Left to choose among all code pages, the library gets most small Windows-1252 files wrong.
CANDIDATES = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
_TITLES = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}
_TITLES |= {"utf_16_le": "UTF-16LE", "utf_16_be": "UTF-16BE"}

_START_BYTES = 256
_BLOCK_BYTES = 1 << 16
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_WHOLE_CHARACTERS = re.compile(rb".{64}(?:.{4})*?[\0-\x7f]{4}|.*", re.DOTALL)


class Encoding(NamedTuple):
    codec: str
    has_mark: bool = False  # a byte-order mark

    @property
    def guess(self) -> str | None:
        """Its name for people, unless it is certain."""
        return None if self.has_mark else _TITLES.get(self.codec)


def find_encoding(file: IO[bytes]) -> Encoding:
    matches = charset_normalizer.from_bytes(
        _sample(file), cp_isolation=CANDIDATES, threshold=float("inf"), preemptive_behaviour=False
    )
    best = max(matches, key=_fit)
    return Encoding(best.encoding, best.bom)


def _fit(match: charset_normalizer.CharsetMatch) -> tuple[bool, float, int]:
    """The library ranks readings as prose. Events are mostly digits, separators and keys."""
    text = str(match)
    share = len(re.findall(r"[\t\n\r -~]", text)) / max(len(text), 1)
    return match.bom, share, -CANDIDATES.index(match.encoding)


def _sample(file: IO[bytes]) -> bytes:
    """The start, and the first text that is not ASCII, however far into the file that is."""
    start = b""
    while block := file.read(_BLOCK_BYTES):
        if not block.isascii() and (found := _NOT_ASCII.search(block)):
            at = found.start() // 4 * 4  # where a character begins, in UTF-32 too
            text = _WHOLE_CHARACTERS.findall(block[at:] + file.read(_BLOCK_BYTES))[0]
            return bytes((start + block[:at])[:_START_BYTES] + text)
        start = start or block[:_START_BYTES]
    return start


def parse_encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except (LookupError, ValueError):
        raise ValueError("is not an encoding. Write it like cp1251 or shift_jis") from None
    return text
