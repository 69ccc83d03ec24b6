"""What the events topic holds, and how a batch is cut up for it.

Fields may be added, with a default, but never changed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from monitor.decode.records import Record
from monitor.engine.batch import Batch, Coded, Probabilities, decoder
from monitor.engine.batch import encode as encode
from monitor.engine.events import LONG_AGO, SEPARATOR, STREAMS, Rejection, Stream
from monitor.engine.probabilities.coding import CODE
from monitor.engine.sample import blanked
from monitor.engine.ticks.watch import TickRelease
from monitor.engine.upgrade import Label1, Prediction1

SHARD_BATCH_BYTES = 4 << 20


class Span(Struct, array_like=True):
    """Offsets of an input partition, from `start` up to `end`, that a batch accounts for."""

    topic: str
    topic_id: str
    partition: int
    start: int
    end: int


class Origin(Struct):
    """What a forwarder says to every shard about one batch."""

    read_time: int
    spans: list[Span]  # one for each of its partitions, even if empty
    # Whatever was written to them before this time has been forwarded.
    watermark: int | None = msgspec.field(name="progress")
    partitions: dict[str, int]  # how many each topic had, at that time or later
    labels_from: int
    last_gap_time: int | None
    scores_source: str  # that the events were decoded with, which a restart can change
    revision: int = 0  # of the settings that they were decoded with
    newest_stamp: int = LONG_AGO  # of the records that the forwarder has read


class ShardBatch(Struct, tag="Columns"):
    """One shard's part of a batch."""

    origin: Origin
    predictions: Batch
    labels: Batch
    passed_over: dict[Stream, dict[int, list[int]]] = {}  # offsets, by partition


class _Batch1(Struct):
    """As format 1 wrote it, with an object for each event. Some outlast an upgrade."""

    ids: list[str]
    rejections: list[Rejection]
    invalid_scores: list[Rejection]

    def _columns(self, events: list[Prediction1] | list[Label1], classes: Coded) -> Batch:
        times, read_times, partitions, offsets = (
            np.array([getattr(event, field) for event in events], np.int64)
            for field in ("time", "read_time", "partition", "offset")
        )
        return Batch(
            [id_.encode() for id_ in self.ids],
            times,
            read_times,
            partitions,
            offsets,
            classes,
            rejections=self.rejections,
            invalid_scores=self.invalid_scores,
        )


class _Labels1(_Batch1):
    events: list[Label1]

    def current(self) -> Batch:
        return self._columns(self.events, Coded.of([label.truth for label in self.events]))


class _Predictions1(_Batch1):
    events: list[Prediction1]

    def current(self) -> Batch:
        events = self.events
        batch = self._columns(events, Coded.of([event.predicted for event in events]))
        batch.models = Coded.of([event.model for event in events])
        for column in zip(*(event.slices for event in events), strict=True):
            paths, _, values = zip(*(text.partition(SEPARATOR) for text in column), strict=True)
            batch.slices[paths[0]] = Coded.of(values)
        if scored := [event.scored_classes for event in events if event.scores]:
            batch.probabilities = Probabilities(
                np.array([len(event.scores) // CODE.itemsize for event in events]),
                Coded.of(SEPARATOR.join(scored).split(SEPARATOR)),
                np.frombuffer(b"".join(event.scores for event in events), CODE),
            )
        return batch


class _ShardBatch1(Struct, tag="Parcel"):
    origin: Origin
    predictions: _Predictions1
    labels: _Labels1
    passed_over: dict[Stream, dict[int, list[int]]] = {}


class Ticks(Struct, tag=True):
    """A shard's counts for the drift detectors, which shard 0 runs."""

    shard: int
    release: TickRelease


_decode = decoder(ShardBatch | _ShardBatch1 | Ticks).decode


def decode(value: bytes) -> ShardBatch | Ticks:
    message: ShardBatch | _ShardBatch1 | Ticks = _decode(value)
    if isinstance(message, _ShardBatch1):
        batches = message.predictions.current(), message.labels.current()
        return ShardBatch(message.origin, *batches, message.passed_over)
    return message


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
    message = encode(shard_batch)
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
