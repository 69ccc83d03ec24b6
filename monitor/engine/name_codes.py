"""Gives lasting codes to names that come and go: model versions, and slice values.

A name keeps its code for ever, because stored cases refer to it. But only the names *in use* are
in memory and count against the limit. One that is retired comes back with its next event.

A name gives way to another if nothing with it has been read for the idle time, or if its events are
that much older than the other's. So names come and go in a backlog as they would have done live.
OTHER is outside the limit.

Ids or free text can fill the limit, but do not recur. A name that does is let in past them, until
as many names recur as the limit allows. So at most twice the limit are let in.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from heapq import heapify, heappop, heappush

import msgspec
import numpy as np
from msgspec import Struct

from monitor.engine.batch import NO_NAME, Coded
from monitor.engine.columns import Integers, distinct, greatest
from monitor.engine.events import LONG_AGO, OTHER, SEPARATOR
from monitor.engine.keys import packed
from monitor.engine.storage import Keyspace

RECURRING = 3  # events
_MOST_NAMES = 20_000  # whose refusals are counted

# The keys of a `NameCodes`.
_IN_USE, _RETIRED = b"u", b"r"  # + code: its entry
_CODES, _NEXT_CODE = b"n", b"c"  # + group and name: its code; and the next that is free
_SAVES_PER_IDLE = 60  # how finely the times of use are stored
_UNREAD = 4 * LONG_AGO  # puts a name before all that have been read lately


class CodedName(Struct, array_like=True, gc=False):
    code: int
    group: str  # the limit applies to each
    name: str
    read_at: int = LONG_AGO  # when an event with this name was last read or counted
    newest: int = LONG_AGO  # the time of the newest of them
    pending: int = 0  # for a model version, its predictions that wait for a label
    events: int = 0  # read with this name, up to RECURRING


_decode = msgspec.msgpack.Decoder(CodedName).decode


class Refusals:
    """How many events each name has had while there was no room for it. It is not stored."""

    def __init__(self) -> None:
        self._events = Counter[Hashable]()

    def take(self, name: Hashable) -> int:
        return self._events.pop(name, 0)

    def note(self, name: Hashable, events: int) -> None:
        self._events[name] = events
        if len(self._events) > _MOST_NAMES:
            newest_first = Counter(dict(reversed(self._events.items())))  # which decides ties
            self._events = Counter(dict(reversed(newest_first.most_common(_MOST_NAMES // 2))))


class NameCodes:
    """The names of one sort."""

    def __init__(self, space: Keyspace, limit: int, idle_us: int | None, codes: int) -> None:
        """A name may make room for another after `idle_us` without use. None is never."""
        self._space = space
        self._limit = limit
        self._idle_us = idle_us
        self._grain_us = (idle_us or -LONG_AGO) // _SAVES_PER_IDLE
        self._codes = codes
        self._now = self._end = LONG_AGO
        self.in_use: dict[int, CodedName] = {}  # by code
        self.version = 0  # rises whenever that gains or loses an entry
        self.thinned: set[str] = set()  # the groups that have retired a name in this step
        self._groups: defaultdict[str, dict[str, CodedName]] = defaultdict(dict)  # in use, by name
        self._was_in_use: dict[int, bool] = {}  # of the entries that are to be saved
        self._loaded: dict[int, CodedName] = {}  # retired ones, until the step ends
        self._refused = Refusals()
        self._next_code = self._first_new = int(space.get_many([_NEXT_CODE])[0] or 0)
        for _, value in space.scan(_IN_USE):
            entry = _decode(value)
            self.in_use[entry.code] = self._groups[entry.group][entry.name] = entry

    def begin_step(self, now: int, windows_end: int) -> None:
        self._now, self._end = now, windows_end

    def __getitem__(self, code: int) -> CodedName:
        """In use or not."""
        if entry := self.in_use.get(code) or self._loaded.get(code):
            return entry
        (stored,) = self._space.get_many([_RETIRED + packed(code)])
        entry = self._loaded[code] = _decode(stored or b"")
        return entry

    def named(self, group: str, name: str) -> CodedName:
        """A name that is new gets a code, but is not yet in use."""
        if entry := self._groups[group].get(name):
            return entry
        key = _CODES + f"{group}{SEPARATOR}{name}".encode()
        if stored := self._space.get_many([key])[0]:
            return self[int(stored)]
        code = self._next_code
        self._next_code += 1
        self._space.put(key, b"%d" % code)
        self._space.put(_NEXT_CODE, b"%d" % self._next_code)
        entry = self._loaded[code] = CodedName(code, group, name)
        self._note(entry)
        return entry

    def admit(self, group: str, column: Coded, times: Integers) -> Integers:
        """Each row's code, or NO_NAME if there is no room for its name."""
        members, newest = self._groups[group], greatest(column.codes, times, len(column.names))
        counts = np.bincount(column.codes + 1, minlength=len(newest) + 1)[1:].tolist()
        codes, new = [NO_NAME] * len(column.names), []
        for position, (name, time) in enumerate(zip(column.names, newest.tolist(), strict=True)):
            if entry := members.get(name):
                codes[position] = self._read(entry, time, counts[position])
            else:
                new.append((position, name, time))
        oldest = self._by_age(members) if new else []
        spare = self._limit - _recurring(members) if new else 0
        for position, name, time in new:
            events = counts[position] + self._refused.take((group, name))
            # Some codes are kept back for the names that cannot be refused.
            if name == OTHER or (
                self._next_code < self._codes * 99 // 100
                and (
                    self._excess(members) < 0
                    or self._give_way(oldest, time)
                    or (events >= RECURRING and spare > 0 and self._excess(members) < self._limit)
                )
            ):
                entry = self.use(self.named(group, name))
                codes[position] = self._read(entry, time, events)
                if name != OTHER:
                    heappush(oldest, (entry.newest, entry.code))
                    spare -= int(events >= RECURRING)
            else:
                self._refused.note((group, name), events)
        return column.looked_up(codes)

    def touch(self, codes: Integers, times: Integers) -> None:
        """Note events with these codes and times."""
        codes, positions = distinct(codes)
        newest = greatest(positions, times, len(codes))
        for code, time in zip(codes.tolist(), newest.tolist(), strict=True):
            self._touch(self.in_use.get(code) or self.use(self[code]), time)

    def add_pending(self, code: int, amount: int) -> None:
        self[code].pending += amount
        self._note(self[code])

    def use(self, entry: CodedName) -> CodedName:
        if entry.code not in self.in_use:
            self._note(entry)
            self.in_use[entry.code] = self._groups[entry.group][entry.name] = entry
            self.version += 1
        return entry

    def retire(self, entry: CodedName) -> None:
        self._note(entry)
        self._loaded[entry.code] = self.in_use.pop(entry.code)
        del self._groups[entry.group][entry.name]
        self.thinned.add(entry.group)
        self.version += 1

    def keep_to_limit(self, groups: Collection[str]) -> None:
        """Late labels bring names back whatever the limit. Those of other groups all go."""
        for group, members in self._groups.items():
            if group in groups:
                if self._excess(members) > 0:
                    oldest, newest = self._by_age(members), max(e.newest for e in members.values())
                    while self._excess(members) > 0 and self._give_way(oldest, newest):
                        pass
            else:
                for entry in list(members.values()):
                    self.retire(entry)

    def retire_idle(self, watermark: int) -> None:
        """Those that were idle by `watermark`, are in no window, and wait for no label."""
        if self._idle_us is not None:
            for entry in list(self.in_use.values()):
                idle_us = min(watermark - entry.read_at, self._end - entry.newest)
                if idle_us > self._idle_us and not entry.pending:
                    self.retire(entry)

    def returned(self) -> list[int]:
        """The codes that were retired before this step, and are in use again."""
        were_out = (code for code, was_in_use in self._was_in_use.items() if not was_in_use)
        return [code for code in were_out if code in self.in_use and code < self._first_new]

    def retired(self) -> Iterator[CodedName]:
        """Call it between steps."""
        return (_decode(value) for _, value in self._space.scan(_RETIRED))

    def save(self) -> None:
        for code, was_in_use in self._was_in_use.items():
            entry, is_in_use = self[code], code in self.in_use
            own, other = (_IN_USE, _RETIRED) if is_in_use else (_RETIRED, _IN_USE)
            self._space.dump(own + packed(code), entry)
            if was_in_use != is_in_use:
                self._space.put(other + packed(code), None)
        self._was_in_use, self._loaded, self.thinned = {}, {}, set()
        self._first_new = self._next_code

    def _read(self, entry: CodedName, time: int, events: int) -> int:
        if entry.events < RECURRING:
            entry.events = min(entry.events + events, RECURRING)
            self._note(entry)
        return self._touch(entry, time)

    def _touch(self, entry: CodedName, time: int) -> int:
        now, newest, grain = self._now, max(time, entry.newest), self._grain_us
        if now // grain != entry.read_at // grain or newest // grain != entry.newest // grain:
            self._note(entry)
        entry.read_at, entry.newest = now, newest
        return entry.code

    def _excess(self, members: dict[str, CodedName]) -> int:
        return len(members) - (OTHER in members) - self._limit

    def _by_age(self, members: dict[str, CodedName]) -> list[tuple[int, int]]:
        """A heap of (the time of its newest event, code). Unread ones count as the oldest."""
        if self._idle_us is None:
            return []
        unread_before = self._now - self._idle_us
        oldest = [
            (entry.newest + _UNREAD * (entry.read_at < unread_before), entry.code)
            for entry in members.values()
            if entry.name != OTHER
        ]
        heapify(oldest)
        return oldest

    def _give_way(self, oldest: list[tuple[int, int]], time: int) -> bool:
        """Retire the first of the heap, if it is idle beside an event of that time."""
        if self._idle_us is None or not oldest:
            return False
        if is_idle := oldest[0][0] < min(time, self._end) - self._idle_us:
            self.retire(self.in_use[heappop(oldest)[1]])
        return is_idle

    def _note(self, entry: CodedName) -> None:
        self._was_in_use.setdefault(entry.code, entry.code in self.in_use)


def _recurring(members: dict[str, CodedName]) -> int:
    return sum(entry.events >= RECURRING for entry in members.values() if entry.name != OTHER)
