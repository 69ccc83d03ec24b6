"""The `classifier_monitor_*` metrics of one task."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from monitor.core.events import SECOND, STREAMS
from monitor.core.health import DELAY_BUCKETS_S
from monitor.decode.records import REASONS
from monitor.decode.scores import SCORE_REASONS
from monitor.publish.score_metrics import CAPS, Sample
from monitor.publish.view import Reading, Share, TaskView

# A name that ends in _total is a counter.
HELP = {
    "events_total": "Events read, good or bad",
    "passed_over_events_total": "Records that did not match the stream's `where`",
    "rejected_events_total": "Bad events, skipped",
    "duplicate_events_total": "Events that repeated an earlier one for their id",
    "corrected_events_total": "Events that differed from an earlier one for their id",
    "last_event_timestamp_seconds": "Event time of the newest good event",
    "pending_predictions": "Predictions that wait for a label",
    "expired_predictions_total": "Predictions whose horizon passed without a label",
    "implied_labels_total": "Predictions whose horizon passed and that got the implied label",
    "waiting_labels": "Labels that count for no prediction so far",
    "unmatched_labels_total": "Labels whose horizon passed without a prediction",
    "folded_slice_values_total": "Slice values counted as __other__ because of limits.slice_values",
    "invalid_scores_total": "Predictions counted without their probabilities, which were invalid",
    "hidden": "Things not exported because of this export cap",
    "caught_up": "1 if everything written up to a few seconds ago has been counted",
    "broker_up": "1 if the broker answered the last request for end offsets",
    "consumer_lag": "Offsets not yet read, as of the broker's last answer",
    "progress_timestamp_seconds": "Everything written before this time has been counted",
    "last_checkpoint_timestamp_seconds": "When the state was last written",
    "lost_offsets_total": "Offsets that Kafka deleted before they were read",
    "last_gap_timestamp_seconds": "When records were last found deleted, cut back or replaced",
    "dead_letters_total": "Rejected records for the dead-letter topic, by what became of them",
    "shards": "Shards of the cluster",
    "stale_shards": "Shards without a recent report. With any, the scores are withheld",
    "worker_exports": "1 on the worker that exports the task's scores",
    "worker_shards": "Shards that this worker owns",
    "worker_input_partitions": "Partitions of the task's topics that this worker reads",
    "worker_forwarded_events_total": "Events that this worker has decoded and sent to their shards",
    "worker_applied_events_total": "Events that this worker's shards have counted",
    "worker_last_rebuild_seconds": "How long this worker took to open the last shard it was given",
    "build_info": "The version of classifier-monitor",
}
DELAY_HISTOGRAM = "label_delay_seconds"
DELAY_HELP = "Time from a prediction to the first label read for it"


def health_samples(task: TaskView, hidden: Counter[str]) -> Iterator[Sample]:
    health, labels = task.snapshot.health, {"task": task.name}
    for stream in STREAMS:
        own = {**labels, "stream": stream}
        yield "events_total", own, health.events[stream]
        yield "passed_over_events_total", own, health.passed_over[stream]
        # Every reason is there from the start, or rate() would miss its first rejection.
        for reason, count in (dict.fromkeys(REASONS, 0) | health.rejected[stream]).items():
            yield "rejected_events_total", {**own, "reason": reason}, count
        yield "duplicate_events_total", own, health.duplicates[stream]
        yield "corrected_events_total", own, health.corrections[stream]
        yield "last_event_timestamp_seconds", own, _seconds(health.newest_event.get(stream))
    yield "pending_predictions", labels, sum(health.pending.values())
    yield "expired_predictions_total", labels, health.expired
    yield "implied_labels_total", labels, health.implied
    for reason, count in health.waiting.items():
        yield "waiting_labels", {**labels, "reason": reason}, count
        yield "unmatched_labels_total", {**labels, "reason": reason}, health.unmatched[reason]
    yield "folded_slice_values_total", labels, health.folded_slice_values
    for reason in SCORE_REASONS:
        count = health.invalid_scores.get(reason, 0)
        yield "invalid_scores_total", {**labels, "reason": reason}, count
    for cap in CAPS:
        yield "hidden", {**labels, "cap": cap}, hidden[cap]


def delay_buckets(task: TaskView) -> list[tuple[str, int]]:
    bounds = [*(str(float(bound)) for bound in DELAY_BUCKETS_S), "+Inf"]
    return list(zip(bounds, accumulate(task.snapshot.health.delay_counts), strict=True))


def reading_samples(task: TaskView) -> Iterator[Sample]:
    """What is known even while a cluster withholds the counts."""
    reading, share, labels = task.reading, task.share, {"task": task.name}
    for outcome, count in reading.dead_letters.items() if reading else ():
        yield "dead_letters_total", {**labels, "outcome": outcome}, count
    if share:
        yield from _share_samples(share, labels)
    if share is None or share.exports:
        yield "caught_up", labels, reading is None or reading.caught_up
        if reading:
            yield from _progress_samples(reading, labels)
    elif reading and not reading.broker_up:
        # Without Kafka no worker exports, and the alert would be that no monitor is running.
        yield "caught_up", labels, False
        yield "broker_up", labels, False


def _share_samples(share: Share, labels: dict[str, str]) -> Iterator[Sample]:
    yield "worker_exports", labels, share.exports
    yield "worker_shards", {**labels, "state": "running"}, len(share.running)
    yield "worker_shards", {**labels, "state": "rebuilding"}, len(share.rebuilding)
    yield "worker_input_partitions", labels, share.input_partitions
    yield "worker_forwarded_events_total", labels, share.forwarded
    yield "worker_applied_events_total", labels, share.applied
    yield "worker_last_rebuild_seconds", labels, share.rebuild_s
    if share.exports:
        yield "shards", labels, share.shards
        yield "stale_shards", labels, len(share.stale)


def _progress_samples(reading: Reading, labels: dict[str, str]) -> Iterator[Sample]:
    yield "broker_up", labels, reading.broker_up
    yield "progress_timestamp_seconds", labels, _seconds(reading.progress)
    yield "last_checkpoint_timestamp_seconds", labels, _seconds(reading.checkpoint_time)
    yield "last_gap_timestamp_seconds", labels, _seconds(reading.last_gap_time)
    for stream in STREAMS:
        own = {**labels, "stream": stream}
        yield "consumer_lag", own, reading.lag.get(stream)
        yield "lost_offsets_total", own, reading.lost_offsets.get(stream, 0)


def _seconds(time: int | None) -> float | None:
    return None if time is None or time < 0 else time / SECOND
