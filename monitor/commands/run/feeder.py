"""The feeder process: a thread for each task reads and decodes, and one watches the broker."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

import msgspec

from monitor.clock import wall_time
from monitor.commands.run.messages import BrokerNews, Delivery, Failure, Message
from monitor.config.schema import Config
from monitor.core.events import STREAMS
from monitor.decode.formats import open_decoder
from monitor.decode.records import BATCH_RECORDS
from monitor.errors import MonitorError
from monitor.logs import start_logging
from monitor.sources.kafka.client import Partition
from monitor.sources.kafka.reader import Reader
from monitor.sources.kafka.watcher import Watcher

log = logging.getLogger("monitor.feeder")

BATCH_WAIT_S = 0.1
LAST_COMMIT_S = 2


class _Feeder:
    def __init__(self, connection: Connection, config: Config, bookmarks: dict[str, bytes]) -> None:
        self._connection = connection
        self._config = config
        self._sending = threading.Lock()
        self._readers = {
            name: Reader(config.kafka, task, bookmarks[name]) for name, task in config.tasks.items()
        }
        self._delivered = {name: reader.place() for name, reader in self._readers.items()}
        topics = {task.stream(s).topic for task in config.tasks.values() for s in STREAMS}
        self._watcher = Watcher(config.kafka, topics, self._slowest_positions)

    def run(self) -> None:
        self._watcher.start()
        for name in self._readers:
            threading.Thread(target=self._guard, args=(self._feed, name), daemon=True).start()
        news = BrokerNews()
        # The service sends nothing more, so only its end makes the connection readable.
        while not self._connection.poll(BATCH_WAIT_S):
            watcher, previous = self._watcher, news
            if watcher.failure:
                self._fail(watcher.failure)
            probe = watcher.probe
            news = BrokerNews(bool(probe), bool(watcher.outage), probe.missing if probe else {})
            news.denial = watcher.denial
            if news != previous:
                self._guard(self._send, news)
        self._watcher.stop(LAST_COMMIT_S)

    def _feed(self, name: str) -> None:
        reader, task = self._readers[name], self._config.tasks[name]
        predictions, labels = open_decoder(task, "predictions"), open_decoder(task, "labels")
        while True:
            if self._watcher.denial:
                reader.close()  # the next consumer reads the credentials again
            elif probe := self._watcher.probe:
                reader.observe(probe)
            records = reader.poll(BATCH_RECORDS, BATCH_WAIT_S)
            now, place = wall_time(), reader.place()
            if place != self._delivered[name]:
                batches = (
                    predictions.decode(records.get(task.predictions.topic, ()), now),
                    labels.decode(records.get(task.labels.topic, ()), now),
                )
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
