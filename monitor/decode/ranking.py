"""What a prediction's few highest scores tell, however many classes there are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.engine.batch import NO_NAME, Coded
from monitor.engine.columns import Floats, Integers, Mask, is_first


class ScoredEntries(NamedTuple):
    """One for each class that a row scores."""

    rows: Integers
    classes: Coded
    numbers: Floats

    @classmethod
    def joined(cls, parts: Sequence["ScoredEntries"]) -> "ScoredEntries":
        return cls(
            np.concatenate([part.rows for part in parts]),
            Coded.joined([part.classes for part in parts]),
            np.concatenate([part.numbers for part in parts]),
        )

    def where(self, is_wanted: Mask) -> "ScoredEntries":
        """`is_wanted` is by row."""
        if (own := is_wanted[self.rows]).all():
            return self
        return ScoredEntries(
            self.rows[own], self.classes.take(np.flatnonzero(own)), self.numbers[own]
        )

    def confidences(self, predicted: Coded) -> Floats:
        """For each row, the score of the class that it predicts. It is NaN if there is none."""
        code_of = {name: code for code, name in enumerate(self.classes.names)}
        chosen = predicted.looked_up(code_of.get(name, NO_NAME) for name in predicted.names)
        is_own = self.classes.codes == chosen[self.rows]
        sums = np.bincount(self.rows[is_own], self.numbers[is_own], len(chosen))
        is_scored = np.bincount(self.rows[is_own], minlength=len(chosen)) > 0
        return np.where(is_scored, sums.clip(0, 1), np.nan)

    def merged(self) -> "ScoredEntries":
        """By row, and then by name. Spellings that `class_map` makes one class are added up."""
        names = sorted(self.classes.names)
        place_of = {name: place for place, name in enumerate(names)}
        places = self.classes.looked_up(map(place_of.__getitem__, self.classes.names))
        keys = self.rows * len(names) + places
        order = keys.argsort(kind="stable")
        starts = np.flatnonzero(is_first(keys[order]))
        at, numbers = order[starts], self.numbers[order]
        if len(at) < len(keys):
            numbers = np.add.reduceat(numbers, starts)
        return ScoredEntries(self.rows[at], Coded(places[at], names), numbers)

    def likeliest(self, count: int, depth: int) -> list[Coded]:
        """A column for each rank. Of equal scores the later name is first, as in scikit-learn."""
        rows, classes, numbers = self.merged()
        places, names = classes.codes, classes.names
        order = np.lexsort((-places, -numbers, rows))
        positions = np.arange(len(rows))
        ranks = positions - np.maximum.accumulate(positions * is_first(rows))
        table, top = np.full((depth, count), NO_NAME), ranks < depth
        table[ranks[top], rows[top]] = places[order][top]
        return [Coded(codes, names) for codes in table]
