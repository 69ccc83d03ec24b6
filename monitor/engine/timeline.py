"""A durable queue ordered by time, for work that has to wait for the watermark."""

import struct

from monitor.engine.storage import Changes, Step, Storage

_KEY = struct.Struct(">QQ")
_ZERO = 2**63  # slots can be negative, and keys must sort like them


class Timeline:
    def __init__(self, storage: Storage, prefix: bytes) -> None:
        self._storage = storage
        self._prefix = prefix
        # Nothing is stored before this key. Starting there spares the store its own tombstones.
        self._cursor = prefix

    def put(self, slot: int, payload: bytes, step: Step, group: int = 0) -> None:
        """The items of one slot and `group`, which is a serial number, are taken together."""
        serial = step.next_serial()
        key = self._key(slot, group) + serial.to_bytes(8) if group else self._key(slot, serial)
        step.changes[key] = payload
        self._cursor = min(self._cursor, key)

    def take(
        self, last_slot: int, max_bytes: int, changes: Changes
    ) -> tuple[list[tuple[int, bytes]], bool]:
        """Remove the oldest (slot, payload) items. Also says whether that was all of them."""
        end, group = self._key(last_slot + 1, 0), b""
        taken: list[tuple[int, bytes]] = []
        if self._cursor < end:
            for key, payload in self._storage.scan(self._cursor, end):
                if max_bytes <= 0 and not key.startswith(group):
                    self._cursor = key
                    return taken, False
                changes[key], group = None, key[: len(end)]
                taken.append((_KEY.unpack_from(key, len(self._prefix))[0] - _ZERO, payload))
                max_bytes -= len(key) + len(payload)
            self._cursor = end
        return taken, True

    def _key(self, slot: int, serial: int) -> bytes:
        return self._prefix + _KEY.pack(slot + _ZERO, serial)
