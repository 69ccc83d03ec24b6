"""The one test: is a rate higher, and for longer, than this model's own past explains?

Every rate that is watched has a row, and all rows of a table take a step together. A *hit* is
whatever the rate counts: a mistake, or an event of one class.

- Each row keeps a few *runs*, one for each size of rise. A run is a CUSUM: it holds the steps since
  the rate was last below half that size. Its *depth* is its mean rise, in log odds.
- A run is an alarm if it is beyond both sampling error and the row's *records* of earlier runs, by
  a margin that is wide while the past is short. Its *strength* is its depth over that limit.
- While a run lasts it has a *peak*, which becomes the record for its length once it is over. So a
  run that goes on, such as a slow decay, is never learned.
"""

import math
from typing import NamedTuple

import numpy as np

from monitor.drift.steps import DriftStep
from monitor.engine.columns import Floats, Integers, Mask, Records
from monitor.engine.events import DAY_S, HOUR_S

SIZES = np.log([1.15, 1.5, 2.5, 7, 40])  # of the rises that are looked for, as odds ratios
# The limit stops narrowing with a run's length at one of these. The shorter is for a class or a
# segment, whose seasons the past is too short to have shown. Its bad days are worse, too.
SHORT_S, LONG_S, CAUTION = 4 * DAY_S, 16 * DAY_S, 1.2
SUSPICIOUS = 0.45  # the strength from which nothing is learned
_FADED = 0.6  # the strength under which an alarm ends

# A step's score grows with its hits up to about this many, and then with their logarithm. So one
# terrible hour counts for little more than a bad one.
_LINEAR_HITS = 3.0
# In standard errors: what sampling alone must explain, what it adds to a record, what is taken off
# a run to make a record, and what a recovery needs.
_ALONE, _BESIDE_RECORD, _OFF_RECORD, _TO_CLEAR = 4.6, 4.0, 2.5, 4.0
_CONFIRMING_STEPS = 3  # a blip can straddle two
_FRESH_SHARE = 0.2  # of the past: a longer suspicion only shows how little that has held
_PROBATION_S, _PROBATION_SHARE = 3 * DAY_S, 0.05  # the most, and the most of the past
_RECURS_S = 28 * DAY_S
PATIENCE_S = 21 * DAY_S  # after which a suspicion that has come to nothing is learned after all
_GROWTH, _LEAST_REACH = 3.0, 0.1  # one run widens the limit at most so many times

_SHORTEST_S, _LENGTHS = 60.0, 15  # a record is kept for each doubling of a run's length
_LENGTHS_S = _SHORTEST_S * 2 ** (np.arange(_LENGTHS) + 0.5)
_HALF_LIFE_S = 2 * 365 * DAY_S  # of a record, so that last year's season still counts
_DILUTION = 2 / 3  # a run twice as long as a record is taken to reach 2 ** -_DILUTION as deep
_MARGIN, _RARE_S = 1.3, 30 * 365 * DAY_S
_FIRST_GUESS = 0.33  # of the depth that an hour can reach. It has mostly faded after a week

# What a step adds to a run. The score is near 0 at the limit, and its mean is depth times INFO.
SCORE, INFO, VARIANCE, SKEW, DOUBT, EVENTS, HITS, EXPECTED, LIMIT, LENGTH, IN_FAVOUR = range(11)
COUNTS, _SUMS = slice(EVENTS, LIMIT + 1), IN_FAVOUR + 1
# It is stored as it is.
TEST = np.dtype(
    [
        ("runs", "<f8", (len(SIZES), _SUMS)),  # all 0 for a run that has not begun
        ("began_us", "<i8", len(SIZES)),
        ("peak_depth", "<f4", len(SIZES)),
        ("peak_s", "<f4", len(SIZES)),
        ("records", "<f4", _LENGTHS),
        ("age_s", "<f8"),  # of its past
        ("probation_s", "<f8"),  # see `end_alarm`. It goes on counting down below 0
        ("fault", "<f8", _SUMS),  # of an alarm that is up. Otherwise 0
        ("recovery", "<f8", _SUMS),  # the run since its depth was last over half the fault's
        ("recovery_began_us", "<i8"),
    ]
)


