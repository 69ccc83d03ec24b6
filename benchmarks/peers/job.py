"""What a peer is told, and how it measures itself and answers.

Only the standard library is imported, because Quix Streams runs in an environment of its own.
"""

import json
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self


class Job(NamedTuple):
    """A peer's command line, in order. JoinAndCount.java takes the same."""

    address: str
    predictions_topic: str
    labels_topic: str
    events: int
    horizon_ms: int
    group: str
    state_dir: str
    report_path: str

    @classmethod
    def from_command_line(cls) -> Self:
        address, predictions, labels, events, horizon_ms, *rest = sys.argv[1:]
        return cls(address, predictions, labels, int(events), int(horizon_ms), *rest)

    @property
    def topics(self) -> list[str]:
        return [self.predictions_topic, self.labels_topic]


class Stopwatch:
    """Runs from the first record to the last, which leaves out start-up and joining the group."""

    def __init__(self) -> None:
        self._started: tuple[float, float] | None = None

    def start_once(self) -> None:
        if self._started is None:
            self._started = time.perf_counter(), time.process_time()

    def report(
        self,
        job: Job,
        records: Mapping[str, int],
        confusion: Mapping[tuple[str, str], int] | None = None,
    ) -> None:
        assert self._started is not None
        report = {
            "elapsed_s": time.perf_counter() - self._started[0],
            "cpu_s": time.process_time() - self._started[1],
            "peak_rss_bytes": peak_rss_bytes(),
            "records": records,
            "confusion": None if confusion is None else [[*k, n] for k, n in confusion.items()],
        }
        Path(job.report_path).write_text(json.dumps(report))


def peak_rss_bytes(pid: int | str = "self") -> int:
    """`getrusage` will not do: a child's figure starts from its parent's."""
    return memory_bytes(pid, "VmHWM")


def memory_bytes(pid: int | str, field: str) -> int:
    """Linux only. 0 for a process that has ended and has not been waited for."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(rf"{field}:\s*(\d+) kB", status))) * 1024
