"""What the detectors report. `Change` is also stored, so its fields may only be added to."""

from collections.abc import Mapping
from typing import Literal

import msgspec

Kind = Literal["quality", "class_mix", "prediction_mix"]


class Change(msgspec.Struct, frozen=True):
    """An alarm going up or coming down."""

    kind: Kind
    class_name: str | None
    """For `quality`, None is the overall test. For a mix, the class whose share moved."""
    raised: bool
    began_us: int
    """An estimate of when the fault began or, once cleared, of when it ended."""
    at_us: int
    baseline_rate: float | None = None
    """Accuracy, the class's recall or the class's share, as expected."""
    recent_rate: float | None = None
    """The same rate, as seen since `began_us`."""

    def accepted(self, time_us: int) -> "Change":
        """The record of this alarm being cleared by a user rather than by the data."""
        return Change(self.kind, self.class_name, False, time_us, time_us)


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


class DriftStatus(msgspec.Struct, frozen=True):
    quality: KindStatus
    class_mix: KindStatus
    prediction_mix: KindStatus
    watched_classes: tuple[str, ...]
    """True classes that have a baseline, and so a quality test of their own. Sorted."""
    class_alarms: Mapping[str, Change]

    @property
    def kinds(self) -> dict[Kind, KindStatus]:
        return {
            "quality": self.quality,
            "class_mix": self.class_mix,
            "prediction_mix": self.prediction_mix,
        }


class DriftReport(msgspec.Struct, frozen=True):
    status: DriftStatus
    history: tuple[Change, ...]  # oldest first