class Terms(NamedTuple):
    """How a table is tested. Each of the first four is for all rows, or has a value for each."""

    tests: Floats | float  # how many rows could raise the alarm
    longest_s: Floats | float = SHORT_S  # a longer run is held to the limit of this length
    caution: Floats | float = CAUTION  # a further margin
    leeway: Floats | float = 1  # how many times the rise of a row's hits its depth may be
    steps: int = _CONFIRMING_STEPS  # that a run needs in its favour
    is_learning: bool = False  # so runs are remembered at their full depth
    off_record: float = _OFF_RECORD  # standard errors of a run that are put down to chance


class Signal(NamedTuple):
    raised: bool
    began_us: int
    expected: float
    observed: float

    @property
    def rates(self) -> tuple[float, float]:
        return self.expected, self.observed

    def of_the_rest(self) -> "Signal":
        """With the rates of what is no hit."""
        return self._replace(expected=1 - self.expected, observed=1 - self.observed)


class Evidence(NamedTuple):
    """For each row and each of its runs."""

    strengths: Floats  # 0 for one that is plainly chance
    is_real: Mask  # it has lasted some steps, and sampling does not explain it
    is_shown: Mask  # enough for an alarm


def scored(events: Floats, hits: Floats, expected: Floats, limit: Floats, doubt: Floats) -> Floats:
    """One step's sums. `limit` is the highest harmless rate, and `doubt` its sampling variance."""
    limit = np.minimum(np.maximum(limit, 1e-4), 1 - 1e-9)
    rest, sums = 1 - limit, np.zeros((*events.shape, _SUMS))
    spread = limit * rest
    shrink = _LINEAR_HITS / (_LINEAR_HITS + events * spread)
    info = sums[..., INFO] = events * spread * shrink
    variance = sums[..., VARIANCE] = info * shrink * (1 + doubt / spread)
    rise = np.log1p(hits * rest / _LINEAR_HITS) - np.log1p((events - hits) * limit / _LINEAR_HITS)
    # The last term makes up for the mean of a logarithm being less than that of the mean.
    sums[..., SCORE] = _LINEAR_HITS * rise + (rest - limit) * info * shrink / (2 * _LINEAR_HITS)
    sums[..., SKEW] = np.maximum(rest - limit, 0) * shrink**2 * variance
    sums[..., DOUBT] = info * doubt / spread**2
    sums[..., EVENTS], sums[..., HITS] = events, hits
    sums[..., EXPECTED], sums[..., LIMIT] = events * expected, events * limit
    return sums


def in_alarm(rows: Records) -> Mask:
    mask: Mask = rows["fault"][:, INFO] > 0
    return mask


def extend(rows: Records, step: DriftStep, sums: Floats, terms: Terms) -> Evidence:
    """Take one step."""
    runs = rows["runs"]
    rows["age_s"] += step.length_s * ~in_alarm(rows)
    rows["records"] *= 0.5 ** (step.length_s / _HALF_LIFE_S)
    rows["probation_s"] -= step.length_s
    sums[:, LENGTH] = step.length_s
    is_favoured = _gains(sums[:, None]) > 0
    rows["began_us"][is_favoured & (runs[..., INFO] == 0)] = step.began_us
    runs += sums[:, None]
    runs[..., IN_FAVOUR] += is_favoured * (terms.steps if step.batch else 1)
    is_off = _gains(runs) <= 0
    runs[is_off] = 0
    evidence = _weigh(rows, step, terms, is_favoured)
    if rows["peak_depth"].any():
        # The ups and downs of a fault are no part of what is normal, so a suspicion holds them.
        fresh_s = (_FRESH_SHARE * rows["age_s"]).clip(DAY_S, PATIENCE_S) * (not terms.is_learning)
        is_held = (evidence.strengths >= SUSPICIOUS) & (runs[..., LENGTH] < fresh_s[:, None])
        is_due = is_off & ~is_held.any(axis=1, keepdims=True)
        is_due[rows["probation_s"] > -step.length_s] = True
        is_due[(rows["probation_s"] > 0) | in_alarm(rows)] = False
        peaks = (is_due & (rows["peak_depth"] > 0)).nonzero()
        remember(rows, peaks[0], rows["peak_depth"][peaks], rows["peak_s"][peaks])
        rows["peak_depth"][peaks] = 0
    return evidence


