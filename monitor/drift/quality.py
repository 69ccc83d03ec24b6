"""Is the model worse? One test for each true class, and one over all of them.

The overall test adds up the classes' scores, so a shift towards harder classes is not a fault, and
nor are mistakes that only move from one class to another. With tags, it is about the cases that are
wholly right, which CASE stands for as one class.

A class has a second test, of whether it is held back: its recall falls while its precision rises,
as after a raised threshold. A season of harder cases can lower recall as far, but seldom does both.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct, field

from monitor.drift import normal
from monitor.drift.baseline import EXACT, Baselines
from monitor.drift.normal import COUNTS, DOUBT, EVENTS, INFO, SCORE, Signal, Terms
from monitor.drift.steps import DriftStep
from monitor.engine.columns import Floats, Mask
from monitor.engine.confusion import CASE
from monitor.engine.drift_settings import DriftSettings
from monitor.engine.events import HOUR_US
from monitor.engine.ticks.status import Change

OVERALL = ""  # the first key. No class is called so
MISSED, HELD_BACK = 0, 1  # a class's two rows
_CLASS_PAIRS = 20
_DEEP_FALL = 0.2  # of accuracy
_MILD_DEPTH = math.log(2.25)
# ADWIN takes events one at a time, so a larger step is scaled down to this many.
_MAX_EVENTS = 5000


class Adwin(Struct, omit_defaults=True):
    """River's ADWIN on one class's errors, made one-sided and storable."""

    window: bytes = b""
    """River's own serialisation, which only `river_version` is trusted to read."""
    river_version: str = ""
    since_us: int = 0
    events: int = 0
    error_rate: float = 0.0
    width: float = 0.0
    cut: bool = False
    """Whether the latest step made ADWIN drop old events."""
    owed: tuple[float, float] = (0, 0)
    """Weights make fractions of events and errors, which wait for the next step."""

    def feed(self, step: DriftStep, weight: float, of_errors: float) -> None:
        weight, of_errors = weight + self.owed[0], of_errors + self.owed[1]
        events = int(weight)
        errors = max(0, min(round(of_errors), events))
        self.owed, self.cut = (weight - events, of_errors - errors), False
        if not events:
            return
        window = self._open(step)
        fed = min(events, _MAX_EVENTS)
        errors = round(errors * fed / events)
        # Counts have no order. Errors are spread evenly, since a clump would look like a change.
        for index in range(fed):
            self.cut |= window.update(float((index * errors + fed // 2) % fed + errors >= fed))
        self.events += fed
        self.width = window.get_width()
        self.error_rate = window.get_total() / self.width
        self.window = window.__getstate__()

    def judge(self, step: DriftStep, expected: float, limit: float, alarmed: bool) -> Signal | None:
        worse = self.error_rate > limit
        if not self.events or worse == alarmed or (worse and not self.cut):
            return None
        # The window is dated as if its events had come at the class's average pace.
        began_us = step.at_us - round((step.at_us - self.since_us) * self.width / self.events)
        return Signal(worse, began_us, expected, self.error_rate)

    def _open(self, step: DriftStep) -> Any:
        # Importing river takes seconds.
        from river.__version__ import __version__ as version
        from river.drift import ADWIN

        # The public class has no way to save its state but pickle, and it discards its whole
        # window after a change, including the part that says how large the change was.
        window: Any = ADWIN()._helper
        if self.river_version == version:
            window.__setstate__(self.window)
        else:
            self.river_version, self.since_us, self.events = version, step.began_us, 0
        return window


class Quality(Struct, omit_defaults=True):
    ready: bool = False
    learned_events: int = 0
    baselines: Baselines = field(default_factory=Baselines)
    adwins: dict[str, Adwin] = {}
    raised: dict[str, Change] = {}  # the alarms that are up
    last_faults: dict[str, tuple[int, int]] = {}  # when each began, and when its alarm cleared
    usual_fall: Change | None = None

    @classmethod
    def given(cls, settings: DriftSettings) -> "Quality":
        recalls, quality = settings.baseline_recall, cls(ready=bool(settings.baseline_recall))
        rows = quality.baselines.add([OVERALL, *recalls])[1:, MISSED]
        rows["given"] = [1 - recall for recall in recalls.values()]
        rows["support"] = [settings.baseline_support.get(name, EXACT) for name in recalls]
        return quality

    @property
    def watched(self) -> list[str]:
        pairs = zip(self.baselines.keys, self._is_watched()[:, MISSED].tolist(), strict=True)
        return [name for name, is_watched in pairs if is_watched and name != CASE]

    def update(self, step: DriftStep, settings: DriftSettings, learns: bool) -> list[Change]:
        """Unless it `learns`, a baseline that is ready gets nothing from the step."""
        baselines = self.baselines
        baselines.add([OVERALL, *step.counts])
        true, missed, false = map(baselines.column, (step.counts, step.errors, step.false))
        self._follow_rates(true / step.heaviest, missed / step.heaviest)
        rates, doubts = baselines.rates()
        divisors = self._divisors(step, rates[:, MISSED])
        events = np.column_stack([true, true - missed + false]) / divisors
        hits = np.column_stack([missed, true - missed]) / divisors
        is_held: Mask | bool = False
        if settings.detector == "adwin":
            limits = rates + np.sqrt(doubts) + settings.tolerance
            changes = self._by_adwin(step, np.stack([events, hits, rates, limits])[..., MISSED])
        else:
            sums = normal.scored(events, hits, rates, rates + settings.tolerance, doubts)
            changes, is_held = self._by_test(step, self._combined(sums, divisors[:, MISSED]))
        # The step that clears an alarm may still hold some of the fault.
        if faulty := {*self.raised, *(change.class_name or OVERALL for change in changes)}:
            is_faulty = np.array([OVERALL in faulty or key in faulty for key in baselines.keys])
            baselines.forget_held(is_faulty)
            events[is_faulty] = hits[is_faulty] = 0
        if self.ready and not learns:
            events[:] = hits[:] = 0
        baselines.learn(step, events, hits, is_held)
        if not self.ready:
            self.learned_events += step.events
            self.ready = self.learned_events >= settings.baseline_events
        return changes

    def _is_watched(self) -> Mask:
        rows = self.baselines.rows
        mask: Mask = (rows["events"] >= _CLASS_PAIRS) | (rows["support"] > 0)
        return mask

    def _divisors(self, step: DriftStep, error_rates: Floats) -> Floats:
        """What turns each row's weights into as many plain pairs as would show as much."""
        divisors, keys = np.full((len(error_rates), 2), float(step.heaviest)), self.baselines.keys
        for name in step.counts if step.usual else ():
            row = self.baselines.rows[keys[name], MISSED]
            size = row["events"] + row["support"]
            likely_rate = (error_rates[keys[name]] * size + 0.5) / (size + 1)
            divisors[keys[name], MISSED] = step.usual[name].divisor(likely_rate)
        return divisors

    def _follow_rates(self, pairs: Floats, errors: Floats) -> None:
        keys = self.baselines.keys
        for key, alarm in self.raised.items():
            at = keys[key] if key != OVERALL else keys.get(CASE, slice(None))
            total, wrong = float(pairs[at].sum()), float(errors[at].sum())
            self.raised[key] = alarm.following(total - wrong, total)

    def _combined(self, sums: Floats, divisors: Floats) -> Floats:
        """Fills the overall row, and empties those that have no test."""
        rows, is_tested = self.baselines.rows[:, MISSED], self._is_watched()
        is_part = rows["events"] + rows["support"] > 0
        if (case := self.baselines.keys.get(CASE)) is not None:
            is_part &= np.arange(len(rows)) == case
            is_tested[case] = is_tested[:, HELD_BACK] = False
        parts = sums[is_part, MISSED]
        # Two pairs share a baseline's error only if they are of the same class.
        shared = parts[:, INFO] * (1 - 1 / np.maximum(parts[:, EVENTS], 1))
        parts[:, COUNTS] *= divisors[is_part, None] / divisors.min()
        overall = parts.sum(axis=0)
        overall[DOUBT] = parts[:, DOUBT] @ shared / max(overall[INFO], 1e-300)
        sums[:, HELD_BACK, COUNTS] = sums[:, MISSED, COUNTS]
        is_tested[:, HELD_BACK] &= is_tested[:, MISSED] & (sums[:, MISSED, EVENTS] > 0)
        sums *= is_tested[..., None]
        sums[0, MISSED] = overall
        return sums

    def _by_test(self, step: DriftStep, sums: Floats) -> tuple[list[Change], Mask]:
        """Also gives the classes that are under suspicion."""
        tests, changes = self.baselines.tests, list[Change]()
        terms = _terms(len(tests))._replace(is_learning=not self.ready)
        evidence = normal.extend(tests, step, sums := sums.reshape(len(tests), -1), terms)
        if not self.ready:  # so only a collapse of the whole is told, or kept from being learned
            pairs, errors, expected, _ = tests["runs"][0].T[COUNTS]
            for column in evidence:
                column[1:], column[0, errors - expected < _DEEP_FALL * pairs] = 0, 0
        signals = normal.judge(tests, step, sums, terms, evidence)
        fault, keys = self.raised.get(OVERALL), list(self.baselines.keys)
        for row, signal in sorted(signals.items()):
            is_up = bool(normal.in_alarm(self.baselines.rows["test"][row // 2]).any())
            if is_up == signal.raised != (keys[row // 2] in self.raised):
                changes.append(self._record(keys[row // 2], step, signal))
        if fault and 0 in signals:
            changes += self._clear_symptoms(fault.began_us, signals[0].began_us, step.at_us)
        self.usual_fall = None
        if evidence.is_real.any() and not (self.raised or changes):
            strengths = (evidence.strengths * evidence.is_real).max(axis=1)
            row = 0 if strengths[0] else int(strengths.argmax())
            self.usual_fall = _change(keys[row // 2], step, normal.signal(tests, row, evidence))
        is_suspicious = evidence.strengths.reshape(len(keys), -1).max(axis=1) >= normal.SUSPICIOUS
        return changes, (is_suspicious | is_suspicious[0])[:, None]

    def _by_adwin(self, step: DriftStep, columns: Floats) -> list[Change]:
        changes, is_watched = [], self._is_watched()[:, MISSED]
        for name in step.counts:
            row, key = self.baselines.keys[name], OVERALL if name == CASE else name
            events, errors, rate, limit = columns[:, row].tolist()
            adwin = self.adwins.setdefault(name, Adwin())
            adwin.feed(step, events, errors)
            signal = adwin.judge(step, rate, limit, alarmed=key in self.raised)
            if signal and self.ready and is_watched[row]:
                changes.append(self._record(key, step, signal))
        return changes

    def _record(self, key: str, step: DriftStep, signal: Signal) -> Change:
        """Half a recovery clears an alarm. If the rest never comes, it is still the same fault."""
        if not signal.raised:
            self.last_faults[key] = self.raised.pop(key).began_us, step.at_us
            return _change(key, step, signal)
        last = self.last_faults.get(key)
        if last and signal.began_us - last[1] <= max(HOUR_US, step.at_us - signal.began_us):
            signal = signal._replace(began_us=last[0])
        self.raised[key] = _change(key, step, signal)
        return self.raised[key]

    def _clear_symptoms(self, began_us: int, ended_us: int, at_us: int) -> list[Change]:
        """Clear the mild class alarms that came with an overall fault, now that it has ended.

        A rare class could take days to show a small recovery by itself, and would keep `quality`
        active all that time. If it is in fact still worse, its test raises the alarm again.
        """
        changes = []
        for name, alarm in list(self.raised.items()):
            tests = self.baselines.rows["test"][self.baselines.keys[name]]
            score, info = tests["fault"].sum(axis=0)[[SCORE, INFO]]
            if alarm.at_us >= began_us and score < _MILD_DEPTH * info:
                changes.append(Change("quality", name, False, ended_us, at_us))
                for row in MISSED, HELD_BACK:
                    normal.end_alarm(tests, row)
                del self.raised[name]
        return changes


@lru_cache(maxsize=16)
def _terms(rows: int) -> Terms:
    missed, held_back = (rows, normal.SHORT_S, normal.CAUTION, 1), (rows, normal.LONG_S, 1.5, 1)
    table = np.array([missed, held_back] * (rows // 2))
    table[0] = 1, normal.LONG_S, 1, 3  # the overall test
    return Terms(*table.T)


def _change(key: str, step: DriftStep, signal: Signal) -> Change:
    rates = signal.of_the_rest().rates
    return Change("quality", key or None, signal.raised, signal.began_us, step.at_us, *rates)
