"""A task at one instant. Nothing in a snapshot is changed afterwards."""

from collections.abc import Mapping

from msgspec import Struct

from monitor.engine.health import Health
from monitor.engine.names import Dictionary
from monitor.engine.probabilities.numbering import Numbering
from monitor.engine.sparse_counts import LazySum
from monitor.engine.ticks.status import DriftReport


class WindowStatus(Struct, frozen=True):
    name: str
    complete: bool
    first_bucket: int | None = None  # None for `all`, which has no buckets
    end: int | None = None


class ModelCounts(Struct, frozen=True):
    totals: Mapping[str, LazySum]  # by window name
    buckets: Mapping[str, Mapping[int, LazySum]]  # by window name, then bucket
    numbering: Numbering
    history: Mapping[int, Mapping[int, LazySum]]  # by span, then bucket: for a calibration
    events: int  # predictions read, up to `RECURRING` in each shard


class Snapshot(Struct, frozen=True):
    windows: list[WindowStatus]
    counts: Mapping[str, ModelCounts]  # by model version, for those in use
    dictionary: Dictionary
    health: Health
    drift: Mapping[str, DriftReport]  # by model version
    # After `settle` was raised, the windows stand still until the watermark reaches this time.
    still_until: int | None = None
    # The versions out of use that were retired, or whose counts changed, since the last snapshot.
    retired: Mapping[str, ModelCounts] = {}
    unconfirmed_us: int = 0  # how far the clock is ahead of the confirmed time

    @property
    def models(self) -> list[str]:
        return sorted(self.counts)