def _weigh(rows: Records, step: DriftStep, terms: Terms, is_favoured: Mask) -> Evidence:
    runs, shape = rows["runs"], is_favoured.shape
    evidence = Evidence(np.zeros(shape), np.zeros(shape, np.bool), np.zeros(shape, np.bool))
    at = (runs[..., SCORE] > _OFF_RECORD * np.sqrt(runs[..., VARIANCE])).nonzero()
    if not at[0].size:  # as is usual
        return evidence
    live, is_quiet = runs[at], ~in_alarm(rows)[at[0]]
    depth, variance = _depth(live, _of(terms.leeway, at[0]))
    reach, margin = _reach(rows, at[0], live[:, LENGTH], step, terms)
    reach = np.hypot(reach, _first_guess(live[:, LENGTH], rows["age_s"][at[0]]))
    by_chance = (_ALONE**2 + 2 * np.log(_of(terms.tests, at[0]))) * variance
    limit = np.sqrt(np.maximum(by_chance, _BESIDE_RECORD**2 * variance + reach**2))
    is_real = (depth**2 > by_chance) & (live[:, IN_FAVOUR] >= terms.steps)
    evidence.strengths[at], evidence.is_real[at] = depth / limit, is_real
    evidence.is_shown[at] = is_real & (depth > limit) & is_favoured[at] & is_quiet

    record = np.sqrt(np.maximum(0, depth**2 - terms.off_record**2 * variance))
    if not terms.is_learning:
        record = np.minimum(record, _GROWTH * np.maximum(reach, _LEAST_REACH) / margin)
    _note_peaks(rows, at, record, live[:, LENGTH])
    if (is_season := (live[:, LENGTH] > PATIENCE_S) & is_quiet).any():
        _remember_seasons(rows, at[0][is_season], record[is_season], live[is_season, LENGTH])
    return evidence


def diluted(runs: Floats, evidence: Evidence, shares: Floats) -> tuple[Floats, Evidence]:
    """Both as they would be if those shares of the runs' events were to come, with no hit."""
    at = (shares * evidence.strengths > 0).nonzero()
    if not at[0].size:
        return runs, evidence
    live, runs, strengths = runs[at], runs.copy(), evidence.strengths.copy()
    before, _ = _depth(live, 1)
    live[:, [EVENTS, EXPECTED, LIMIT]] /= 1 - shares[at][:, None].clip(max=1 - 1e-9)
    runs[at] = live
    strengths[at] *= _depth(live, 1)[0] / before
    return runs, Evidence(strengths, evidence.is_real, evidence.is_shown & (strengths >= 1))


def _of(term: Floats | float, at: Integers) -> Floats | float:
    return term[at] if isinstance(term, np.ndarray) else term


def _gains(sums: Floats) -> Floats:
    """For each size, the logarithm of how much likelier it is than no rise."""
    gains: Floats = SIZES * (sums[..., SCORE] - sums[..., INFO] * (SIZES / 2))
    return gains


def _depth(runs: Floats, leeway: Floats | float) -> tuple[Floats, Floats]:
    """And its sampling variance, made as much larger as the tail of a small count is longer.

    A row's score may come from other counts than its hits. Then both must have risen.
    """
    score, info, variance, skew, doubt, events, hits, _, limit, *_ = runs.T
    spread = limit * (1 - limit / events)
    odds_ratio = (hits + 1e-9) * (events - limit) / (np.maximum(events - hits, 1e-9) * limit)
    of_hits = np.maximum(np.log(odds_ratio), (hits - limit) / spread)  # as a score would have it
    depth = np.minimum(score / info, leeway * of_hits * (of_hits > SIZES[0] / 2))
    lean = skew / variance * depth + 1e-3
    tail = lean**2 / (2 * ((1 + lean) * np.log1p(lean) - lean))
    return depth, (np.maximum(variance / info**2, 1 / spread) + doubt / info) * tail


