"""The bounds of one batch, and where they cut a run of records."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import attrgetter
from typing import NamedTuple

from monitor.decode.records import BATCH_RECORDS, Record

_KEY, _VALUE, _HEADERS = attrgetter("key"), attrgetter("value"), attrgetter("headers")


class Bounds(NamedTuple):
    """A record is never split, so the last one may pass either bound."""

    rows: int = BATCH_RECORDS  # events and rejections. A record counts as one at least
    size: int = 4 << 20  # bytes of keys, values and headers, after decompression

    def shared_by(self, readers: int) -> "Bounds":
        """For each of several that work at the same time. Below a tenth, batches get slow."""
        parts = min(readers, 10)
        return Bounds(self.rows // parts, self.size // parts)

    def cut(self, records: Sequence[Record]) -> Sequence[Record]:
        """The first records that fit, if each is one row. The decoder finds the real number."""
        records = records[: self.rows]
        if size_of(records) <= self.size:
            return records
        sizes = list(accumulate(size_of([record]) for record in records))
        return records[: bisect_right(sizes, self.size) + 1]


def size_of(records: Sequence[Record]) -> int:
    """Of records that are not decoded yet."""
    headers = chain.from_iterable(chain.from_iterable(filter(None, map(_HEADERS, records))))
    return sum(map(len, filter(None, chain(map(_KEY, records), map(_VALUE, records), headers))))
