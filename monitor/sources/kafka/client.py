"""All that the service asks of a Kafka client."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from monitor.decode.records import Record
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
    records: dict[str, list[Record]]  # by topic; committed records only
    positions: dict[Partition, int]  # the next offset to read, past any transaction markers
    out_of_range: bool  # the broker no longer holds some position: replace this consumer


class Consumer(Protocol):
    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        """Wait until about `max_records` have come, or the time is up."""

    def close(self) -> None: ...


class Admin(Protocol):
    """Every call is a fresh request that raises Unavailable if it fails. None creates a topic."""

    def topic_names(self) -> list[str]: ...

    def extents(self, topics: Collection[str]) -> dict[str, Extent]:
        """Topics that do not exist are left out. Ends include open transactions."""

    def commit(self, positions: Mapping[Partition, int]) -> None: ...

    def close(self) -> None: ...


def refusal(detail: str) -> MonitorError:
    return MonitorError(
        f"Kafka refuses to let this client read a topic ({detail}). Grant it Describe and Read."
    )
