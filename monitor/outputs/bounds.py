"""What keeps readers from harming the service: a limit on answers, and lanes that render them.

Readers share the interpreter with the counting. So long work calls `give_way` every few
milliseconds, and whatever grows with the task calls `admit` first. Outside a lane, as in
`monitor evaluate`, neither does anything. Call neither within a `cached_property`: in Python 3.11
all instances share its lock, and the counting thread may need it.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import numpy as np

from monitor.engine.counts.cells import CLASS, Layout
from monitor.engine.sparse_counts import LazySum
from monitor.errors import TooLarge

# Work is measured in cells of confusion matrices. A million take about 5 s, and 10 MB of JSON.
MOST_CELLS = 2_000_000
QUICK_CELLS = 200_000
CLASS_CELLS = 10  # what the scores of one class count for
MAX_QUEUED, MAX_LARGE_QUEUED = 32, 4

WORK_S, NAP_S = 0.05, 0.01
BUSY_SHARE = 0.1  # of a core. If the other threads use as much during a nap, they have work to do
REST_FOR_WORK = 3  # so readers together take a quarter of a busy interpreter
COLLECT_AFTER_S = 2
# A thread that lets go of the interpreter, as counting does at many calls of numpy and RocksDB,
# waits this long to get it back from a reader. While there is none, Python's own 5 ms applies.
SWITCH_INTERVAL_S, _USUAL_INTERVAL_S = 0.0002, sys.getswitchinterval()

T = TypeVar("T")


class Abandoned(Exception):
    """Nobody waits for the answer any more."""


class NotQuick(Exception):
    """The request belongs in the lane for large answers."""


class LaneFull(Exception):
    pass


class _Job(Generic[T]):
    """One rendering, and how many requests wait for it."""

    def __init__(self, lane: "Lane[T]", render: Callable[[], T]) -> None:
        self.lane, self.readers, self.is_abandoned = lane, 0, False
        self.rested_at = self.cpu_s = 0.0
        self.future = lane.pool.submit(self._run, render)
        self.answer = asyncio.wrap_future(self.future)

    def _run(self, render: Callable[[], T]) -> T:
        token, self.rested_at = _job.set(self), time.monotonic()
        began_s = self.cpu_s = time.thread_time()
        _at_work[self.lane] = self.lane.rests
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        try:
            return render()
        finally:
            _job.reset(token)
            del _at_work[self.lane]
            sys.setswitchinterval(SWITCH_INTERVAL_S if _at_work else _USUAL_INTERVAL_S)
            # Scores hang in cycles with their view. Left to itself, the collector lets many views
            # pile up, since it goes by the number of objects.
            self.lane.uncollected_s += time.thread_time() - began_s
            if self.lane.uncollected_s > COLLECT_AFTER_S:
                self.lane.uncollected_s = 0
                gc.collect()

    def rest(self) -> None:
        worked_s = time.thread_time() - self.cpu_s
        for _ in range(round(worked_s * REST_FOR_WORK * sum(_at_work.values()) / NAP_S)):
            before_s = time.process_time()
            time.sleep(NAP_S)
            if time.process_time() - before_s < BUSY_SHARE * NAP_S:
                break
        self.rested_at, self.cpu_s = time.monotonic(), time.thread_time()


class Lane(Generic[T]):
    """Renders answers one at a time, on a thread of its own. Use it only from the event loop."""

    def __init__(self, name: str, *, is_large: bool = False, rests: bool = True) -> None:
        self.name, self.is_large, self.rests = name, is_large, rests
        self.pool = ThreadPoolExecutor(1, "http-render")
        self.uncollected_s = 0.0
        self._waiting: dict[Hashable, _Job[T]] = {}

    async def render(self, key: Hashable, render: Callable[[], T]) -> T:
        """Equal requests that wait share one rendering. It stops once all are cancelled."""
        # One that has been begun is older than this request, and so is not shared.
        self._waiting = {
            k: job
            for k, job in self._waiting.items()
            if not (job.future.running() or job.future.done())
        }
        if key not in self._waiting:
            if len(self._waiting) >= (most := MAX_LARGE_QUEUED if self.is_large else MAX_QUEUED):
                raise LaneFull(f"refused a request for {self.name}, since {most} were waiting")
            self._waiting[key] = _Job(self, render)
        (job := self._waiting[key]).readers += 1
        try:
            return await asyncio.shield(job.answer)
        finally:
            job.readers -= 1
            if not job.readers:
                job.is_abandoned = True
                job.future.cancel()  # at once, so that no later request shares it
                job.answer.cancel()


_job: ContextVar[_Job[Any] | None] = ContextVar("job", default=None)
_at_work: dict[object, bool] = {}  # lanes, each with whether it rests


def give_way() -> None:
    """Raises Abandoned, or waits for a while if the counting or a scrape has work to do."""
    if job := _job.get():
        if job.is_abandoned:
            raise Abandoned
        if job.lane.rests and time.monotonic() - job.rested_at > WORK_S:
            job.rest()


def paced(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        give_way()
        yield item


def admit(sizes: Iterable[int], remedy: str) -> None:
    """Call it with the cells of each part of some work, before any is done."""
    if not (job := _job.get()):
        return
    cells = 0
    for size in paced(sizes):
        if (cells := cells + size) > MOST_CELLS:
            raise TooLarge(
                f"The answer would take over {MOST_CELLS:,} cells of confusion matrices, which is "
                f"the limit. {remedy}"
            )
    if cells > QUICK_CELLS and not job.lane.is_large:
        raise NotQuick


def size_of(counts: LazySum, layout: Layout) -> tuple[int, int]:
    """The cells of a matrix, or of all slice values' matrices, and the classes in each."""
    *values, truths, predicted, _ = layout.read(counts)
    whose = values[0] << CLASS.bits if values else 0
    return len(truths), len(np.union1d(whose | truths, whose | predicted))
