"""The client interface on kafka-python."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import kafka
from kafka import errors
from kafka.protocol.consumer import OffsetSpec

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Record
from monitor.sources.kafka.client import (
    CLIENT_ID,
    REQUEST_TIMEOUT_S,
    Extent,
    Fetched,
    Partition,
    Unavailable,
    refusal,
)
from monitor.sources.kafka.record_batches import read_whole_batches
from monitor.sources.kafka.security import kafka_python_security

# It logs every reconnection as an error. The service says once what is wrong.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)


def client_settings(config: KafkaConfig) -> dict[str, Any]:
    version = config.api_version
    return {
        "bootstrap_servers": config.bootstrap_servers.split(","),
        "client_id": CLIENT_ID,
        "api_version": tuple(map(int, version.split("."))) if version else None,
        "bootstrap_timeout_ms": REQUEST_TIMEOUT_S * 1000,
        "reconnect_backoff_max_ms": 1000,
        **kafka_python_security(config),
    }


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except errors.TopicAuthorizationFailedError as error:
        raise refusal(str(error)) from error
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(type(error).__name__) from error


def construct(kind: Any, **settings: Any) -> Any:
    """A client that cannot reach a broker raises, and would leave its thread and sockets open."""
    client = kind.__new__(kind)
    try:
        client.__init__(**settings)
    except errors.KafkaError:
        if hasattr(client, "_net"):
            client._client.close()
            client._net.close()
        raise
    return client


class KafkaPythonConsumer:
    def __init__(self, config: KafkaConfig, positions: Mapping[Partition, int]) -> None:
        with translated_errors():
            self._consumer = construct(
                kafka.KafkaConsumer,
                **client_settings(config),
                enable_auto_commit=False,
                auto_offset_reset="none",  # any other value skips lost offsets in silence
                isolation_level="read_committed",
                fetch_max_wait_ms=100,
                fetch_max_bytes=8 << 20,
                metrics_enabled=False,
            )
        read_whole_batches(self._consumer)
        self._partitions = [kafka.TopicPartition(*partition) for partition in positions]
        self._consumer.assign(self._partitions)
        for partition in self._partitions:
            self._consumer.seek(partition, positions[partition])
        self._positions = dict(positions)

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        records: dict[str, list[Record]] = {}
        deadline = time.monotonic() + timeout_s
        count = polled = 0
        try:
            with translated_errors():
                # What has been fetched already is taken even when the time is up.
                while count < max_records:
                    wait_ms = max(0.0, deadline - time.monotonic()) * 1000
                    # Enough batches to fill half of what is left, at the size seen so far.
                    wanted = 1 + (max_records - count) * polled // (2 * count + 1)
                    found = self._consumer.poll(wait_ms, min(wanted, max_records))
                    for partition, batches in found.items():
                        for batch in batches:
                            records.setdefault(partition.topic, []).extend(batch.records)
                            self._positions[tuple(partition)] = batch.offset + 1
                            count += len(batch.records)
                            polled += 1
                    if not wait_ms and not found:
                        break
        except Unavailable as error:
            if isinstance(
                error.__cause__, errors.OffsetOutOfRangeError | errors.LogTruncationError
            ):
                return Fetched(records, dict(self._positions), out_of_range=True)
            if not records:
                raise
        return Fetched(records, dict(self._positions), out_of_range=False)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class KafkaPythonAdmin:
    def __init__(self, config: KafkaConfig) -> None:
        self._group_id = config.group_id
        with translated_errors():
            self._admin = construct(
                kafka.KafkaAdminClient,
                **client_settings(config),
                request_timeout_ms=REQUEST_TIMEOUT_S * 1000,
            )

    def topic_names(self) -> list[str]:
        with translated_errors():
            return list(self._admin.list_topics())

    def extents(self, topics: Collection[str]) -> dict[str, Extent]:
        with translated_errors():
            found = []
            for topic in self._admin.describe_topics(list(topics)):
                error = errors.for_code(topic["error_code"])
                if error is errors.NoError:
                    found.append(topic)
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic["name"])
            partitions = [
                kafka.TopicPartition(topic["name"], partition["partition_index"])
                for topic in found
                for partition in topic["partitions"]
            ]
            starts = self._offsets(partitions, OffsetSpec.EARLIEST)
            ends = self._offsets(partitions, OffsetSpec.LATEST)
        return {
            topic["name"]: Extent(
                str(topic["topic_id"]).replace("-", "") if topic.get("topic_id") else None,
                starts[topic["name"]],
                ends[topic["name"]],
            )
            for topic in found
        }

    def commit(self, positions: Mapping[Partition, int]) -> None:
        offsets = {
            kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, "", -1)
            for partition, offset in positions.items()
        }
        try:
            self._admin.alter_group_offsets(self._group_id, offsets)
        except (errors.KafkaError, OSError) as error:
            raise Unavailable(type(error).__name__) from error

    def close(self) -> None:
        self._admin.close()

    def _offsets(self, partitions: list[Any], spec: object) -> dict[str, dict[int, int]]:
        offsets: dict[str, dict[int, int]] = {}
        if partitions:
            found = self._admin.list_partition_offsets(
                dict.fromkeys(partitions, spec), timeout_ms=REQUEST_TIMEOUT_S * 1000
            )
            for partition in partitions:
                if partition not in found or found[partition].offset < 0:
                    raise Unavailable(f"no offsets for {partition.topic}/{partition.partition}")
                by_number = offsets.setdefault(partition.topic, {})
                by_number[partition.partition] = found[partition].offset
        return offsets
