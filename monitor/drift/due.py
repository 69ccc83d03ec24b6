"""Sets the mistakes that came against the labels that were due, before the detectors see them.

Where mistakes are labelled sooner than successes, each change of traffic looks like one of quality.
So such a task's pairs are held to the end of each hour, and its successes are then restated as if
they came as soon as its mistakes do. With an implied label, that is done for the stated labels as
they come, long before they settle.

The delays are learned here from the ticks, and not taken from the cohorts. Those are ahead of the
ticks by however much has been read, and a shard has only its own.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from monitor.engine.columns import Floats
from monitor.engine.confusion import CASE
from monitor.engine.counts.cohorts import BIN_DELAYS_S, BIN_ENDS_S
from monitor.engine.events import DAY_S, HOUR_S, SECOND
from monitor.engine.rules import Rules
from monitor.engine.ticks.ticks import PLAIN, TickCounts, TickKey

_BINS = len(BIN_ENDS_S)
_POINT_S, _MOST_POINTS = 600, 512  # of a version's traffic
_LEAST_MEMORY_S, _MOST_MEMORY_S, _BACKLOG_DAYS = 14 * DAY_S, 90 * DAY_S, 21
_LEAST_LABELS, FAR_APART, _LEAST_DELAY_S = 50, 2.5, 1800  # for delay to depend on the outcome
_LATE_PART = 0.03  # the least share of the successes that makes a slow part
_LAGGING = 0.1, 0.5  # the share of mistakes that are late: to go on waiting, and to begin again
_MOST_FACTOR = 2  # beyond which the successes that came are too few to stand for the rest
_SURE_ERRORS, _RECENT_LABELS = 3, 200
_SURELY_MORE = 1.2  # times the mistakes of a given baseline
_FLATTERING = 0.05  # as `Traffic.assumed_share`
_GOLDEN = (math.sqrt(5) - 1) / 2


class _Hour(Struct, array_like=True):
    """Its successes."""

    end_s: float
    came: float
    due: float
    assumed: float = 0


class Traffic(Struct, omit_defaults=True):
    """One version's predictions over time, and its pairs that are held. Times are seconds."""

    is_whole: bool = False  # it began with the version, and not at an upgrade
    times: list[float] = []
    totals: list[int] = []  # of the predictions before each time
    total: int = 0
    learned_until: float = 0
    held: dict[TickKey, int] = {}
    lately: tuple[float, float] = 0, 0  # the successes that came, and those that were due
    day: list[_Hour] = []  # a whole one, so that a nightly batch makes up for the hours before it

    @property
    def missing(self) -> float:
        return sum(own.due - own.came for own in self.day)

    @property
    def assumed_share(self) -> float:
        """Of the last day's successes: those that were due, have not come, and were counted."""
        assumed = min(self.missing, sum(own.assumed for own in self.day))
        return assumed / max(sum(own.due for own in self.day), assumed) if assumed > 0 else 0

    @property
    def is_flattered(self) -> bool:
        """If those labels are lost, its pairs look better than they are, and make no baseline."""
        return self.assumed_share > _FLATTERING

    def add(self, time_s: float, predictions: TickCounts) -> None:
        if not self.times or time_s >= self.times[-1] + _POINT_S:
            self.times.append(time_s)
            self.totals.append(self.total)
        self.total += round(_cases(predictions))
        if len(self.times) > _MOST_POINTS:
            # Only the first point is kept of each run whose ages are within 4 % of each other.
            runs = (np.log(time_s + 1 - np.array(self.times)) / 0.04).astype(int)
            kept = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
            self.times, self.totals = [self.times[n] for n in kept], [self.totals[n] for n in kept]

    def hold(self, pairs: TickCounts) -> None:
        for key, count in pairs:
            plain = key._replace(role=PLAIN)
            self.held[plain] = self.held.get(plain, 0) + count

    def reach(self, start_s: float, end_s: float) -> Floats:
        """By bin of delay, the predictions whose label would then come between those times."""
        times, totals = np.array([*self.times, end_s]), np.array([*self.totals, self.total])
        late, early = (np.interp(own - BIN_DELAYS_S, times, totals) for own in (end_s, start_s))
        reach: Floats = (late - early).mean(axis=1)
        return reach


