"""The task's drift detectors, which shard 0 runs on the sum of every shard's ticks."""

import struct
from collections import Counter
from itertools import groupby

import msgspec
from msgspec import Struct, field

from monitor.drift.detectors import Detectors
from monitor.engine import batch
from monitor.engine.columns import spans
from monitor.engine.rules import Rules
from monitor.engine.storage import Changes, Storage
from monitor.engine.ticks.sample import InputSample, decode_sample
from monitor.engine.ticks.status import DriftReport
from monitor.engine.ticks.ticks import Sliced, TickCounts
from monitor.engine.ticks.watch import TickRelease, WatchState
from monitor.service.cluster.messages import Ticks
from monitor.service.cluster.shards import keys

KEYS_PER_STEP, BYTES_PER_STEP = 2000, 8 << 20

_TICK = struct.Struct(">Q")
_SAMPLE = b"i"
_decode = msgspec.msgpack.Decoder(TickCounts).decode
_decode_sliced = batch.decoder(Sliced).decode


class DriftState(Struct):
    through: dict[int, int] = {}  # by shard: it has sent every tick up to this one
    models: dict[int, list[str]] = {}  # by shard
    fed: WatchState = field(default_factory=WatchState)
    serial: int = 0  # of the last key that holds sliced pairs or inputs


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
        for rows, mark in (release.sliced, b""), (release.sample, _SAMPLE):
            for tick, span in spans(rows.ticks) if rows else ():
                self._state.serial += 1
                key = self._key(tick) + _TICK.pack(self._state.serial) + mark
                changes[key] = batch.encode(rows and rows.take(span))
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
            # It is earlier only if the clocks have been set back.
            state.fed.released = through
            self._cursor = min(self._cursor, self._key(through + 1))
            return True
        waiting = self._storage.scan(self._cursor, self._key(through + 1))
        changes: Changes = {}
        ticks, sliced, samples, size, done = [], [], [], 0, True
        for tick, entries in groupby(
            waiting, lambda e: _TICK.unpack_from(e[0], len(self._prefix))[0]
        ):
            if len(changes) >= KEYS_PER_STEP or size >= BYTES_PER_STEP:
                done, self._cursor = False, self._key(tick)
                break
            for key, value in entries:
                changes[key], size = None, size + len(value)
                if key == self._key(tick):
                    ticks.append((tick, _decode(value)))
                elif key[len(self._prefix) + 2 * _TICK.size :] == _SAMPLE:
                    samples.append(decode_sample(value))
                else:
                    sliced.append(_decode_sliced(value))
        if done:
            state.fed.released, self._cursor = through, self._key(through + 1)
        joined = Sliced.joined(sliced) if sliced else None
        sample = InputSample.joined(samples) if samples else None
        release = TickRelease(ticks, through if done else None, self._models(), joined, sample)
        self._detectors.feed(release, state.fed, changes)
        self._storage.write(changes)
        return done

    def reports(self) -> dict[str, DriftReport]:
        return self._detectors.reports(self._models())

    def _models(self) -> list[str]:
        return sorted({model for own in self._state.models.values() for model in own})

    def _key(self, tick: int) -> bytes:
        return self._prefix + _TICK.pack(max(tick, 0))
