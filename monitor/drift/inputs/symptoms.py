"""Turns a step's values into the rates that the test of what is normal judges.

The limits are wide, since a season or a storm moves an input and breaks nothing.
"""

from typing import NamedTuple

import numpy as np

from monitor.drift import normal
from monitor.drift.inputs.usual import BINS, MAX_CATEGORIES, PARTNERS, Description, binned
from monitor.engine.columns import Floats, Integers, Mask, Records, greatest, is_first
from monitor.engine.input_values import ABSENT, KIND_BITS, numbers_of
from monitor.engine.ticks.status import Reason

STEP = 150  # predictions, at least
# ONE_VALUE counts the step's commonest value, and OTHER_VALUE does if that is usually rare.
MISSING, TYPE, LARGER, SMALLER, ONE_VALUE, OTHER_VALUE, NEW, UNRELATED = range(8)
REASONS: tuple[Reason, ...] = (
    *("missing", "type", "scale", "scale", "stuck", "stuck", "new_values", "unrelated"),
)
# How much of the way from its usual rate to 1 each may go: this, and the next times that rate.
_ALLOWED = np.array([0.05, 0.02, 0.6, 0.5, 0.85, 0.8, 0.05, 0])
_RELATIVE = np.array([0.5, 0.5, 0, 0, 0, 0, 0.5, 0])
_CONSTANT, _ALL, _NEARLY_ALL, _MOSTLY = 0.995, 0.99, 0.9, 0.6  # shares of a step's commonest value
_IN_TURNS = 0.1  # of the past
_CHANCE, _TIED = 0.5, 0.42  # rates of UNRELATED
_MOST_ODDS = 6.0  # of MISSING and TYPE, over those of the limit
# The depth of those two has a ceiling, so their records need less of a margin.
CAUTION = np.array([0.75] * LARGER + [normal.CAUTION] * (len(REASONS) - LARGER))
_SALT = 0x2545F4914F6CDD1  # sets the cells of different fields apart


class Symptoms(NamedTuple):
    """For each field and symptom."""

    events: Floats
    hits: Floats


def limits(rates: Floats) -> Floats:
    allowed: Floats = rates + (1 - rates) * (_ALLOWED + _RELATIVE * rates)
    allowed[:, UNRELATED] = (rates[:, UNRELATED] + _CHANCE) / 2
    return allowed


def scored(found: Symptoms, rates: Floats, doubts: Floats, is_category: Mask) -> Floats:
    """A field that is wholly missing scores no more than one that is partly so.

    Otherwise one short outage would set a record that hides a lasting gap.
    """
    (events, hits), allowed = found, limits(rates)
    most = events * _MOST_ODDS * allowed / (1 + (_MOST_ODDS - 1) * allowed)
    most[:, LARGER:] = events[:, LARGER:]
    # A rollout or a move of the traffic leaves some of the other categories. A fault leaves none.
    has_others = is_category & (hits[:, ONE_VALUE] < _ALL * events[:, ONE_VALUE])
    most[has_others, ONE_VALUE:NEW] *= rates[has_others, ONE_VALUE:NEW]
    sums = normal.scored(events, np.minimum(hits, most), rates, allowed, doubts)
    sums[..., normal.HITS] = hits
    return sums.reshape(rates.size, -1)


def has_one_value(table: Integers) -> Mask:
    """For each field, apart from any that are missing."""
    is_absent = table == ABSENT
    first = np.take_along_axis(table, is_absent.argmin(axis=1)[:, None], axis=1)
    return np.asarray(((table == first) | is_absent).all(axis=1) & (first[:, 0] != ABSENT))


def is_testable(rates: Floats, past: Description, one_valued: Floats) -> Mask:
    """`one_valued` is the share of each field's past that was in steps with one value."""
    mask = np.ones(rates.shape, np.bool)
    mask[0] = False  # the predicted class
    # A date, a release or the key of a sorted batch has one value at a time. The next is no fault.
    is_constant = np.maximum(rates[:, ONE_VALUE], past.repeats) > _CONSTANT
    mask[is_constant | (rates[:, ONE_VALUE] > (1 + past.top_shares) / 2), LARGER:] = False
    # A sort key with few values has mixed steps too, but more of the others than chance gives.
    mask[one_valued > _IN_TURNS + past.top_shares**STEP, ONE_VALUE:NEW] = False
    mask[:, UNRELATED] &= rates[:, UNRELATED] < _TIED
    return mask


