"""Quix Streams: an interval join on its RocksDB stores, then a count.

The count is kept in memory, which spares Quix Streams a repartition topic and a third store.
"""

import os
from collections import Counter

from quixstreams import Application

from benchmarks.peers.job import Job, Stopwatch

# Kafka's client telemetry. Quix Streams has none of its own.
NO_TELEMETRY = {"enable.metrics.push": False}


def main(job: Job) -> None:
    # These variables would point the application at Quix Cloud.
    for name in [name for name in os.environ if name.lower().startswith("quix")]:
        del os.environ[name]

    stopwatch = Stopwatch()
    read: Counter[str] = Counter()
    total: Counter[tuple[str, str]] = Counter()
    processed = 0

    def on_processed(topic: str, _partition: int, _offset: int) -> None:
        nonlocal processed
        stopwatch.start_once()
        read[topic] += 1
        processed += 1
        if processed == job.events:
            stopwatch.report(job, read, total)
            app.stop()

    def count(pair: tuple[str, str]) -> None:
        total[pair] += 1

    app = Application(
        broker_address=job.address,
        consumer_group=job.group,
        auto_offset_reset="earliest",
        state_dir=job.state_dir,
        use_changelog_topics=False,
        max_partition_buffer_size=100_000,  # a full buffer pauses its partition
        consumer_extra_config={
            **NO_TELEMETRY,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
        },
        producer_extra_config=NO_TELEMETRY,
        on_message_processed=on_processed,
        loglevel="WARNING",
    )
    # Only the class goes into the stores: the id is the key, and the time is the record's.
    predictions = app.dataframe(app.topic(job.predictions_topic)).apply(lambda e: e["prediction"])
    labels = app.dataframe(app.topic(job.labels_topic)).apply(lambda e: e["label"])
    labels.join_interval(
        predictions,
        how="inner",
        on_merge=lambda true, predicted: (true, predicted),
        backward_ms=job.horizon_ms,
        forward_ms=job.horizon_ms,
        grace_ms=job.horizon_ms,
    ).update(count)
    app.run()


if __name__ == "__main__":
    main(Job.from_command_line())
