"""Corrects the pairs of a period by label time for how soon each outcome gets its label.

An outcome's *exposure* is the number of predictions whose label would have come in the period, had
they all had that outcome. Its pairs over its exposure are its rate, and in steady traffic all
exposures are equal. An outcome that has had little exposure gets what the others leave over.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats
from monitor.engine.confusion import CASE, NO_TAG, Cell, Confusion, WeightSums, wrong
from monitor.engine.events import INVALID, OTHER
from monitor.scores.delay_profile import DelayProfile, OutcomeNumbers
from monitor.scores.scores import Headline, declared

_PACE_ERROR = 0.1  # by which all labels together may come faster or slower than usual
_PROFILE_ERROR = 0.03  # of a factor, for each power of e that it is from 1
_OVERDUE, _SURE_ERRORS = 0.25, 4  # the share of the due labels whose absence leaves a score open
_LOPSIDED = 3  # a factor from which on an outcome's absence says little. Also pairs: the rule of 3


class Correction(NamedTuple):
    """For any part of the pairs of one version in one period."""

    outcomes: OutcomeNumbers
    factors: Floats | None  # by outcome. None leaves the scores as they are
    unseen: float  # the share of the labels of which nothing can be said

    def of(self, plain: Confusion) -> "CorrectedConfusion":
        if self.factors is None:
            return CorrectedConfusion(plain, None, self.unseen)
        factors = self.by_cell(plain)
        sums = {c: _scaled(plain, c, factor) for c, factor in factors.items()}
        weight = sum(plain.cells[cell] * factor for cell, factor in factors.items())
        return CorrectedConfusion(plain, sums, self.doubt(weight))

    def by_cell(self, plain: Confusion) -> dict[Cell, float]:
        return {} if self.factors is None else _by_cell(plain, self.outcomes, self.factors)

    def doubt(self, pairs: float) -> float:
        """Given the pairs times their factors, the share that could be of any outcome."""
        most = 0 if self.factors is None else float(self.factors.max())
        hidden = _LOPSIDED * most / (pairs + _LOPSIDED * most) if most > _LOPSIDED else 0
        return 1 - (1 - self.unseen) * (1 - hidden)


class CorrectedConfusion(Confusion):
    """It has the plain counts, with other weights or with room for labels that have not come."""

    def __init__(
        self,
        plain: Confusion,
        sums: Mapping[Cell, WeightSums] | None,
        unseen: float,
        mix: Mapping[str, float] = {},
    ) -> None:
        """`mix` is that of the predicted classes among all predictions, if it is known."""
        own = sums or {cell: _scaled(plain, cell) for cell in plain.cells}
        super().__init__(dict.fromkeys(own, 0) | dict(plain.cells), own, plain.listed_tags)
        self.uncorrected, self.unseen, self._mix = plain if sums else None, unseen, mix

    @cached_property
    def extremes(self) -> tuple[Confusion, ...]:
        if not self.unseen or not self.total:
            return ()
        whole = self.total / max(1e-6, 1 - self.unseen)
        added = _lacking(self, self._mix, whole)
        truths = sorted(self.classes, key=lambda name: -self.true[name])[:2]
        worst, best = dict[Cell, float](), {(name, name): own for name, own in added.items()}
        for name, weight in added.items():
            other = next((own for own in truths if own != name), OTHER)
            cell = (NO_TAG if self.is_multilabel else other), name
            worst[(CASE, wrong(1)) if name == CASE else cell] = weight
        return self._with(worst), self._with(best)

    def _with(self, added: Mapping[Cell, float]) -> Confusion:
        sums = {cell: _scaled(self, cell) for cell in self.cells}
        for cell, weight in added.items():
            sums[cell] = sums.get(cell, WeightSums()).plus(WeightSums(weight))
        return Confusion(dict.fromkeys(sums, 0) | dict(self.cells), sums, self.listed_tags)


class Exposures(NamedTuple):
    """By outcome."""

    own: Floats
    errors: Floats  # relative. They are large where a step in the traffic meets one in the delay
    common: Floats  # as they would be if delay were blind to the outcome

    @classmethod
    def of(
        cls, profile: DelayProfile, model: str, ages_s: tuple[float, float], timed_by: str
    ) -> "Exposures":
        """Of a version's predictions, if their labels come as those of `timed_by` do."""
        reach = profile.tables[model].reach(*ages_s)
        halves = reach.reshape(*reach.shape[:2], 2, -1).mean(axis=3)
        early, late = (halves * profile.curves(timed_by).in_bins[..., None]).sum(axis=1).T
        common = (reach.mean(axis=2) * profile.overall.in_bins).sum(axis=1).clip(1e-3)
        own = np.maximum((early + late) / 2, 1e-6 * common)
        return cls(own, np.abs(early - late) / own / 2, common)


