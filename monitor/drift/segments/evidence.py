"""What each segment is tested against, and the choice of the one to name.

A segment is held to a limit: the most mistakes that anything but a fault of its own would explain.
That is its baseline, or a change that the pairs outside it show too.
"""

from typing import NamedTuple

import numpy as np

from monitor.drift import normal
from monitor.drift.baseline import MAX_HELD_RATIO
from monitor.drift.normal import EVENTS, EXPECTED, HITS, LENGTH, LIMIT, Evidence
from monitor.drift.segments.catalogue import WHOLE, CellRows
from monitor.engine.columns import Floats, Mask, Records

MIN_PAIRS = 20  # in a segment's baseline, before it is tested
_OVERWHELMING = 1.4  # times the limit
_LEAD = 4.0  # in log likelihood, of one explanation over another
_MAX_FALLEN_CLASSES = 8


class StepSums(NamedTuple):
    """Of one step. All are weighted."""

    weights: Floats
    errors: Floats
    expected: Floats


def _limits(rows: Records, members: CellRows, cells: StepSums, inside: Floats) -> Floats:
    """Each row's highest error rate that is not its own fault."""
    weights, _, expected = inside
    # One pair that went as expected keeps a small outside from explaining everything, or nothing.
    rest = (
        inside[:, WHOLE, None]
        - inside
        + rows["usual_weight"][WHOLE] * np.array([[1], [0.5], [0.5]])
    )
    rates = expected / weights.clip(1e-300)
    explained = [
        rates,
        rows["errors"] / rows["pairs"].clip(1),
        rates * rest[1] / rest[2],  # mistakes have risen by one factor everywhere
        1 - (1 - rates) * (rest[0] - rest[1]) / (rest[0] - rest[2]),  # or right answers fallen
        rates + _by_fallen_classes(rows, members, cells, inside) / weights.clip(1e-300),
    ]
    highest: Floats = np.max(explained, axis=0)
    highest[WHOLE] = max(explained[0][WHOLE], explained[1][WHOLE])
    return highest


def _by_fallen_classes(rows: Records, members: CellRows, cells: StepSums, inside: Floats) -> Floats:
    """Each row's further mistakes, if its classes have fallen as they have outside it."""
    classes, (_, errors, expected) = members.table[1], inside
    own = np.unique(classes)
    usual = rows["usual_weight"][own]
    rises = (errors[own] - expected[own]) / np.sqrt(usual * (expected[own] + usual / 2))
    further = np.zeros(len(rows))
    for rank in np.argsort(-rises)[: min((rises > 2).sum(), _MAX_FALLEN_CLASSES)]:
        of_class = classes == own[rank]
        within = members._replace(table=members.table[:, of_class])
        weights = within.sums(cells.weights[of_class])
        excess = within.sums((cells.errors - cells.expected)[of_class])
        further += weights * (excess[WHOLE] - excess) / (weights[WHOLE] - weights + usual[rank])
    return further


def sums(
    rows: Records, members: CellRows, cells: StepSums, scale: Floats, tolerance: float
) -> Floats:
    """What the step adds to each row's runs. It counts for less with little outside the row."""
    weights, errors, _ = inside = np.array([members.sums(amounts) for amounts in cells])
    limit = _limits(rows, members, cells, inside) + tolerance
    worth = (weights[WHOLE] - weights).clip(0) / max(weights[WHOLE], 1e-300) * (rows["depth"] > 0)
    worth[WHOLE] = 1  # it is never named
    worth *= scale * (rows["pairs"] >= MIN_PAIRS)
    pairs, smoothed = rows["pairs"].clip(1), (rows["errors"] + 1) / (rows["pairs"] + 2)
    doubt = smoothed * (1 - smoothed) / pairs
    # The baseline may learn a fault's first pairs, so a run remembers what came before them.
    so_far, expected = rows["test"]["runs"][:, 0, [EVENTS, EXPECTED]].T
    before = np.where(so_far > 0, expected / so_far.clip(1e-300), rows["errors"] / pairs)
    return normal.scored(weights * worth, errors * worth, before, limit, doubt)


def suspects(rows: Records, evidence: Evidence) -> Mask:
    """The rows whose pairs should not be learned from. The whole is one of them in an outage."""
    runs = rows["test"]["runs"]
    is_young = runs[..., EVENTS] < MAX_HELD_RATIO * rows["pairs"][:, None]
    is_young &= runs[..., LENGTH] < normal.PATIENCE_S
    least = np.where(is_young, normal.SUSPICIOUS, _OVERWHELMING)
    return np.asarray((evidence.strengths >= least).any(axis=1))


def choose(rows: Records, evidence: Evidence, missing: Floats) -> int | None:
    """The row to name, if any.

    A fault echoes in every segment that overlaps it. So the likeliest is named only once it leads
    the others, or the evidence is overwhelming. Then the simplest of the leaders is.
    The `missing` share of each run's labels is taken to be right.
    """
    runs, evidence = normal.diluted(rows["test"]["runs"], evidence, missing)
    is_open = (rows["depth"] > 0) & ~normal.in_alarm(rows["test"])
    if not evidence.is_shown[is_open].any():
        return None
    strengths = evidence.strengths * is_open[:, None]
    fits = np.where(strengths >= normal.SUSPICIOUS, _log_likelihoods(runs), 0)
    leaders = np.flatnonzero(fits.max(axis=1) > fits.max() - _LEAD)
    if len(leaders) > 1 and strengths[leaders].max() < _OVERWHELMING:
        return None
    row = min(leaders.tolist(), key=lambda row: (rows["depth"][row], -round(fits[row].max(), 6)))
    return row if evidence.is_shown[row].any() else None


def _log_likelihoods(runs: Floats) -> Floats:
    """Of each run's own error rate, over its limit."""
    pairs = runs[..., EVENTS].clip(1e-300)
    rate, limit = ((runs[..., each] / pairs).clip(1e-9, 1 - 1e-9) for each in (HITS, LIMIT))
    each = rate * np.log(rate / limit) + (1 - rate) * np.log((1 - rate) / (1 - limit))
    fits: Floats = pairs * each
    return fits
