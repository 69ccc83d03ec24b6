"""What keeps readers from harming the service: a limit on answers, and lanes that render them.

Readers share the interpreter with the counting. So long work calls `give_way` every few
milliseconds, and whatever grows with the task calls `admit` first. Outside a lane, as in
`monitor evaluate`, neither does anything. Call neither within a `cached_property`: in Python 3.11
all instances share its lock, and the counting thread may need it.
"""

import asyncio
import gc
import math
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property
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
PATIENCE_SHARE = 0.8  # of a client's timeout, within which its answer should be ready
COLLECT_AFTER_S = 2
# A thread that lets go of the interpreter, as counting does at many calls of numpy and RocksDB,
# waits this long to get it back from a reader. So it all but stands still until the reader rests.
# A shorter wait loses more to switching than it gains, and a longer one slows the probes.
# While there is no reader, Python's own 5 ms applies.
SWITCH_INTERVAL_S, _USUAL_INTERVAL_S = 0.001, sys.getswitchinterval()

T = TypeVar("T")


class Abandoned(Exception):
    """Nobody waits for the answer any more."""


class NotQuick(Exception):
    """The request belongs in the lane for large answers."""


class LaneFull(Exception):
    pass


class _Job(Generic[T]):
    """One rendering, and how many requests wait for it."""

    def __init__(self, lane: "Lane[T]", render: Callable[[], T], due: float = math.inf) -> None:
        self.lane, self.due, self.readers, self.is_abandoned = lane, due, 0, False
        self.rested_at = self._cpu_s = self._worked_s = 0.0
        self.future = lane.pool.submit(self._run, render)

    @cached_property
    def answer(self) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.future)

    def _run(self, render: Callable[[], T]) -> T:
        lane, token, self.rested_at = self.lane, _job.set(self), time.monotonic()
        began_s = self._cpu_s = time.thread_time()
        lane.owed_s = max(0, lane.owed_s - (self.rested_at - lane.idle_since))
        _at_work.add(lane)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        try:
            self.rest()  # many short jobs rest as one long one does
            return render()
        finally:
            self._note_work()
            _job.reset(token)
            _at_work.remove(lane)
            sys.setswitchinterval(SWITCH_INTERVAL_S if _at_work else _USUAL_INTERVAL_S)
            # Scores hang in cycles with their view. Left to itself, the collector lets many views
            # pile up, since it goes by the number of objects.
            lane.uncollected_s += time.thread_time() - began_s
            if lane.uncollected_s > COLLECT_AFTER_S:
                lane.uncollected_s = 0
                gc.collect()
            lane.longest_s = max(self._worked_s, 0.9 * lane.longest_s)
            lane.idle_since = time.monotonic()

    def _note_work(self) -> None:
        self._worked_s += time.monotonic() - self.rested_at
        self.lane.owed_s += (time.thread_time() - self._cpu_s) * REST_FOR_WORK * len(_at_work)

    def rest(self) -> None:
        self._note_work()
        lane, allowed_s = self.lane, self.lane.burst_s * REST_FOR_WORK
        while lane.owed_s > allowed_s and not self.is_abandoned:
            if self._has_time() and _nap():
                lane.owed_s -= NAP_S
            else:
                lane.owed_s = allowed_s - WORK_S * REST_FOR_WORK  # it tries again after that work
        self.rested_at, self._cpu_s = time.monotonic(), time.thread_time()

    def _has_time(self) -> bool:
        """Whether it and those that wait behind it would still be done when they are due."""
        queued, worked_s, longest_s = self.lane.queued(), self._worked_s, self.lane.longest_s
        # However far it has got, as much again may be left.
        left_s = max(worked_s, longest_s - worked_s) + len(queued) * max(worked_s, longest_s)
        return time.monotonic() + left_s < min(job.due for job in (self, *queued.values()))


def _nap() -> bool:
    """Returns whether other threads had work to do."""
    before_s = time.process_time()
    time.sleep(NAP_S)
    return time.process_time() - before_s >= BUSY_SHARE * NAP_S


class Lane(Generic[T]):
    """Does one job at a time, on a thread of its own. It works for `burst_s` before it rests."""

    def __init__(self, name: str, *, is_large: bool = False, burst_s: float = WORK_S) -> None:
        self.name, self.is_large, self.burst_s = name, is_large, burst_s
        self.pool = ThreadPoolExecutor(1, "reader")
        self.owed_s = self.idle_since = self.uncollected_s = 0.0  # what is owed is rest
        self.longest_s = 0.0  # of its recent jobs, without their rests
        self._waiting: dict[Hashable, _Job[T]] = {}

    def start(self, work: Callable[[], T]) -> Future[T]:
        """For work that no request waits for."""
        return _Job(self, work).future

    def queued(self) -> dict[Hashable, _Job[T]]:
        jobs = self._waiting.copy().items()  # in one step, since any thread may ask
        return {key: job for key, job in jobs if not (job.future.running() or job.future.done())}

    async def render(self, key: Hashable, render: Callable[[], T], timeout_s: float) -> T:
        """Equal requests that wait share one rendering. It stops once all are cancelled.

        Call it only from the event loop. Rests are cut short to answer within `timeout_s`.
        """
        # One that has been begun is older than this request, and so is not shared.
        self._waiting, due = self.queued(), time.monotonic() + PATIENCE_SHARE * timeout_s
        if key not in self._waiting:
            if len(self._waiting) >= (most := MAX_LARGE_QUEUED if self.is_large else MAX_QUEUED):
                raise LaneFull(f"refused a request for {self.name}, since {most} were waiting")
            self._waiting[key] = _Job(self, render, due)
        (job := self._waiting[key]).readers += 1
        job.due = min(job.due, due)
        try:
            return await asyncio.shield(job.answer)
        finally:
            job.readers -= 1
            if not job.readers:
                job.is_abandoned = True
                job.future.cancel()  # at once, so that no later request shares it
                job.answer.cancel()


_job: ContextVar[_Job[Any] | None] = ContextVar("job", default=None)
_at_work = set[object]()  # lanes


def give_way() -> None:
    """Raises Abandoned, or waits for a while if another thread has work to do."""
    if job := _job.get():
        if job.is_abandoned:
            raise Abandoned
        if time.monotonic() - job.rested_at > WORK_S:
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