def _reach(
    rows: Records, at: Integers, lengths_s: Floats, step: DriftStep, terms: Terms
) -> tuple[Floats, Floats]:
    """How deep the records let runs of those lengths go, and the margin that is part of that."""
    lengths_s = np.minimum(lengths_s, _of(terms.longest_s, at))
    margin = _margin(np.maximum(lengths_s, step.length_s), rows["age_s"][at])
    margin *= _of(terms.caution, at)
    return _deepest(rows, at, lengths_s) * margin, margin


def forget_runs(rows: Records, at: int | list[int]) -> None:
    for field in "runs", "peak_depth", "fault", "recovery":
        rows[field][at] = 0


def signal(rows: Records, row: int, evidence: Evidence) -> Signal:
    """Of the likeliest of the row's strong runs, which dates the change best."""
    strengths = evidence.strengths[row]
    run = np.where(
        strengths >= _FADED * strengths.max(), _gains(rows["runs"][row]), -math.inf
    ).argmax()
    return _signal(True, rows["began_us"][row, run], rows["runs"][row, run])


def _signal(is_raised: bool, began_us: int, sums: Floats) -> Signal:
    expected, observed = (round(float(sums[each] / sums[EVENTS]), 9) for each in (EXPECTED, HITS))
    return Signal(is_raised, int(began_us), expected, observed)


def raise_alarm(rows: Records, row: int, evidence: Evidence) -> Signal:
    rows["fault"][row] = rows["runs"][row, evidence.strengths[row].argmax()]
    return signal(rows, row, evidence)


def resume(rows: Records, row: int, expected: float, observed: float) -> None:
    """Go on with an alarm whose runs are lost, as if its fault had lasted for a day."""
    expected = min(max(expected, 1e-3), 1 - 1e-3)
    spread = expected * (1 - expected)
    observed = max(observed, expected + SIZES[1] * spread)
    columns = _LINEAR_HITS / spread, _LINEAR_HITS * observed / spread, expected, expected, 0
    (sums,) = 24 * scored(*np.array(columns)[:, None])
    sums[LENGTH] = DAY_S
    rows["runs"][row] = sums * (_gains(sums) > 0)[:, None]
    rows["fault"][row] = sums


def end_alarm(rows: Records, row: int) -> None:
    """Its runs are remembered like any others, so what happens often stops being an alarm.

    That waits for as long as they lasted. If the fault goes on after all, it is found again.
    """
    lasted_s = rows["runs"][row, :, LENGTH].max()
    rows["probation_s"][row] = min(lasted_s, _PROBATION_S, _PROBATION_SHARE * rows["age_s"][row])
    for field in "runs", "fault", "recovery":
        rows[field][row] = 0


def judge(
    rows: Records, step: DriftStep, sums: Floats, terms: Terms, evidence: Evidence
) -> dict[int, Signal]:
    """After `extend`, raise and clear every alarm that is due. The signals are by row."""
    signals = clear_alarms(rows, step, sums, terms, evidence)
    for row in sorted(set(evidence.is_shown.nonzero()[0].tolist())):
        signals[row] = raise_alarm(rows, row, evidence)
    return signals


def clear_alarms(
    rows: Records, step: DriftStep, sums: Floats, terms: Terms, evidence: Evidence
) -> dict[int, Signal]:
    """An alarm ends when no run is even suspicious any more, or when the rate has come half the
    way back, and a rise of that size would have been an alarm.
    """
    cleared = {}
    for row in np.flatnonzero(in_alarm(rows) & (sums[:, INFO] * sums[:, EVENTS] > 0)).tolist():
        fault, recovery = rows["fault"][row], rows["recovery"][row]
        if not recovery[INFO]:
            rows["recovery_began_us"][row] = step.began_us
        recovery += sums[row]
        recovery[IN_FAVOUR] += _CONFIRMING_STEPS if step.batch else 1
        size = fault[SCORE] / fault[INFO]
        gap, is_over = size - recovery[SCORE] / recovery[INFO], False
        # A depth also shrinks when the steps grow, so the rate itself must have come back too.
        is_back = gap > size / 2 and _excess(recovery) < _excess(fault) / 2
        if is_back and recovery[IN_FAVOUR] >= _CONFIRMING_STEPS and not _is_luck(recovery, fault):
            (reach,), _ = _reach(rows, np.array([row]), recovery[[LENGTH]], step, terms)
            if 4 * recovery[LENGTH] < rows["runs"][row, :, LENGTH].max():
                reach *= 2  # a long fault has its good hours
            is_over = gap**2 > _TO_CLEAR**2 * recovery[VARIANCE] / recovery[INFO] ** 2 + reach**2
        if (strength := evidence.strengths[row].max()) < _FADED or is_over:
            if strength > _GROWTH and rows["probation_s"][row] < -_RECURS_S:
                rows["peak_depth"][row] = 0  # a rare outage is no bad day
            cleared[row] = _signal(False, rows["recovery_began_us"][row], recovery)
            end_alarm(rows, row)
        elif not is_back:
            fault += recovery
            recovery[:] = 0
    return cleared


