"""Gathers ticks into steps, so that tests run on enough events and at a bounded rate.

A test divides a step's weights by the usual weight, which gives the number of unweighted events
that would show as much. That must not depend on whether the step happens to hold one of the rare,
heavy mistakes, so it is remembered from step to step.
"""

from collections.abc import Mapping
from functools import reduce
from heapq import nlargest
from typing import NamedTuple

import msgspec

from monitor.engine.confusion import CASE, Cell, ClassWeightSums, WeightSums
from monitor.engine.events import DAY_US, HOUR_US, MINUTE_US, SECOND
from monitor.engine.ticks.ticks import TICK_US

_MIN_EVENTS = 50
_FULL_EVENTS = 2000
_BATCH_RATIO = 10
_MEMORY_EVENTS = 50
_SPARSER = 1.5  # when weights rise by this factor, what is remembered no longer holds


class Usual(NamedTuple):
    right: float = 1
    wrong: float = 1

    def divisor(self, error_rate: float) -> float:
        """The variance of a weighted error rate is p(1 - p) times this, over the total weight."""
        return (1 - error_rate) * self.wrong + error_rate * self.right


class Weighing(msgspec.Struct, omit_defaults=True):
    """Callers `add` a step's cells, and then `close` it."""

    open: dict[str, ClassWeightSums] = {}
    recent: dict[str, ClassWeightSums] = {}
    whole: WeightSums = WeightSums()

    def add(self, cell: Cell, sums: WeightSums) -> None:
        true, predicted = (self.open.get(name, ClassWeightSums()) for name in cell)
        if cell[0] == cell[1]:
            self.open[cell[0]] = true._replace(right=true.right.plus(sums))
        else:
            self.open[cell[0]] = true._replace(missed=true.missed.plus(sums))
            self.open[cell[1]] = predicted._replace(false=predicted.false.plus(sums))

    def close(self) -> dict[str, Usual]:
        """By class. It is empty without weights."""
        step, self.open = self.open, {}
        whole = reduce(
            WeightSums.plus, (own.right.plus(own.missed) for own in step.values()), WeightSums()
        )
        if whole.usual(0) > _SPARSER * self.whole.usual(0):
            self.whole, self.recent = WeightSums(), {}
        self.whole = _blended(self.whole, whole)
        for name, own in step.items():
            self.recent[name] = ClassWeightSums(
                *map(_blended, self.recent.get(name, ClassWeightSums()), own)
            )
        # Weights mostly go by the predicted class, and a mistake may be made towards any other.
        heaviest = nlargest(
            2, ((own.right.plus(own.false).usual(0), name) for name, own in self.recent.items())
        )
        usual = {}
        for name in step:
            right, missed, _ = self.recent[name]
            other = next((weight for weight, of in heaviest if of != name), 0) or heaviest[0][0]
            usual[name] = Usual(right.usual(heaviest[0][0]), max(missed.usual(0), other))
        return usual


def _blended(old: WeightSums, new: WeightSums) -> WeightSums:
    kept = _MEMORY_EVENTS / (_MEMORY_EVENTS + new.weight / new.usual(1))
    return WeightSums(old.weight * kept, old.squares * kept).plus(new)


class DriftStep(msgspec.Struct, frozen=True):
    began_us: int
    at_us: int
    events: int
    counts: dict[str, float]
    """By class, and weighted, like the errors. Beside tags, CASE has the cases as a whole."""
    errors: dict[str, float]
    false: dict[str, float]
    """The errors again, by the class that was predicted."""
    batch: bool
    """It follows a silence or dwarfs the step before, so no similar step may follow soon."""
    age_us: int
    """How long the stream has flowed. A silence counts for a day at most."""
    length_s: float
    """How much of that has passed since the step before."""
    usual: dict[str, Usual] = {}
    """By class. It is empty without weights."""

    @property
    def heaviest(self) -> float:
        """The largest of the usual weights."""
        return max(map(max, self.usual.values()), default=1)

    @property
    def of_cases(self) -> dict[str, float]:
        """The counts in which each case stands once."""
        return {CASE: self.counts[CASE]} if CASE in self.counts else self.counts


class Pace(msgspec.Struct, omit_defaults=True):
    """How a stream's steps have followed each other."""

    previous_us: int | None = None
    previous_events: int = 0
    age_us: int = 0

    def elapsed_us(self, began_us: int, time_us: int) -> int:
        return time_us - (began_us if self.previous_us is None else self.previous_us)

    def step(self, began_us: int, time_us: int, events: int) -> DriftStep:
        """The next one, still without its counts."""
        elapsed_us = self.elapsed_us(began_us, time_us)
        batch = elapsed_us >= HOUR_US or events >= _BATCH_RATIO * self.previous_events
        length_us = min(max(elapsed_us, TICK_US), DAY_US)
        self.age_us += length_us
        self.previous_us, self.previous_events = time_us, events
        return DriftStep(
            began_us, time_us, events, {}, {}, {}, batch, self.age_us, length_us / SECOND
        )


class Gatherer(Pace, omit_defaults=True):
    """The open step. Callers `add` a tick, then call `close`."""

    events: int = 0
    counts: dict[str, float] = {}
    errors: dict[str, float] = {}
    false: dict[str, float] = {}
    weighing: Weighing = msgspec.field(default_factory=Weighing)
    began_us: int | None = None

    def add(self, cells: Mapping[Cell, int], weight_sums: Mapping[Cell, WeightSums] | None) -> None:
        counts, errors = self.counts, self.errors
        for cell, count in cells.items():
            true, weight = cell[0], weight_sums[cell].weight if weight_sums else count
            counts[true] = counts.get(true, 0) + weight
            if true != cell[1]:
                errors[true] = errors.get(true, 0) + weight
                self.false[cell[1]] = self.false.get(cell[1], 0) + weight
            if weight_sums:
                self.weighing.add(cell, weight_sums[cell])
        cases = sum(count for cell, count in cells.items() if cell[0] == CASE)
        self.events += cases or sum(cells.values())

    def close(self, time_us: int, classes: int, still_to_learn: int) -> DriftStep | None:
        """The step that ends with this tick, if one does."""
        if self.began_us is None:
            self.began_us = time_us
        events = self.events
        elapsed_us = self.elapsed_us(self.began_us, time_us)
        # A step visits every class, so its size grows with them to bound the work per event.
        due = elapsed_us >= MINUTE_US and events >= _MIN_EVENTS and 4 * events >= classes
        if not (due or events >= _FULL_EVENTS or 0 < still_to_learn <= events):
            return None
        step = msgspec.structs.replace(
            self.step(self.began_us, time_us, events),
            counts=self.counts,
            errors=self.errors,
            false=self.false,
            usual=self.weighing.close(),
        )
        self.events, self.counts, self.errors, self.false, self.began_us = 0, {}, {}, {}, None
        return step
