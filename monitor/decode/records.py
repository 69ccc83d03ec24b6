"""What sources hand to the decoder."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

# A write to the store holds the GIL, so larger batches would delay scrapes.
BATCH_RECORDS = 25_000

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

    def __init__(self, reason: str, detail: str) -> None:
        self.reason = reason
        self.detail = detail

    def bare(self) -> "BadEvent":
        """A copy to keep. The original's traceback and context hold the whole batch, in a cycle."""
        return BadEvent(self.reason, self.detail)


REASONS = (
    "undecodable",
    "too_large",
    "too_deep",
    "unknown_schema",
    "bad_schema",
    "no_id",
    "bad_id",
    "no_class",
    "bad_class",
    "unknown_class",
    "bad_model",
    "bad_weight",
    "bad_time",
    "future_time",
    "too_many_classes",
    "too_many_models",
)


def quoted(value: object) -> str:
    """A value from an event, made safe for one line of a log or a terminal."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def listed(names: Iterable[str], most: int = 30, show: Callable[[str], str] = quoted) -> str:
    shown = [show(name) for name in names if name]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
