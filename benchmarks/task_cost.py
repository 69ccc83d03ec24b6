"""Prints the CPU seconds that one task takes to decode, count and export the realistic workload.

It leaves out Kafka, and runs whichever tree is on PYTHONPATH. `benchmarks.late_labels` calls it.
"""

import heapq
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.shapes import Realistic
from monitor.outputs.metrics import render_metrics
from monitor.store.rocks import RocksStore
from tests.support.task import T0, Task, record

CASES, BATCH, BATCHES_TO_A_SCRAPE = 150_000, 3000, 100


def cost(workload: Realistic, **settings: object) -> tuple[float, int]:
    """The CPU seconds, and the bytes that are stored at the end."""
    sides = (
        [
            (stamp, side, record(value, n, 0, stamp, key))
            for n, (key, value, stamp, _) in enumerate(own)
        ]
        for side, own in enumerate((workload.predictions(), workload.labels()))
    )
    events = heapq.merge(*sides)
    batches = list(iter(lambda: list(islice(events, BATCH)), []))
    with tempfile.TemporaryDirectory() as folder, RocksStore(Path(folder) / "state") as store:
        task, began = Task(store, **workload.task, **settings), time.process_time()
        for number, batch in enumerate(batches, 1):
            task.now = batch[-1][0] / 1000 - T0
            task.submit(*([own for _, side, own in batch if side == n] for n in (0, 1)))
            task.advance(task.now)
            if number % BATCHES_TO_A_SCRAPE == 0 or number == len(batches):
                render_metrics([task.view()])
        seconds = time.process_time() - began
        return seconds, sum(len(key) + len(value) for key, value in store.scan(b"T", b"U"))


def main() -> None:
    print(cost(Realistic(CASES, end_ms=T0 * 1000))[0])


if __name__ == "__main__":
    main()
