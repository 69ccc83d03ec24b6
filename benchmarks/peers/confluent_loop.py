"""Reads every record with confluent-kafka and does nothing else: that client's ceiling."""

from collections import Counter

from confluent_kafka import Consumer, Message

from benchmarks.peers.job import Job, Stopwatch

BATCH_RECORDS = 2_000


def main(job: Job) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": job.address,
            "group.id": job.group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 50,
            # By default fetching rests for a second whenever the local queue fills.
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.subscribe(job.topics)
    stopwatch = Stopwatch()
    read: Counter[str] = Counter()
    while (remaining := job.events - read.total()) > 0:
        # `consume` waits for a full batch, so the last call asks only for what is left.
        if messages := consumer.consume(min(BATCH_RECORDS, remaining), 0.1):
            stopwatch.start_once()
            if error := next(filter(None, map(Message.error, messages)), None):
                raise RuntimeError(error)
            read.update(map(Message.topic, messages))
    stopwatch.report(job, read)
    consumer.close()


if __name__ == "__main__":
    main(Job.from_command_line())
