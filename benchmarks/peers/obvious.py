"""The version anyone would write first: kafka-python, json, two dicts and river.

Nothing is durable or expires, and an id is forgotten once paired, so a repeat or a correction
would be miscounted. The workload has neither.
"""

import json
from collections import Counter

from river.metrics import ConfusionMatrix
from river.utils import Rolling

from benchmarks.peers.job import Job, Stopwatch
from benchmarks.peers.kafka_python_loop import batches

# Windows by count stand in for the monitor's three by time. river's TimeRolling copies its whole
# window whenever a pair leaves it, and the benchmark would measure little but that.
WINDOW_PAIRS = (1_000, 10_000, 100_000)


def main(job: Job) -> None:
    predictions: dict[str, str] = {}
    labels: dict[str, str] = {}
    windows = [Rolling(ConfusionMatrix, window_size=size) for size in WINDOW_PAIRS]
    total: Counter[tuple[str, str]] = Counter()

    def count(true: str, predicted: str) -> None:
        total[true, predicted] += 1
        for window in windows:
            window.update(true, predicted)

    stopwatch = Stopwatch()
    read: Counter[str] = Counter()
    for topic, records in batches(job, stopwatch):
        read[topic] += len(records)
        are_predictions = topic == job.predictions_topic
        for record in records:
            event = json.loads(record.value)
            case = event["id"]
            if are_predictions:
                if (true := labels.pop(case, None)) is None:
                    predictions[case] = event["prediction"]
                else:
                    count(true, event["prediction"])
            elif (predicted := predictions.pop(case, None)) is None:
                labels[case] = event["label"]
            else:
                count(event["label"], predicted)
    stopwatch.report(job, read, total)


if __name__ == "__main__":
    main(Job.from_command_line())
