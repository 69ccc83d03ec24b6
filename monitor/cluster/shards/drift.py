"""The task's drift detectors, which shard 0 runs on the sum of every shard's ticks."""

import struct
from collections import Counter
from itertools import islice

import msgspec
from msgspec import Struct, field

from monitor.cluster.messages import Ticks
from monitor.cluster.shards import keys
from monitor.core.drift.detectors import Detectors
from monitor.core.drift.status import DriftReport
from monitor.core.drift.watch import Release, TickCounts, WatchState
from monitor.core.rules import Rules
from monitor.core.storage import Changes, Storage

TICKS_PER_STEP = 2000

_TICK = struct.Struct(">Q")
_decode = msgspec.msgpack.Decoder(TickCounts).decode


class DriftState(Struct):
    through: dict[int, int] = {}  # by shard: it has sent every tick up to this one
    models: dict[int, list[str]] = {}  # by shard
    fed: WatchState = field(default_factory=WatchState)


class SummedDrift:
    """Holds each tick until every shard has sent its part, and then feeds the detectors."""

    def __init__(
        self, rules: Rules, state: DriftState, shards: int, storage: Storage, prefix: bytes
    ) -> None:
        self._state = state
        self._shards = shards
        self._storage = storage
        self._prefix = prefix + keys.WAITING_TICKS
        self._cursor = self._prefix  # which spares the store its own tombstones
        self._detectors = Detectors(rules, storage, prefix + keys.DRIFT)

    def add(self, message: Ticks) -> None:
        release = message.release
        tick_keys = [self._key(tick) for tick, _ in release.ticks]
        changes: Changes = {}
        for key, (_, counts), held in zip(
            tick_keys, release.ticks, self._storage.get_many(tick_keys), strict=True
        ):
            total = Counter(dict(_decode(held)) if held else {})
            total.update(dict(counts))
            changes[key] = msgspec.msgpack.encode(list(total.items()))
        self._storage.write(changes)
        self._state.models[message.shard] = release.models
        if release.through is not None:
            self._state.through[message.shard] = release.through

    def feed(self) -> bool:
        """Feed some of the ticks that every shard has sent, and say whether that was all."""
        state = self._state
        if len(state.through) < self._shards:
            return True
        if (through := min(state.through.values())) <= state.fed.released:
            return True
        waiting = self._storage.scan(self._cursor, self._key(through + 1))
        taken = dict(islice(waiting, TICKS_PER_STEP))
        ticks = [(_TICK.unpack(k[len(self._prefix) :])[0], _decode(v)) for k, v in taken.items()]
        if done := len(taken) < TICKS_PER_STEP:
            state.fed.released = through
        self._cursor = self._key(through + 1) if done else max(taken)
        changes: Changes = dict.fromkeys(taken)
        self._detectors.feed(
            Release(ticks, through if done else None, self._models()), state.fed, changes
        )
        self._storage.write(changes)
        return done

    def reports(self) -> dict[str, DriftReport]:
        return self._detectors.reports(self._models())

    def _models(self) -> list[str]:
        return sorted({model for own in self._state.models.values() for model in own})

    def _key(self, tick: int) -> bytes:
        return self._prefix + _TICK.pack(max(tick, 0))
