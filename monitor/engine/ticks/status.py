"""What the detectors report. `Change` is also stored, so its fields may only be added to."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from monitor.engine.input_values import NESTED, TEXT
from monitor.engine.rules import Rules
from monitor.engine.ticks.ticks import TICK_US

Kind = Literal["quality", "class_mix", "prediction_mix", "slice", "input"]
Reason = Literal["missing", "type", "scale", "stuck", "new_values", "unrelated"]
Segment = tuple[tuple[str, str], ...]  # one or two values, each after the key of its slice
ScoreKey = tuple[str, float | None]  # a score's name and its beta
UsualRanges = dict[ScoreKey, tuple[float, float]]


class Change(msgspec.Struct, frozen=True):
    """An alarm going up or coming down."""

    kind: Kind
    class_name: str | None
    """For `quality`, None is the overall test. For a mix, the class whose share moved.

    For `slice`, the true class with the most mistakes beyond those expected. Tags have none.
    """
    raised: bool
    began_us: int
    """An estimate of when the fault began or, once cleared, of when it ended."""
    at_us: int
    """The tick that showed it. In the settled view, that of pairs goes by prediction time."""
    baseline_rate: float | None = None
    """Accuracy, the class's recall or the class's share, as expected."""
    recent_rate: float | None = None
    """The same rate, as seen since `began_us`. In an alarm that is up, as seen lately."""
    segment: Segment = ()
    mistaken_for: str | None = None
    """In a segment, what `class_name` is most often predicted as."""
    input: str | None = None
    """The field that broke. The two rates are then those of its symptom."""
    reason: Reason | None = None
    is_from_start: bool = False
    """The field has differed from an earlier version's ever since this version began."""

    @property
    def error_rates(self) -> tuple[float, float]:
        """What its two rates leave of 1."""
        return 1 - (self.baseline_rate or 0), 1 - (self.recent_rate or 0)

    def found_us(self, rules: Rules) -> int:
        """When a service that is caught up knows of it: once its tick has ended and settled."""
        is_early = self.kind in ("prediction_mix", "input")
        is_early |= self.kind == "quality" and rules.tests_early
        settle_us = 0 if is_early else rules.settle_us
        grace_us = 0 if rules.implied_label is None else rules.grace_us
        return self.at_us + TICK_US + settle_us + grace_us

    def following(self, hits: float, events: float, memory: int = 100) -> "Change":
        """With `recent_rate` moved on by these events. It goes by about the last `memory`."""
        rate = hits / (events or 1) if self.recent_rate is None else self.recent_rate
        rate += (hits - events * rate) / max(events, memory)
        return msgspec.structs.replace(self, recent_rate=round(rate, 6))

    def accepted(self, time_us: int) -> "Change":
        """The record of this alarm being cleared by a user rather than by the data."""
        name = None if self.segment else self.class_name
        cleared = Change(self.kind, name, False, time_us, time_us, segment=self.segment)
        return msgspec.structs.replace(cleared, input=self.input, reason=self.reason)


class KindStatus(msgspec.Struct, frozen=True):
    state: Literal["learning", "quiet", "active"]
    events: int
    """Progress towards `events_needed`. The two are equal once learning is over."""
    events_needed: int
    change: Change | None = None
    """While active, the oldest alarm that is still up."""

    @property
    def active(self) -> bool:
        return self.state == "active"


class Shift(msgspec.Struct, frozen=True):
    """Traffic has moved to a segment that was always hard."""

    segment: Segment
    baseline_share: float
    recent_share: float
    accuracy: float
    """In its baseline, like the next."""
    accuracy_elsewhere: float
    new_us: int | None = None
    """When it first had pairs, if that was after learning. Its baseline share is then 0."""


class SegmentStatus(msgspec.Struct, frozen=True):
    detector: KindStatus
    alarms: tuple[Change, ...] = ()
    """Oldest first, with their rates and classes as they are now."""
    shift: Shift | None = None


class Spread(msgspec.Struct, frozen=True):
    """An input's values in some period. All but `missing` is of the commonest kind of value."""

    missing: float
    kind: int | None = None  # see `input_values`
    size: float | None = None
    """The median of those that are not 0, without its sign. A text's size is its length."""
    top_share: float | None = None  # of the commonest value
    quartiles: tuple[float, ...] = ()
    common: dict[str, float] = {}
    """The shares of its common values, which only the page may show, like the quartiles."""

    @property
    def is_sized(self) -> bool:
        """Its numbers are lengths."""
        return self.kind in (TEXT, NESTED)


class InputStatus(msgspec.Struct, frozen=True):
    before: Spread | None
    now: Spread | None
    moved: float
    """The share of its values that would have to change for it to be spread as before."""
    bearing: float
    """How much of the predicted class it tells, from 0 to 1."""
    partner: str | None
    """The field to which it is most closely tied."""


class InputsStatus(msgspec.Struct, frozen=True):
    detector: KindStatus
    alarms: tuple[Change, ...] = ()
    fields: dict[str, InputStatus] = {}
    is_full: bool = False
    """An object has more keys than there is room for."""
    keyless: tuple[str, ...] = ()
    """The paths that end in `*`, and of which no key is watched."""


class DriftStatus(msgspec.Struct, frozen=True):
    quality: KindStatus
    class_mix: KindStatus
    prediction_mix: KindStatus
    watched_classes: tuple[str, ...]
    """True classes that have a baseline, and so a quality test of their own. Sorted."""
    class_alarms: Mapping[str, Change]
    segments: SegmentStatus | None = None
    """None for a task without slices."""
    usual_fall: Change | None = None
    """A fall in quality that sampling does not explain, but the model's past does."""
    inputs: InputsStatus | None = None
    """None for a task without inputs or slices."""

    @property
    def kinds(self) -> dict[Kind, KindStatus]:
        kinds: dict[Kind, KindStatus] = {
            "quality": self.quality,
            "class_mix": self.class_mix,
            "prediction_mix": self.prediction_mix,
        }
        if self.segments:
            kinds["slice"] = self.segments.detector
        if self.inputs:
            kinds["input"] = self.inputs.detector
        return kinds


class DriftReport(msgspec.Struct, frozen=True):
    status: DriftStatus
    history: tuple[Change, ...]  # oldest first
    usual: dict[int, UsualRanges] = {}  # by the window's span
    assumed_share: float = 0  # of the successes that quality was lately tested on: overdue labels
