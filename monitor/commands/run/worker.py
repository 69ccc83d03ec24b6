"""One task of the running service: counts what the feeder delivers, and lets time pass."""

import logging
import time
from collections import defaultdict, deque
from itertools import chain

from monitor.clock import wall_time
from monitor.commands.run.messages import Delivery
from monitor.config.schema import TaskConfig
from monitor.core.engine import Engine
from monitor.core.events import SECOND, STREAMS, Rejection, Stream
from monitor.publish.view import Reading, RecentRejection, TaskView
from monitor.sources.kafka.reader import Place

log = logging.getLogger(__name__)

CAUGHT_UP_WITHIN_US = 15 * SECOND
EXPIRY_TURN_S = 0.25
REJECTION_LOG_INTERVAL_S = 60
RECENT_REJECTIONS = 3  # of each reason, so that a flood of one does not hide the others


class Worker:
    def __init__(self, name: str, config: TaskConfig, engine: Engine) -> None:
        self.name = name
        self.config = config
        self.place = Place.at(engine.bookmark)
        self.dead_letters: dict[str, int] = {}
        self._engine = engine
        self._progress: int | None = None  # trails the place's while due work remains
        self._checkpoint_time: int | None = None
        self._was_caught_up = False
        self._logged_at: dict[tuple[Stream, str], float] = {}
        self._recent: defaultdict[str, deque[RecentRejection]]
        self._recent = defaultdict(lambda: deque(maxlen=RECENT_REJECTIONS))

    @property
    def has_begun(self) -> bool:
        return bool(self.place.positions)

    @property
    def has_due_work(self) -> bool:
        return self._progress != self.place.progress

    def count(self, delivery: Delivery) -> None:
        predictions, labels, self.place = delivery.predictions, delivery.labels, delivery.place
        if self.place.bookmark != self._engine.bookmark:
            now = self._checkpoint_time = wall_time()
            self._engine.labels_unread_before(self.place.labels_from)
            self._engine.read(predictions, labels, now, self.place.bookmark)
            self._note_rejections("predictions", predictions.rejections)
            self._note_rejections("labels", labels.rejections)
            self._note_rejections("predictions", predictions.invalid_scores, "the scores of ")

    def do_due_work(self) -> None:
        progress, deadline = self.place.progress, time.monotonic() + EXPIRY_TURN_S
        while progress and self.has_due_work and time.monotonic() < deadline:
            now = self._checkpoint_time = wall_time()
            if self._engine.advance(now, progress):
                self._progress = progress

    def view(self, broker_up: bool, trouble: str | None) -> TaskView:
        now, place = wall_time(), self.place
        self._engine.follow_clock(now)
        is_recent = self._progress is not None and now - self._progress <= CAUGHT_UP_WITHIN_US
        caught_up = is_recent and trouble is None
        if caught_up != self._was_caught_up and trouble is None:
            log.info("Task %s %s.", self.name, "is caught up" if caught_up else "has fallen behind")
        self._was_caught_up = caught_up
        reading = Reading(
            broker_up=broker_up,
            trouble=trouble,
            caught_up=caught_up,
            progress=self._progress,
            checkpoint_time=self._checkpoint_time,
            lag=self._by_stream(place.lag),
            lost_offsets=self._by_stream(place.lost_offsets),
            last_gap_time=place.last_gap_time,
            rejections=sorted(chain(*self._recent.values()), reverse=True),
            dead_letters=self.dead_letters,
        )
        return TaskView(self.name, self.config, self._engine.snapshot(), now, reading)

    def _by_stream(self, by_topic: dict[str, int]) -> dict[str, int]:
        topics = {stream: self.config.stream(stream).topic for stream in STREAMS}
        return {stream: by_topic[topic] for stream, topic in topics.items() if topic in by_topic}

    def _note_rejections(self, stream: Stream, rejections: list[Rejection], part: str = "") -> None:
        now, read_at, topic = time.monotonic(), wall_time(), self.config.stream(stream).topic
        for reason, detail, partition, offset in rejections:
            if not part:
                recent = RecentRejection(read_at, reason, topic, partition, offset)
                self._recent[reason].append(recent)
            last = self._logged_at.get((stream, reason))
            if last is None or now - last >= REJECTION_LOG_INTERVAL_S:
                self._logged_at[stream, reason] = now
                log.warning(
                    "Task %s skipped %s%s/%d offset %d (%s): %s. Others like it are counted, and "
                    "one a minute is logged.",
                    *(self.name, part, topic, partition, offset, reason, detail),
                )
