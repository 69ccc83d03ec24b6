"""The shards' recent reports, the newest second that all have, and whether its sum is current.

Compaction soon deletes a second's reports. So the exporter now and then writes those of its sum to
the counts topic again, where a worker finds them however long some shard has been silent.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from monitor.clock import wall_time
from monitor.decode.records import listed
from monitor.engine.rules import Rules
from monitor.engine.snapshot import Snapshot
from monitor.service.cluster.journal import Chain, ChainReader, JournalReader
from monitor.service.cluster.kafka.clients import Tail, write_first
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.reports import REPORT, STATUS, TIME, Report, Status, shape_of
from monitor.service.cluster.summing.sums import Adder
from monitor.syntax.times import format_time

POLL_S = 0.1
POLL_RECORDS = 256
MAX_NAMED = 6

_KEPT = b"(whole sum)"  # before each frame of one
_decode_report = msgspec.msgpack.Decoder(Report).decode
_decode_status = msgspec.msgpack.Decoder(Status).decode


class Sum(NamedTuple):
    time: int  # every shard has counted everything written before it
    snapshot: Snapshot
    parts: dict[bytes, bytes]  # all the shards' maps, with each one's number after its REPORT

    def frames(self) -> list[tuple[bytes, bytes]]:
        """For the first partition of the counts topic."""
        return [(_KEPT + place, _KEPT + frame) for place, frame in Chain().add(self.parts)]


class Gathered(NamedTuple):
    sum: Sum | None  # the last that could be made, however old
    newest: dict[int, int]  # by shard: the time of its last report that fits our config
    other_config: frozenset[int]  # the shards whose last report does not
    statuses: dict[int, Status]


NOTHING_GATHERED = Gathered(None, {}, frozenset(), {})


class Gathering:
    def __init__(self, rules: Rules, shards: int, stale_after_us: int) -> None:
        self._shape = shape_of(rules)
        self._stale_after_us = stale_after_us
        self._adder = Adder(rules)
        self._journals = [JournalReader() for _ in range(shards)]
        self._held: list[dict[int, tuple[Report, dict[bytes, bytes]]]] = [{} for _ in range(shards)]
        self._newest: dict[int, int] = {}
        self._other_config: set[int] = set()
        self._statuses: dict[int, Status] = {}
        self._changed: set[int] = set()
        self._sum: Sum | None = None
        self._kept_frames = ChainReader()
        self._kept: dict[bytes, bytes] = {}  # the parts of the last sum that an exporter wrote

    def add(self, shard: int, frame: bytes, now: int) -> None:
        """One record of the counts topic."""
        if frame.startswith(_KEPT):
            if entry := self._kept_frames.add(frame.removeprefix(_KEPT)):
                parts = {key: value or b"" for key, value in entry[0].items()}
                if int(parts[TIME]) <= now and _decode_report(parts[REPORT]).shape == self._shape:
                    self._kept = parts
            return
        journal, held = self._journals[shard], self._held[shard]
        if not journal.add(frame):
            return
        self._changed.add(shard)
        if self._newest.get(shard, 0) > now + self._stale_after_us:  # the clock has been set back
            self._newest[shard], self._sum, self._kept = 0, None, {}
            held.clear()
        time = int(journal.map[TIME]) if REPORT in journal.map else 0
        if abs(now - time) > self._stale_after_us or time <= self._newest.get(shard, 0):
            return
        if (report := _decode_report(journal.map[REPORT])).shape != self._shape:
            self._other_config.add(shard)
            return
        self._other_config.discard(shard)
        self._newest[shard], held[time] = time, (report, dict(journal.map))
        oldest = max(now - self._stale_after_us, self._sum.time if self._sum else 0)
        for old in [each for each in held if each < oldest]:
            del held[old]

    def gathered(self, is_at_end: bool = True) -> Gathered:
        """Before the end of the topic it passes over the kept sums, since there may be many."""
        for shard in self._changed:
            self._statuses[shard] = _decode_status(self._journals[shard].map[STATUS])
        self._changed.clear()
        time = max(set(self._held[0]).intersection(*self._held), default=0)
        summed = self._sum.time if self._sum else 0
        if time > summed:
            reports, maps = zip(*(held[time] for held in self._held), strict=True)
            parts = {key: value for own in maps for key, value in own.items()}
            parts |= {REPORT + b"/%d" % shard: own[REPORT] for shard, own in enumerate(maps)}
            self._sum = Sum(time, self._adder.add(time, reports, parts), parts)
        elif is_at_end and (time := int(self._kept.get(TIME, 0))) > summed:
            kept = [_decode_report(self._kept[REPORT + b"/%d" % n]) for n in range(len(self._held))]
            self._sum = Sum(time, self._adder.add(time, kept, self._kept), self._kept)
        return Gathered(
            self._sum, dict(self._newest), frozenset(self._other_config), dict(self._statuses)
        )


class SumReader:
    """The stage that follows the counts topic, for as long as somebody wants the sum."""

    def __init__(self, cluster: Cluster, is_wanted: Callable[[], bool]) -> None:
        self._cluster = cluster
        self._is_wanted = is_wanted
        self._following: tuple[Tail, Gathering] | None = None
        self._kept_time: int | None = None
        self._next_keeping = 0.0
        self.gathered = NOTHING_GATHERED  # replaced whole, so others need no lock

    def turn(self) -> None:
        if not self._is_wanted():
            self.close()
            time.sleep(POLL_S)
            return
        tail, gathering = self._following = self._following or self._open()
        records, now = tail.poll(POLL_RECORDS, POLL_S), wall_time()
        for shard, _, frame in records:
            gathering.add(shard, frame, now)
        self.gathered = gathering.gathered(is_at_end=len(records) < POLL_RECORDS)

    def keep_sum(self) -> None:
        """Writes it if that is due. For another thread, since it waits for Kafka."""
        cluster, whole = self._cluster, self.gathered.sum
        if whole and whole.time != self._kept_time and time.monotonic() >= self._next_keeping:
            self._next_keeping = time.monotonic() + cluster.config.cluster.stale_after.us / 1e6
            write_first(cluster.kafka, cluster.names.counts, *whole.frames())
            self._kept_time = whole.time

    def close(self) -> None:
        following, self._following, self.gathered = self._following, None, NOTHING_GATHERED
        if following:
            following[0].close()

    def _open(self) -> tuple[Tail, Gathering]:
        cluster, topic = self._cluster, self._cluster.names.counts
        return (
            Tail(cluster.kafka, topic, cluster.extents(topic)[topic].starts),
            Gathering(cluster.task.rules(), cluster.shards, cluster.config.cluster.stale_after.us),
        )


class Freshness(NamedTuple):
    sum: Sum | None  # if it is current
    stale: list[int]  # the shards without a recent report
    withheld: str | None


def judge(gathered: Gathered, shards: int, now: int, stale_after_us: int) -> Freshness:
    def is_fresh(time: int) -> bool:
        return abs(now - time) <= stale_after_us

    stale = [shard for shard in range(shards) if not is_fresh(gathered.newest.get(shard, 0))]
    if gathered.sum and is_fresh(gathered.sum.time):
        return Freshness(gathered.sum, stale, None)
    if not gathered.statuses or not stale:
        return Freshness(None, stale, "Gathering the shards' counts.")
    if (ahead := max(status.clock for status in gathered.statuses.values())) > now + stale_after_us:
        why = (
            f"the shards have counted up to {format_time(ahead)}. This worker's clock is behind, "
            "or the others' were ahead."
        )
    elif others := sorted(gathered.other_config.intersection(stale)):
        why = (
            f"other windows, slices or scores are configured for {_named(others, gathered)}. Give "
            "every worker the same config."
        )
    elif len(stale) == shards:
        why = (
            "no shard is up to date: a worker is away, the workers are catching up, or some input "
            "partition is not being read. The others wait `cluster.session_timeout` for an absent "
            "worker, and then take over."
        )
    else:
        why = (
            f"there is no recent report from {_named(stale, gathered)}. A shard is silent while "
            "its worker is away, and while it is rebuilt or catches up."
        )
    return Freshness(None, stale, f"Current scores are withheld, because {why}")


def _named(shards: list[int], gathered: Gathered) -> str:
    workers = sorted({status.worker for n, status in gathered.statuses.items() if n in shards})
    where = f" (last run by {listed(workers, MAX_NAMED, str)})" if workers else ""
    return f"shard{'s' * (len(shards) > 1)} {listed(map(str, shards), MAX_NAMED, str)}{where}"
