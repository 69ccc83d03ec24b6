"""The `format` presets: a stage that turns each message into one plain document for each row."""

from collections.abc import Sequence
from typing import Any, Protocol

from monitor.config.schema import TaskConfig
from monitor.core.events import Batch, Stream
from monitor.decode.decoder import LabelDecoder, PredictionDecoder
from monitor.decode.formats.unpacker import Unpacker
from monitor.decode.records import Record


class Decoder(Protocol):
    def decode(self, records: Sequence[Record], now: int) -> Batch[Any]: ...


def open_decoder(task: TaskConfig, stream: Stream) -> Decoder:
    """Plain JSON with one event a message skips the stage, and so pays nothing for it."""
    config = task.stream(stream)
    if config.format == "json" and config.rows is None:
        return _plain(task, stream)
    return _Staged(task, stream)


def _plain(task: TaskConfig, stream: Stream) -> Decoder:
    return PredictionDecoder(task) if stream == "predictions" else LabelDecoder(task)


class _Staged:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._unpacker = Unpacker(task, stream)
        self._decoder = _plain(self._unpacker.task_for_rows, stream)

    def decode(self, records: Sequence[Record], now: int) -> Batch[Any]:
        unpacked = [self._unpacker.unpack(record) for record in records]
        batch = self._decoder.decode([row for rows in unpacked for row in rows], now)
        batch.passed_over += unpacked.count([])
        return batch
