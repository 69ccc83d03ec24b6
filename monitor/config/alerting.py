"""The config keys that say when a model is in trouble: `drift` and `alerts`."""

from typing import Annotated, Literal

from msgspec import Struct, field

from monitor.config import values
from monitor.config.values import ClassName, Conflict, Duration, Share
from monitor.core.drift import DriftSettings

_DEFAULT = DriftSettings()
Headline = Literal["accuracy", "balanced_accuracy", "macro_f1", "macro_fbeta"]


class DriftConfig(Struct, frozen=True):
    detector: Literal["cusum", "adwin"] = _DEFAULT.detector
    tolerance: Share = _DEFAULT.tolerance
    baseline_events: int = _DEFAULT.baseline_events
    baseline_recall: dict[ClassName, Share] = {}
    baseline_shares: dict[ClassName, Share] = {}
    accept_at: Annotated[int, values.parse_time] | None = None

    def __post_init__(self) -> None:
        try:
            self.settings()
        except ValueError as error:
            raise Conflict(*str(error).split(" ", 1)) from None

    def settings(self) -> DriftSettings:
        return DriftSettings(**{key: getattr(self, key) for key in DriftSettings.__struct_fields__})


class AlertsConfig(Struct, frozen=True):
    """Read by `monitor generate`. The status page shows the objectives too."""

    objectives: dict[Headline, Share] = {}
    window: str | None = None
    min_pairs: int = 200
    for_: Duration = field(default=Duration.parse("5m"), name="for")
    keep_firing_for: Duration | None = None
    min_class_recall: Share = 0.05
    min_class_support: int = 30
    min_coverage: Share = 0.2
    max_rejected_share: Share = 0.01
    max_unmatched_share: Share = 0.2
    predictions_silent_after: Duration = Duration.parse("30m")
    labels_silent_after: Duration = Duration.parse("6h")
    max_lag: Duration = Duration.parse("5m")
