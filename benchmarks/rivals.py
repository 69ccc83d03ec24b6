"""Two common ways to detect drift, behind the same `observe_pairs` as the product's."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from river.drift import ADWIN

from monitor.engine.ticks.status import Change

Cells = Mapping[tuple[str, str], int]


def _totals(cells: Cells) -> tuple[int, int]:
    errors = sum(count for (true, predicted), count in cells.items() if true != predicted)
    return sum(cells.values()), errors


class PlainAdwin:
    """River's ADWIN at its defaults on all errors, in random order. Any detection is an alarm."""

    def __init__(self) -> None:
        self._adwin = ADWIN()
        self._rng = np.random.default_rng(0)

    def observe_pairs(self, time_us: int, cells: Cells) -> list[Change]:
        pairs, errors = _totals(cells)
        outcomes = [1.0] * errors + [0.0] * (pairs - errors)
        if 0 < errors < pairs:
            self._rng.shuffle(outcomes)
        changes = []
        for outcome in outcomes:
            self._adwin.update(outcome)
            if self._adwin.drift_detected:
                changes.append(Change("quality", None, True, time_us, time_us))
        return changes


class Threshold:
    """Alarms when accuracy over the last 1,000 pairs falls 2 points below the first 10,000's."""

    def __init__(self) -> None:
        self._baseline_pairs = self._baseline_errors = self._pairs = self._errors = 0
        self._ticks: deque[tuple[int, int]] = deque()
        self._active = False

    def observe_pairs(self, time_us: int, cells: Cells) -> list[Change]:
        pairs, errors = _totals(cells)
        self._ticks.append((pairs, errors))
        self._pairs += pairs
        self._errors += errors
        while self._pairs - self._ticks[0][0] >= 1_000:
            old_pairs, old_errors = self._ticks.popleft()
            self._pairs -= old_pairs
            self._errors -= old_errors
        if self._baseline_pairs < 10_000:
            self._baseline_pairs += pairs
            self._baseline_errors += errors
            return []
        active = self._errors / self._pairs > self._baseline_errors / self._baseline_pairs + 0.02
        if active == self._active:
            return []
        self._active = active
        return [Change("quality", None, active, time_us, time_us)]
