"""What each window of a model version has scored in the past, and the usual range that follows.

A *reading* is a window's scores at one time. A window of four hours or more is read four times in
its length, a shorter one about once an hour, and `all` daily. Readings are taken when a later tick
comes, so they depend on nothing but the ticks.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from monitor.engine.columns import Floats, Integers
from monitor.engine.confusion import NO_TAG, Cell, Confusion, WeightSums
from monitor.engine.events import DAY_US, HOUR_US, LONG_AGO
from monitor.engine.rules import Rules
from monitor.engine.ticks.status import Change, ScoreKey, UsualRanges
from monitor.engine.ticks.ticks import TICK_US, TickCounts
from monitor.scores.scores import Score, bounded_headline_scores, headline_scores

EVER = 0  # stands for the span of `all`
KEPT_US, KEPT_WINDOWS = 182 * DAY_US, 26  # whichever is longer
LEAST_WINDOWS = 20  # that do not overlap. The next lies between their extremes 9 times in 10
TAIL = 0.025
LASTING_US = 3 * DAY_US  # a shorter alarm may be a bad day or two, which are part of what is usual
MOST_CELLS = 500  # in one sum. Further kinds of mistake count only for each of their two classes

_END, _ROW = struct.Struct("<q"), struct.Struct("<3f")
_NO_ROW = _ROW.pack(math.nan, math.nan, 0)

Sums = dict[Cell, tuple[int, float, float]]  # pairs, and the sums of their weights and squares
Scorer = Callable[[Confusion], Iterable[tuple[ScoreKey, Score, int]]]  # with the pairs of each


def usual_range(values: Floats, windows: float) -> tuple[float, float]:
    """`windows` is how many that do not overlap the values amount to."""
    # A new value is under the k-th lowest of n with a chance of k in n + 1.
    tail = max(0, (TAIL * (windows + 1) - 0.5) / windows)
    lower, upper = np.quantile(values, [tail, 1 - tail], method="hazen").round(6).tolist()
    return lower, upper


class Readings(NamedTuple):
    """Of one score in one window, oldest first. Each stands until the next is due."""

    ends: Integers
    values: Floats
    uppers: Floats  # of the 95 % interval
    pairs: Floats
    step_us: int


class _Schedule(NamedTuple):
    part_us: int
    parts: int  # in the window
    every: int = 1  # parts between readings

    @classmethod
    def of(cls, span_us: int, is_thorough: bool) -> "_Schedule":
        if span_us == EVER:
            return cls(DAY_US, 1)
        if span_us >= 4 * (TICK_US if is_thorough else HOUR_US):
            return cls(span_us // 4, 4)
        # An odd number, so that the readings fall in turn on each part of the hour.
        return cls(span_us, 1, math.ceil(HOUR_US / span_us) | 1)

    def next_edge(self, time: int) -> int:
        """When a part that will be read next begins or ends."""
        following = time // self.part_us + 1
        return max(following, following + -following % self.every - 1) * self.part_us


class _Track(Struct):
    """One window's readings, and the counts that the next ones need."""

    began: int
    parts: dict[int, Sums] = {}  # by their numbers, counted from 1970
    ends: bytearray = bytearray()
    rows: dict[ScoreKey, bytearray] = {}  # one for each of the ends

    @property
    def times(self) -> Integers:
        return np.frombuffer(bytes(self.ends), "<i8")

    def append(self, end: int, scores: Iterable[tuple[ScoreKey, Score, int]]) -> None:
        new = {
            key: _ROW.pack(score.value, score.bounds[1] if score.bounds else math.nan, pairs)
            for key, score, pairs in scores
            if score.value is not None
        }
        for key in sorted(new.keys() - self.rows.keys(), key=str):
            self.rows[key] = bytearray(_NO_ROW * (len(self.ends) // _END.size))
        if new:
            self.ends += _END.pack(end)
            for key, rows in self.rows.items():
                rows += new.get(key, _NO_ROW)

    def keep(self, after: int, until: int) -> None:
        start, stop = self.times.searchsorted([after, until], side="right").tolist()
        for column, size in (self.ends, _END.size), *((r, _ROW.size) for r in self.rows.values()):
            del column[stop * size :], column[: start * size]


class _Alarm(Struct):
    """A spell of quality alarms, as far as the readings have seen it."""

    began: int
    raised: int
    seen: int


class _Record(Struct):
    tracks: dict[int, _Track] = {}  # by span
    alarms: list[_Alarm] = []  # those that lasted, and one that is up


class Fresh(Struct):
    """The pairs since the record last changed. Only these are stored at every feed."""

    since: int = LONG_AGO
    sums: Sums = {}


class Past:
    """Feed it one model version's pairs in time order."""

    def __init__(
        self,
        rules: Rules,
        fresh: Fresh | None = None,
        stored: bytes | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        """It keeps the headline scores. A `scorer`'s are read more often, and are all kept."""
        self.fresh = fresh or Fresh()
        self.has_changed = stored is None and fresh is None
        self._rules = rules
        self._record = msgspec.msgpack.decode(stored, type=_Record) if stored else _Record()
        self._is_thorough = scorer is not None
        self._scorer = scorer or self._headlines
        spans = sorted(span for span in rules.windows_us.values() if span >= TICK_US)
        self._schedules = {span: _Schedule.of(span, self._is_thorough) for span in (EVER, *spans)}
        self._edge = self._next_edge()

    def dump(self) -> bytes:
        self.has_changed = False
        return msgspec.msgpack.encode(self._record)

    def observe(
        self, time: int, counts: TickCounts, alarm: Callable[[], Change | None] = lambda: None
    ) -> None:
        """Take one tick's pairs. `alarm` gives the oldest quality alarm that was up before it."""
        if not self.fresh.since <= time < self._edge:
            self._note(alarm(), time)
            self._read_until(time)
        cells = []
        for key, count in sorted(counts):
            weight, cell = key.weight, (key.truth or "", key.predicted)
            cells.append((cell, (count, count * weight, count * weight**2)))
        self._add(self.fresh.sums, cells)

    def finish(self) -> None:
        """No pair will follow, so read each window in the part that holds the last."""
        self._read_until(self.fresh.since, ahead=1)

    def readings(self, span_us: int, key: ScoreKey) -> Readings | None:
        track, schedule = self._record.tracks.get(span_us), self._schedules.get(span_us)
        if not track or not schedule or key not in track.rows:
            return None
        rows = np.frombuffer(track.rows[key], "<f4").astype(float).reshape(-1, 3)
        is_read = ~np.isnan(rows[:, 0])
        values, uppers, pairs = rows[is_read].T
        step_us = schedule.part_us * schedule.every
        return Readings(track.times[is_read], values, uppers, pairs, step_us)

    def usual(self) -> dict[int, UsualRanges]:
        """By span. A score that has too little past is left out."""
        found: dict[int, UsualRanges] = {}
        for span, track in self._record.tracks.items():
            for key in track.rows if span != EVER else ():
                if not (own := self.readings(span, key)):
                    continue
                is_usual = own.ends - span >= track.began
                for alarm in self._record.alarms:
                    is_usual &= (own.ends <= alarm.began) | (own.ends - span >= alarm.seen)
                windows = int(is_usual.sum()) / self._schedules[span].parts
                if windows >= LEAST_WINDOWS:
                    found.setdefault(span, {})[key] = usual_range(own.values[is_usual], windows)
        return found

    def _headlines(self, matrix: Confusion) -> Iterable[tuple[ScoreKey, Score, int]]:
        """Intervals are most of the work, and only `check` reads them, from a service's state."""
        score = bounded_headline_scores if self._rules.retires else headline_scores
        scores = score(matrix, self._rules.betas)
        return (((own.name, own.beta), own, matrix.pairs) for own in scores)

    def _next_edge(self) -> int:
        return min(own.next_edge(self.fresh.since) for own in self._schedules.values())

    def _note(self, change: Change | None, time: int) -> None:
        alarms = self._record.alarms
        if change and alarms and change.began_us <= alarms[-1].seen:
            alarms[-1].began, alarms[-1].seen = min(alarms[-1].began, change.began_us), time
            return
        alarms[:] = [own for own in alarms if own.seen - own.raised >= LASTING_US]
        if change:
            alarms.append(_Alarm(change.began_us, change.at_us, time))

    def _read_until(self, time: int, ahead: int = 0) -> None:
        record, fresh = self._record, self.fresh
        oldest = time
        for span, schedule in self._schedules.items():
            if track := record.tracks.get(span):
                self._read(track, span, schedule, time + ahead * schedule.part_us)
                oldest = min(oldest, self._forget(track, span, time) - span)
        record.tracks = {span: record.tracks.get(span) or _Track(time) for span in self._schedules}
        record.alarms = [own for own in record.alarms if own.seen >= oldest and own.began <= time]
        fresh.since, fresh.sums = time, {}
        self._edge, self.has_changed = self._next_edge(), True

    def _read(self, track: _Track, span: int, schedule: _Schedule, time: int) -> None:
        part_us, parts, every = schedule
        last, now = self.fresh.since // part_us, time // part_us
        if (last + 1) % every == 0:
            self._add(
                track.parts.setdefault(0 if span == EVER else last, {}), self.fresh.sums.items()
            )
        for end in range(last + 1, min(now, last + parts) + 1):
            sums: Sums = {}
            for number, part in track.parts.items():
                if span == EVER or end - parts <= number < end:
                    self._add(sums, part.items())
            if sums:
                track.append(end * part_us, self._scorer(self._matrix(sums)))
        if span != EVER:
            track.parts = {n: part for n, part in track.parts.items() if now - parts < n <= now}

    def _forget(self, track: _Track, span: int, time: int) -> int:
        """Returns the time from which readings are kept. An alarm that is up holds that back."""
        if self._is_thorough:
            return LONG_AGO
        kept_us = max(KEPT_US, KEPT_WINDOWS * span)
        held = min((own.began for own in self._record.alarms if own.seen == time), default=time)
        start = max(held, time - kept_us) - kept_us
        track.keep(start, time)  # the time goes back if the clock was wrong
        track.began = min(track.began, time)
        return start

    def _add(self, sums: Sums, cells: Iterable[tuple[Cell, tuple[int, float, float]]]) -> None:
        """The scores need only each class's totals, so folding a cell leaves them exact."""
        for cell, (count, weight, squares) in cells:
            is_folded = len(sums) >= MOST_CELLS and cell not in sums and not self._is_plain(cell)
            for place in [(cell[0], NO_TAG), (NO_TAG, cell[1])] if is_folded else [cell]:
                old = sums.get(place, (0, 0, 0))
                sums[place] = old[0] + count, old[1] + weight, old[2] + squares

    def _is_plain(self, cell: Cell) -> bool:
        return cell[0] == cell[1] or NO_TAG in cell or self._rules.is_multilabel

    def _matrix(self, sums: Sums) -> Confusion:
        weight_sums = None
        if self._rules.is_weighted:
            weight_sums = {cell: WeightSums(own[1], own[2]) for cell, own in sums.items()}
        cells = {cell: own[0] for cell, own in sums.items()}
        return Confusion(cells, weight_sums, self._rules.listed_tags)
