"""What sources hand to the decoder, and how messages speak of it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from monitor.logs import may_quote

# A write to the store holds the GIL, so larger batches would delay scrapes.
BATCH_RECORDS = 25_000

MAX_PATTERN_CHARS = 40

_FIELD_NAME = re.compile(r"(?:[^\W\d]|[-. ]){1,40}")

Headers = Sequence[tuple[str, bytes | None]]


class Record(Struct, gc=False):
    partition: int
    offset: int  # in a file, the line
    time_ms: int  # negative if there is none
    key: bytes | None
    # JSON, or a document that is decoded already, or why that failed. None is a tombstone.
    value: "bytes | Mapping[str, object] | BadEvent | None"
    headers: Headers = ()


class BadEvent(Exception):
    """The event is counted under `reason` and skipped. `detail` gives the cause and the remedy."""

    def __init__(self, reason: str, detail: str, of_scores: str | None = None) -> None:
        self.reason = reason
        self.detail = detail
        self.of_scores = of_scores  # in place of `detail`, if the class came from a score's name

    def bare(self) -> "BadEvent":
        """A copy to keep. The original's traceback and context hold the whole batch, in a cycle."""
        return BadEvent(self.reason, self.detail, self.of_scores)


REASONS = {  # for a rejection, with what each means
    "undecodable": "not readable in the stream's format",
    "too_large": "larger than limits.event_bytes",
    "too_deep": "nested too deeply",
    "unknown_schema": "the schema registry has no such schema",
    "bad_schema": "the schema in the registry cannot be used",
    "no_id": "nothing at the id path",
    "bad_id": "the id is not short text or a number",
    "no_class": "nothing at the class path",
    "bad_class": "the class is too long, or not in the form that the config reads",
    "unknown_class": "the class is not in the list of classes",
    "bad_model": "the model or version is not short text",
    "bad_weight": "the weight or sample rate is missing, negative, no number or out of range",
    "bad_time": "the time is not a clear date or an epoch number, from 1970 on",
    "future_time": "the time is more than join.max_future ahead",
    "too_many_classes": "more classes than limits.classes",
    "too_many_models": "more model versions than limits.models",
}


def quoted(value: object) -> str:
    """The one way for a value from an event into a message. Unless `may_quote`, only its shape."""
    if may_quote() or value is None or isinstance(value, list | dict):
        return verbatim(value)
    if isinstance(value, str):
        length = "1 character" if len(value) == 1 else f"{len(value):,} characters"
        return f"<text of {length}, like {_pattern(value)}>" if value else "<empty text>"
    if isinstance(value, bool):
        return "<true or false>"
    if isinstance(value, int | float):
        return f"<a number like {_pattern(repr(value))}>"
    return f"<{len(value):,} bytes>" if isinstance(value, bytes) else f"<a {type(value).__name__}>"


def _pattern(text: str) -> str:
    """Ann-07 is Aaa-99."""

    def blurred(char: str) -> str:
        if char.isalnum():
            return "9" if char.isnumeric() else "A" if char.isupper() else "a"
        return char if " " <= char <= "~" else "?"

    pattern = "".join(map(blurred, text[:MAX_PATTERN_CHARS]))
    return pattern if len(text) <= MAX_PATTERN_CHARS else f"{pattern}..."


def field_name(name: str) -> str:
    """A file's column or key. More than words may be data, as when the header is missing."""
    return verbatim(name) if _FIELD_NAME.fullmatch(name) else quoted(name)


def verbatim(value: object) -> str:
    """For what is no secret, such as a class that has scores. Safe for one line of a terminal."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def listed(names: Iterable[str], most: int = 30, show: Callable[[str], str] = quoted) -> str:
    shown = [show(name) for name in names if name]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