def corrected(
    plain: Confusion,
    profile: DelayProfile,
    model: str,
    exposures: Exposures,
    unseen: float,
    mix: Mapping[str, float],
) -> tuple[Confusion, Correction | None]:
    """The matrix to score, and the same correction for its slices, if there is any."""
    outcomes, usual = profile.outcomes, profile.usual(model)
    pairs, weights = outcomes.totals(plain)
    rates, variances = _rates(pairs, exposures, usual, outcomes)
    due, is_wrong = usual * exposures.common, ~outcomes.is_right
    # With no sign that delay depends on the outcome, a backlog of successes alone is the first.
    mistakes, due_mistakes = pairs[is_wrong].sum(), due[is_wrong].sum()
    in_step = due_mistakes * pairs.sum() / max(1, due.sum())
    is_biased = profile.depends_on_outcome or (
        (1 + _OVERDUE) * in_step + _SURE_ERRORS * np.sqrt(in_step)
        < mistakes
        < (1 + _OVERDUE) * due_mistakes
    )
    missing = due.sum() - rates @ exposures.common
    error = np.sqrt(np.minimum(variances, usual**2) @ exposures.common**2)
    if is_biased and missing > max(_OVERDUE * due.sum(), _SURE_ERRORS * error):
        unseen = 1 - (1 - unseen) * (1 - missing / due.sum())
        shortfalls = (usual - rates).clip(0)
        rates = rates + shortfalls * missing / (shortfalls @ exposures.common)
    if profile.depends_on_outcome:
        factors = exposures.common / exposures.own
        variances += (_PROFILE_ERROR * np.log(factors).clip(-3, 3) * rates.clip(max=0.5)) ** 2
        sizes = exposures.common * weights
        sums = _restated(plain, outcomes, rates * sizes, variances * sizes**2, mix)
        if _is_moved(plain, matrix := CorrectedConfusion(plain, sums, unseen, mix)):
            return matrix, Correction(outcomes, np.where(usual > 0, factors, 1), unseen)
    if unseen:
        return CorrectedConfusion(plain, None, unseen, mix), Correction(outcomes, None, unseen)
    return plain, None


def _rates(
    pairs: Floats, exposures: Exposures, usual: Floats, outcomes: OutcomeNumbers
) -> tuple[Floats, Floats]:
    """A group's rates should add up as usual, and the least certain give way. With variances."""
    rates = pairs / np.maximum(exposures.own, pairs)
    likely, wanted = np.maximum(rates, usual), outcomes.in_groups(usual)
    variances = likely / exposures.own + (exposures.errors * likely) ** 2
    yielding = variances / (outcomes.in_groups(variances) + (_PACE_ERROR * wanted) ** 2).clip(1e-12)
    rates = (rates + yielding * (wanted - outcomes.in_groups(rates))).clip(yielding * usual / 4)

    def of_others(values: Floats) -> Floats:
        """The group's right one for a wrong one, and its wrong ones for the right one."""
        sums = (outcomes.in_groups(values * own) for own in (~outcomes.is_right, outcomes.is_right))
        return np.where(outcomes.is_right, *sums)

    # What the others leave over is as uncertain as they are, and as the pace of their labels.
    left_over = of_others(variances) + (_PACE_ERROR * of_others(rates)) ** 2
    own = outcomes.in_groups(variances) - of_others(variances)
    of_pace = (_PACE_ERROR * rates * of_others(yielding)) ** 2
    return rates, variances * left_over / (own + left_over).clip(1e-12) + of_pace


