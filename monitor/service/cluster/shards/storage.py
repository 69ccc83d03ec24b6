"""Where a shard's keys are held, between the commits that put them in Kafka.

Lasting keys (counts) are few, and live in memory. Expiring keys (cases and timers) are many, and
live on the worker's disk, which can be lost at any time. A copy there is the cases topic applied up
to an offset, so a worker that gets a shard back replays only what others wrote meanwhile.
"""

from collections.abc import Collection, Iterator
from heapq import merge

from monitor.engine.storage import Changes, Storage, apply, scan_prefix
from monitor.service.cluster.shards import keys
from monitor.store.rocks import RocksStore


class StagedStorage:
    """The engine's `Storage` for a shard. Its writes count only once Kafka has committed them."""

    def __init__(
        self, disk: Storage, expiring: tuple[bytes, ...], lasting: dict[bytes, bytes]
    ) -> None:
        """`expiring` holds the prefixes of the keys that are on the disk."""
        self._disk = disk
        self._expiring = expiring
        self.lasting = lasting
        self.staged: Changes = {}

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        staged, lasting = self.staged, self.lasting
        older = [key for key in keys if key not in staged]
        on_disk = iter(self._disk.get_many(older))
        return [staged[k] if k in staged else next(on_disk) or lasting.get(k) for k in keys]

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        staged = {key: value for key, value in self.staged.items() if start <= key < end}
        if start.startswith(self._expiring):
            older = self._disk.scan(start, end)
        else:
            older = iter(sorted(item for item in self.lasting.items() if start <= item[0] < end))
        return merge(
            (item for item in older if item[0] not in staged),
            sorted((key, value) for key, value in staged.items() if value is not None),
        )

    def write(self, changes: Changes) -> None:
        self.staged.update(changes)

    def unstage(self) -> tuple[Changes, Changes]:
        """The expiring changes, which must reach the disk before the next read, and the others."""
        expiring, self.staged = self.staged, {}
        others = [key for key in expiring if not key.startswith(self._expiring)]
        lasting = {key: expiring.pop(key) for key in others}
        apply(lasting, self.lasting)
        return expiring, lasting


def shard_prefix(identity: str, number: int) -> bytes:
    """What a shard's keys start with, on every worker and in the topics."""
    return _cluster_prefix(identity) + bytes([number])


def _cluster_prefix(identity: str) -> bytes:
    return keys.SHARD + bytes.fromhex(identity)


class Copy:
    def __init__(self, store: RocksStore, prefix: bytes) -> None:
        self._store = store
        self._prefix = prefix

    @property
    def position(self) -> int | None:
        (stored,) = self._store.get_many([keys.POSITIONS + self._prefix])
        return int(stored) if stored else None

    def write(self, changes: Changes, position: int) -> None:
        changes[keys.POSITIONS + self._prefix] = b"%d" % position
        self._store.write(changes)

    def drop(self) -> None:
        """The shard's history is another copy, and stays."""
        if self.position is not None:
            parts = [self._prefix + start for start in keys.EXPIRING]
            self._store.write({keys.POSITIONS + self._prefix: None}, drop_prefixes=parts)


def has_copies(store: RocksStore) -> bool:
    return bool(_prefixes(store))


def drop_other_clusters(store: RocksStore, identities: Collection[str]) -> None:
    """Those of tasks that were reset or removed."""
    for prefix in _prefixes(store):
        if not prefix.startswith(tuple(map(_cluster_prefix, identities))):
            store.write({keys.POSITIONS + prefix: None}, drop_prefixes=[prefix])


def _prefixes(store: RocksStore) -> list[bytes]:
    return [key[len(keys.POSITIONS) :] for key, _ in scan_prefix(store, keys.POSITIONS)]
