"""Cuts a decoded batch into one `ShardBatch` for each shard."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from monitor.decode.records import Record
from monitor.engine.batch import Batch
from monitor.engine.events import STREAMS, Stream
from monitor.engine.sample import blanked
from monitor.service.cluster import messages
from monitor.service.cluster.messages import Origin, ShardBatch

SHARD_BATCH_BYTES = 4 << 20


def route(
    origin: Origin,
    records: Mapping[Stream, Sequence[Record]],
    predictions: Batch,
    labels: Batch,
    shards: int,
    share: float,
) -> Iterator[tuple[int, bytes]]:
    """Yield (shard, message). A record always goes to the same shards, however it is batched."""
    parts = zip(*(blanked(own, share).by_id(shards) for own in (predictions, labels)), strict=True)
    shard_batches = [ShardBatch(origin, *own) for own in parts]
    for stream, batch in zip(STREAMS, (predictions, labels), strict=True):
        for partition, offsets in _passed_over(records[stream], batch).items():
            shard_batches[partition % shards].passed_over.setdefault(stream, {})[partition] = (
                offsets
            )
    for shard, shard_batch in enumerate(shard_batches):
        for message in _encode(shard_batch):
            yield shard, message


def _passed_over(records: Sequence[Record], batch: Batch) -> dict[int, list[int]]:
    """A shard needs their offsets, to count each once."""
    offsets = defaultdict(list)
    if batch.passed_over:
        used = set(zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True))
        used |= {(rejection.partition, rejection.offset) for rejection in batch.rejections}
        for record in records:
            if (record.partition, record.offset) not in used:
                offsets[record.partition].append(record.offset)
    return offsets


def _encode(shard_batch: ShardBatch) -> Iterator[bytes]:
    """One that is too large is halved, and only its last part says that the spans are done.

    If the forwarder dies between two parts, the first comes again and is counted as repeats.
    """
    message = messages.encode(shard_batch)
    if len(message) <= SHARD_BATCH_BYTES:
        yield message
        return
    origin = shard_batch.origin
    unfinished = [replace(span, end=span.start) for span in origin.spans]
    predictions, labels = _halves(shard_batch.predictions), _halves(shard_batch.labels)
    first = replace(origin, spans=unfinished, watermark=None)
    yield from _encode(ShardBatch(first, predictions[0], labels[0]))
    yield from _encode(ShardBatch(origin, predictions[1], labels[1], shard_batch.passed_over))


def _halves(batch: Batch) -> tuple[Batch, Batch]:
    first, second = map(batch.take, np.split(np.arange(len(batch)), [len(batch) // 2]))
    for field in ("rejections", "invalid_scores"):
        items = getattr(batch, field)
        setattr(first, field, items[: len(items) // 2])
        setattr(second, field, items[len(items) // 2 :])
    return first, second
