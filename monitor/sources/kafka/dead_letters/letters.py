"""What a dead letter holds, and all that writing one asks of a Kafka client."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from monitor.core.events import Rejection, Stream
from monitor.decode.records import Record

PREFIX = "monitor."
DELIVERY_TIMEOUT_S = 10
MAX_LETTER_BYTES = 16 << 20  # the topic's own limit is usually far lower


class Letter(NamedTuple):
    task: str
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def size(self) -> int:
        """Roughly, in memory."""
        parts = [self.key, self.value, *(part for header in self.headers for part in header)]
        return sum(50 + len(part or "") for part in parts)


def letters_for(
    task: str, stream: Stream, topic: str, records: Sequence[Record], rejections: list[Rejection]
) -> Iterator[Letter]:
    """One for each record that was rejected, with the first reason if it held several events."""
    first = {(each.partition, each.offset): each for each in reversed(rejections)}
    for record in records if first else ():
        if rejection := first.get((record.partition, record.offset)):
            own = {
                "reason": rejection.reason,
                "detail": rejection.detail,
                "task": task,
                "stream": stream,
                "topic": topic,
                "partition": record.partition,
                "offset": record.offset,
                "timestamp": record.time_ms,
            }
            added = [(PREFIX + k, str(v).encode(errors="replace")) for k, v in own.items()]
            value = record.value if isinstance(record.value, bytes) else None
            yield Letter(task, record.key, value, [*record.headers, *added])


class Producer(Protocol):
    def write(self, topic: str, letters: Sequence[Letter]) -> list[str | None]:
        """For each letter, why it failed, or None once the broker has it. Creates no topic."""

    def close(self) -> None: ...
