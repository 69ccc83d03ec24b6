"""kafka-python's consumer, and how any of its clients is made."""

import contextlib
import logging
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import kafka
from kafka import errors

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Record
from monitor.sources.kafka.client import (
    CLIENT_ID,
    REQUEST_TIMEOUT_S,
    Fetched,
    Partition,
    Refused,
    Unavailable,
)
from monitor.sources.kafka.record_batches import RecordBatch, read_whole_batches
from monitor.sources.kafka.security import kafka_python_security

# It logs every reconnection as an error. The service says once what is wrong.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)

MAX_RESPONSE_BYTES = 100_000_000  # as in the other client


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except errors.TopicAuthorizationFailedError as error:
        raise Refused(str(error)) from error
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(type(error).__name__) from error


def construct(kind: Any, config: KafkaConfig, **settings: Any) -> Any:
    """A client that creates no topic, and leaves no thread or socket open if it cannot connect."""
    client, version = kind.__new__(kind), config.api_version
    with translated_errors():
        try:
            client.__init__(
                bootstrap_servers=config.bootstrap_servers.split(","),
                client_id=CLIENT_ID,
                api_version=tuple(map(int, version.split("."))) if version else None,
                bootstrap_timeout_ms=REQUEST_TIMEOUT_S * 1000,
                reconnect_backoff_max_ms=1000,
                **kafka_python_security(config),
                **settings,
            )
        except errors.KafkaError:
            if hasattr(client, "_net"):
                client._client.close()
                client._net.close()
            raise
    # The argument of this name never reaches the object that asks for metadata. No topic has been
    # named to that object yet.
    client._manager.cluster.config["allow_auto_create_topics"] = False
    return client


class KafkaPythonConsumer:
    def __init__(
        self,
        config: KafkaConfig,
        positions: Mapping[Partition, int],
        max_bytes: int,
        wait_ms: int | None,
    ) -> None:
        self._consumer = construct(
            kafka.KafkaConsumer,
            config,
            enable_auto_commit=False,
            auto_offset_reset="none",  # any other value skips lost offsets in silence
            isolation_level="read_committed",
            fetch_max_wait_ms=wait_ms or 500,  # each request costs CPU, and a record ends it
            fetch_max_bytes=max_bytes,  # a larger batch still comes
            receive_message_max_bytes=MAX_RESPONSE_BYTES,
            metrics_enabled=False,
        )
        read_whole_batches(self._consumer)
        self._partitions = [kafka.TopicPartition(*partition) for partition in positions]
        self._consumer.assign(self._partitions)
        for partition in self._partitions:
            self._consumer.seek(partition, positions[partition])
        self._positions = dict(positions)
        self._max_bytes = max_bytes
        self._batches: deque[tuple[Partition, RecordBatch]] = deque()  # fetched, still packed

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        fetched: dict[Partition, list[Record]] = {}
        deadline, room, has_asked = time.monotonic() + timeout_s, self._max_bytes, False
        try:
            while min(room, max_records) > 0:
                if self._batches:
                    partition, records, size = self._unpack(max_records, room)
                    if records:
                        fetched.setdefault(partition, []).extend(records)
                        room, max_records = room - size, max_records - len(records)
                elif (wait_s := deadline - time.monotonic()) > 0 or not has_asked:
                    has_asked = True
                    self._fetch(max(0.0, wait_s))
                else:
                    break
        except Unavailable as error:
            if isinstance(
                error.__cause__, errors.OffsetOutOfRangeError | errors.LogTruncationError
            ):
                return Fetched(fetched, dict(self._positions), out_of_range=True)
            if not fetched:
                raise
        return Fetched(fetched, dict(self._positions), out_of_range=False)

    def _fetch(self, wait_s: float) -> None:
        with translated_errors():
            found = self._consumer.poll(wait_s * 1000, sys.maxsize)
            # The next fetch travels while this one is decoded. One that is sent while an answer
            # lies unread would leave out the partitions in that answer, and wait for the idle ones.
            fetcher = self._consumer._fetcher
            if found and not fetcher.in_flight_fetches() and not fetcher._completed_fetches:
                fetcher.send_fetches()
        self._batches.extend((tuple(p), batch) for p, batches in found.items() for batch in batches)

    def _unpack(self, max_records: int, room: int) -> tuple[Partition, list[Record], int]:
        """As much of the oldest batch as there is room for, and its size."""
        partition, batch = self._batches.popleft()
        (records, size), position = batch.unpack(), batch.offset + 1
        count = min(max_records, 1 + room * len(records) // (size + 1))
        if rest := records[count:]:
            rest_size = size * len(rest) // len(records)
            self._batches.appendleft(
                (partition, RecordBatch(batch.offset, lambda: (rest, rest_size)))
            )
            records, size, position = records[:count], size - rest_size, rest[0].offset
        self._positions[partition] = position
        return partition, records, size

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)
