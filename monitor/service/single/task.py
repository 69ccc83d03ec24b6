"""One task of the running service: counts what the feeder delivers, and lets time pass."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from monitor.clock import steady_time, wall_time
from monitor.config.task import TaskConfig
from monitor.drift.detectors import runner_with_detectors
from monitor.engine import keys
from monitor.engine.days import DayReader
from monitor.engine.events import LONG_AGO
from monitor.engine.lookup import look_up
from monitor.engine.mistakes import KEPT, RecentMistakes
from monitor.engine.storage import Storage
from monitor.findings.view import CAUGHT_UP_WITHIN_US, Archive, Ids, Reading, Serving, TaskView
from monitor.outputs.notices import note_forgotten_probabilities
from monitor.outputs.rejections import RejectionLog
from monitor.service.single.link import Delivery
from monitor.sources.kafka.reader import Place
from monitor.store.catalog import Entry

log = logging.getLogger(__name__)

EXPIRY_TURN_S = 0.25


class SingleTask:
    """Drives a task's runner by the real clock. Each step is committed by the store's write."""

    def __init__(
        self, name: str, config: TaskConfig, store: Storage, entry: Entry, shows_ids: bool
    ) -> None:
        rules, prefix = config.rules(), entry.prefix
        recent = RecentMistakes(store, prefix, KEPT * shows_ids)
        on_mistakes = recent.add if shows_ids else None
        self._runner = runner_with_detectors(rules, store, prefix, on_mistakes)
        ids = Ids(lambda: recent.parts, partial(look_up, rules, store, prefix))
        self._ids = ids if shows_ids else None
        days = partial(DayReader, rules, store, [prefix + keys.DAYS])
        self._archive = Archive(days, self._runner.note)
        if self._runner.forgot_probabilities:
            note_forgotten_probabilities(name)
        self.name = name
        self.config = config
        self.reading_config = config.reading_slices(self._runner.slice_paths)
        self.place = Place(self._runner.offsets)
        self.confirmed_time = LONG_AGO  # a recount is given that of the state which it replaces
        self.dead_letters: dict[str, int] = {}
        self.watermark: int | None = None  # trails the place's while due work remains
        self._checkpoint_time: int | None = None
        self._changed_at = entry.changed_at
        self._was_caught_up = False
        self._rejections = RejectionLog(name, config)

    def take_over(self, earlier: "SingleTask") -> None:
        """From one that had the same state open, so that nothing seems to have fallen behind."""
        self.place, self.watermark = earlier.place, earlier.watermark
        self._checkpoint_time, self._was_caught_up = (
            earlier._checkpoint_time,
            earlier._was_caught_up,
        )

    def is_recent(self, now: int) -> bool:
        return self.watermark is not None and now - self.watermark <= CAUGHT_UP_WITHIN_US

    def counted_streams(self) -> set[str]:
        """Those that have had a good event."""
        return set(self._runner.snapshot().health.newest_event)

    @property
    def has_begun(self) -> bool:
        return bool(self.place.mark.positions())

    @property
    def has_due_work(self) -> bool:
        return self.place.watermark not in (None, self.watermark)

    def count(self, delivery: Delivery) -> None:
        predictions, labels, self.place = delivery.predictions, delivery.labels, delivery.place
        if self.place.offsets != self._runner.offsets:
            now = self._checkpoint_time = self._tell_time()
            self._runner.submit(predictions, labels, now, self.place.offsets)
            self._rejections.note(predictions, labels)

    def do_due_work(self) -> None:
        watermark, deadline = self.place.watermark, time.monotonic() + EXPIRY_TURN_S
        if watermark and self.has_due_work:
            now = self._checkpoint_time = self._tell_time()
            if self._runner.advance(now, watermark, lambda: time.monotonic() > deadline):
                self.watermark = watermark

    def view(self, broker_up: bool, problem: str | None, serving: Serving) -> TaskView:
        now, place = self._tell_time(), self.place
        caught_up = self.is_recent(now) and problem is None
        if caught_up != self._was_caught_up and problem is None:
            log.info("Task %s %s.", self.name, "is caught up" if caught_up else "has fallen behind")
        self._was_caught_up = caught_up
        reading = Reading(
            broker_up=broker_up,
            problem=problem,
            caught_up=caught_up,
            watermark=self.watermark,
            checkpoint_time=self._checkpoint_time,
            lag=self._by_stream(place.lag),
            lost_offsets=self._by_stream(place.mark.lost_offsets),
            last_gap_time=place.mark.last_gap_time,
            rejections=self._rejections.recent(),
            dead_letters=self.dead_letters,
            changed_at=self._changed_at,
        )
        given = self.name, self.config, self._runner.snapshot(), now, reading, serving
        return TaskView(*given, self._ids, archive=self._archive)

    def _tell_time(self) -> int:
        now, mark = wall_time(), self.place.mark
        stamp = max(mark.newest_stamp, self.confirmed_time)
        self.confirmed_time = self._runner.witness(now, steady_time(), stamp)
        self._runner.labels_unread_before(mark.labels_from)
        self._runner.slide(now)
        return now

    def _by_stream(self, by_topic: Mapping[str, int]) -> dict[str, int]:
        topics = self.config.topics
        return {stream: by_topic[topic] for stream, topic in topics.items() if topic in by_topic}
