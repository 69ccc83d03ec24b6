"""How far back a task's topics reach, and so what counting them again cannot give back."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from monitor.config.schema import KafkaConfig
from monitor.config.task import TaskConfig
from monitor.engine.state import State
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.connect import outage_as_error
from monitor.sources.kafka.pages import oldest_records
from monitor.sources.kafka.reader import InputOffsets, TopicMark, decode_offsets
from monitor.syntax.times import format_time


class Reach(NamedTuple):
    is_lossy: bool  # counting again may lose something
    text: str
    starts: InputOffsets  # of the topics


def reach(kafka: KafkaConfig, task: TaskConfig, stored: State) -> Reach:
    """`stored` may be empty, if it is not known."""
    sentences, is_lossy, starts = [], False, InputOffsets()
    read = decode_offsets(stored.offsets).topics
    for topic in dict.fromkeys(task.topics.values()):
        extent, times_ms = oldest_records(kafka, topic)
        trimmed = {number for number, start in extent.starts.items() if start}
        starts.topics[topic] = TopicMark(extent.topic_id, extent.starts, after_gap=trimmed)
        deleted = sum(extent.starts.values())
        held = sum(extent.ends.values()) - deleted
        text = f"Topic {topic} holds {held:,} offsets"
        if deleted:
            # It is whole only from where the last of its trimmed partitions begins.
            since = max(filter(None, map(times_ms.get, trimmed)), default=None)
            text += f", reaching back to {format_time(since * 1000)}" if since else ""
            text += f", and has deleted the {deleted:,} before them"
        elif times_ms:
            text += f", reaching back to its start at {format_time(min(times_ms.values()) * 1000)}"
        ids = read[topic].topic_id if topic in read else None, extent.topic_id
        is_replaced = all(ids) and ids[0] != ids[1]
        sentences.append(
            f"{text}, but is not the topic that was counted." if is_replaced else f"{text}."
        )
        compaction = _on_compaction(kafka, topic)
        sentences += filter(None, [compaction])
        is_lossy |= bool(deleted or is_replaced or compaction)
    if others := sorted(read.keys() - task.topics.values()):
        sentences.append(f"The task no longer reads {' and '.join(others)}.")
    if is_lossy or others:
        return Reach(True, " ".join([*sentences, *_what_is_lost(stored)]), starts)
    return Reach(False, " ".join([*sentences, "No offset has been deleted."]), starts)


def _on_compaction(kafka: KafkaConfig, topic: str) -> str | None:
    """Compaction deletes records without moving a partition's start."""
    with outage_as_error(kafka), contextlib.closing(open_admin(kafka)) as admin:
        policy = admin.cleanup_policy(topic)
    if policy is None:
        return "It may be compacted: Kafka tells that only to a client with DescribeConfigs on it."
    if "compact" in policy:
        return "It is compacted, so it may hold only the last record of each key."
    return None


def _what_is_lost(stored: State) -> Iterator[str]:
    events = stored.health.events
    if any(events.values()):
        yield (
            f"The stored counts were made from {events['predictions']:,} predictions and "
            f"{events['labels']:,} labels."
        )
    yield "Counting again loses for good whatever was counted from records that are gone."
