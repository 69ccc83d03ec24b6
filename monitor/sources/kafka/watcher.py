"""Asks the broker, once a second, where the topics end.

An idle consumer cannot tell "nothing new" from "no broker", so the watermark rests on these fresh
answers alone. The requests can block for many seconds, hence a thread and a client of their own.
"""

import contextlib
import difflib
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from monitor.config.schema import KafkaConfig
from monitor.engine.events import SECOND
from monitor.errors import MonitorError, UsageError
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.admin import Admin, open_admin
from monitor.sources.kafka.client import Denied, Extent, Partition, Unavailable

COMMIT_INTERVAL_S = 5
DENIED_RETRY_S = 5
HICCUP_S = 3  # failures for less than this, as while a leader is elected, are no outage
HUNG_S = 30  # every request has a shorter timeout, so a client that takes this long has hung


class Probe(NamedTuple):
    time: int  # a whole second, not later than the request
    extents: dict[str, Extent]  # of the topics whose partitions all gave their offsets
    missing: dict[str, str | None]  # topics that do not exist, each with the nearest that does
    without_offsets: Mapping[str, list[int]] = {}  # as in TopicExtents, once it is no hiccup
    refused: frozenset[str] = frozenset()  # topics that this client may not describe


class Watcher:
    def __init__(
        self,
        config: KafkaConfig,
        topics: Collection[str],
        positions_to_commit: Callable[[], Mapping[Partition, int]],
    ) -> None:
        self._positions_to_commit = positions_to_commit
        self._config = config
        self._topics = sorted(topics)
        self._answered_at = time.monotonic()
        self._silent_since: dict[str, float] = {}  # by topic without offsets
        self._asking_since: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        # Each is replaced whole, so other threads need no lock.
        self.probe: Probe | None = None
        self.outage: str | None = None  # why the last request failed
        self.denial: str | None = None  # the cause and the remedy, if we were turned away
        self.failure: Exception | None = None  # ends the service

    @property
    def is_out(self) -> bool:
        since = self._asking_since
        return bool(self.outage) or (since is not None and time.monotonic() - since > HUNG_S)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout_s: float) -> None:
        self._stopping.set()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    with contextlib.closing(open_admin(self._config)) as admin:
                        self._watch(admin)
                except Unavailable as error:
                    self._note_outage(error)
                    self._stopping.wait(DENIED_RETRY_S if self.denial else 1)
        except Exception as error:
            self.failure = error

    def _note_outage(self, error: Unavailable) -> None:
        denial = error if isinstance(error, Denied) else None
        if not denial and time.monotonic() - self._answered_at < HICCUP_S:
            return
        if not denial and not self.outage:  # so that the first message already has the cause
            denial = find_denial(self._config)
        if denial and not denial.may_pass and self.probe is None:
            self.failure = UsageError(str(denial))  # these settings have never worked
            self._stopping.set()
        else:
            self.denial = str(denial) if denial else None
            self.outage = str(error)

    def _watch(self, admin: Admin) -> None:
        committed: Mapping[Partition, int] = {}
        next_commit = 0.0
        while True:
            stopping, self._asking_since = self._stopping.is_set(), time.monotonic()
            if not stopping:
                self.probe = self._ask(admin)
                self._answered_at = time.monotonic()
                self.outage = self.denial = None
            positions = self._positions_to_commit()
            if positions != committed and (stopping or time.monotonic() >= next_commit):
                next_commit = time.monotonic() + COMMIT_INTERVAL_S
                # Only lag tools read these offsets, so a failure costs nothing.
                with contextlib.suppress(Unavailable, MonitorError):
                    admin.commit(positions)
                    committed = positions
            if stopping:
                return
            self._asking_since = None
            self._stopping.wait(1 - time.time() % 1)

    def _ask(self, admin: Admin) -> Probe:
        asked = int(time.time()) * SECOND
        extents, silent, refused = admin.survey(self._topics)
        absent = sorted(set(self._topics).difference(extents, silent, refused))
        names = admin.topic_names() if absent else []
        missing = {t: next(iter(difflib.get_close_matches(t, names, n=1)), None) for t in absent}
        now = time.monotonic()
        since = self._silent_since = {t: self._silent_since.get(t, now) for t in silent}
        lasting = {topic: silent[topic] for topic in silent if now - since[topic] >= HICCUP_S}
        return Probe(asked, extents, missing, lasting, refused)
