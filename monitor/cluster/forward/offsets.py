"""A reader's bookmark, kept as the consumer group's offsets.

An offset is committed only once every shard's parcel has been written, so a new forwarder may
repeat events but never skips any. Its note holds the rest of the bookmark.
"""

import contextlib
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct

from monitor.core.events import LONG_AGO
from monitor.sources.kafka.client import Partition
from monitor.sources.kafka.reader import Bookmark, TopicMark
from monitor.sources.kafka.watcher import Probe

Offsets = dict[Partition, tuple[int, str]]


class _Note(Struct):
    cluster: str  # offsets from before a reset are not ours
    topic_id: str | None
    labels_from: int


def offsets_of(mark: Bookmark, identity: str) -> Offsets:
    """A gap that is not dated yet is left for the next reader to find again."""
    offsets: Offsets = {}
    for name, topic in mark.topics.items():
        note = msgspec.json.encode(_Note(identity, topic.topic_id, mark.labels_from)).decode()
        offsets |= {
            (name, number): (offset, note)
            for number, offset in topic.positions.items()
            if number not in topic.after_gap
        }
    return offsets


def bookmark_of(
    offsets: Mapping[Partition, tuple[int, str]], identity: str, owned: Collection[Partition]
) -> Bookmark:
    """It has every topic that anyone has begun, but the positions of our partitions alone."""
    mark = Bookmark()
    for (name, number), (offset, text) in offsets.items():
        with contextlib.suppress(msgspec.DecodeError):
            if (note := msgspec.json.decode(text, type=_Note)).cluster == identity:
                topic = mark.topics.setdefault(name, TopicMark(note.topic_id))
                mark.labels_from = max(mark.labels_from, note.labels_from)
                if (name, number) in owned:
                    topic.positions[number] = offset
    return mark


def bookmark_at_ends(probe: Probe, topics: Collection[str], labels_topic: str) -> Bookmark:
    """Where `start_from: latest` begins."""
    extents = {name: probe.extents[name] for name in topics}
    skips_labels = labels_topic in extents and any(extents[labels_topic].ends.values())
    return Bookmark(
        {name: TopicMark(extent.topic_id, dict(extent.ends)) for name, extent in extents.items()},
        probe.time if skips_labels else LONG_AGO,
    )
