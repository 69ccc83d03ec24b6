"""How many mistakes are normal for a pair, given its true class and all its segments.

It is a logistic regression that learns step by step. The log odds of a mistake are the sum of the
`effect` of every row that the pair belongs to, and `information` says how firmly each is known. So
a segment is not blamed when it gets more of a hard class, or more of another, hard segment.

Traffic that moves to a segment that was always hard lowers accuracy with no fault: see `shift`.
"""

import numpy as np

from monitor.drift.segments.catalogue import NOTHING, WHOLE, Catalogue, CellRows
from monitor.engine.columns import Floats, Records
from monitor.engine.ticks.status import Shift

_PRIOR_INFORMATION = 1.0
_WHOLE_PRIOR_INFORMATION = 0.01
_MAX_SWEEPS = 12
_CLOSE_ENOUGH = 0.15  # in log odds
_MEMORY_PAIRS = 3000
_LEAST_COST = 0.005  # of accuracy, beyond the tolerance
_STANDARD_ERRORS = 5
_SIMPLER_SHARE = 0.85  # of the cost, which one value must explain to be named in place of two


def error_rates(rows: Records, members: CellRows) -> Floats:
    """For each cell."""
    return _rates(rows["effect"][members.table].sum(axis=0))


def learn(rows: Records, members: CellRows, weights: Floats, errors: Floats) -> None:
    """Move the rows' effects towards these cells, one line of the table at a time."""
    size, before = len(rows), rows["effect"].copy()
    scale, effects = 1 / rows["usual_weight"], before.copy()
    scale[NOTHING] = 0
    known = rows["information"] + _PRIOR_INFORMATION
    known[WHOLE] += _WHOLE_PRIOR_INFORMATION - _PRIOR_INFORMATION
    odds = effects[members.table].sum(axis=0)
    for _ in range(_MAX_SWEEPS):
        last = effects.copy()
        for line in members.table:
            expected = weights * (rates := _rates(odds))
            surprise = np.bincount(line, errors - expected, size) * scale
            spread = np.bincount(line, expected * (1 - rates), size) * scale
            move = ((surprise - known * (effects - before)) / (known + spread)).clip(-1, 1)
            move *= spread > 0
            effects += move
            odds += move[line]
        if np.abs(effects - last).max() < _CLOSE_ENOUGH:
            break
    rates = _rates(odds)
    rows["effect"] = effects
    rows["information"] += members.sums(weights * rates * (1 - rates)) * scale
    rows["pairs"] += members.sums(weights) * scale
    rows["errors"] += members.sums(errors) * scale


def _rates(log_odds: Floats) -> Floats:
    rates: Floats = 1 / (1 + np.exp(-log_odds.clip(-20, 20)))
    return rates


def note_traffic(
    catalogue: Catalogue, members: CellRows, weights: Floats, pairs: int, is_learning: bool
) -> None:
    """Traffic is in pairs, shared out by weight, so a change of sample rate moves no share."""
    rows, added = catalogue.rows, weights * pairs / weights[WHOLE]
    rows["traffic_lately"] *= np.exp(-pairs / _MEMORY_PAIRS)
    rows["traffic_lately"][members.rows] += added
    rows["traffic"][members.rows] += added * is_learning


def shift(catalogue: Catalogue, tolerance: float) -> Shift | None:
    """The move of traffic that costs the most accuracy, if that is worth telling."""
    whole = catalogue.rows[WHOLE]
    rows = catalogue.rows[(catalogue.rows["depth"] > 0) & (catalogue.rows["pairs"] > 0)]
    before, now = (rows[field] / whole[field] for field in ("traffic", "traffic_lately"))
    others = (whole["pairs"] - rows["pairs"]).clip(1)
    rate = rows["errors"] / rows["pairs"]
    rest = ((whole["errors"] - rows["errors"]) / others).clip(0, 1)
    cost = (now - before) * (rate - rest)
    pooled, mean = whole["errors"] / whole["pairs"], (now + before) / 2
    sizes = 1 / rows["pairs"] + 1 / others
    is_hard = rate - rest > _STANDARD_ERRORS * np.sqrt(pooled * (1 - pooled) * sizes)
    heaviness = (rows["usual_weight"] / rows["usual_weight"].min(initial=np.inf)).clip(1)
    sizes = (1 / whole["traffic"] + 1 / whole["traffic_lately"]) * heaviness
    has_grown = now - before > _STANDARD_ERRORS * np.sqrt(mean * (1 - mean).clip(0) * sizes)
    cost *= is_hard & has_grown & (cost > tolerance + _LEAST_COST)
    if not cost.any():
        return None
    row = int(np.where(rows["depth"] == 1, cost, cost * _SIMPLER_SHARE).argmax())
    (segment,) = catalogue.segments(rows["key"][[row]])
    new_us = catalogue.new_since(int(rows["key"][row])) or None
    usual, recent, inside, outside = (
        round(float(own[row]), 6) for own in (before, now, 1 - rate, 1 - rest)
    )
    return Shift(segment, 0.0 if new_us else usual, recent, inside, outside, new_us)
