"""What the engine needs from a store: ordered keys, and atomic writes."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

import msgspec

T = TypeVar("T")

# Everything that one step changes. None deletes the key.
Changes = dict[bytes, bytes | None]


class Storage(Protocol):
    def get_many(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the entries with start <= key < end, in key order."""

    def write(self, changes: Changes) -> None:
        """Apply all the changes or none."""


def prefix_end(prefix: bytes) -> bytes:
    """The first key after all those that start with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


def scan_prefix(storage: Storage, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
    return storage.scan(prefix, prefix_end(prefix))


def apply(changes: Changes, target: dict[bytes, bytes]) -> None:
    for key, value in changes.items():
        if value is None:
            target.pop(key, None)
        else:
            target[key] = value


class Step:
    """One atomic write, while it is being put together."""

    def __init__(self, serial: int) -> None:
        self.changes: Changes = {}
        self.serial = serial  # the last number given out, in this step or an earlier one

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial


class Keyspace:
    """The keys under one prefix, which its methods leave out.

    Changes wait for `commit`, together with those of every keyspace `under` it. `get_many` and
    `load` see them meanwhile, and `scan` does not.
    """

    def __init__(self, storage: Storage, prefix: bytes, waiting: Changes | None = None) -> None:
        self.storage = storage
        self.prefix = prefix
        self.waiting = {} if waiting is None else waiting

    def under(self, start: bytes) -> "Keyspace":
        return Keyspace(self.storage, self.prefix + start, self.waiting)

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        whole = [self.prefix + key for key in keys]
        return list(map(self.waiting.get, whole, self.storage.get_many(whole)))

    def load(self, key: bytes, kind: type[T]) -> T | None:
        (stored,) = self.get_many([key])
        return msgspec.msgpack.decode(stored, type=kind) if stored else None

    def scan(self, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Of each key that has this start: the rest of it, and its value."""
        size = len(whole := self.prefix + start)
        return ((key[size:], value) for key, value in scan_prefix(self.storage, whole))

    def put(self, key: bytes, value: bytes | None) -> None:
        self.waiting[self.prefix + key] = value

    def dump(self, key: bytes, value: object) -> None:
        self.put(key, msgspec.msgpack.encode(value))

    def take(self, start: bytes) -> list[tuple[bytes, bytes]]:
        """What `scan` gives. It is deleted."""
        entries = list(self.scan(start))
        self.waiting.update((self.prefix + start + rest, None) for rest, _ in entries)
        return entries

    def commit(self, changes: Changes) -> None:
        """Writes those that wait and these, all or none."""
        changes.update(self.waiting)
        self.waiting.clear()
        self.storage.write(changes)
