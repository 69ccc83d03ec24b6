"""The `classifier_monitor_*` metrics of one task."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from monitor.decode.records import REASONS
from monitor.decode.scores import SCORE_REASONS
from monitor.engine.events import SECOND, STREAMS
from monitor.engine.health import DELAY_BUCKETS_S
from monitor.findings.view import TaskView
from monitor.outputs.score_metrics import CAPS, Row

HISTOGRAM = "label_delay_seconds"
HELPS = {
    "events_total": "Events read, good or bad",
    "passed_over_events_total": "Records that did not match the stream's `where`",
    "excluded_events_total": "Events that matched the stream's `exclude`",
    "sample_share": "The share of the ids that are joined",
    "rejected_events_total": "Bad events, skipped",
    "duplicate_events_total": "Events that repeated an earlier one for their id",
    "corrected_events_total": "Events that differed from an earlier one for their id",
    "replaced_predictions_total": "Predictions for an id that already had one of another time or "
    "class",
    "last_event_timestamp_seconds": "Event time of the newest good event",
    "pending_predictions": "Predictions that wait for a label",
    "expired_predictions_total": "Predictions whose horizon passed without a label",
    "implied_labels_total": "Predictions whose horizon passed and that got the implied label",
    "waiting_labels": "Labels that count for no prediction so far",
    "unmatched_labels_total": "Labels whose horizon passed without a prediction",
    "folded_slice_values_total": "Slice values counted as __other__ because of limits.slice_values",
    "invalid_scores_total": "Predictions counted without their probabilities, which were invalid",
    "invalid_values_total": "Predictions counted with an amount of 0, because theirs was invalid",
    "unconfirmed_clock_seconds": "How far the clock is ahead of what Kafka's timestamps confirm",
    "hidden": "Things not exported because of this export cap, or because their name occurred only "
    "once",
    "caught_up": "1 if everything written up to a few seconds ago has been counted",
    "broker_up": "1 if the broker answered the last request for end offsets",
    "consumer_lag": "Offsets not yet read, as of the broker's last answer",
    "progress_timestamp_seconds": "Everything written before this time has been counted",
    "last_checkpoint_timestamp_seconds": "When the state was last written",
    "lost_offsets_total": "Offsets that Kafka deleted before they were read",
    "last_gap_timestamp_seconds": "When records were last found deleted, cut back or replaced",
    "settings_changed_timestamp_seconds": "Events read before this time were counted under other "
    "settings",
    "dead_letters_total": "Rejected records for the dead-letter topic, by what became of them",
    "build_info": "The version of classifier-monitor",
    "config_reload_ok": "0 if the last reload was refused",
    "rules_info": "The digest of the alert rules that the config in use needs",
    HISTOGRAM: "Time from a prediction to the first label read for it",
}


def count_rows(task: TaskView, hidden: Counter[str]) -> Iterator[Row]:
    health = task.snapshot.health
    for stream in STREAMS:
        of_stream = {
            "events_total": health.events.get(stream),
            "passed_over_events_total": health.passed_over.get(stream),
            "excluded_events_total": health.excluded.get(stream),
            "duplicate_events_total": health.duplicates.get(stream),
            "corrected_events_total": health.corrections.get(stream),
            "last_event_timestamp_seconds": _seconds(health.newest_event.get(stream)),
        }
        yield {"stream": stream}, of_stream
        # Every reason is there from the start, or rate() would miss its first rejection.
        for reason, count in (dict.fromkeys(REASONS, 0) | health.rejected[stream]).items():
            yield {"stream": stream, "reason": reason}, {"rejected_events_total": count}
    of_task = {
        "sample_share": task.config.join.sample,
        "replaced_predictions_total": health.replaced,
        "pending_predictions": health.pending,
        "expired_predictions_total": health.expired,
        "implied_labels_total": health.implied,
        "folded_slice_values_total": health.folded_slice_values,
        "invalid_values_total": health.invalid_values if task.config.predictions.value else None,
        "unconfirmed_clock_seconds": task.reading and task.snapshot.unconfirmed_us / SECOND,
        f"{HISTOGRAM}_count": sum(health.delay_counts),
        f"{HISTOGRAM}_sum": health.delay_sum_s,
    }
    bounds = [*(str(float(bound)) for bound in DELAY_BUCKETS_S), "+Inf"]
    for bound, count in zip(bounds, accumulate(health.delay_counts), strict=True):
        yield {"le": bound}, {f"{HISTOGRAM}_bucket": count}
    yield {}, of_task
    for why, count in health.waiting.items():
        yield (
            {"reason": why},
            {"waiting_labels": count, "unmatched_labels_total": health.unmatched[why]},
        )
    for reason in SCORE_REASONS:
        yield {"reason": reason}, {"invalid_scores_total": health.invalid_scores.get(reason, 0)}
    for cap in CAPS:
        yield {"cap": cap}, {"hidden": hidden[cap]}


def reading_rows(task: TaskView) -> Iterator[Row]:
    """What is known even while the counts are withheld."""
    if not (reading := task.reading):
        yield {}, {"caught_up": task.serving.exports or None}
        return
    for outcome, count in reading.dead_letters.items():
        yield {"outcome": outcome}, {"dead_letters_total": count}
    if not task.serving.exports:
        # Without Kafka no process exports, and the alert would be that no monitor is running.
        yield {}, {} if reading.broker_up else {"caught_up": False, "broker_up": False}
        return
    progress = None if task.serving.withheld else reading.watermark
    of_task = {
        "caught_up": reading.caught_up,
        "broker_up": reading.broker_up,
        "progress_timestamp_seconds": _seconds(progress),
        "last_checkpoint_timestamp_seconds": _seconds(reading.checkpoint_time),
        "last_gap_timestamp_seconds": _seconds(reading.last_gap_time),
        "settings_changed_timestamp_seconds": _seconds(reading.changed_at),
    }
    yield {}, of_task
    for stream in STREAMS:
        lag, lost = reading.lag.get(stream), reading.lost_offsets.get(stream, 0)
        yield {"stream": stream}, {"consumer_lag": lag, "lost_offsets_total": lost}


def _seconds(time: int | None) -> float | None:
    return None if time is None or time < 0 else time / SECOND
