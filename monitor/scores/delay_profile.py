"""A task's delay profile: for each outcome, the share of its labels that have come by each age.

Each step of age is learned only from the cohorts that are old enough to have shown it, as by the
chain ladder. An outcome with few labels leans on the other right or wrong ones, and a young version
on the task. Ages are in seconds.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats, Integers, distinct
from monitor.engine.confusion import CASE, Cell, Confusion
from monitor.engine.counts.cohorts import (
    BIN_DELAYS_S,
    BIN_ENDS_S,
    FIRST_BIN,
    NAMED_CLASSES,
    CohortCells,
)
from monitor.engine.events import DAY_S, SECOND
from monitor.engine.rows import NO_DELAY
from monitor.engine.sparse_counts import SparseCounts
from monitor.scores.once import once

BINS = len(BIN_ENDS_S)
BIN_MIDDLES_S = BIN_DELAYS_S.mean(axis=1)
_LEANING, _LEANING_OF_VERSIONS = 10, 200  # labels that the wider profile is worth
_LEAST_MEMORY_S = 14 * DAY_S
_SURE_ERRORS, _LEAST_LABELS, _LEAST_BINS_APART = 4.5, 10, 0.3  # for a dependence on the outcome
_BLOCKS, _LEAST_RIPE = 8, 1000  # predictions, before a version goes by its own past


class OutcomeNumbers:
    """Numbers the outcomes: the cells of the matrix, or with many classes just wrong and right.

    Outcomes that the same predictions can have are one *group*: that of a predicted class.
    """

    def __init__(self, classes: Sequence[str], is_multilabel: bool) -> None:
        self.is_pooled = is_multilabel or not 0 < len(classes) <= NAMED_CLASSES
        self.classes = [] if self.is_pooled else sorted(classes)
        self.groups = size = len(self.classes) or 1
        self.cells = [(truth, said) for truth in self.classes for said in self.classes]
        self.is_right = np.array([t == p for t, p in self.cells] or [False, True])
        self.count = len(self.is_right)
        self.group_of = np.arange(self.count) % size
        self._by_code = np.array(
            [self.classes.index(name) for name in classes[: len(self.classes)]]
        )
        self._numbers = {cell: number for number, cell in enumerate(self.cells)}

    def of_cell(self, cell: Cell) -> int:
        return self._numbers.get(cell, int(cell[0] == cell[1]))

    def of_cohorts(self, cells: CohortCells) -> Integers:
        if self.is_pooled:
            return cells.is_right
        numbers: Integers = (
            self._by_code[cells.truths] * self.groups + self._by_code[cells.predicted]
        )
        return numbers

    def totals(self, matrix: Confusion) -> tuple[Floats, Floats]:
        """By outcome, its pairs and their mean weight. One without pairs gets its group's."""
        pairs, weights = np.zeros((2, self.count))
        for cell, count in matrix.cells.items():
            if not matrix.is_multilabel or cell[0] == CASE:
                pairs[self.of_cell(cell)] += count
                weights[self.of_cell(cell)] += matrix.weights[cell]
        in_group = self.in_groups(weights) + 1e-9 * (weights.sum() or 1)
        in_group /= self.in_groups(pairs) + 1e-9 * (pairs.sum() or 1)
        return pairs, np.where(pairs > 0, weights / pairs.clip(1), in_group)

    def in_groups(self, values: Floats) -> Floats:
        """For each outcome, the sum over its group. Outcomes are the last axis."""
        sums: Floats = values @ (self.group_of[:, None] == self.group_of)
        return sums


