"""How lanes share the interpreter with the counting, on a clock that the test moves."""

import asyncio
import math
import threading

import pytest

from monitor.outputs import bounds
from monitor.outputs.bounds import Lane, give_way
from monitor.outputs.server import SCRAPE_BURST_S


class Clock:
    """Stands in for `time`. Other threads use all that a reader leaves."""

    def __init__(self):
        self.worked_s = self.rested_s = 0

    def monotonic(self):
        return self.worked_s + self.rested_s

    def thread_time(self):
        return self.worked_s

    def process_time(self):
        return self.monotonic()

    def sleep(self, seconds):
        self.rested_s += seconds

    def work(self, seconds):
        for _ in range(round(seconds * 100)):
            self.worked_s += 0.01
            give_way()

    def answer(self, lane, work_s, timeout_s=math.inf):
        """Returns how long it took."""
        began = self.monotonic()
        asyncio.run(lane.render("key", lambda: self.work(work_s), timeout_s))
        return self.monotonic() - began


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(bounds, "time", clock := Clock())
    monkeypatch.setattr(bounds, "_at_work", set())
    monkeypatch.setattr(bounds, "COLLECT_AFTER_S", math.inf)
    return clock


@pytest.mark.parametrize("requests", [1, 100])
def test_a_reader_takes_a_quarter_of_the_time_however_it_splits_its_work(clock, requests):
    lane = Lane("the API")
    took_s = sum(clock.answer(lane, 2 / requests) for _ in range(requests))
    assert took_s == pytest.approx(8, rel=0.05)


def test_an_ordinary_scrape_never_rests(clock):
    lane = Lane("/metrics", burst_s=SCRAPE_BURST_S)
    for _ in range(10):
        assert clock.answer(lane, 0.3, 5) == pytest.approx(0.3)
        clock.sleep(1)


@pytest.mark.parametrize(
    ("work_s", "timeout_s", "least_counted"),
    [(1, 5, 0.6), (2, 10, 0.65), (3, 10, 0.55), (5, 10, 0.3)],
)
def test_a_large_scrape_rests_only_as_far_as_its_timeout_allows(
    clock, work_s, timeout_s, least_counted
):
    lane = Lane("/metrics", burst_s=SCRAPE_BURST_S)
    for _ in range(3):
        assert work_s / (1 - least_counted) < clock.answer(lane, work_s, timeout_s) < timeout_s
        clock.sleep(15)


def test_a_scrape_leaves_time_for_that_of_a_second_prometheus(clock):
    lane, both_wait = Lane("/metrics", burst_s=SCRAPE_BURST_S), threading.Event()

    async def scrape_twice():
        def work():
            both_wait.wait(60)
            clock.work(3)

        asyncio.get_running_loop().call_later(0, both_wait.set)
        await asyncio.gather(*(lane.render(key, work, 10) for key in ("plain", "gzip")))

    asyncio.run(scrape_twice())
    assert clock.worked_s == pytest.approx(6) and clock.monotonic() < 10
