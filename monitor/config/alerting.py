"""The config keys that say when a model is in trouble: `drift`, `compare` and `alerts`."""

from typing import Annotated, Literal

from msgspec import Struct, field

from monitor.config import values
from monitor.config.changes import AT_ONCE, RESTARTS_DETECTORS, STARTS_EMPTY
from monitor.config.values import ClassName, Conflict, Duration, Name, Share
from monitor.engine.drift_settings import DriftSettings
from monitor.scores.scores import headlines

_DEFAULT = DriftSettings()
MATERIAL_SHARE = 0.01  # what a score leaves out or assumes is said from here up


def _parse_headline(text: str) -> str:
    if text not in headlines():
        raise ValueError(f"is not valid. Use {' or '.join(headlines())}")
    return text


class DriftConfig(Struct, frozen=True):
    detector: Annotated[Literal["cusum", "adwin"], RESTARTS_DETECTORS] = _DEFAULT.detector
    tolerance: Annotated[Share, AT_ONCE] = _DEFAULT.tolerance
    baseline_events: Annotated[int, AT_ONCE] = _DEFAULT.baseline_events
    baseline_recall: Annotated[dict[ClassName, Share], RESTARTS_DETECTORS] = {}
    baseline_support: Annotated[dict[ClassName, int], RESTARTS_DETECTORS] = {}
    baseline_shares: Annotated[dict[ClassName, Share], RESTARTS_DETECTORS] = {}
    accept_at: Annotated[Annotated[int, values.parse_time] | None, RESTARTS_DETECTORS] = None

    def __post_init__(self) -> None:
        try:
            self.settings()
        except ValueError as error:
            raise Conflict(*error.args) from None

    def settings(self) -> DriftSettings:
        return DriftSettings(**{key: getattr(self, key) for key in DriftSettings.__struct_fields__})


class CompareConfig(Struct, frozen=True):
    baseline: Annotated[Name | None, STARTS_EMPTY] = None  # None compares nothing
    margin: Annotated[Share, AT_ONCE] = 0.0
    max_missing_share: Annotated[Share | None, AT_ONCE] = None  # see `findings.verdicts`

    def __post_init__(self) -> None:
        if self.baseline is None and self.margin:
            raise Conflict("margin", "needs `baseline`, the version to compare with. Set that")


class AlertsConfig(Struct, frozen=True):
    """The limits of the checks, and of the rules that `monitor generate` writes."""

    objectives: dict[Annotated[str, _parse_headline], Share] = {}
    class_objectives: dict[ClassName, dict[Literal["precision", "recall", "f1"], Share]] = {}
    slice_objectives: dict[Annotated[str, _parse_headline], Share] = {}
    ignore_versions: tuple[Name, ...] = ()
    window: str | None = None
    min_pairs: int = 200
    for_: Duration = field(default=Duration.parse("5m"), name="for")
    keep_firing_for: Duration | None = None  # None is off, except in a cluster
    min_class_recall: Share = 0.05
    min_class_support: int = 30
    min_coverage: Share = 0.2
    max_rejected_share: Share = 0.01
    max_unmatched_share: Share = 0.2
    max_replaced_share: Share = 0.1
    predictions_silent_after: Duration | None = None  # None goes by the stream's rhythm
    labels_silent_after: Duration | None = None
    max_lag: Duration = Duration.parse("5m")

    @property
    def has_objectives(self) -> bool:
        return any([self.objectives, self.slice_objectives, *self.class_objectives.values()])
