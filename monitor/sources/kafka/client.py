"""What the Kafka clients give and raise."""

from typing import NamedTuple, Protocol

from monitor.decode.records import BATCH_RECORDS, Record
from monitor.errors import MonitorError

REQUEST_TIMEOUT_S = 5
CLIENT_ID = "classifier-monitor"

Partition = tuple[str, int]  # topic, number


class Unavailable(Exception):
    """The broker did not answer. Close the client and try again with a new one."""


class Denied(Unavailable):
    """We cannot get in, for a known reason. The message names it and the remedy."""

    def __init__(self, message: str, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass  # it is some other service's outage, not a wrong setting


class Extent(NamedTuple):
    """The offsets that a topic holds: from `starts[p]` up to, not including, `ends[p]`."""

    topic_id: str | None  # 32 hex digits, new when the topic is recreated; old brokers have none
    starts: dict[int, int]
    ends: dict[int, int]


class Fetched(NamedTuple):
    by_partition: dict[Partition, list[Record]]  # committed records only
    positions: dict[Partition, int]  # the next offset to read, past any transaction markers
    out_of_range: bool  # the broker no longer holds some position: replace this consumer
    denial: str | None = None  # the cause and the remedy, if this consumer cannot get in

    @property
    def records(self) -> dict[str, list[Record]]:
        """By topic."""
        by_topic: dict[str, list[Record]] = {}
        for (topic, _), records in self.by_partition.items():
            by_topic.setdefault(topic, []).extend(records)
        return by_topic


class Consumer(Protocol):
    """It creates no topic. The `max_bytes` that it is opened with bounds what it fetches ahead."""

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        """Wait until `max_records` have come, or about `max_bytes`, or the time is up."""

    def close(self) -> None: ...


class Refused(MonitorError):
    """A broker with ACLs answers so for a topic that does not exist, too."""

    def __str__(self) -> str:
        return (
            f"Kafka refuses to let this client read a topic ({self.args[0]}). Grant it Describe "
            "and Read."
        )


class ProducerRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Bounds(NamedTuple):
    """Of one batch, for all its tasks together. A record is never split, so the last may pass them.

    So a backlog of any length takes the same memory. A batch is decoded from one poll, which keeps
    to `size` too. Beside those, a consumer holds what its client has fetched ahead: kafka-python
    keeps that compressed, and confluent-kafka does not. A producer's batch is always fetched whole.
    """

    rows: int = BATCH_RECORDS  # events and rejections. A record counts as one at least
    size: int = 4 << 20  # bytes of keys, values and headers, after decompression

    def shared_by(self, readers: int) -> "Bounds":
        """For each of several that work at the same time. Below a tenth, batches get slow."""
        parts = min(readers, 10)
        return Bounds(self.rows // parts, self.size // parts)
