"""Keeps a task's records as they were read, until the service says which of them it rejected.

The service has the last word because it rejects too, at the limits on classes and models. And it
speaks only after it has stored the batch, so a restart never repeats a dead letter.
"""

import queue

from monitor.commands.run.messages import Receipt
from monitor.config.schema import TaskConfig
from monitor.core.events import STREAMS, Stream
from monitor.decode.records import Record
from monitor.sources.kafka.dead_letters.letters import letters_for
from monitor.sources.kafka.dead_letters.outbox import Outbox

MAX_BATCHES = 4


class Returns:
    def __init__(self, task: TaskConfig, outbox: Outbox) -> None:
        self._task = task
        self._outbox = outbox
        self._held: queue.Queue[dict[Stream, list[Record]]] = queue.Queue(MAX_BATCHES)

    def hold(self, records: dict[Stream, list[Record]]) -> None:
        """Once before each delivery. It may wait for the service, but never for the outbox."""
        self._held.put(records)

    def settle(self, receipt: Receipt) -> None:
        records = self._held.get_nowait()
        for stream, rejections in zip(STREAMS, (receipt.predictions, receipt.labels), strict=True):
            topic = self._task.stream(stream).topic
            self._outbox.add(letters_for(receipt.task, stream, topic, records[stream], rejections))
