"""Asks the brokers about topics, with kafka-python whichever client reads.

confluent-kafka's admin cannot delete a topic by its id, gets no answer from the embedded broker,
and aborts the process if it loses its coordinator in a commit.
"""

import contextlib
import time
import uuid
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import kafka
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.admin import DeleteTopicsRequest
from kafka.protocol.consumer import ListOffsetsRequest, OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.client import REQUEST_TIMEOUT_S, Extent, Partition, Refused, Unavailable
from monitor.sources.kafka.kafka_python import construct, translated_errors


class TopicExtents(NamedTuple):
    """A topic that does not exist is in none of these."""

    extents: dict[str, Extent]
    # Topics with partitions that gave no offsets, as when they have no leader: the numbers of
    # those, or none if the broker does not list the topic's partitions.
    without_offsets: dict[str, list[int]]
    refused: frozenset[str] = frozenset()  # topics that this client may not describe


def open_admin(config: KafkaConfig) -> "Admin":
    """Raises Unavailable, which is a Denied if TLS or the login is what fails."""
    if denial := find_denial(config):
        raise denial
    return Admin(config)


class Admin:
    """Every call is a fresh request that raises Unavailable if it fails. None creates a topic."""

    def __init__(self, config: KafkaConfig) -> None:
        self._group_id = config.group_id
        timeout_ms = REQUEST_TIMEOUT_S * 1000
        self._admin = construct(kafka.KafkaAdminClient, config, request_timeout_ms=timeout_ms)

    def survey(self, topics: Collection[str]) -> TopicExtents:
        """Ends include open transactions."""
        described, refused = self._describe(topics)
        starts, ends = self._starts_and_ends(described)
        survey = TopicExtents({}, {}, refused)
        for topic in described:
            name, numbers = topic.name, [each.partition_index for each in topic.partitions]
            silent = [n for n in numbers if (name, n) not in starts or (name, n) not in ends]
            if silent or not numbers:
                survey.without_offsets[name] = sorted(silent)
            else:
                survey.extents[name] = Extent(
                    _id_of(topic),
                    {n: starts[name, n] for n in numbers},
                    {n: ends[name, n] for n in numbers},
                )
        return survey

    def extents(self, topics: Collection[str]) -> dict[str, Extent]:
        """For a caller that needs every partition. Topics that do not exist are left out."""
        extents, without_offsets, refused = self.survey(topics)
        if refused:
            raise Refused(min(refused))
        if without_offsets:
            raise Unavailable(f"a partition of {min(without_offsets)} has no offsets")
        return extents

    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        """Of those that exist, even if they have no leaders."""
        described, refused = self._describe(topics)
        if refused:
            raise Refused(min(refused))
        return {topic.name: _id_of(topic) for topic in described}

    def topic_names(self) -> list[str]:
        with translated_errors():
            return list(self._admin.list_topics())

    def cleanup_policy(self, topic: str) -> str | None:
        """None if the broker does not tell, as without the right to DescribeConfigs."""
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
        with translated_errors():
            self._admin.alter_group_offsets(self._group_id, offsets)

    def close(self) -> None:
        self._admin.close()

    # The admin client's own calls fail for every partition if one fails, and take several times
    # the CPU, so these two requests are sent through its connections.

    def _describe(self, topics: Collection[str]) -> tuple[list[Any], frozenset[str]]:
        """The metadata of those that exist, and the names of those that are refused."""
        request = MetadataRequest(
            topics=[MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics],
            allow_auto_topic_creation=False,
        )
        (response,) = self._send([(None, request)])
        described, refused = [], set()
        for topic in response.topics:
            error = errors.for_code(topic.error_code)
            if error in (errors.NoError, errors.LeaderNotAvailableError):
                described.append(topic)
            elif error is errors.TopicAuthorizationFailedError:
                refused.add(topic.name)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise Unavailable(error.__name__)
        cluster = self._admin._manager.cluster
        if any(cluster.broker_metadata(each.node_id) is None for each in response.brokers):
            cluster.request_update()
        return described, frozenset(refused)

    def _starts_and_ends(
        self, described: Iterable[Any]
    ) -> tuple[dict[Partition, int], dict[Partition, int]]:
        """Two requests to each leader. A partition that fails is left out."""
        by_leader: dict[int, dict[str, list[int]]] = {}
        for topic in described:
            for each in topic.partitions:
                if each.leader_id >= 0:
                    numbers = by_leader.setdefault(each.leader_id, {}).setdefault(topic.name, [])
                    numbers.append(each.partition_index)
        if not by_leader:
            return {}, {}
        responses = self._send(
            (leader, _offsets_request(numbers, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            for leader, numbers in by_leader.items()
        )
        starts, ends = _offsets(responses[: len(by_leader)]), _offsets(responses[len(by_leader) :])
        if not (starts and ends):
            raise Unavailable("no partition gives its offsets")
        return starts, ends

    def _send(self, requests: Iterable[tuple[int | None, Any]]) -> list[Any]:
        """All at once, each to its broker or to any. Unless all fail, one that does gives None."""
        manager, deadline = self._admin._manager, time.monotonic() + REQUEST_TIMEOUT_S

        async def send() -> list[Any]:
            responses, failure = [], None
            for sent in [manager.send(request, node_id=node) for node, request in requests]:
                try:
                    wait_ms = max(0.0, deadline - time.monotonic()) * 1000
                    responses.append(await manager.wait_for(sent, wait_ms))
                except errors.KafkaError as error:
                    responses.append(None)
                    failure = error
            if failure and all(each is None for each in responses):
                raise failure
            return responses

        with translated_errors():
            return list(manager.run(send))


def _id_of(topic: Any) -> str | None:
    return topic.topic_id.hex if topic.topic_id else None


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
    return {
        (topic.name, each.partition_index): each.offset
        for response in responses
        if response is not None
        for topic in response.topics
        for each in topic.partitions
        if not each.error_code and each.offset >= 0
    }
