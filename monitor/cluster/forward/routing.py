"""Cuts a decoded batch into one parcel for each shard."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from monitor.cluster import messages
from monitor.cluster.messages import Origin, Parcel
from monitor.core.events import STREAMS, Batch, Event, Label, Prediction, Stream
from monitor.decode.records import Record

PARCEL_BYTES = 4 << 20


def route(
    origin: Origin,
    records: Mapping[Stream, Sequence[Record]],
    predictions: Batch[Prediction],
    labels: Batch[Label],
    shards: int,
) -> Iterator[tuple[int, bytes]]:
    """Yield (shard, message). A record always goes to the same shards, however it is batched."""
    parts = zip(_split(predictions, shards), _split(labels, shards), strict=True)
    parcels = [Parcel(origin, *own) for own in parts]
    batches: list[Batch[Any]] = [predictions, labels]
    for stream, batch in zip(STREAMS, batches, strict=True):
        for partition, offsets in _passed_over(records[stream], batch).items():
            parcels[partition % shards].passed_over.setdefault(stream, {})[partition] = offsets
    for shard, parcel in enumerate(parcels):
        for message in _encode(parcel):
            yield shard, message


def _split(batch: Batch[Event], shards: int) -> list[Batch[Event]]:
    parts: list[Batch[Event]] = [Batch(has_scores=batch.has_scores) for _ in range(shards)]
    for id_, event in zip(batch.ids, batch.events, strict=True):
        part = parts[crc32(id_.encode()) % shards]  # the hash is part of the format
        part.ids.append(id_)
        part.events.append(event)
    for rejection in batch.rejections:
        parts[rejection.offset % shards].rejections.append(rejection)
    for invalid in batch.invalid_scores:
        parts[invalid.offset % shards].invalid_scores.append(invalid)
    return parts


def _passed_over(records: Sequence[Record], batch: Batch[Any]) -> dict[int, list[int]]:
    """A shard needs their offsets, to count each once."""
    offsets = defaultdict(list)
    if batch.passed_over:
        used = {(event.partition, event.offset) for event in batch.events}
        used |= {(rejection.partition, rejection.offset) for rejection in batch.rejections}
        for record in records:
            if (record.partition, record.offset) not in used:
                offsets[record.partition].append(record.offset)
    return offsets


def _encode(parcel: Parcel) -> Iterator[bytes]:
    """One that is too large is halved, and only its last part says that the spans are done.

    If the forwarder dies between two parts, the first comes again and is counted as repeats.
    """
    message = messages.encode(parcel)
    if len(message) <= PARCEL_BYTES:
        yield message
        return
    origin = parcel.origin
    unfinished = [replace(span, end=span.start) for span in origin.spans]
    predictions, labels = _halves(parcel.predictions), _halves(parcel.labels)
    first = replace(origin, spans=unfinished, progress=None)
    yield from _encode(Parcel(first, predictions[0], labels[0]))
    yield from _encode(Parcel(origin, predictions[1], labels[1], parcel.passed_over))


def _halves(batch: Batch[Event]) -> tuple[Batch[Event], Batch[Event]]:
    first, second = replace(batch), replace(batch)
    for field in ("ids", "events", "rejections", "invalid_scores"):
        items = getattr(batch, field)
        setattr(first, field, items[: len(items) // 2])
        setattr(second, field, items[len(items) // 2 :])
    return first, second