class SymptomCounter:
    """For as long as `usual` holds."""

    def __init__(self, usual: Records, is_slice: Mask) -> None:
        self._usual, self._is_slice = usual, is_slice
        keys = (usual["known"] + np.arange(len(usual))[:, None] * _SALT).ravel()
        self._order = keys.argsort()
        self._keys = keys[self._order]

    def count(self, table: Integers, rates: Floats, is_broken: Mask) -> Symptoms:
        """A fault would show in several symptoms, so it is left to the one that says most."""
        usual, kinds = self._usual, table & KIND_BITS
        events, hits = found = Symptoms(np.zeros(rates.shape), np.zeros(rates.shape))
        is_right = (kinds == usual["kind"][:, None]) & (kinds != ABSENT)
        present, right = np.count_nonzero(kinds, axis=1), np.count_nonzero(is_right, axis=1)
        events[:, MISSING], hits[:, MISSING] = table.shape[1], table.shape[1] - present
        events[:, TYPE] = present * (usual["kind"] != ABSENT)
        hits[:, TYPE], events[:, ONE_VALUE:UNRELATED] = present - right, right[:, None]
        self._count_values(np.sort(table * is_right, axis=1), found)
        self._count_swaps(binned(table, usual), found)

        is_stuck = hits[:, ONE_VALUE] > _NEARLY_ALL * right
        events[is_stuck & (rates[:, ONE_VALUE] < _MOSTLY), LARGER:ONE_VALUE] = 0
        is_scaled = (hits > events / 2)[:, LARGER:ONE_VALUE].any(axis=1) & (events[:, LARGER] > 0)
        events[is_scaled, ONE_VALUE:] = 0
        events[is_stuck & (rates[:, ONE_VALUE] < _NEARLY_ALL), NEW] = 0
        events[hits[:, NEW] > events[:, NEW] / 2 + right * (events[:, NEW] == 0), OTHER_VALUE] = 0
        is_over = (hits > events * limits(rates)) & (events > 0)
        is_odd = np.count_nonzero(is_over[:, :UNRELATED], axis=1) > 0
        is_odd[0] = False
        events[is_odd | (is_odd | is_broken)[usual["partners"]].any(axis=1), UNRELATED] = 0
        return Symptoms(events, np.minimum(hits, events))

    def _count_values(self, ordered: Integers, found: Symptoms) -> None:
        usual, (events, hits), (fields, width) = self._usual, found, ordered.shape
        is_start = is_first(ordered.ravel())
        is_start[::width] = True
        starts = is_start.nonzero()[0]
        cells, owners = ordered.ravel()[starts], starts // width
        counts = np.diff(starts, append=ordered.size) * (cells != ABSENT)

        def total(is_counted: Mask) -> Floats:
            return np.bincount(owners, counts * is_counted, fields).astype(np.float64)

        sizes = np.abs(numbers_of(cells))
        events[:, LARGER] = events[:, SMALLER] = total(sizes > 0)
        hits[:, LARGER] = total(sizes > usual["large"][owners])
        hits[:, SMALLER] = total((sizes > 0) & (sizes < usual["small"][owners]))
        top = hits[:, ONE_VALUE] = greatest(owners, counts, fields)
        at = (counts == top[owners]).nonzero()[0]
        is_common = self._ranks(cells[at], owners[at]) < usual["common"][owners[at]]
        hits[:, OTHER_VALUE] = top * (np.bincount(owners[at], is_common, fields) == 0)

        at = usual["is_category"][owners].nonzero()[0]
        owners, counts, ranks = owners[at], counts[at], self._ranks(cells[at], owners[at])
        is_new, is_common = ranks == MAX_CATEGORIES, ranks < usual["common"][owners]
        has_all = np.bincount(owners, is_common, fields) == usual["common"]
        # One new value beside all the common ones is a new category, and no new spelling.
        newcomer = greatest(owners, counts * is_new, fields).clip(min=0)
        hits[:, NEW] = total(is_new) - newcomer * has_all
        # A slice, such as the app's version, may gain any number beside its commonest.
        hits[self._is_slice & (total(ranks == 0) > 0), NEW] = 0
        events[:, NEW] *= usual["is_category"]

    def _ranks(self, cells: Integers, owners: Integers) -> Integers:
        """Among their fields' known values. One that is unknown comes after them all."""
        keys = cells + owners * _SALT
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        is_known = (self._keys[places] == keys) & (cells != ABSENT)
        return np.where(is_known, self._order[places] % MAX_CATEGORIES, MAX_CATEGORIES)

    def _count_swaps(self, bins: Integers, found: Symptoms) -> None:
        """How often two predictions would fit their partners better with their values swapped.

        For a field that is unrelated to its partners that is half the time, however it is spread.
        """
        half, width, usual = bins.shape[1] // 2, BINS + 1, self._usual
        bins = bins[:, : 2 * half]
        ties, theirs = usual["ties"].ravel(), bins[usual["partners"]]
        theirs += np.arange(len(bins) * PARTNERS).reshape(-1, PARTNERS, 1) * width**2
        others = np.roll(bins, half, axis=1)
        gains = ties[theirs + others[:, None] * width] - ties[theirs + bins[:, None] * width]
        gains = gains.sum(axis=1) * ((bins < BINS) & (others < BINS))
        gains = gains[:, :half] + gains[:, half:]
        better, worse = (np.count_nonzero(own > 1e-3, axis=1) for own in (gains, -gains))
        # A tie that is the other way round, as in one group's bookings, is a tie all the same.
        is_reversed = better - worse > 3 * np.sqrt(better + worse)
        found.events[:, UNRELATED] = better + worse
        found.hits[:, UNRELATED] = np.where(is_reversed, worse, better)
