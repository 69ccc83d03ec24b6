"""The labels that each segment's predictions should have brought by now, and have not.

Where successes are labelled later than mistakes, more traffic brings more mistakes first, just as a
fault does. But it also leaves labels missing, which a fault does not. So a run must be an alarm
even if its missing labels are all right. Those are counted from the share of the segment's
predictions that usually get a label.
"""

import numpy as np

from monitor.drift.normal import INFO, SCORE, VARIANCE
from monitor.drift.segments.catalogue import WHOLE, CellRows
from monitor.drift.steps import DriftStep
from monitor.engine.columns import Floats, Integers, Mask, Records
from monitor.engine.events import DAY_S, SECOND
from monitor.engine.ticks.ticks import PROMPT_S, Sliced, weights_of

_DELAY_MEMORY_S, _COVERAGE_MEMORY_S = 14 * DAY_S, 3 * DAY_S  # at the least
# How long each is waited for: in typical delays of a mistake, and in mean delays of a success.
_FOR_MISTAKES, _FOR_SUCCESSES = 4, 1.5
# In doublings: by how much successes must be later, and what chance adds to that for one label.
_LATER, _BY_CHANCE = 1, 5
_ECHOES = 3  # the standard errors from which a run may show in other segments


def note(rows: Records, members: CellRows, step: DriftStep, pairs: Sliced, wrong: Mask) -> None:
    """Before the step is tested."""
    own, elapsed_s = rows["labels"], (step.at_us - rows["labels"]["at_us"]).clip(0) / SECOND
    mistakes, successes = own["timed"].clip(1e-9).T
    wrong_s = _FOR_MISTAKES * _seconds(own["delays"][:, 0] / mistakes)
    right_s = (_FOR_SUCCESSES * own["delays_s"][:, 1] / successes).clip(PROMPT_S)
    own["usual"] *= np.exp(-elapsed_s / np.maximum(right_s, _COVERAGE_MEMORY_S))[:, None]
    for field in "timed", "delays", "delays_s":
        own[field] *= np.exp(-elapsed_s / np.maximum(right_s, _DELAY_MEMORY_S))[:, None]
    for outcome, is_its in enumerate((wrong, ~wrong)):
        counts: Floats = np.where(is_its & (pairs.delays >= 0), pairs.counts, 0.0)
        own["timed"][:, outcome] += members.sums(counts)
        own["delays"][:, outcome] += members.sums(counts * pairs.delays)
        own["delays_s"][:, outcome] += members.sums(counts * _seconds(pairs.delays))
    predictions, labels = own["usual"].T
    due = own["new"] * labels / predictions.clip(1e-300)
    came = members.sums(pairs.counts * weights_of(pairs.grades))
    # A run begins with the first mistakes, some time after their predictions.
    lately = own["lately"] * np.exp(-elapsed_s / wrong_s)
    is_on = rows["test"]["runs"][..., INFO] > 0
    own["missing"] = np.where(is_on, own["missing"], lately[:, None]) + (due - came)[:, None]
    own["came"] = own["came"] * is_on + came[:, None]
    own["awaited"] = own["awaited"] * np.exp(-elapsed_s / right_s) + due
    own["lately"], own["at_us"] = (lately + due - came).clip(0), step.at_us


def learn(rows: Records, members: CellRows, weights: Floats, is_held: Mask) -> None:
    """From the same pairs as the baseline. It ends the step."""
    own, learned = rows["labels"], members.sums(weights * ~is_held)
    predictions = own["new"] * learned / members.sums(weights).clip(1e-300)
    has_begun = own["usual"][:, 0] + predictions > 0  # a row counts none before its first pair
    own["usual"] += np.column_stack([predictions, learned * has_begun])
    own["new"] = 0


def shares(rows: Records, catalogue: Records) -> Floats:
    """For each run, the share of its labels that are missing and may be late successes.

    That goes for every row if the whole is slow, or a slow segment has a run, which would echo.
    """
    runs, own = catalogue["test"]["runs"], rows["labels"]
    spreads = (runs[..., SCORE] > _ECHOES * np.sqrt(runs[..., VARIANCE])).any(axis=1)
    spreads[WHOLE] = True
    is_late = _is_slow(rows) | (_is_slow(catalogue) & spreads).any()
    missing = own["missing"].clip(0, own["awaited"][:, None]) * is_late[:, None]
    found: Floats = missing / (missing + own["came"]).clip(1e-300)
    return found


def _seconds(delays: Floats | Integers) -> Floats:
    seconds: Floats = PROMPT_S * np.exp2(delays - 0.5)
    return seconds


def _is_slow(rows: Records) -> Mask:
    """Its successes are labelled clearly later than its mistakes."""
    timed = rows["labels"]["timed"].clip(1e-9)
    wrong, right = (rows["labels"]["delays"] / timed).T
    mask: Mask = right - wrong > _LATER + _BY_CHANCE * np.sqrt((1 / timed).sum(axis=1))
    return mask
