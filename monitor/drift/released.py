"""Opens the detectors of state formats 1 and 2. Their baselines and their alarms go on.

Those detectors knew how a rate wanders from hour to hour, and nothing of longer runs. So that
becomes the record of an hour, and the past counts as a day at most, which keeps the margin wide.
"""

import math
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from monitor.drift import normal
from monitor.drift.baseline import EXACT
from monitor.drift.mix import FALL, RISE, Mix
from monitor.drift.quality import MISSED, OVERALL, Adwin, Quality
from monitor.engine.columns import Records
from monitor.engine.events import DAY_S, HOUR_S
from monitor.engine.ticks.status import Change

_WANDERS = 2  # standard deviations, which about the worst hour of a day reaches


class _Hours(Struct):
    count: int = 0


class _Baseline(Struct):
    given: float | None = None
    events: float = 0
    hits: float = 0
    wander: float = 0  # the variance between hours, as a share of p(1 - p)
    hours: _Hours = field(default_factory=_Hours)


class _Rate(Struct):
    baseline: _Baseline = field(default_factory=_Baseline)
    adwin: Adwin | None = None
    alarm: Change | None = None


class _Tests(Struct):
    ready: bool = False
    learned_events: int = 0
    overall: _Rate = field(default_factory=_Rate)
    classes: dict[str, _Rate] = {}
    alarm: Change | None = None  # of a mix


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """A `Drift`'s stored fields, with the tests in today's form."""
    for kind, convert in ("quality", _quality), ("class_mix", _mix), ("prediction_mix", _mix):
        if "classes" in state.get(kind, ()):
            state[kind] = tests = convert(msgspec.convert(state[kind], _Tests))
            tests.baselines.pack()
    return state


def _quality(old: _Tests) -> Quality:
    quality, rates = Quality(old.ready, old.learned_events), {OVERALL: old.overall} | old.classes
    rows = quality.baselines.add(rates)[:, MISSED]
    for row, (key, rate) in enumerate(rates.items()):
        _carry_over(rows, row, rate.baseline)
        if rate.adwin:
            quality.adwins[key] = rate.adwin
        if alarm := rate.alarm:
            quality.raised[alarm.class_name or OVERALL] = alarm
            normal.resume(rows["test"], row, *alarm.error_rates)
    rows["support"][0] = 0  # the overall rate follows from the classes'
    return quality


def _mix(old: _Tests) -> Mix:
    mix = Mix(old.ready, old.learned_events, alarm=old.alarm)
    rows, keys = mix.baselines.add(old.classes), mix.baselines.keys
    for name, rate in old.classes.items():
        _carry_over(rows[keys[name]], RISE, own := rate.baseline)
        given = None if own.given is None else 1 - own.given
        others = msgspec.structs.replace(own, given=given, hits=own.events - own.hits)
        _carry_over(rows[keys[name]], FALL, others)
    if alarm := old.alarm:
        usual, now = alarm.baseline_rate or 0, alarm.recent_rate or 0
        side, rates = (RISE, (usual, now)) if now > usual else (FALL, alarm.error_rates)
        normal.resume(rows["test"][keys[alarm.class_name or ""]], side, *rates)
    return mix


def _carry_over(rows: Records, row: int, old: _Baseline) -> None:
    rate = (old.hits + 1) / (old.events + 2) if old.given is None else old.given
    rows["events"][row], rows["hits"][row] = old.events, old.hits
    rows["given"][row], rows["support"][row] = old.given or 0, 0 if old.given is None else EXACT
    rows["test"]["age_s"][row] = min(DAY_S, old.hours.count * HOUR_S)
    depth = _WANDERS * math.sqrt(old.wander / max(rate * (1 - rate), 1e-3))
    if old.hours.count:
        normal.remember(rows["test"], np.array([row]), np.array([depth]), np.array([HOUR_S]))