def _restated(
    plain: Confusion,
    outcomes: OutcomeNumbers,
    weights: Floats,
    variances: Floats,
    mix: Mapping[str, float],
) -> dict[Cell, WeightSums]:
    """The cells, such that each outcome has that weight."""
    if not outcomes.is_pooled:
        found = zip(outcomes.cells, weights.tolist(), variances.tolist(), strict=True)
        return {
            cell: WeightSums(weight, variance * _unevenness(plain, cell))
            for cell, weight, variance in found
            if cell in plain.cells or weight >= 1
        }
    right, mistaken = plain.case_weight_sums
    had = np.array([mistaken.weight, right.weight])
    # Too few right pairs cannot tell which classes the others are of. The predictions can.
    most = np.array([np.inf, _LOPSIDED * max(1, weights[0] / max(had[0], 1e-9))])
    factors = _by_cell(plain, outcomes, np.minimum(weights / had.clip(1e-9), most))
    sums = {cell: _scaled(plain, cell, factor) for cell, factor in factors.items()}
    if weights[1] > had[1] * most[1]:
        so_far = Confusion(plain.cells, sums, plain.listed_tags)
        lacking = _lacking(so_far, mix, so_far.total + weights[1] - had[1] * most[1])
        for name, weight in lacking.items():
            added = WeightSums(weight, weight / weights[1] * variances[1])
            sums[name, name] = sums.get((name, name), WeightSums()).plus(added)
    return sums


def _unevenness(plain: Confusion, cell: Cell) -> float:
    """By which unequal weights raise the variance of their sum."""
    weight = plain.weights.get(cell)
    return plain.squares[cell] * plain.cells[cell] / weight**2 if weight else 1


def _by_cell(plain: Confusion, outcomes: OutcomeNumbers, factors: Floats) -> dict[Cell, float]:
    """A tag is found in cases that are wrong too. Right cases are taken to have the usual tags."""
    own = factors.tolist()
    found = {cell: own[outcomes.of_cell(cell)] for cell in plain.cells}
    for tag in filter(plain.correct.get, plain.classes) if plain.is_multilabel else ():
        in_right_cases = min(1, plain.right / plain.total * plain.true[tag] / plain.correct[tag])
        found[tag, tag] = own[0] + (own[1] - own[0]) * in_right_cases
    return found


def _scaled(matrix: Confusion, cell: Cell, factor: float = 1) -> WeightSums:
    return WeightSums(matrix.weights[cell] * factor, matrix.squares[cell] * factor**2)


def _lacking(matrix: Confusion, mix: Mapping[str, float], whole: float) -> dict[str, float]:
    """By predicted class, the weight that brings the matrix to that total, and near that mix."""
    if matrix.is_multilabel or not mix:
        names = [*matrix.classes, CASE] if matrix.is_multilabel else matrix.classes
        sizes = matrix.true if matrix.is_multilabel else matrix.predicted
        return {name: sizes[name] * (whole / matrix.total - 1) for name in names}
    size = sum(mix.values())
    gaps = {p: max(0, whole * n / size - matrix.predicted.get(p, 0)) for p, n in mix.items()}
    share = (whole - matrix.total) / (sum(gaps.values()) or 1)
    return {name: gap * share for name, gap in sorted(gaps.items()) if gap and name != INVALID}


def _is_moved(plain: Confusion, matrix: Confusion) -> bool:
    """Whether any headline score is, by more than its sampling error."""
    for score in declared(Headline):
        before, after = score.formula(plain, 1), score.formula(matrix, 1)
        if not score.takes_beta and before is not None and after is not None:
            error = min(score.standard_error(each, 1) for each in (plain, matrix))
            if abs(after - before) > error:
                return True
    return False
