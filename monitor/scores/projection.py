"""What the predictions of a window that ends now will score once their labels are in.

A case without a label is of each outcome in proportion to that outcome's rate, times the share of
its labels that are still to come. The rates are those of the cohorts before the window, moved
towards what the window's early labels say. Early labels can mislead, so the same projection is made
for past windows, from only what was known at their ends. Its errors there set how far the early
labels are trusted, the width of the interval, and whether there is a projection at all.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from monitor.engine.columns import Floats
from monitor.engine.events import SECOND
from monitor.engine.rules import Rules
from monitor.scores.delay_profile import BIN_MIDDLES_S, DelayProfile, OutcomeNumbers
from monitor.scores.scores import Score, class_scores, headline_scores, of_weights

CLASS_SCORES = ("precision", "recall")
_SETTLED = 0.9  # of a cohort's labels. The rest are projected
_MOST_SPANS = 48  # back from now, beyond which a slot may be wider than the window
_LEAST_CHECKS, _MOST_CHECKS, _LEAST_PREDICTIONS = 12, 40, 50
_TRUSTS = np.linspace(0, 1, 5)
_USUAL_SURPRISE = 2  # early labels that stray further than so many of their past errors are trusted
_AGREEMENT = 3  # standard errors
_LEAST_NOVELTY = 0.1
_LEAST_WORSE = 1.25  # than a settled score, since a projection that is as good is also far newer

Withheld = Literal["too early", "no better", "many classes"]


class Projection(NamedTuple):
    withheld: Withheld | None
    error: float | None = None  # of its accuracy, in the mean, in the past windows
    plain_error: float | None = None  # the same for the accuracy that was shown at their ends
    scores: Sequence[Score] = ()
    classes: Mapping[str, Sequence[Score]] = {}


class _Evidence(NamedTuple):
    """What was known of a window. Each is by outcome, perhaps after an axis of windows."""

    made: Floats  # the predictions of its group
    seen: Floats
    due: Floats  # the predictions whose label would have been seen
    earlier_rates: Floats
    earlier_due: Floats

    @property
    def surprises(self) -> Floats:
        expected = self.earlier_rates * self.due
        surprises: Floats = (self.seen - expected) / np.sqrt(expected + 1)
        return surprises


class _Projector:
    """For one version's windows of one length. Times are ages, in seconds."""

    def __init__(self, profile: DelayProfile, model: str, span_s: float, rules: Rules) -> None:
        self._table, self._outcomes = profile.tables[model], profile.outcomes
        self._in_bins, self._usual = profile.curves(model).in_bins, profile.usual(model)
        self._span_s, self._rules = span_s, rules
        self._settled_s = min(profile.curves(model).age_s(_SETTLED), rules.horizon_us / SECOND)
        cells = self._outcomes.cells
        self._is_implied = np.array([truth == rules.implied_label for truth, _ in cells] or [False])

    def past_ends_s(self) -> Floats:
        """Of windows that have settled. They may overlap."""
        last_s = min(self._table.oldest_s[-1] - 2 * self._span_s, _MOST_SPANS * self._span_s)
        stride_s = max(self._span_s / 4, (last_s - self._settled_s) / _MOST_CHECKS)
        ends_s = np.arange(self._settled_s, last_s, stride_s)
        made = self._table.younger(ends_s + self._span_s) - self._table.younger(ends_s)
        return ends_s.compress(made[: self._outcomes.groups].sum(axis=0) >= _LEAST_PREDICTIONS)

    def evidence(self, ends_s: Floats, known_at_s: Floats) -> _Evidence:
        rows, before_s = [], max(4 * self._span_s, self._settled_s)
        for end_s, at_s in zip(ends_s.tolist(), known_at_s.tolist(), strict=True):
            start_s = end_s + self._span_s
            edges_s = start_s + before_s, start_s + self._span_s, start_s, end_s
            far, near, own = (self._known(*span_s, at_s) for span_s in pairwise(edges_s))
            # The older cohorts count only as far as the last two windows agree with them.
            expected = (near[2] + own[2]) * self._rates(*far[1:])
            gap = (np.abs(near[1] + own[1] - expected) / np.sqrt(expected + 1)).max()
            kept = (_AGREEMENT / max(gap, _AGREEMENT)) ** 4
            seen, due = near[1] + kept * far[1], near[2] + kept * far[2]
            rows.append((*own, self._rates(seen, due), due))
        return _Evidence(*np.array(rows).transpose(1, 0, 2))

    def _rates(self, seen: Floats, due: Floats) -> Floats:
        return (seen + _LEAST_PREDICTIONS * self._usual) / (due + _LEAST_PREDICTIONS)

    def _known(self, from_s: float, to_s: float, at_s: float) -> tuple[Floats, Floats, Floats]:
        table = self._table
        ages_s = np.array([from_s, to_s, *(BIN_MIDDLES_S + at_s).clip(to_s, from_s)])
        younger = table.younger(ages_s)
        due = ((younger[:, :1] - younger[:, 2:]) * self._in_bins).sum(axis=1)
        cohorts = table.oldest_s.searchsorted(to_s), table.youngest_s.searchsorted(from_s)
        rows = slice(*table.cohort.searchsorted(cohorts))
        youngest_s, oldest_s = (
            own[table.cohort[rows]] for own in (table.youngest_s, table.oldest_s)
        )
        least_s = ages_s[2:][table.bin[rows]] if at_s else to_s
        within_s = (oldest_s.clip(max=from_s) - youngest_s.clip(least_s)).clip(0)
        labels = table.count[rows] * within_s / (oldest_s - youngest_s)
        seen = np.bincount(table.outcome[rows], labels, self._outcomes.count).astype(float)
        return younger[:, 0] - younger[:, 1], seen, due

    def completed(self, known: _Evidence, trust: Floats | float) -> Floats:
        """By window and outcome, the pairs that there will be."""
        made, seen, due, earlier, _ = known
        in_groups, implies = self._outcomes.in_groups, self._rules.implied_label is not None
        rates = earlier * (1 + trust * (seen - earlier * due) / (earlier * due + 1))
        if not implies:
            rates *= in_groups(self._usual) / in_groups(rates).clip(1e-12)
        coming, silent = rates * (made - due), made * (1 - in_groups(rates)).clip(0)
        scale = (made - in_groups(seen)).clip(0) / (in_groups(coming) + silent).clip(1e-12)
        pairs: Floats = seen + scale * (coming + silent * self._is_implied)
        return pairs

    def shown(self, ends_s: Floats) -> Floats:
        """The pairs that the task's own window held at those times."""
        table, settle_s = self._table, self._rules.settle_us / SECOND
        if self._rules.time_basis == "prediction":
            return self.completed(self.evidence(ends_s + settle_s, ends_s), 1)
        edges_s = np.sort([*ends_s, *(ends_s + self._span_s)])
        places = edges_s.searchsorted(table.ages_s[table.cohort] - BIN_MIDDLES_S[table.bin])
        size = self._outcomes.count
        labels = np.bincount(places * size + table.outcome, table.count, (len(edges_s) + 1) * size)
        newer = labels.reshape(-1, size).cumsum(axis=0).astype(float)
        first, last = edges_s.searchsorted(ends_s), edges_s.searchsorted(ends_s + self._span_s)
        pairs: Floats = newer[last] - newer[first]
        return pairs


