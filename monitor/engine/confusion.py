"""A sparse confusion matrix with its totals: what every score of predicted classes is made from."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, cast

from monitor.engine.events import INVALID, SEPARATOR

Cell = tuple[str, str]  # the true class and the predicted one

# These stand in a matrix of tags as classes do, but are none. `outcomes` says how.
NO_TAG, CASE = SEPARATOR + "none", SEPARATOR + "case"
MOST_WRONG = 32


def wrong(tags: int) -> str:
    return f"{SEPARATOR}{min(tags, MOST_WRONG)}" if tags else CASE


class WeightSums(NamedTuple):
    """Of some pairs: the sum of their weights, and of the weights' squares."""

    weight: float = 0
    squares: float = 0

    def plus(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(self.weight + other.weight, self.squares + other.squares)

    def less(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(max(0, self.weight - other.weight), max(0, self.squares - other.squares))

    def usual(self, otherwise: float) -> float:
        """The weight of the pair that a random unit of weight belongs to."""
        return self.squares / self.weight if self.weight else otherwise


class ClassWeightSums(NamedTuple):
    right: WeightSums = WeightSums()
    missed: WeightSums = WeightSums()
    false: WeightSums = WeightSums()  # predicted as it, and of another


def _by_class(amounts: Mapping[Cell, float]) -> dict[str, list[float]]:
    """Each class's sums, in the order of `ClassWeightSums`."""
    sums: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for (truth, predicted), amount in amounts.items():
        if truth == predicted:
            sums[truth][0] = amount
        else:
            sums[truth][1] += amount
            sums[predicted][2] += amount
    return sums


def _total(sums: list[WeightSums]) -> WeightSums:
    return WeightSums(*map(sum, zip(*sums, strict=True)))


class Confusion:
    """`cells`, `support` and the numbers of pairs are plain counts. All else is weighted."""

    # See `scores.delay_correction` for these.
    uncorrected: "Confusion | None" = None  # if it is corrected for the labels' delay
    unseen = 0.0  # the share of its labels that have not come, and could be anything

    @cached_property
    def extremes(self) -> tuple["Confusion", ...]:
        """If any labels are unseen: with all of them wrong, and with all of them right."""
        return ()

    @property
    def at_best(self) -> "Confusion":
        return self.extremes[-1] if self.extremes else self

    @property
    def plain(self) -> "Confusion":
        return self.uncorrected or self

    @property
    def restated_weight(self) -> float:
        """What the correction moved. Which slice values that belongs to is not known."""
        return sum(abs(own - self.plain.weights.get(cell, 0)) for cell, own in self.weights.items())

    def __init__(
        self,
        cells: Mapping[Cell, int],
        weight_sums: Mapping[Cell, WeightSums] | None = None,
        listed_tags: int | None = None,
    ) -> None:
        """Without `weight_sums` each pair weighs 1. For tags, `listed_tags` is len(classes)."""
        self.cells = cells
        self.listed_tags = listed_tags
        self.is_multilabel = listed_tags is not None
        self.weights: Mapping[Cell, float] = cells
        self.squares: Mapping[Cell, float] = cells  # the sums of the weights' squares
        if weight_sums is not None:
            self.weights = {cell: weight_sums.get(cell, WeightSums()).weight for cell in cells}
            self.squares = {cell: weight_sums.get(cell, WeightSums()).squares for cell in cells}
        true, said, correct = (defaultdict[str, float](int) for _ in range(3))
        for (truth, predicted), weight in self.weights.items():
            true[truth] += weight
            said[predicted] += weight
            if truth == predicted:
                correct[truth] = weight
        self.true, self.predicted, self.correct = true, said, correct
        self.support = Counter[str]()
        if weight_sums is None:
            self.support.update(cast(Mapping[str, int], true))
        else:
            for (truth, _), count in cells.items():
                self.support[truth] += count
        self.classes = sorted(
            name
            for name in true | said  # nearly in order, which makes the sort quick
            if name[:1] != SEPARATOR and (name != INVALID or name in true)
        )
        # What a case is, is one row of a matrix of tags, and any row of another.
        self._cases = [CASE] if self.is_multilabel else [n for n in self.support if n != NO_TAG]
        self.pairs = sum(map(self.support.__getitem__, self._cases))
        self.total = sum(map(true.__getitem__, self._cases))
        self.right = sum(map(correct.__getitem__, self._cases))

    @cached_property
    def weight_sums(self) -> defaultdict[str, ClassWeightSums]:
        weights = _by_class(self.weights)
        squares = weights if self.squares is self.weights else _by_class(self.squares)
        return defaultdict(
            ClassWeightSums,
            {
                name: ClassWeightSums(*map(WeightSums, own, squares[name]))
                for name, own in weights.items()
            },
        )

    @cached_property
    def case_weight_sums(self) -> tuple[WeightSums, WeightSums]:
        """Of the cases that are wholly right, and of the others."""
        own = [self.weight_sums[name] for name in self._cases]
        right, missed = [each.right for each in own], [each.missed for each in own]
        return _total(right), _total(missed)

    @cached_property
    def usual_weight(self) -> float:
        return WeightSums.plus(*self.case_weight_sums).usual(1)

    @cached_property
    def predicted_pairs(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (_, predicted), count in self.cells.items():
            counts[predicted] += count
        return counts

    @cached_property
    def commonest_mistakes(self) -> dict[str, str]:
        """What each true class is most often taken for."""
        cells = sorted(filter(self.weights.get, self.weights), key=self.weights.__getitem__)
        return {truth: predicted for truth, predicted in cells if truth != predicted}

    @property
    def invalid(self) -> float:
        """The weight of the pairs whose prediction is no class."""
        return 0 if INVALID in self.support else self.predicted.get(INVALID, 0)

    @cached_property
    def wrong_tags(self) -> dict[int, float]:
        """The weight of the cases, by how many of their tags are missed or not true."""
        return {n: self.weights.get((CASE, wrong(n)), 0) for n in range(MOST_WRONG + 1)}

    def tag_mistakes(self, tag: str) -> float:
        return self.true[tag] + self.predicted[tag] - 2 * self.correct[tag]
