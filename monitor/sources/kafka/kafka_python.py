"""The client interface on kafka-python."""

import contextlib
import logging
import sys
import time
import uuid
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.admin import DeleteTopicsRequest
from kafka.protocol.consumer import ListOffsetsRequest, OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Record
from monitor.sources.kafka.client import (
    CLIENT_ID,
    REQUEST_TIMEOUT_S,
    Admin,
    Fetched,
    Partition,
    TopicLayout,
    Unavailable,
    refusal,
)
from monitor.sources.kafka.record_batches import RecordBatch, read_whole_batches
from monitor.sources.kafka.security import kafka_python_security

# It logs every reconnection as an error. The service says once what is wrong.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)

MAX_RESPONSE_BYTES = 100_000_000  # as in the other client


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
    """A client that creates no topic, and leaves no thread or socket open if it cannot connect."""
    client = kind.__new__(kind)
    try:
        client.__init__(**settings)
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
        with translated_errors():
            self._consumer = construct(
                kafka.KafkaConsumer,
                **client_settings(config),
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


class KafkaPythonAdmin(Admin):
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

    def cleanup_policy(self, topic: str) -> str | None:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        with contextlib.suppress(errors.KafkaError, OSError, KeyError):
            found = self._admin.describe_configs([resource], config_filter="all")
            return str(found["topic"][topic]["cleanup.policy"]["value"])
        return None

    def delete_topics(self, names_by_id: Mapping[str, str]) -> list[int]:
        """By id, unless the broker takes only names. Returns each one's error code."""
        with translated_errors():
            # The admin's own `api_versions` fails on a broker that is newer than it.
            versions = self._admin._manager.broker_version_data.api_versions
            takes_ids = versions[DeleteTopicsRequest.API_KEY][1] >= 6
            topics = [
                uuid.UUID(topic_id) if takes_ids and topic_id != name else name
                for topic_id, name in names_by_id.items()
            ]
            answer = self._admin.delete_topics(topics, raise_errors=False)
        return [topic["error_code"] for topic in answer["topics"]]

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

    # The admin client's own calls fail for every partition if one fails, and take several times
    # the CPU, so these two requests are sent through its connections.

    def _layouts(self, topics: Collection[str]) -> dict[str, TopicLayout]:
        request = MetadataRequest(
            topics=[MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics],
            allow_auto_topic_creation=False,
        )
        layouts = {}
        with translated_errors():
            (response,) = self._send([(None, request)])
            if isinstance(response, Exception):
                raise response
            for topic in response.topics:
                error = errors.for_code(topic.error_code)
                if error in (errors.NoError, errors.LeaderNotAvailableError):
                    layouts[topic.name] = TopicLayout(
                        topic.topic_id.hex if topic.topic_id else None,
                        {
                            each.partition_index: each.leader_id if each.leader_id >= 0 else None
                            for each in topic.partitions
                        },
                    )
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic.name)
            self._learn_of_brokers(response)
        return layouts

    def _learn_of_brokers(self, response: Any) -> None:
        manager = self._admin._manager
        if any(manager.cluster.broker_metadata(each.node_id) is None for each in response.brokers):
            manager.cluster.request_update()

    def _starts_and_ends(
        self, leaders: Mapping[Partition, int]
    ) -> tuple[dict[Partition, int], dict[Partition, int]]:
        by_leader: dict[int, dict[str, list[int]]] = {}
        for (topic, number), leader in leaders.items():
            by_leader.setdefault(leader, {}).setdefault(topic, []).append(number)
        requests = [
            (leader, _offsets_request(numbers, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            for leader, numbers in by_leader.items()
        ]
        with translated_errors():
            responses = self._send(requests)
            return _offsets(responses[: len(by_leader)]), _offsets(responses[len(by_leader) :])

    def _send(self, requests: Sequence[tuple[int | None, Any]]) -> list[Any]:
        """All at once, each to its broker or to any. Returns a response or an error for each."""
        manager, deadline = self._admin._manager, time.monotonic() + REQUEST_TIMEOUT_S

        async def send() -> list[Any]:
            responses = []
            for sent in [manager.send(request, node_id=node) for node, request in requests]:
                try:
                    wait_ms = max(0.0, deadline - time.monotonic()) * 1000
                    responses.append(await manager.wait_for(sent, wait_ms))
                except errors.KafkaError as error:
                    responses.append(error)
            return responses

        return list(manager.run(send))


def _offsets_request(numbers: dict[str, list[int]], spec: int) -> Any:
    of_topic = ListOffsetsRequest.ListOffsetsTopic
    of_partition = of_topic.ListOffsetsPartition
    topics = [
        of_topic(
            name=topic, partitions=[of_partition(partition_index=n, timestamp=spec) for n in own]
        )
        for topic, own in numbers.items()
    ]
    return ListOffsetsRequest(isolation_level=0, topics=topics)  # 0 includes open transactions


def _offsets(responses: list[Any]) -> dict[Partition, int]:
    offsets = {}
    for response in responses:
        for topic in () if isinstance(response, Exception) else response.topics:
            for each in topic.partitions:
                if each.error_code == errors.TopicAuthorizationFailedError.errno:
                    raise errors.TopicAuthorizationFailedError(topic.name)
                if not each.error_code:
                    offsets[topic.name, each.partition_index] = each.offset
    return offsets