class DueLabels(Struct, omit_defaults=True):
    """What a task's versions share. Old evidence fades."""

    began_s: float | None = None
    time_s: float = 0
    labels: list[float] = field(default_factory=lambda: [0.0] * 2 * _BINS)  # wrong, then right
    reached: list[float] = field(default_factory=lambda: [0.0] * _BINS)
    coverages: dict[int, float] = {}  # by day: the share of predictions that get a label
    successes: dict[str, tuple[float, float]] = {}  # by class: their number, and their grades' sum
    is_known: bool = False  # hardly any label can be later than those seen
    is_apart: bool = False  # mistakes and successes take very different times
    is_waiting: bool = False  # the pairs of a new task cannot be trusted until it is known
    has_slow_part: bool = False  # some successes, such as a segment's, are far later than mistakes

    @property
    def holds_pairs(self) -> bool:
        return self.is_waiting or ((self.is_apart or self.has_slow_part) and self.is_known)

    def learn(self, traffic: Traffic, time_s: float, delays: TickCounts, rules: Rules) -> None:
        """From the delays of one version's labels up to that time."""
        if not traffic.times:
            return
        self.began_s = min(self.began_s or time_s, traffic.times[0])
        horizon_s = rules.horizon_us / SECOND
        memory_s = min(max(horizon_s, _LEAST_MEMORY_S), _MOST_MEMORY_S)
        kept = math.exp(min(0, self.time_s - time_s) / memory_s)
        labels = np.reshape(self.labels, (2, _BINS)) * kept
        for key, count in delays:
            number, is_right = key.delay
            if traffic.is_whole or BIN_ENDS_S[number] <= time_s - traffic.times[0]:
                labels[is_right, number] += count
        reached = np.array(self.reached) * kept + traffic.reach(traffic.learned_until, time_s)
        self.labels, self.reached = labels.ravel().tolist(), reached.tolist()
        self.time_s = traffic.learned_until = time_s
        shares, age_s, day = self._shares(), time_s - self.began_s, int(time_s // DAY_S)
        (wrong, right), late = labels.sum(axis=1), labels[:, age_s / 3 < BIN_ENDS_S].sum(axis=1)
        has_levelled_off = (
            right >= min(_LEAST_LABELS, wrong / 2) and (late <= 0.03 * labels.sum(axis=1)).all()
        )
        # Mistakes are few, so most labels can be in while most of theirs are not.
        comparable = labels[1, age_s / 3 / FAR_APART < BIN_ENDS_S].sum() / max(right, 1)
        many = max(_LAGGING[self.is_known] * wrong, _most(comparable * wrong))
        is_young = traffic.is_whole and age_s < _LEAST_MEMORY_S
        lags = is_young and rules.corrects_for_delay and bool(late[0] > many)
        seems_known = self.is_known or shares.sum() >= 0.95 or has_levelled_off
        self.is_known = bool(age_s >= horizon_s or (seems_known and not lags))
        if min(wrong, right) >= _LEAST_LABELS:
            self._compare_delays(shares, wrong, right)
        may_mislead = self.is_apart or lags or bool(wrong > right)
        if (given := rules.drift.given_error_rate) is not None:
            # Against that the first labels prove nothing, unless their mistakes are too many even
            # if all the missing ones are right.
            may_mislead = bool(wrong <= _most(_SURELY_MORE * given * reached[0]))
        self.is_waiting = is_young and not self.is_known and may_mislead
        if self.is_known:
            self.coverages = {
                n: own for n, own in self.coverages.items() if n > day - _BACKLOG_DAYS
            }
            self.coverages[day] = min(1, float(shares.sum()))

    def restated(
        self, held: TickCounts, traffic: Traffic, time_s: float, is_steady: bool
    ) -> TickCounts:
        """An hour's pairs. `is_steady` if a steady share of the predictions get a label."""
        if is_steady and not self.holds_pairs:  # like the pairs that follow them
            traffic.day = []
            return held
        if not held or not traffic.times:
            return held
        rights = [(key, count) for key, count in held if key.truth == key.predicted]
        wrongs = [(key, count) for key, count in held if key.truth != key.predicted]
        came, mistakes = _cases(rights), _cases(wrongs)
        shares, reach = self._shares(), traffic.reach(time_s - HOUR_S, time_s)
        usual = shares.sum(axis=1).clip(1e-9)
        # The predictions whose labels were due in this hour, if wrong and if right.
        if_wrong, if_right = (shares @ reach / usual).clip(1e-9).tolist()
        coverage = max(self.coverages.values(), default=1) if is_steady else float(usual.sum())
        due, due_mistakes = if_right * (coverage - usual[0]), if_wrong * usual[0]
        traffic.day = [own for own in traffic.day if own.end_s > time_s - DAY_S]
        traffic.day.append(hour := _Hour(time_s, came, float(due)))
        in_step, part = float(due * max(1, mistakes / due_mistakes)), 1.0
        if is_steady and came > _MOST_FACTOR * _most(in_step):
            part, came = in_step / came, in_step  # a batch, which was assumed while it was due
        kept = math.exp(-due / _RECENT_LABELS)
        traffic.lately = traffic.lately[0] * kept + came, float(traffic.lately[1] * kept + due)
        is_behind = is_steady and _most(traffic.lately[0]) < traffic.lately[1]
        factor, added = min(if_wrong / if_right, _MOST_FACTOR), 0.0
        if is_behind or factor == _MOST_FACTOR:
            pace = min(1, _most(mistakes) / due_mistakes)
            added = max(0, pace * coverage * if_wrong - mistakes - factor * came)
            if is_steady and not self.is_apart and self._are_lost(traffic, time_s, coverage):
                added = 0
        hour.assumed = float(added * is_behind)
        amounts: dict[TickKey, float] = {key: count * part * factor for key, count in rights}
        self._note_successes(rights)
        cases = _cases([(TickKey("", n, n), own[0]) for n, own in self.successes.items()])
        for name, (size, grades) in self.successes.items() if added else ():
            key = TickKey(held[0][0].model, name, name, round(grades / size))
            amounts[key] = amounts.get(key, 0) + added * size / cases
        # Rounded up or down by turns, so that no class is favoured.
        rounded = (
            (key, int(amount + (time_s // HOUR_S + n) * _GOLDEN % 1))
            for n, (key, amount) in enumerate(sorted(amounts.items()))
        )
        return wrongs + [each for each in rounded if each[1]]

    def _are_lost(self, traffic: Traffic, time_s: float, coverage: float) -> bool:
        """More successes are missing than the slow part of a rise in traffic can explain."""
        wrong, right = self._shares()
        slow = right * (right.cumsum() > (1 - _LATE_PART) * right.sum())
        reach = traffic.reach(time_s - DAY_S, time_s) * coverage
        now, before = (float(own @ reach / own.sum()) for own in (wrong, slow))
        return traffic.missing > max(0, now - before) + _SURE_ERRORS * math.sqrt(now)

    def _compare_delays(self, shares: Floats, wrong: float, right: float) -> None:
        """What has been found takes less to keep. The counts are of the labels behind `shares`."""
        come = shares.cumsum(axis=1) / shares.sum(axis=1, keepdims=True)
        quick, slow = median_delays_s(come)
        least = FAR_APART ** (0.75 if self.is_apart else 1) * quick
        self.is_apart = bool(slow >= max(least, _LEAST_DELAY_S))
        far_later = BIN_ENDS_S.searchsorted((FAR_APART * BIN_ENDS_S).clip(_LEAST_DELAY_S)) - 1
        out = (1 - come[1, far_later]).clip(0, 1)  # of the successes
        by_chance = _SURE_ERRORS * np.sqrt(out * (1 - out) * (1 / wrong + 1 / right))
        least = by_chance.clip(_LATE_PART) * (0.5 if self.has_slow_part else 1)
        self.has_slow_part = bool((out - (1 - come[0]) > least).any())

    def _note_successes(self, rights: TickCounts) -> None:
        kept = math.exp(-_cases(rights) / (100 * _RECENT_LABELS))
        self.successes = {
            name: (size * kept, grades * kept)
            for name, (size, grades) in self.successes.items()
            if size * kept > 0.1
        }
        for key, count in rights:
            before = self.successes.get(key.predicted, (0, 0))
            self.successes[key.predicted] = before[0] + count, before[1] + count * key.grade

    def _shares(self) -> Floats:
        """By wrong or right, and bin: the share of the predictions that get such a label."""
        shares: Floats = np.reshape(self.labels, (2, _BINS)) / (np.array(self.reached) + 10)
        return shares


def median_delays_s(come: Floats) -> Floats:
    """The shorter first. `come` has, by outcome, the share of its labels by each bin's end."""
    medians: Floats = np.sort(BIN_ENDS_S[(come < 0.5).sum(axis=1)])
    return medians


def _cases(counts: Sequence[tuple[TickKey, float]]) -> float:
    """With tags, only the rows of whole cases count."""
    cases = [count for key, count in counts if CASE in (key.truth, key.predicted)]
    return math.fsum(cases or [count for _, count in counts])


def _most(count: float) -> float:
    """The highest mean that could well have given the count."""
    return count + _SURE_ERRORS * (math.sqrt(count) + 1)
