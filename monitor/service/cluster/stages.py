"""The thread that runs one stage of a worker."""

import logging
import threading
import time
from typing import Protocol

from monitor.logs import OnceAMinute
from monitor.sources.kafka.client import Unavailable

log = logging.getLogger(__name__)

RETRY_S = 1


class Stage(Protocol):
    def turn(self) -> None:
        """A short round of work. After Unavailable it is closed, and may then turn again."""

    def close(self) -> None: ...


class StageThread(threading.Thread):
    def __init__(self, stage: Stage, stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self._stage = stage
        self._stopping = stopping
        self._once_a_minute = OnceAMinute()
        self.turned_at = time.monotonic()
        self.failure: Exception | None = None  # ends the worker

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    self._stage.turn()
                except Unavailable as error:
                    self._start_over(error)
                self.turned_at = time.monotonic()
        except Exception as error:
            self.failure = error
        finally:
            self._stage.close()

    def _start_over(self, error: Unavailable) -> None:
        self.turned_at = time.monotonic()
        if self._once_a_minute.allows():
            log.warning("This worker is connecting to Kafka again (%s). Nothing is lost.", error)
        self._stage.close()
        self._stopping.wait(RETRY_S)
