"""Gives lasting codes to names that come and go: model versions, and slice values.

A name keeps its code for ever, because stored cases refer to it. But only the names *in use* are
in memory and count against the limit. One that is retired comes back with its next event.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from operator import attrgetter

import msgspec
import numpy as np
from msgspec import Struct

from monitor.core.batch import NO_NAME, Coded
from monitor.core.columns import Integers, distinct
from monitor.core.events import LONG_AGO, SEPARATOR
from monitor.core.keys import packed
from monitor.core.storage import Changes, Storage, scan_prefix

# After the prefix.
_IN_USE, _RETIRED = b"u", b"r"  # + code: its entry
_CODES, _NEXT_CODE = b"n", b"c"  # + group and name: its code; and the next that is free
_SAVES_PER_IDLE = 60  # how finely the times of use are stored


class Entry(Struct, array_like=True, gc=False):
    code: int
    group: str  # the limit applies to each
    name: str
    read_at: int = LONG_AGO  # when an event with this name was last read or counted
    newest: int = LONG_AGO  # the time of the newest of them
    pending: int = 0  # for a model version, its predictions that wait for a label
    saved_at: int = LONG_AGO


_decode = msgspec.msgpack.Decoder(Entry).decode


class Roster:
    """The names of one sort."""

    def __init__(
        self, storage: Storage, prefix: bytes, limit: int, idle_us: int | None, codes: int
    ) -> None:
        """A name may make room for another after `idle_us` without use. None is never."""
        self._storage = storage
        self._prefix = prefix
        self._limit = limit
        self._idle_us = idle_us
        self._codes = codes
        self._now = self._end = LONG_AGO
        self.in_use: dict[int, Entry] = {}  # by code
        self.version = 0  # rises whenever that gains or loses an entry
        self.has_retired = False  # in this step
        self._groups: defaultdict[str, dict[str, Entry]] = defaultdict(dict)  # in use, by name
        self._was_in_use: dict[int, bool] = {}  # of the entries that are to be saved
        self._loaded: dict[int, Entry] = {}  # retired ones, until the step ends
        self._new: dict[bytes, int] = {}
        (stored,) = storage.get_many([prefix + _NEXT_CODE])
        self._next_code = int(stored or 0)
        for _, value in scan_prefix(storage, prefix + _IN_USE):
            entry = _decode(value)
            self.in_use[entry.code] = self._groups[entry.group][entry.name] = entry

    def begin_step(self, now: int, windows_end: int) -> None:
        self._now, self._end = now, windows_end

    def __getitem__(self, code: int) -> Entry:
        """In use or not."""
        if entry := self.in_use.get(code) or self._loaded.get(code):
            return entry
        (stored,) = self._storage.get_many([self._prefix + _RETIRED + packed(code)])
        entry = self._loaded[code] = _decode(stored or b"")
        return entry

    def named(self, group: str, name: str) -> Entry:
        """A name that is new gets a code, but is not yet in use."""
        if entry := self._groups[group].get(name):
            return entry
        key = self._prefix + _CODES + f"{group}{SEPARATOR}{name}".encode()
        if key in self._new:
            return self[self._new[key]]
        if stored := self._storage.get_many([key])[0]:
            return self[int(stored)]
        code = self._new[key] = self._next_code
        self._next_code += 1
        entry = self._loaded[code] = Entry(code, group, name)
        self._note(entry)
        return entry

    def admit(self, group: str, column: Coded, times: Integers) -> Integers:
        """Each row's code, or NO_NAME if there is no room for its name."""
        members = self._groups[group]
        if new := [name for name in column.names if name not in members]:
            self._make_room(group, len(new), set(column.names))
            # Some codes are kept back for the names that cannot be refused.
            room = min(self._limit - len(members), self._codes * 99 // 100 - self._next_code)
            for name in new[: max(0, room)]:
                self.use(self.named(group, name))
        codes = column.looked_up(
            members[name].code if name in members else NO_NAME for name in column.names
        )
        self.touch(codes[codes != NO_NAME], times[codes != NO_NAME])
        return codes

    def touch(self, codes: Integers, times: Integers) -> None:
        """Note events with these codes and times."""
        codes, positions = distinct(codes)
        newest = np.full(len(codes), LONG_AGO)
        np.maximum.at(newest, positions, times)
        now, in_use = self._now, self.in_use
        stale_before = now - (self._idle_us or 0) // _SAVES_PER_IDLE
        for code, time in zip(codes.tolist(), newest.tolist(), strict=True):
            entry = in_use.get(code) or self.use(self[code])
            entry.read_at = now
            if time > entry.newest:
                entry.newest = time
            if entry.saved_at < stale_before:
                self._note(entry)

    def add_pending(self, code: int, amount: int) -> None:
        self[code].pending += amount
        self._note(self[code])

    def use(self, entry: Entry) -> Entry:
        if entry.code not in self.in_use:
            self._note(entry)
            self.in_use[entry.code] = self._groups[entry.group][entry.name] = entry
            self.version += 1
        return entry

    def retire(self, entry: Entry) -> None:
        self._note(entry)
        self._loaded[entry.code] = self.in_use.pop(entry.code)
        del self._groups[entry.group][entry.name]
        self.has_retired = True
        self.version += 1

    def keep_to_limit(self, groups: Collection[str]) -> None:
        """Late labels bring names back whatever the limit. Those of other groups all go."""
        for group, members in self._groups.items():
            if group in groups:
                self._make_room(group, 0, ())
            else:
                for entry in list(members.values()):
                    self.retire(entry)

    def retire_idle(self, progress: int) -> None:
        """Those that were idle by `progress`, are in no window, and wait for no label."""
        if self._idle_us is not None:
            for entry in list(self.in_use.values()):
                idle_us = min(progress - entry.read_at, self._end - entry.newest)
                if idle_us > self._idle_us and not entry.pending:
                    self.retire(entry)

    def returned(self) -> list[int]:
        """The codes that were retired before this step, and are in use again."""
        changed, new = self._was_in_use.items(), set(self._new.values())
        return [
            code for code, was in changed if not was and code in self.in_use and code not in new
        ]

    def retired(self) -> Iterator[Entry]:
        """Call it between steps."""
        return (_decode(value) for _, value in scan_prefix(self._storage, self._prefix + _RETIRED))

    def save(self, changes: Changes) -> None:
        for code, was_in_use in self._was_in_use.items():
            entry, is_in_use = self[code], code in self.in_use
            entry.saved_at = self._now
            own, other = (_IN_USE, _RETIRED) if is_in_use else (_RETIRED, _IN_USE)
            changes[self._prefix + own + packed(code)] = msgspec.msgpack.encode(entry)
            if was_in_use != is_in_use:
                changes[self._prefix + other + packed(code)] = None
        if self._new:
            changes.update((key, b"%d" % code) for key, code in self._new.items())
            changes[self._prefix + _NEXT_CODE] = b"%d" % self._next_code
        self._was_in_use, self._loaded, self._new, self.has_retired = {}, {}, {}, False

    def _make_room(self, group: str, wanted: int, needed: Collection[str]) -> None:
        """Retire as many as it takes, of those that are idle or whose events are in no window."""
        members = self._groups[group]
        if self._idle_us is None or (excess := len(members) + wanted - self._limit) <= 0:
            return
        idle = [
            entry
            for entry in members.values()
            if max(self._now - entry.read_at, self._end - entry.newest) > self._idle_us
            and entry.name not in needed
        ]
        for entry in sorted(idle, key=attrgetter("newest"))[:excess]:
            self.retire(entry)

    def _note(self, entry: Entry) -> None:
        self._was_in_use.setdefault(entry.code, entry.code in self.in_use)
