"""The `classifier_monitor_*` metrics of one task."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate

from monitor.decode.records import REASONS
from monitor.decode.scores import SCORE_REASONS
from monitor.engine.events import SECOND, STREAMS, Stream
from monitor.engine.health import DELAY_BUCKETS_S
from monitor.findings.families import Family, by_label, single
from monitor.findings.view import TaskView
from monitor.outputs.score_metrics import CAPS


def count_families(task: TaskView, hidden: Counter[str]) -> Iterator[Family]:
    health = task.snapshot.health
    yield _by_stream("events_total", "Events read, good or bad", health.events.get)
    yield _by_stream(
        "passed_over_events_total",
        "Records that did not match the stream's `where`",
        health.passed_over.get,
    )
    yield _by_stream(
        "excluded_events_total", "Events that matched the stream's `exclude`", health.excluded.get
    )
    yield single("sample_share", "The share of the ids that are joined", task.config.join.sample)
    # Every reason is there from the start, or rate() would miss its first rejection.
    yield Family(
        "rejected_events_total",
        "Bad events, skipped",
        [
            ({"stream": stream, "reason": reason}, count)
            for stream in STREAMS
            for reason, count in (dict.fromkeys(REASONS, 0) | health.rejected[stream]).items()
        ],
    )
    yield _by_stream(
        "duplicate_events_total",
        "Events that repeated an earlier one for their id",
        health.duplicates.get,
    )
    yield _by_stream(
        "corrected_events_total",
        "Events that differed from an earlier one for their id",
        health.corrections.get,
    )
    yield single(
        "replaced_predictions_total",
        "Predictions for an id that already had one of another time or class",
        health.replaced,
    )
    yield _by_stream(
        "last_event_timestamp_seconds",
        "Event time of the newest good event",
        lambda stream: _seconds(health.newest_event.get(stream)),
    )
    yield single("pending_predictions", "Predictions that wait for a label", health.pending)
    yield single(
        "expired_predictions_total",
        "Predictions whose horizon passed without a label",
        health.expired,
    )
    yield single(
        "implied_labels_total",
        "Predictions whose horizon passed and that got the implied label",
        health.implied,
    )
    yield by_label(
        "waiting_labels", "Labels that count for no prediction so far", "reason", health.waiting
    )
    yield by_label(
        "unmatched_labels_total",
        "Labels whose horizon passed without a prediction",
        "reason",
        {reason: health.unmatched[reason] for reason in health.waiting},
    )
    yield single(
        "folded_slice_values_total",
        "Slice values counted as __other__ because of limits.slice_values",
        health.folded_slice_values,
    )
    yield by_label(
        "invalid_scores_total",
        "Predictions counted without their probabilities, which were invalid",
        "reason",
        {reason: health.invalid_scores.get(reason, 0) for reason in SCORE_REASONS},
    )
    yield single(
        "invalid_values_total",
        "Predictions counted with an amount of 0, because theirs was invalid",
        health.invalid_values if task.config.predictions.value else None,
    )
    yield single(
        "unconfirmed_clock_seconds",
        "How far the clock is ahead of what Kafka's timestamps confirm",
        task.snapshot.unconfirmed_us / SECOND if task.reading else None,
    )
    yield by_label(
        "hidden",
        "Things not exported because of this export cap, or because their name occurred only once",
        "cap",
        {cap: hidden[cap] for cap in CAPS},
    )


def delay_buckets(task: TaskView) -> list[tuple[str, int]]:
    bounds = [*(str(float(bound)) for bound in DELAY_BUCKETS_S), "+Inf"]
    return list(zip(bounds, accumulate(task.snapshot.health.delay_counts), strict=True))


def reading_families(task: TaskView) -> Iterator[Family]:
    """What is known even while the counts are withheld."""
    reading = task.reading
    own = reading if task.serving.exports else None
    caught_up, broker_up = None, None
    if task.serving.exports:
        caught_up, broker_up = (own.caught_up, own.broker_up) if own else (True, None)
    elif reading and not reading.broker_up:
        # Without Kafka no process exports, and the alert would be that no monitor is running.
        caught_up, broker_up = False, False
    yield single(
        "caught_up", "1 if everything written up to a few seconds ago has been counted", caught_up
    )
    yield single(
        "broker_up", "1 if the broker answered the last request for end offsets", broker_up
    )
    yield _by_stream(
        "consumer_lag",
        "Offsets not yet read, as of the broker's last answer",
        lambda stream: own.lag.get(stream) if own else None,
    )
    yield single(
        "progress_timestamp_seconds",
        "Everything written before this time has been counted",
        _seconds(own.watermark if own else None),
    )
    yield single(
        "last_checkpoint_timestamp_seconds",
        "When the state was last written",
        _seconds(own.checkpoint_time if own else None),
    )
    yield _by_stream(
        "lost_offsets_total",
        "Offsets that Kafka deleted before they were read",
        lambda stream: own.lost_offsets.get(stream, 0) if own else None,
    )
    yield single(
        "last_gap_timestamp_seconds",
        "When records were last found deleted, cut back or replaced",
        _seconds(own.last_gap_time if own else None),
    )
    yield single(
        "settings_changed_timestamp_seconds",
        "Events read before this time were counted under other settings",
        _seconds(own.changed_at if own else None),
    )
    yield by_label(
        "dead_letters_total",
        "Rejected records for the dead-letter topic, by what became of them",
        "outcome",
        reading.dead_letters if reading else {},
    )


def _by_stream(name: str, help: str, value: Callable[[Stream], float | None]) -> Family:
    return by_label(name, help, "stream", {stream: value(stream) for stream in STREAMS})


def _seconds(time: int | None) -> float | None:
    return None if time is None or time < 0 else time / SECOND
