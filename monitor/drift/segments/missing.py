"""The labels that each segment's predictions should have brought by now, and have not.

Where successes are labelled later than mistakes, more traffic brings more mistakes first, just as a
fault does. But it also leaves labels missing, which a fault does not. So a run must be an alarm
even if its missing labels are all right. Those are counted from the share of the segment's
predictions that usually get a label.
"""

import numpy as np

from monitor.drift.normal import INFO
from monitor.drift.segments.catalogue import CellRows
from monitor.drift.steps import DriftStep
from monitor.engine.columns import Floats, Mask, Records
from monitor.engine.events import DAY_S, SECOND
from monitor.engine.ticks.ticks import PROMPT_S, Sliced, weights_of

_DELAY_MEMORY_S, _COVERAGE_MEMORY_S = 14 * DAY_S, 3 * DAY_S  # at the least
_PATIENCE = np.array([3, 1.5])  # how long a mistake and a success are waited for, in mean delays
# In doublings: by how much successes must be later, and what chance adds to that for one label.
_LATER, _BY_CHANCE = 1, 5


def note(rows: Records, members: CellRows, step: DriftStep, pairs: Sliced, wrong: Mask) -> None:
    """Before the step is tested."""
    own, elapsed_s = rows["labels"], (step.at_us - rows["labels"]["at_us"]).clip(0) / SECOND
    wrong_s, right_s = (_PATIENCE * own["delays_s"] / own["timed"].clip(1e-9)).clip(PROMPT_S).T
    own["usual"] *= np.exp(-elapsed_s / np.maximum(right_s, _COVERAGE_MEMORY_S))[:, None]
    for field in "timed", "delays", "delays_s":
        own[field] *= np.exp(-elapsed_s / np.maximum(right_s, _DELAY_MEMORY_S))[:, None]
    delays_s = PROMPT_S * np.exp2(pairs.delays - 0.5)
    for outcome, is_its in enumerate((wrong, ~wrong)):
        counts = pairs.counts * (is_its & (pairs.delays >= 0))
        for field, each in ("timed", 1), ("delays", pairs.delays), ("delays_s", delays_s):
            own[field][:, outcome] += members.sums(counts * each)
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

    A slow segment is part of many others, so one in the `catalogue` is reason enough for all.
    """
    own, timed = rows["labels"], catalogue["labels"]["timed"].clip(1e-9)
    wrong, right = (catalogue["labels"]["delays"] / timed).T
    is_slow = right - wrong > _LATER + _BY_CHANCE * np.sqrt((1 / timed).sum(axis=1))
    missing = own["missing"].clip(0, own["awaited"][:, None]) * is_slow.any()
    found: Floats = missing / (missing + own["came"]).clip(1e-300)
    return found
