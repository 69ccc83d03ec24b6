"""A task's records from Kafka, through the schema registry if there is one, into events."""

import contextlib
from collections.abc import Mapping

from monitor.config.registry import RegistryConfig
from monitor.config.schema import TaskConfig
from monitor.core.batch import Batch
from monitor.core.events import STREAMS, Stream
from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.sources.registry.client import RegistryUnavailable
from monitor.sources.registry.stage import RegistryStage


class TaskDecoder:
    def __init__(self, task: TaskConfig, registry: RegistryConfig | None) -> None:
        self._predictions = open_decoder(task, "predictions")
        self._labels = open_decoder(task, "labels")
        self._stage = RegistryStage(registry, task) if registry else None
        self.pause: str | None = None  # why the last records could not be decoded
        if self._stage:
            with contextlib.suppress(RegistryUnavailable):  # matters only once an event needs it
                self._stage.check()

    def decode(
        self, records: Mapping[Stream, list[Record]], now: int
    ) -> tuple[Batch, Batch] | None:
        """None while the registry is out: offer the same records again later."""
        if stage := self._stage:
            try:
                records = {stream: stage.decode(records[stream], stream) for stream in STREAMS}
            except RegistryUnavailable as outage:
                # The first cause stands, or a restarting registry would be logged at each stage.
                self.pause = self.pause or str(outage)
                return None
            if any(records.values()):
                self.pause = None
        return (
            self._predictions.decode(records["predictions"], now),
            self._labels.decode(records["labels"], now),
        )
