"""Each class's usual rate, beside its row in the test.

A baseline learns from all of the past alike, so it follows only half of a slow decay. New events
are held back while a test is suspicious. They are learned if the suspicion passes, and forgotten if
it becomes an alarm. Holding only delays, so it does not bias the rate.
"""

import zlib
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from monitor.drift import normal
from monitor.drift.steps import DriftStep
from monitor.engine.columns import Floats, Mask, Records

EXACT = 1e30  # the support of a given rate that holds for good
MAX_HELD_RATIO = 4
_TAKEOVER_EVENTS = 2000  # of a class's own, which halve the weight of a given rate

# It is stored as it is.
ROW = np.dtype(
    [
        *((name, "<f8") for name in ("events", "hits", "held_events", "held_hits", "held_s")),
        ("given", "<f8"),  # a rate from the settings
        ("support", "<f8"),  # the events that it was measured on
        ("test", normal.TEST),
    ]
)


class Baselines(Struct, dict=True):
    """Two rows for each key, side by side. Call `pack` before it is stored."""

    keys: dict[str, int] = {}
    packed: bytes = b""

    def __post_init__(self) -> None:
        stored = zlib.decompress(self.packed) if self.packed else b""
        self.rows: Records = np.frombuffer(stored, ROW).reshape(-1, 2).copy()

    @property
    def tests(self) -> Records:
        """One after the other, so key number n has 2n and 2n + 1."""
        return self.rows["test"].reshape(-1)

    def pack(self) -> None:
        self.packed = self.packed or zlib.compress(self.rows.tobytes(), 1)

    def add(self, keys: Iterable[str]) -> Records:
        """Call it before any change. Returns the rows of the keys that are new."""
        first, self.packed = len(self.keys), b""
        for key in keys:
            self.keys.setdefault(key, len(self.keys))
        if len(self.keys) > first:
            self.rows = np.concatenate([self.rows, np.zeros((len(self.keys) - first, 2), ROW)])
        return self.rows[first:]

    def column(self, amounts: Mapping[str, float]) -> Floats:
        return np.array([amounts.get(key, 0) for key in self.keys], np.float64)

    def rates(self) -> tuple[Floats, Floats]:
        """And their sampling variances: no hits so far does not show that there will be none."""
        rows = self.rows
        given = rows["support"] * _TAKEOVER_EVENTS / (_TAKEOVER_EVENTS + rows["events"])
        events, hits = rows["events"] + given, rows["hits"] + given * rows["given"]
        smoothed = (hits + 1) / (events + 2)
        return hits / np.maximum(events, 1e-300), smoothed * (1 - smoothed) / np.maximum(events, 1)

    def learn(self, step: DriftStep, events: Floats, hits: Floats, is_held: Mask | bool) -> None:
        rows = self.rows
        # Once the held events far outnumber the baseline's, more of them cannot settle the
        # matter: it is the baseline that is too small, and it must be allowed to grow.
        has_room = rows["held_events"] < MAX_HELD_RATIO * (rows["events"] + rows["support"])
        is_held = is_held & has_room & (rows["held_s"] < normal.PATIENCE_S)
        for name, added in ("events", events), ("hits", hits):
            held = rows[f"held_{name}"] + added
            rows[name] += held * ~is_held
            rows[f"held_{name}"] = held * is_held
        rows["held_s"] = (rows["held_s"] + step.length_s) * is_held

    def forget_held(self, at: Mask | slice = slice(None)) -> None:
        for name in "held_events", "held_hits", "held_s":
            self.rows[name][at] = 0
