"""A task runner on scratch storage, whose clock is whatever time it is told."""

from collections.abc import Mapping
from typing import Any

from monitor.drift.detectors import Detectors
from monitor.engine.batch import Batch
from monitor.engine.events import Rejection, Stream
from monitor.engine.rules import Rules
from monitor.engine.runner import OnMistakes, TaskRunner
from monitor.engine.snapshot import Snapshot
from monitor.engine.storage import Storage
from monitor.engine.ticks.watch import DriftWatch

PREFIX = b"T"


class FirstFaults:
    """The first event in the files with each fault, in whatever order the events are counted."""

    def __init__(self) -> None:
        self.rejections: dict[tuple[Stream, str], Rejection] = {}  # by stream and reason
        self.invalid_scores: dict[str, Rejection] = {}  # by reason

    def note(self, stream: Stream, batch: Batch) -> None:
        for fault in batch.rejections:
            _keep_first(self.rejections, (stream, fault.reason), fault)
        for fault in batch.invalid_scores:
            _keep_first(self.invalid_scores, fault.reason, fault)


def _keep_first(firsts: dict[Any, Rejection], key: object, fault: Rejection) -> None:
    firsts[key] = min(firsts.get(key, fault), fault, key=lambda own: (own.partition, own.offset))


class _Unfed(Detectors):
    def feed(self, *_: object) -> None:
        """They report as before any pair."""


class ScratchTask:
    """Counts batches. It notes their faults afterwards, since the runner may reject more."""

    def __init__(
        self,
        rules: Rules,
        store: Storage,
        faults: FirstFaults,
        on_mistakes: OnMistakes | None = None,
        prefix: bytes = PREFIX,
        detects: bool = True,
    ) -> None:
        detectors = (Detectors if detects else _Unfed)(rules, store, prefix)
        watch = DriftWatch(rules, store, prefix, detectors)
        self._runner = TaskRunner(rules, store, prefix, watch, on_mistakes)
        self._faults = faults

    def read(self, batches: Mapping[Stream, Batch], now: int) -> None:
        self._runner.slide(now)
        self._runner.submit(
            batches.get("predictions", Batch()), batches.get("labels", Batch()), now
        )
        for stream, batch in batches.items():
            self._faults.note(stream, batch)

    def read_whole_cases(self, batches: Mapping[Stream, Batch], now: int) -> None:
        """For batches that hold every event of their ids, so that no case has to be stored."""
        self._runner.slide(now)
        self._runner.submit_whole_cases(batches["predictions"], batches["labels"], now)
        for stream, batch in batches.items():
            self._faults.note(stream, batch)

    def advance(self, time: int) -> Snapshot:
        self._runner.slide(time)
        self._runner.advance(time, time)
        return self._runner.snapshot()
