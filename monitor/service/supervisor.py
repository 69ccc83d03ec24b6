"""The loop of `monitor run`, for a single instance and for a cluster's worker alike.

It posts views, says why a task cannot read, takes up a new config, and stops when asked. A service
goes through phases. Each has one config and one set of clients, and is replaced to change either.
"""

import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TypeVar

from msgspec import Struct

from monitor.config.changes import NEEDS_RESTART, keys, marked
from monitor.config.schema import Config
from monitor.errors import MonitorError, UsageError
from monitor.findings.view import TaskView
from monitor.outputs.generate.rules import rule_digests
from monitor.outputs.view_cache import ViewCache
from monitor.service.config_source import ConfigSource
from monitor.service.read_problems import ReadStatus
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.pages import oldest_records
from monitor.sources.registry.client import RegistryClient, RegistryUnavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Problems = Mapping[str, str | None]  # by task: why it cannot read
# Readies a new config in a thread of its own, so it may ask Kafka. What it returns takes the config
# up, for the next phase. Either may raise to refuse, and then nothing has changed.
Prepare = Callable[[Config], Callable[[], None]]


class Phase(ABC):
    post_interval_s = 0.0

    @abstractmethod
    def status(self) -> ReadStatus: ...

    @abstractmethod
    def views(self, broker_up: bool, problems: Problems) -> list[TaskView]:
        """Called after each `status`."""

    @abstractmethod
    def turn(self) -> bool:
        """A short round of work, or a short wait. True ends the phase."""


class Supervisor:
    def __init__(
        self, view_cache: ViewCache, should_stop: Callable[[], bool], source: ConfigSource | None
    ) -> None:
        self.view_cache = view_cache
        self.should_stop = should_stop
        self._source = source
        self._logged: set[str] = set()
        self._reload: Future[Callable[[], None] | None] | None = None  # that is being prepared
        self._rule_digests = view_cache.rule_digests  # of the config that was read last
        self._is_reloaded = False  # it says so when the last phase has ended

    def run(self, phase: Phase, config: Config, prepare: Prepare | None = None) -> None:
        """Until the phase is over, the service is to stop, or a new config has been taken up."""
        next_post = 0.0
        while not self.should_stop():
            if self._is_reloaded:
                self._is_reloaded, self._logged = False, set()
                self.view_cache.reload_ok, self.view_cache.rule_digests = True, self._rule_digests
                log.info("Reloaded the config.")
            if time.monotonic() >= next_post:
                self._post(phase)
                next_post = time.monotonic() + phase.post_interval_s
            if phase.turn() or (prepare and self._takes_up_new(config, prepare)):
                return

    def _post(self, phase: Phase) -> None:
        status = phase.status()
        problems = status.problems()
        current = set(filter(None, problems.values()))
        for problem in sorted(current - self._logged):
            log.warning("%s Nothing expires meanwhile. Trying again.", problem)
        self._logged = current
        self.view_cache.post(phase.views(status.is_up, problems), status.is_working)

    def _takes_up_new(self, running: Config, prepare: Prepare) -> bool:
        """It never waits. Whatever is wrong with a new config, the old one goes on."""
        source, reload = self._source, self._reload
        if source and source.wants_reload and not reload:
            source.wants_reload = False
            self._reload = in_background(self._read, source, running, prepare)
        if not reload or not reload.done():
            return False
        self._reload = None
        if error := reload.exception():
            self._refuse(error)
            return False
        try:
            if take_up := reload.result():
                take_up()
        except UsageError as refusal:
            self._refuse(refusal)
            return False
        self._is_reloaded = True
        return bool(take_up)

    def _read(
        self, source: ConfigSource, running: Config, prepare: Prepare
    ) -> Callable[[], None] | None:
        config = source.load()
        check_reloadable(running, config)
        _check_access(running, config)
        self._rule_digests = rule_digests(config)
        # The texts, since paths that are equal may differ in whether they were given.
        return None if repr(config) == repr(running) else prepare(config)

    def _refuse(self, error: BaseException) -> None:
        self.view_cache.reload_ok = False
        cause, is_known = str(error), isinstance(error, MonitorError | Unavailable)
        if isinstance(error, Unavailable):
            cause = f"Kafka does not answer ({error}). Reload when it does."
        text = "The new config is refused, and the old one goes on. %s"
        log.error(text, cause, exc_info=None if is_known else error)


def in_background(work: Callable[..., T], *arguments: object) -> Future[T]:
    """Unlike an executor's thread, one that is blocked on Kafka does not keep the process alive."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _check_access(running: Config, config: Config) -> None:
    """What would end a service that had only just started to read."""
    if denial := find_denial(config.kafka):
        raise UsageError(str(denial))
    if config.schema_registry:
        with contextlib.suppress(RegistryUnavailable):
            RegistryClient(config.schema_registry).check()
    for topic in sorted(config.input_topics - running.input_topics):
        oldest_records(config.kafka, topic)


def check_reloadable(running: Config, config: Config) -> None:
    """It names the keys, but not their values, which may be secrets."""
    changed = []
    for old, new in zip(*(marked(own, NEEDS_RESTART) for own in (running, config)), strict=True):
        if isinstance(old.value, Struct) and isinstance(new.value, Struct):
            was, now = (
                {key.name: key.value for key in keys(section, f"{old.name}.")}
                for section in (old.value, new.value)
            )
            changed += sorted(name for name in {*was, *now} if was.get(name) != now.get(name))
        elif old.value != new.value:
            changed.append(old.name)
    if changed:
        raise UsageError(
            f"A reload cannot change {', '.join(changed)}. Change that back, or restart."
        )
