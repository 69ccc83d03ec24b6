"""Reads parts of a topic, for a look at it. Nothing is committed, created or stored."""

import contextlib
import difflib
import logging
import time
from collections.abc import Iterator, Mapping

from monitor.config.schema import KafkaConfig
from monitor.decode.records import BATCH_RECORDS, Record
from monitor.errors import UsageError
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.client import Denied, Extent
from monitor.sources.kafka.connect import open_consumer, outage_as_error

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 64 << 20
MAX_GROWTH = 16  # later pages are larger, because each costs a new connection
STALL_S = 15
OLDEST_OFFSETS = 20  # not all hold a record


class CutShort(Exception):
    """Some of the records did not come, or retention has just deleted them."""


def find_extent(kafka: KafkaConfig, topic: str, key: str = "its name") -> Extent:
    """`key` is what to correct if there is no such topic."""
    with contextlib.closing(open_admin(kafka)) as admin:
        if extent := admin.extents([topic]).get(topic):
            return extent
        names = [name for name in admin.topic_names() if not name.startswith("__")]
    nearest = ", ".join(difflib.get_close_matches(topic, names, n=5, cutoff=0))
    raise UsageError(
        f"There is no topic {topic!r} at {kafka.bootstrap_servers}. Correct {key}, or create it."
        + (f" The nearest are {nearest}." if names else "")
    )


def read_between(
    kafka: KafkaConfig,
    topic: str,
    starts: Mapping[int, int],
    ends: Mapping[int, int],
    stall_s: float = STALL_S,
) -> Iterator[tuple[list[Record], int]]:
    """Some records at a time, with how many offsets are left. Raises CutShort or Denied."""
    positions = {(topic, n): start for n, start in starts.items() if start < ends[n]}
    if not (left := sum(ends[n] - start for (_, n), start in positions.items())):
        return
    wanted = {(topic, n): end for n, end in ends.items()}
    with contextlib.closing(open_consumer(kafka, positions, lambda: wanted)) as consumer:
        moved_at = time.monotonic()
        while left:
            fetched, before = consumer.poll(BATCH_RECORDS, 0.1), left
            left = sum(max(0, ends[n] - at) for (_, n), at in fetched.positions.items())
            if left < before:
                moved_at = time.monotonic()
            if fetched.out_of_range or time.monotonic() - moved_at > stall_s:
                raise Denied(fetched.denial, may_pass=True) if fetched.denial else CutShort
            yield [r for r in fetched.records.get(topic, ()) if r.offset < ends[r.partition]], left


def oldest_records(kafka: KafkaConfig, topic: str) -> tuple[Extent, dict[int, int]]:
    """What the topic holds, and by partition the time of its first record, in milliseconds."""
    with outage_as_error(kafka):
        extent = find_extent(kafka, topic)
        ends = {n: min(end, extent.starts[n] + OLDEST_OFFSETS) for n, end in extent.ends.items()}
        records = [record for page in _pages(kafka, topic, extent.starts, ends) for record in page]
    return extent, {own.partition: own.time_ms for own in reversed(records) if own.time_ms > 0}


def newest_pages(kafka: KafkaConfig, topic: str, size: int) -> Iterator[list[Record]]:
    extent = find_extent(kafka, topic)
    ends, growth = dict(extent.ends), 1
    while left := {p: end - extent.starts[p] for p, end in ends.items() if end > extent.starts[p]}:
        # Each partition gives in proportion to its length, so all cover about the same period.
        total = sum(left.values())
        starts = {p: ends[p] - min(n, -(-n * size * growth // total)) for p, n in left.items()}
        yield from _pages(kafka, topic, starts, ends)
        ends |= starts
        growth = min(2 * growth, MAX_GROWTH)


def _pages(
    kafka: KafkaConfig, topic: str, starts: dict[int, int], ends: dict[int, int]
) -> Iterator[list[Record]]:
    page, page_bytes = list[Record](), 0
    try:
        for records, _ in read_between(kafka, topic, starts, ends):
            page += records
            page_bytes += sum(len(r.value) for r in records if isinstance(r.value, bytes))
            if page_bytes > MAX_PAGE_BYTES:
                yield page
                page, page_bytes = [], 0
    except CutShort:
        log.warning(
            "Some of topic %s did not arrive, and is left out of the sample. A transaction may be "
            "open, or retention has just deleted it.",
            topic,
        )
    if page:
        yield page
