"""What the counts topic holds: for each shard, a journal of a map with its absolute counts.

The map has a status, and a report that refers to parts by a digest of their content. So a part
that has not changed is not sent, decoded or added up again. Fields may be added, with a
default, but never changed.
"""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct, field

from monitor.engine.counts import of_a_bucket
from monitor.engine.health import Health
from monitor.engine.names import Dictionary
from monitor.engine.probabilities.numbering import Numbering
from monitor.engine.rules import Rules
from monitor.engine.snapshot import ModelCounts, Snapshot, WindowStatus
from monitor.engine.sparse_counts import SparseCounts
from monitor.engine.ticks.status import DriftReport
from monitor.findings.view import RecentRejection

# Each format has its own key. Reports last a few seconds, so those of earlier ones are passed over.
STATUS, REPORT, TIME = b"status", b"report 3", b"time"

Part = bytes  # a key of the map
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode  # the hook takes read-only mappings
decode_dictionary = msgspec.msgpack.Decoder(Dictionary).decode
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
    changed_at: int | None = None


class ModelParts(Struct, array_like=True):
    totals: dict[str, list[Part]]  # by window name
    buckets: dict[str, dict[int, list[Part]]]  # only the kinds that are `of_a_bucket`
    numbering: Numbering
    history: dict[int, dict[int, list[Part]]]
    events: int


decode_models = msgspec.msgpack.Decoder(dict[str, ModelParts]).decode


class Report(Struct):
    """A shard's snapshot, with its windows ending at the map's TIME."""

    shape: bytes
    windows: list[WindowStatus]
    in_use: dict[str, ModelParts]
    retired: Part  # the same for those that are retired here, since other shards may use them
    dictionary: Part = field(name="legend")
    health: Health
    drift: dict[str, Part]  # the whole task's, from shard 0 alone
    still_until: int | None
    unconfirmed_us: int


def shape_of(rules: Rules) -> bytes:
    """Reports add up only if they were made with the same settings of these."""
    settings = rules.windows_us, rules.slice_paths, rules.settle_us, rules.scores_source
    return blake2b(_encode((*settings, *filter(None, [rules.baseline]))), digest_size=8).digest()


class _Parts:
    """Some parts. It encodes only what its predecessor had not."""

    def __init__(self, before: "_Parts | None" = None) -> None:
        self.map: dict[Part, bytes] = {}
        # By the id of an object, which is held so that its id cannot be used again.
        self._known: dict[tuple[int, object], tuple[object, Part, bytes]] = {}
        self._before = before._known if before else {}

    def add(self, thing: Any, encode: Callable[[Any], bytes] = _encode) -> Part:
        if (known := self._before.get(key := (id(thing), encode))) is None:
            encoded = encode(thing)
            known = thing, blake2b(encoded, digest_size=10).digest(), encoded
        self._known[key] = known
        self.map[known[1]] = known[2]
        return known[1]

    def add_models(self, counts: Mapping[str, ModelCounts]) -> dict[str, ModelParts]:
        return {
            model: ModelParts(
                {
                    name: [self.add(t, SparseCounts.dump) for t in addends]
                    for name, addends in own.totals.items()
                },
                {
                    name: {
                        n: [self.add(t, _dump_bucket) for t in addends]
                        for n, addends in lazy_sums.items()
                    }
                    for name, lazy_sums in own.buckets.items()
                },
                own.numbering,
                {
                    span: {
                        n: [self.add(t, SparseCounts.dump) for t in addends]
                        for n, addends in lazy_sums.items()
                    }
                    for span, lazy_sums in own.history.items()
                },
                own.events,
            )
            for model, own in counts.items()
        }


class ReportWriter:
    """Turns one shard's snapshots into maps."""

    def __init__(self, rules: Rules) -> None:
        self._shape = shape_of(rules)
        self._parts, self._retired_parts = _Parts(), _Parts()
        self._retired: Mapping[str, ModelCounts] | None = None
        self._retired_part = b""

    def write(
        self, time: int, snapshot: Snapshot, retired: Mapping[str, ModelCounts]
    ) -> dict[bytes, bytes]:
        """`retired` costs little for as long as it is the same object."""
        if retired is not self._retired:
            parts = self._retired_parts = _Parts(self._retired_parts)
            self._retired, self._retired_part = retired, parts.add(parts.add_models(retired))
        parts = self._parts = _Parts(self._parts)
        report = Report(
            self._shape,
            snapshot.windows,
            parts.add_models(snapshot.counts),
            self._retired_part,
            parts.add(snapshot.dictionary),
            snapshot.health,
            {model: parts.add(own) for model, own in snapshot.drift.items()},
            snapshot.still_until,
            snapshot.unconfirmed_us,
        )
        return {**self._retired_parts.map, **parts.map, REPORT: _encode(report), TIME: b"%d" % time}


def _dump_bucket(counts: SparseCounts) -> bytes:
    return of_a_bucket(counts).dump()
