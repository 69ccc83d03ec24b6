"""The feeder process: a thread for each task reads and decodes, and one watches the broker."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import msgspec

from monitor.clock import wall_time
from monitor.commands.run.messages import BrokerNews, Delivery, Failure, Message, Receipt
from monitor.commands.run.returns import Returns
from monitor.config.schema import Config
from monitor.decode.records import BATCH_RECORDS
from monitor.errors import MonitorError
from monitor.logs import start_logging
from monitor.sources.kafka.client import Partition
from monitor.sources.kafka.dead_letters.outbox import Outbox
from monitor.sources.kafka.reader import Reader
from monitor.sources.kafka.watcher import Watcher
from monitor.sources.task_decoder import TaskDecoder

log = logging.getLogger("monitor.feeder")

BATCH_WAIT_S = 0.1
LAST_COMMIT_S = 2
REGISTRY_RETRY_S = 1


class _Feeder:
    def __init__(self, connection: Connection, config: Config, bookmarks: dict[str, bytes]) -> None:
        self._connection = connection
        self._config = config
        self._sending = threading.Lock()
        self._closed = threading.Event()
        needs_headers = bool(config.schema_registry or config.dead_letters)
        self._readers = {
            name: Reader(config.kafka, task, bookmarks[name], needs_headers)
            for name, task in config.tasks.items()
        }
        self._delivered = {name: reader.place() for name, reader in self._readers.items()}
        self._watcher = Watcher(config.kafka, config.input_topics, self._slowest_positions)
        self._decoders: dict[str, TaskDecoder | None] = dict.fromkeys(config.tasks)
        self._outbox: Outbox | None = None
        self._returns: dict[str, Returns] = {}
        if config.dead_letters:
            self._outbox = Outbox(config.kafka, config.dead_letters.topic, config.tasks)
            self._returns = {n: Returns(task, self._outbox) for n, task in config.tasks.items()}

    def run(self) -> None:
        self._watcher.start()
        if self._outbox:
            self._outbox.start()
        threading.Thread(target=self._listen, daemon=True).start()
        for name in self._readers:
            threading.Thread(target=self._guard, args=(self._feed, name), daemon=True).start()
        news = BrokerNews()
        while not self._closed.wait(BATCH_WAIT_S):
            watcher, previous = self._watcher, news
            if watcher.failure:
                self._fail(watcher.failure)
            news = BrokerNews.of(watcher)
            news.pauses = {n: pause for n, d in self._decoders.items() if d and (pause := d.pause)}
            news.dead_letters = self._outbox.counts() if self._outbox else {}
            if news != previous:
                self._guard(self._send, news)
        deadline = time.monotonic() + LAST_COMMIT_S
        self._watcher.stop(LAST_COMMIT_S)
        if self._outbox:
            self._outbox.drain(deadline - time.monotonic())

    def _listen(self) -> None:
        """A thread of its own, so that the service is never kept waiting to send."""
        self._guard(self._take_receipts, self._connection)
        self._closed.set()

    def _take_receipts(self, connection: Connection) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                receipt = msgspec.msgpack.decode(connection.recv_bytes(), type=Receipt)
                self._returns[receipt.task].settle(receipt)

    def _feed(self, name: str) -> None:
        reader, task = self._readers[name], self._config.tasks[name]
        decoder = self._decoders[name] = TaskDecoder(task, self._config.schema_registry)
        while True:
            if self._watcher.denial:
                reader.close()  # the next consumer reads the credentials again
            elif probe := self._watcher.probe:
                reader.observe(probe)
            by_topic = reader.poll(BATCH_RECORDS, BATCH_WAIT_S)
            raw = {stream: by_topic.get(topic, []) for stream, topic in task.topics.items()}
            if (place := reader.place()) != self._delivered[name]:
                # No new place is delivered during an outage, so progress stands still.
                while (batches := decoder.decode(raw, wall_time())) is None:
                    time.sleep(REGISTRY_RETRY_S)
                if returns := self._returns.get(name):
                    returns.hold(raw)
                self._send(Delivery(name, *batches, place))
                self._delivered[name] = place

    def _send(self, message: Message) -> None:
        """Blocks while the service is busy, which is what bounds the events in flight."""
        encoded = msgspec.msgpack.encode(message)
        with self._sending:
            self._connection.send_bytes(encoded)

    def _guard(self, work: Callable[..., None], argument: object) -> None:
        try:
            work(argument)
        except ConnectionError:
            pass  # the service has gone, as `run` is about to see
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, MonitorError):
            log.error("Reading failed.", exc_info=error)
            error = MonitorError("Reading failed, as logged above. Start again: nothing is lost.")
        self._guard(self._send, Failure(str(error), error.exit_status))

    def _slowest_positions(self) -> dict[Partition, int]:
        slowest: dict[Partition, int] = {}
        for place in self._delivered.values():
            for partition, offset in place.positions.items():
                slowest[partition] = min(offset, slowest.get(partition, offset))
        return slowest


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the service decides when to stop
    connection = Connection(int(sys.argv[1]))
    try:
        config, bookmarks, log_level = connection.recv()
    except (EOFError, ConnectionError):
        return
    start_logging(log_level)
    gc.freeze()
    gc.set_threshold(100_000)
    _Feeder(connection, config, bookmarks).run()
    os._exit(0)  # without waiting for a client, which may be blocked on a frozen broker


if __name__ == "__main__":
    main()
