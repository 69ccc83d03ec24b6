"""Reads every record with kafka-python and does nothing else: that client's ceiling."""

from collections import Counter
from collections.abc import Iterator

from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord

from benchmarks.peers.job import Job, Stopwatch


def batches(job: Job, stopwatch: Stopwatch) -> Iterator[tuple[str, list[ConsumerRecord]]]:
    consumer = KafkaConsumer(
        *job.topics,
        bootstrap_servers=job.address,
        group_id=job.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_poll_records=2_000,
        fetch_max_wait_ms=50,
    )
    remaining = job.events
    while remaining > 0:
        for partition, records in consumer.poll(timeout_ms=100).items():
            stopwatch.start_once()
            remaining -= len(records)
            yield partition.topic, records


def main(job: Job) -> None:
    stopwatch = Stopwatch()
    read: Counter[str] = Counter()
    for topic, records in batches(job, stopwatch):
        read[topic] += len(records)
    stopwatch.report(job, read)


if __name__ == "__main__":
    main(Job.from_command_line())
