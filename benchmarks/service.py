"""This service as a contestant: the real `monitor run`, watched from outside through /metrics."""

import math
import os
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.contestants import ROOT, ContestantError, Result, check
from benchmarks.harness import say
from benchmarks.peers.job import peak_rss_bytes
from benchmarks.workload import Workload
from tests.support.processes import wait_for
from tests.support.service import Service, get

POLL_S = 0.25
TIMEOUT_S = 3600


class Monitor(Service):
    """The package `monitor` in the directory `code`, whichever is installed."""

    def __init__(self, directory: Path, config: dict[str, Any], code: Path) -> None:
        super().__init__(directory, config)
        self._environment = os.environ | {"PYTHONPATH": str(code)}

    def start(self, *arguments: str) -> "Monitor":
        return super().start(*arguments, env=self._environment)


def configured(
    address: str, workload: Workload, scratch: Path, client: str, code: Path = ROOT
) -> Service:
    kafka = {"bootstrap_servers": address, "client": client}
    return Monitor(scratch, {"kafka": kafka, "tasks": {"bench": workload.task}}, code)


@dataclass(frozen=True)
class Reading:
    """One scrape, read cheaply so as to take little from the service."""

    text: str
    cpu_s: float

    def values(self, name: str) -> list[float]:
        lines = re.findall(rf"^classifier_monitor_{name}{{.*}} (\S+)$", self.text, re.MULTILINE)
        return list(map(float, lines))

    def total(self, name: str) -> float:
        return sum(self.values(name))

    @property
    def written_at(self) -> float:
        """When the service last stored what it had counted, in seconds since the epoch."""
        return max(self.values("last_checkpoint_timestamp_seconds"))

    @property
    def events(self) -> int:
        return int(self.total("events_total"))


def cpu_seconds(pids: list[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in pids]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def read(service: Service) -> Reading:
    service.status("/-/healthy")  # raises if it has exited
    cpu_s = cpu_seconds(service.pids)
    return Reading(get(f"{service.url}/metrics")[1], cpu_s)


def peak_memory(service: Service) -> int:
    """The sum of both processes' peaks, which counts the libraries that they share twice."""
    return sum(map(peak_rss_bytes, service.pids))


def read_until(service: Service, name: str, least: float, poll_s: float = POLL_S) -> Reading:
    reading: Reading = wait_for(
        lambda: (found := read(service)).total(name) >= least and found, TIMEOUT_S, poll_s
    )
    return reading


def time_events(service: Service, before: int, events: int) -> tuple[float, float]:
    """Seconds, and CPU seconds, to count `events` more, from the first scrape that shows any.

    The last scrape can come half a second after the end, so the end is the service's last write.
    """
    first = read_until(service, "events_total", before + 1, 0.02)
    start = time.time()
    # Scrapes cost the service time, so they are made only as often as the end is near.
    last, wait_s = first, 0.6
    while last.events < before + events:
        time.sleep(wait_s)
        last = read(service)
        spent_s = time.time() - start
        if spent_s > TIMEOUT_S:
            raise ContestantError(f"Only {last.events - before:,} of {events:,} events were read.")
        left_s = (before + events - last.events) * spent_s / max(1, last.events - first.events)
        wait_s = min(5, max(0.1, left_s / 3))
    if last.events == first.events or last.written_at <= start:
        say("All was read before the first scrape, so nothing was timed. Use more cases.")
        return math.nan, math.nan
    whole = events / (last.events - first.events)
    return (last.written_at - start) * whole, (last.cpu_s - first.cpu_s) * whole


def run(
    address: str, workload: Workload, scratch: Path, *, client: str, code: Path, expire: bool
) -> Result:
    """At the default settings every case gets its timer, and none falls due during the run.

    To `expire` is to start again with a horizon that has passed, and add the time that it takes to
    expire and delete every case: the whole cost of a steady state. No peer does that work.
    """
    with configured(address, workload, scratch, client, code) as service:
        result = Result(*time_events(service, 0, workload.events), peak_memory(service))
        check(workload.mistakes(service.metrics()))
        if not expire:
            return result
        service.stop()
        service.config["tasks"]["bench"]["join"] = {"horizon": "0", "grace": "0"}
        first, start = (
            read_until(service.start("--accept-changes", "bench"), "broker_up", 1, 0.05),
            time.perf_counter(),
        )
        last = read_until(service, "progress_timestamp_seconds", 1, 0.05)
        whole = Result(
            result.elapsed_s + time.perf_counter() - start,
            result.cpu_s + last.cpu_s - first.cpu_s,
            max(result.peak_rss_bytes, peak_memory(service)),
        )
        check(workload.mistakes(service.metrics()))
    return replace(result, with_expiry=whole)
