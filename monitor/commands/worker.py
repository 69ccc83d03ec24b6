"""One task of the running service: its reader, decoders and engine, a batch at a time."""

import logging
import time

from monitor.config.schema import KafkaConfig, TaskConfig
from monitor.core.engine import Engine
from monitor.core.events import SECOND, STREAMS, Rejection, Stream
from monitor.decode.decoder import LabelDecoder, PredictionDecoder
from monitor.publish.view import Reading, TaskView
from monitor.sources.kafka.reader import Reader

log = logging.getLogger(__name__)

# A write holds the GIL, so larger batches would delay scrapes.
BATCH_RECORDS = 10_000
CAUGHT_UP_WITHIN_US = 15 * SECOND
EXPIRY_TURN_S = 0.25
REJECTION_LOG_INTERVAL_S = 60


def wall_time() -> int:
    return time.time_ns() // 1000


class Worker:
    def __init__(self, name: str, config: TaskConfig, kafka: KafkaConfig, engine: Engine) -> None:
        self.name = name
        self.config = config
        self.reader = Reader(kafka, config.predictions.topic, config.labels.topic, engine.bookmark)
        self._engine = engine
        self._predictions = PredictionDecoder(config)
        self._labels = LabelDecoder(config)
        self._progress: int | None = None  # trails the reader's while due work remains
        self._checkpoint_time: int | None = None
        self._was_caught_up = False
        self._logged_at: dict[tuple[Stream, str], float] = {}

    def step(self, wait_s: float) -> None:
        reader = self.reader
        records = reader.poll(BATCH_RECORDS, wait_s if self._progress == reader.progress else 0)
        now, bookmark = wall_time(), reader.bookmark()
        if records or bookmark != self._engine.bookmark:
            config = self.config
            predictions = self._predictions.decode(records.get(config.predictions.topic, ()), now)
            labels = self._labels.decode(records.get(config.labels.topic, ()), now)
            self._engine.labels_unread_before(reader.mark.labels_from)
            self._engine.read(predictions, labels, now, bookmark)
            self._checkpoint_time = now
            self._log_rejections("predictions", predictions.rejections)
            self._log_rejections("labels", labels.rejections)
        deadline = time.monotonic() + EXPIRY_TURN_S
        while reader.progress and self._progress != reader.progress and time.monotonic() < deadline:
            if self._engine.advance(now, reader.progress):
                self._progress = reader.progress
            self._checkpoint_time = now

    def view(self, broker_up: bool, trouble: str | None) -> TaskView:
        now, mark = wall_time(), self.reader.mark
        self._engine.follow_clock(now)
        is_recent = self._progress is not None and now - self._progress <= CAUGHT_UP_WITHIN_US
        caught_up = is_recent and trouble is None
        if caught_up != self._was_caught_up and trouble is None:
            log.info("Task %s %s.", self.name, "is caught up" if caught_up else "has fallen behind")
        self._was_caught_up = caught_up
        topics = {stream: self.config.stream(stream).topic for stream in STREAMS}
        reading = Reading(
            broker_up=broker_up,
            trouble=trouble,
            caught_up=caught_up,
            progress=self._progress,
            checkpoint_time=self._checkpoint_time,
            lag={s: lag for s, t in topics.items() if (lag := self.reader.lag(t)) is not None},
            lost_offsets={
                s: mark.topics[t].lost_offsets for s, t in topics.items() if t in mark.topics
            },
            last_gap_time=mark.last_gap_time,
        )
        return TaskView(self.name, self.config, self._engine.snapshot(), now, reading)

    def _log_rejections(self, stream: Stream, rejections: list[Rejection]) -> None:
        now = time.monotonic()
        for reason, detail, partition, offset in rejections:
            last = self._logged_at.get((stream, reason))
            if last is None or now - last >= REJECTION_LOG_INTERVAL_S:
                self._logged_at[stream, reason] = now
                log.warning(
                    "Task %s skipped %s/%d offset %d (%s): %s. Others like it are counted, and "
                    "one a minute is logged.",
                    *(self.name, self.config.stream(stream).topic, partition, offset),
                    *(reason, detail),
                )