def project(
    profile: DelayProfile,
    model: str,
    span_s: float,
    rules: Rules,
    weights: Floats,
    betas: Sequence[float],
) -> Projection | None:
    """`weights` has each outcome's mean weight. None if the window has too few predictions."""
    outcomes, own = profile.outcomes, _Projector(profile, model, span_s, rules)
    now = own.evidence(np.zeros(1), np.zeros(1))
    if (size := now.made[:, : outcomes.groups].sum()) < _LEAST_PREDICTIONS:
        return None
    if outcomes.is_pooled and rules.implied_label is not None:
        return Projection("many classes")
    checker = own
    if len(own.past_ends_s()) < _LEAST_CHECKS:
        oldest = max(profile.tables, key=lambda name: profile.tables[name].oldest_s[-1])
        checker = _Projector(profile, oldest, span_s, rules)
    if len(ends_s := checker.past_ends_s()) < _LEAST_CHECKS:
        return Projection("too early")
    then = checker.evidence(ends_s, ends_s)
    final = checker.completed(checker.evidence(ends_s, np.zeros_like(ends_s)), 1)

    def error_of(pairs: Floats) -> float:
        found, wanted = (
            (each * weights) @ outcomes.is_right / (each @ weights).clip(1e-12)
            for each in (pairs, final)
        )
        return float(np.abs(found - wanted)[pairs.any(axis=1)].mean()) if pairs.any() else 1

    usual_surprises = _USUAL_SURPRISE * np.sqrt((then.surprises**2).mean(axis=0)).clip(1)

    def novelty(known: _Evidence) -> Floats:
        """From 0 to 1: how far the past has ceased to be a guide, or never was one."""
        excess = np.abs(known.surprises / usual_surprises).max(axis=1, keepdims=True).clip(1)
        due, earlier = (each.sum(axis=1, keepdims=True) for each in (known.due, known.earlier_due))
        return np.asarray(np.maximum(1 - 1 / excess**2, due / (due + earlier + 1e-9)))

    tries = [checker.completed(then, own + (1 - own) * novelty(then)) for own in _TRUSTS]
    errors = list(map(error_of, tries))
    best, plain_error = int(np.argmin(errors)), error_of(checker.shown(ends_s))
    checks = 1 + (ends_s[-1] - ends_s[0]) / span_s  # windows that do not overlap
    allowed = 1 / (1 + checks**-0.5) if rules.time_basis == "label" else _LEAST_WORSE
    if errors[best] >= allowed * plain_error:
        return Projection("no better", errors[best], plain_error)

    # Errors are scaled to the window's size, as if half of a usual one were sampling error.
    sizes = then.made[:, : outcomes.groups].sum(axis=1)
    scales = np.sqrt((1 / size + 1 / np.median(sizes)) / (1 / sizes + 1 / np.median(sizes)))
    score, new = partial(_scores, outcomes, weights, betas), novelty(now).item()

    def table(pairs: Floats) -> Floats:
        """By window and score. One that is 0/0 is NaN."""
        return np.array([[each.value for each, _ in score(own)] for own in pairs], float)

    wanted = table(final)
    reaches = _reaches((table(tries[best]) - wanted) * scales[:, None], checks)
    doubt = max(new, 1 - now.earlier_due.sum() / np.median(then.earlier_due.sum(axis=1)).clip(1))
    if doubt > _LEAST_NOVELTY:
        trusting = _reaches((table(tries[-1]) - wanted) * scales[:, None], checks)
        reaches += doubt * (trusting - reaches).clip(0)
    (projected,) = own.completed(now, _TRUSTS[best] + (1 - _TRUSTS[best]) * new)
    scores, classes = list[Score](), dict[str, list[Score]]()
    for (each, name), reach in zip(score(projected), reaches.tolist(), strict=True):
        if each.value is not None and reach < 1:
            bounds = max(0.0, each.value - reach), min(1.0, each.value + reach)
            row = scores if name is None else classes.setdefault(name, [])
            row.append(each._replace(bounds=bounds))
    return Projection(None, errors[best], plain_error, scores, classes)


def _scores(
    outcomes: OutcomeNumbers, weights: Floats, betas: Sequence[float], pairs: Floats
) -> list[tuple[Score, str | None]]:
    """Each with its class, if it has one. Pooled outcomes give only accuracy."""
    cells = outcomes.cells or [("right", "wrong"), ("right", "right")]
    amounts = zip(cells, (pairs * weights * (pairs >= 0.5)).tolist(), strict=True)
    matrix = of_weights({cell: weight for cell, weight in amounts if weight})
    whole = [s for s in headline_scores(matrix, betas) if outcomes.cells or s.name == "accuracy"]
    parts = [(s, name) for name in outcomes.classes for s in class_scores(matrix, name, ())]
    return [*((s, None) for s in whole), *(own for own in parts if own[0].name in CLASS_SCORES)]


def _reaches(errors: Floats, checks: float) -> Floats:
    """For each column, what 95 % of errors are within, and more if few windows tell."""
    errors = np.nan_to_num(np.abs(errors), nan=1)
    reaches = np.maximum(np.quantile(errors, 0.95, axis=0), 2 * np.sqrt((errors**2).mean(axis=0)))
    widened: Floats = reaches * math.sqrt(1 + 12 / checks)
    return widened
