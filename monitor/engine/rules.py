"""The settings by which the core counts one task."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from monitor.engine.drift_settings import DriftSettings
from monitor.engine.events import SECOND

_HOUR_US = 3600 * SECOND
TimeBasis = Literal["label", "prediction"]


class ScoresSource(NamedTuple):
    """The settings in a `scores_source`."""

    scores: list[tuple[str, str]]  # each path, after its class or ""
    confidence: str | None
    classes: list[str] | None
    positive_class: str | None

    @classmethod
    def parse(cls, text: str) -> "ScoresSource":
        scores, *confidence, classes, positive = msgspec.json.decode(text or "[[], null, null]")
        return cls(scores, next(iter(confidence), None), classes, positive)


class Rules(Struct, frozen=True, kw_only=True):
    horizon_us: int
    grace_us: int
    settle_us: int  # 0 when the time basis is `label`
    time_basis: TimeBasis
    implied_label: str | None
    windows_us: dict[str, int]  # name: span
    betas: tuple[float, ...]
    slice_paths: tuple[str, ...]
    drift: DriftSettings
    accept_at: int | None  # when to take the state of things as the new normal
    max_classes: int
    max_models: int
    max_slice_values: int
    positive_class: str | None
    scores_source: str  # changes whenever the same event could be read as other probabilities
    classes: tuple[str, ...]  # as configured, which is the order of a vector; or none
    is_multilabel: bool  # a class is a set of tags
    is_weighted: bool
    baseline: str | None  # the version that the others are compared with
    history_days: int
    midnight: Callable[[int], int]  # when the day with that number, counted from 1970, begins
    input_paths: tuple[str, ...] = ()  # with those of the slices
    only_slices: tuple[str, ...] = ()  # those of them that are watched only for being slices
    sample: float = 1  # the share of the ids that are joined
    # A replay of files turns these off, to report on all that they hold.
    forgets: bool = True  # cases are dropped when nothing more is due for them
    retires: bool = True  # idle model versions and slice values go out of use
    awaits_more: bool = (
        True  # events may follow the watermark, so the tick that holds it is not whole
    )

    @property
    def settles_early(self) -> bool:
        """A label may come, or be implied, after its case has settled."""
        return self.time_basis == "prediction" and self.settle_us < self.horizon_us

    @property
    def corrects_for_delay(self) -> bool:
        """Settled windows need no correction, and silence has no delay to learn."""
        return self.time_basis == "label" and self.implied_label is None

    @property
    def tests_early(self) -> bool:
        """Quality is tested on stated labels as they come, though their pairs settle later."""
        is_implied = self.implied_label is not None and not self.is_multilabel
        return is_implied and self.time_basis == "prediction" and self.horizon_us >= _HOUR_US

    @property
    def ticks_delays(self) -> bool:
        """For the detectors. A delay waits out its hour, and nothing may outlast the horizon."""
        return self.tests_early or (self.corrects_for_delay and self.horizon_us >= _HOUR_US)

    @property
    def listed_tags(self) -> int | None:
        return len(self.classes) if self.is_multilabel else None
