"""The `format` presets: a stage that turns each message into one plain document for each row."""

import sys
from collections.abc import Sequence
from typing import Protocol

from monitor.config.schema import TaskConfig
from monitor.core.batch import Batch
from monitor.core.events import Stream
from monitor.decode.decoder import LabelDecoder, PredictionDecoder
from monitor.decode.formats.unpacker import Unpacker
from monitor.decode.records import Record


class Decoder(Protocol):
    def decode(self, records: Sequence[Record], now: int) -> Batch: ...

    def decode_some(self, records: Sequence[Record], now: int, max_rows: int) -> tuple[Batch, int]:
        """The first records, and how many. It stops at the one that makes `max_rows` rows."""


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

    def decode(self, records: Sequence[Record], now: int) -> Batch:
        return self.decode_some(records, now, sys.maxsize)[0]

    def decode_some(self, records: Sequence[Record], now: int, max_rows: int) -> tuple[Batch, int]:
        rows: list[Record] = []
        used = passed_over = 0
        for record in records:
            rows += (unpacked := self._unpacker.unpack(record))
            used, passed_over = used + 1, passed_over + (not unpacked)
            if len(rows) >= max_rows:
                break
        batch = self._decoder.decode(rows, now)
        batch.passed_over += passed_over
        return batch, used