def _excess(sums: Floats) -> float:
    return float((sums[HITS] - sums[LIMIT]) / sums[EVENTS])


def _is_luck(recovery: Floats, fault: Floats) -> bool:
    """Whether sampling explains the good steps, at the rate of the fault, which varies more."""
    rate, gap = fault[HITS] / fault[EVENTS], _excess(fault) - _excess(recovery)
    return bool(gap**2 * recovery[EVENTS] < _TO_CLEAR**2 * rate * (1 - rate))


def _deepest(rows: Records, at: Integers, lengths_s: Floats) -> Floats:
    """What the records of those rows come to for runs of those lengths."""
    records = rows["records"][at]
    # What several of its peers have done, a row may do without having done it yet.
    if (rank := 2 * math.isqrt(len(rows)) + 2) < len(rows):
        records = np.maximum(records, np.partition(rows["records"], -rank, axis=0)[-rank])
    # Beyond the length of the past, nothing shows that a run would even out.
    slowest = 0.5 / (rows["age_s"][at, None] + 1)
    ratios = (1 / lengths_s[:, None] + slowest) / (1 / _LENGTHS_S + slowest)
    depths: Floats = (records * np.minimum(ratios, 1) ** _DILUTION).max(axis=1)
    return depths


def _margin(lengths_s: Floats, ages_s: Floats) -> Floats:
    """The largest of n normal values grows as the root of log n. This carries a record from the
    spans that the past holds to those of `_RARE_S`, and adds to that for heavier tails.
    """
    lengths_s = np.maximum(lengths_s, HOUR_S)
    ratios: Floats = np.log(_RARE_S / lengths_s) / np.log(1.25 + ages_s / lengths_s)
    return _MARGIN * np.sqrt(ratios)


def _first_guess(lengths_s: Floats, ages_s: Floats) -> Floats:
    """What runs may reach, for all that a short past can show."""
    share = DAY_S / (DAY_S + ages_s) * np.minimum(1, HOUR_S / lengths_s + HOUR_S / (ages_s + 1))
    return _FIRST_GUESS * np.sqrt(share)


def _note_peaks(
    rows: Records, runs: tuple[Integers, ...], depths: Floats, lengths_s: Floats
) -> None:
    """A run's peak is the step at which it was the most of both deep and long."""
    old_depths, old_s = rows["peak_depth"], rows["peak_s"]
    is_peak = depths**3 * lengths_s > old_depths[runs] ** 3 * old_s[runs]
    peaks = runs[0][is_peak], runs[1][is_peak]
    old_depths[peaks], old_s[peaks] = depths[is_peak], lengths_s[is_peak]


def _remember_seasons(rows: Records, at: Integers, depths: Floats, lengths_s: Floats) -> None:
    """A slow swing is usual as far as the model's bad days go. Beyond that it is a decay."""
    bad_day = rows["records"][at, _LENGTHS_S.searchsorted(DAY_S / 2) :].max(axis=1)
    remember(rows, at, np.minimum(depths, bad_day), lengths_s)


def remember(rows: Records, at: Integers, depths: Floats, lengths_s: Floats) -> None:
    lengths = np.log2(np.maximum(lengths_s / _SHORTEST_S, 1)).astype(int).clip(max=_LENGTHS - 1)
    np.maximum.at(rows["records"], (at, lengths), depths)
