"""What the counts topic holds: for each shard, a journal of a map with its absolute counts.

The map has a status, and a report that refers to parts by a digest of their content. So a bucket or
a tally that has not changed is not sent, decoded or added up again. Fields may be added, with a
default, but never changed.
"""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from monitor.core.cells import Cell
from monitor.core.drift.status import DriftReport
from monitor.core.engine import Snapshot
from monitor.core.health import Health
from monitor.core.probabilities.tally import Pile, Tally
from monitor.core.rules import Rules
from monitor.publish.view import RecentRejection

STATUS, REPORT, TIME = b"status", b"report", b"time"

Part = bytes  # a key of the map
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode  # the hook takes read-only mappings
decode_cells = msgspec.msgpack.Decoder(list[tuple[Cell, int]]).decode
decode_drift = msgspec.msgpack.Decoder(DriftReport).decode


class Status(Struct):
    """How a shard's reading is going. It is sent even while the shard is behind."""

    worker: str  # its owner's host and port
    applied: dict[str, dict[str, dict[int, int]]]  # topic, topic id, partition: the next offset
    clock: int  # where its windows end
    lost_offsets: dict[str, int]
    last_gap_time: int | None
    checkpoint_time: int
    rejections: list[RecentRejection]


class WindowParts(Struct, array_like=True):
    name: str
    complete: bool
    total: Part
    buckets: list[Part]


class TallyParts(Struct, array_like=True):
    classes: tuple[str, ...]
    scored: frozenset[str]
    predictions: dict[str, list[Part]]
    pairs: dict[str, list[Part]]


class Report(Struct):
    """A shard's snapshot, with its windows ending at the map's TIME."""

    shape: bytes
    models: list[str]
    health: Health
    windows: list[WindowParts]
    probabilities: dict[str, TallyParts]
    drift: dict[str, Part]  # the whole task's, from shard 0 alone


def shape_of(rules: Rules) -> bytes:
    """Reports add up only if they were made with the same settings of these."""
    settings = rules.windows_us, rules.slice_paths, rules.settle_us, rules.scores_source
    return blake2b(_encode(settings), digest_size=8).digest()


class ReportWriter:
    def __init__(self, rules: Rules) -> None:
        self._shape = shape_of(rules)
        # By the id of an object, which is held so that its id cannot be used again.
        self._known: dict[int, tuple[object, Part, bytes]] = {}

    def write(self, time: int, snapshot: Snapshot) -> dict[bytes, bytes]:
        before, parts = self._known, dict[bytes, bytes]()
        self._known = {}

        def part(thing: Any, encode: Callable[[Any], bytes]) -> Part:
            if (known := before.get(id(thing))) is None:
                encoded = encode(thing)
                known = thing, blake2b(encoded, digest_size=10).digest(), encoded
            self._known[id(thing)] = known
            parts[known[1]] = known[2]
            return known[1]

        def cells(counts: Mapping[Cell, int]) -> Part:
            return part(counts, lambda _: _encode(list(counts.items()))) if counts else b""

        def piles(by_window: dict[str, Pile]) -> dict[str, list[Part]]:
            return {name: [part(t, Tally.dump) for t in pile] for name, pile in by_window.items()}

        report = Report(
            self._shape,
            snapshot.models,
            snapshot.health,
            [
                WindowParts(w.name, w.complete, cells(w.total), list(map(cells, w.buckets)))
                for w in snapshot.windows
            ],
            {
                model: TallyParts(own.classes, own.scored, piles(own.predictions), piles(own.pairs))
                for model, own in snapshot.probabilities.items()
            },
            {model: part(own, _encode) for model, own in snapshot.drift.items()},
        )
        return parts | {REPORT: _encode(report), TIME: b"%d" % time}
