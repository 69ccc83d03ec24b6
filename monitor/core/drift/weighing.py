"""How heavy each class's right and wrong pairs usually are, and so how much a weight shows.

A test divides a step's weights by the usual weight, which gives the number of unweighted events
that would show as much. That must not depend on whether the step happens to hold one of the rare,
heavy mistakes, so it is remembered from step to step.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from monitor.core.confusion import Mass

_MEMORY_EVENTS = 50
_SPARSER = 1.5  # when weights rise by this factor, what is remembered no longer holds


class Usual(NamedTuple):
    right: float = 1
    wrong: float = 1

    def divisor(self, error_rate: float) -> float:
        """The variance of a weighted error rate is p(1 - p) times this, over the total weight."""
        return (1 - error_rate) * self.wrong + error_rate * self.right


class Weighing(msgspec.Struct, omit_defaults=True):
    whole: Mass = Mass()
    classes: dict[str, tuple[Mass, Mass]] = {}  # the right and the wrong

    def update(self, step: Mapping[str, tuple[Mass, Mass]]) -> dict[str, Usual]:
        whole = Mass(*map(sum, zip(*(mass for own in step.values() for mass in own), strict=True)))
        if whole.usual(0) > _SPARSER * self.whole.usual(0):
            self.whole, self.classes = Mass(), {}
        self.whole = _blended(self.whole, whole)
        for name, (right, wrong) in step.items():
            before = self.classes.get(name, (Mass(), Mass()))
            self.classes[name] = _blended(before[0], right), _blended(before[1], wrong)
        # What has not been seen yet may be as heavy as anything that has.
        heaviest = max(mass.usual(0) for own in self.classes.values() for mass in own)
        return {name: Usual(*(m.usual(heaviest) for m in self.classes[name])) for name in step}


def _blended(old: Mass, new: Mass) -> Mass:
    kept = _MEMORY_EVENTS / (_MEMORY_EVENTS + new.weight / new.usual(1))
    return Mass(old.weight * kept, old.squares * kept).plus(new)