class CohortTable:
    """One version's cohorts, youngest first, with their labels as sparse columns."""

    def __init__(self, cells: CohortCells, outcomes: OutcomeNumbers, now: int) -> None:
        self.outcomes = outcomes
        self.all_predictions = int(cells.counts[cells.delay_bins == NO_DELAY].sum())
        cells = CohortCells(*(own[(cells.starts <= now) & (cells.counts > 0)] for own in cells))
        starts, cohorts = distinct(-cells.starts)
        self.oldest_s = (now + starts + 1) / SECOND
        self.youngest_s = np.zeros(len(starts))
        self.youngest_s[cohorts] = (now - cells.ends).clip(0) / SECOND
        self.ages_s = (self.oldest_s + self.youngest_s) / 2
        numbers, is_label = outcomes.of_cohorts(cells), cells.delay_bins != NO_DELAY
        places = cohorts * outcomes.count + numbers
        # By cohort and outcome: the predictions of its group, and its labels so far.
        made, self.labelled = (
            _sums(places, cells.counts * own, len(starts), outcomes.count)
            for own in (~is_label, is_label)
        )
        self.predictions, self.made = made.sum(axis=1), outcomes.in_groups(made)
        self._edges_s = np.column_stack([self.youngest_s, self.oldest_s]).ravel()
        by_group = self.made.T[: outcomes.groups]
        self._up_to_edges = np.dstack([0 * by_group, by_group]).reshape(len(by_group), -1).cumsum(1)
        keys = places * BINS + (cells.delay_bins - FIRST_BIN).clip(max=BINS - 1)
        labels = SparseCounts.summing(keys[is_label], cells.counts[is_label])
        self.cohort, self.outcome = np.divmod(labels.keys // BINS, outcomes.count)
        self.bin, self.count = labels.keys % BINS, labels.values

    def share_within(self, age_s: float) -> Floats:
        """Of each cohort, the share that is no older."""
        return ((age_s - self.youngest_s) / (self.oldest_s - self.youngest_s)).clip(0, 1)

    def steps(self, memory_s: float) -> Floats:
        """By outcome and bin, in the cohorts past that bin: its labels, and those up to it."""
        passed = BIN_ENDS_S.searchsorted(self.youngest_s, side="right")[self.cohort]
        weights = self.count * np.exp(-self.ages_s / memory_s)[self.cohort] * (self.bin < passed)
        came, left = (
            _sums(self.outcome * (BINS + 1) + own, weights, self.outcomes.count, BINS + 1)[:, :BINS]
            for own in (self.bin, passed)
        )
        return np.array([came, (came - left).cumsum(axis=1).clip(came)])

    def lateness(self) -> Floats:
        """By outcome: how many bins later than their cohorts' its labels are in all, the variance
        of that if delay is blind to the outcome, and the number of labels that tell."""
        sizes = self.labelled.sum(axis=1).clip(1)
        means = np.bincount(self.cohort, self.count * self.bin, len(sizes)) / sizes
        gaps = self.bin - means[self.cohort]
        spreads = np.bincount(self.cohort, self.count * gaps**2, len(sizes)) / (sizes - 1).clip(1)
        telling = self.labelled * (1 - self.labelled / sizes[:, None])
        later = np.bincount(self.outcome, self.count * gaps, self.outcomes.count)
        return np.array([later, spreads @ telling, telling.sum(axis=0)])

    def reach(self, from_s: float, to_s: float) -> Floats:
        """By outcome, bin and point: the predictions whose label, if so late, is of those ages."""
        return self.younger(BIN_DELAYS_S + from_s) - self.younger(BIN_DELAYS_S + to_s)

    def younger(self, ages_s: Floats) -> Floats:
        """By outcome and age: the predictions of its group that are no older."""
        by_group = [np.interp(ages_s, self._edges_s, own) for own in self._up_to_edges]
        younger: Floats = np.array(by_group)[self.outcomes.group_of]
        return younger


class Curves(NamedTuple):
    """By outcome and bin: the share of its labels that have come by the bin's end."""

    shares: Floats

    @property
    def in_bins(self) -> Floats:
        return np.diff(self.shares, prepend=0)

    def at(self, ages_s: Floats) -> Floats:
        """By age and outcome."""
        return np.stack([np.interp(ages_s, BIN_ENDS_S, own) for own in self.shares], axis=-1)

    def age_s(self, share: float) -> float:
        """By which every outcome has that share of its labels."""
        return float(BIN_ENDS_S[(self.shares < share).any(axis=0).sum()])


class DelayProfile:
    """Each part is worked out on first use."""

    def __init__(self, tables: Mapping[str, CohortTable], outcomes: OutcomeNumbers) -> None:
        self.tables = tables
        self.outcomes = outcomes

    @cached_property
    def _labels(self) -> Floats:
        """By whether they were right, and by bin."""
        is_right = self.outcomes.is_right
        parts = (
            _sums(is_right[own.outcome] * BINS + own.bin, own.count, 2, BINS)
            for own in self.tables.values()
        )
        return sum(parts, np.zeros((2, BINS)))

    @cached_property
    def memory_s(self) -> float:
        """In this time a cohort's weight falls by a factor of e."""
        came = self._labels.sum(axis=0).cumsum()
        return max(_LEAST_MEMORY_S, 4 * float(BIN_ENDS_S[came.searchsorted(0.9 * came[-1])]))

    @cached_property
    def _steps(self) -> dict[str, Floats]:
        return {model: own.steps(self.memory_s) for model, own in self.tables.items()}

    @cached_property
    def _gains(self) -> list[Floats]:
        """The share that each bin adds: of all labels, of the wrong and right, and by outcome."""
        steps, is_right = sum(self._steps.values(), np.zeros(1)), self.outcomes.is_right
        of_all = _leaning(steps.sum(axis=1, keepdims=True), np.zeros(1), _LEANING)
        pooled = np.stack([steps[:, own].sum(axis=1) for own in (~is_right, is_right)], axis=1)
        of_both = _leaning(pooled, of_all, _LEANING)
        return [of_all, of_both, _leaning(steps, of_both[is_right.astype(int)], _LEANING)]

    @cached_property
    def overall(self) -> Curves:
        return _curves(self._gains[0])

    @cached_property
    def wrong_and_right(self) -> Curves:
        return _curves(self._gains[1])

    @once
    def curves(self, model: str) -> Curves:
        return _curves(_leaning(self._steps[model], self._gains[2], _LEANING_OF_VERSIONS))

    @cached_property
    def depends_on_outcome(self) -> bool:
        """Labels are set against others of their cohort, so no change over time can pass for it."""
        later, variance, labels = sum((own.lateness() for own in self.tables.values()), np.zeros(1))
        least = np.maximum(_SURE_ERRORS * np.sqrt(variance), _LEAST_BINS_APART * labels)
        return bool(((np.abs(later) > least) & (labels >= _LEAST_LABELS)).any())

    @cached_property
    def age_s(self) -> float:
        """How far back the cohorts go, but for a few strays."""
        ages = np.concatenate([own.oldest_s for own in self.tables.values()])
        sizes = np.concatenate([own.predictions for own in self.tables.values()])
        order = np.argsort(-ages, kind="stable")
        older = sizes[order].cumsum()
        return float(ages[order][older.searchsorted(min(older[-1] / 50, _LEAST_RIPE))])

    @cached_property
    def has_levelled_off(self) -> bool:
        """Both right and wrong ones have come, and hardly any in the last two thirds of the age."""
        wrong, right = totals = self._labels.sum(axis=1)
        late = self._labels[:, 1 + BIN_ENDS_S.searchsorted(self.age_s / 3) :].sum(axis=1)
        has_both = right >= min(_LEAST_LABELS, wrong / 2) and (wrong or right < _LEAST_RIPE)
        return bool(has_both and (late <= 0.03 * totals).all())

    @once
    def usual(self, model: str) -> Floats:
        """By outcome, the share of its group's predictions that come to have it as their label.

        It goes by the half of the past in which most labels came, so a backlog does not lower it.
        """
        table = self.tables[model]
        is_old = table.predictions[table.ages_s >= self.overall.age_s(0.5)].sum() >= _LEAST_RIPE
        return self._usual_of(model) if is_old else self._usual_of(*self.tables)

    @once
    def _usual_of(self, *models: str) -> Floats:
        tables = [(self.tables[model], self.curves(model)) for model in models]
        ages = np.concatenate([own.ages_s for own, _ in tables])
        came = np.concatenate([own.labelled for own, _ in tables])
        due = np.concatenate([own.made * curves.at(own.ages_s) for own, curves in tables])
        order = ages.argsort(kind="stable")
        order = order[: max(1, int((ages <= ages.min() + 4 * self.memory_s).sum()))]
        came, due = came[order], due[order]
        expected = due @ _ratio(came.sum(axis=0), due.sum(axis=0))
        blocks = (expected.cumsum() / (expected.sum() + 1) * _BLOCKS).astype(np.int64)
        paces = _ratio(*(_sums(blocks, own, 1, _BLOCKS)[0] for own in (came.sum(axis=1), expected)))
        # Blocks within a tenth of the best half are as good, so that chance selects none.
        is_kept = (paces >= 0.9 * np.sort(paces)[_BLOCKS // 2 + 1])[blocks]
        shares = _ratio(came[is_kept].sum(axis=0), due[is_kept].sum(axis=0))
        usual: Floats = shares / self.outcomes.in_groups(shares).clip(1)
        return usual


def _sums(places: Integers, amounts: Floats | Integers, rows: int, columns: int) -> Floats:
    return np.bincount(places, amounts, rows * columns).astype(float).reshape(rows, columns)


def _ratio(amounts: Floats, totals: Floats) -> Floats:
    return np.asarray(amounts / totals.clip(1e-9))


def _leaning(steps: Floats, wider: Floats, labels: float) -> Floats:
    gains: Floats = (steps[0] + labels * wider) / (steps[1] + labels)
    return gains


def _curves(gains: Floats) -> Curves:
    kept = np.column_stack([1 - gains[:, 1:], np.ones(len(gains))])
    return Curves(kept[:, ::-1].cumprod(axis=1)[:, ::-1])
