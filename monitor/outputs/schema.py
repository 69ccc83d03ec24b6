"""The shape of the JSON report and of every API answer. The OpenAPI description is made from it.

Docstrings and `about` are the description's words. The keys of scores are not written here:
`with_scores` adds them from their declarations.
"""

import json
from functools import cache
from typing import Annotated, Literal, TypeVar, cast

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field

from monitor.config.alerting import CompareConfig
from monitor.engine.events import SEPARATOR, Stream
from monitor.engine.ticks.status import Kind, Reason
from monitor.findings.finding import Effect, Severity, State
from monitor.findings.release import Release
from monitor.findings.verdicts import Standing, Verdict
from monitor.outputs import gauges
from monitor.outputs.bounds import give_way
from monitor.scores.fairness import Measure
from monitor.scores.projection import Withheld
from monitor.scores.scores import BY_AMOUNT, Definition, Headline, PerClass, declared
from monitor.scores.thresholds import NoAdvice


def about(text: str) -> Meta:
    return Meta(description=text)


Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Number = float | None  # None where it would be 0/0
Pairs = Annotated[int, about("Predictions with a true class")]
Why = Annotated[str, about("The same in words")]
Matrix = Annotated[dict[str, dict[str, float]], about("By true, then predicted class")]
SliceValues = Annotated[dict[str, str], about("The segment's values, by slice")]
Complete = Annotated[bool, about("Whether the events reach back as far as the window does")]
Subject = Annotated[
    dict[str, str],
    about("`task`, then any of `model`, `model_version`, `class`, `slice` and so on"),
]
DetectorState = Literal["learning", "quiet", "active"]


class ErrorJson(Struct):
    error: Annotated[str, about("The cause and the remedy")]
    shard: Annotated[int, about("With 421: the id's shard")] | UnsetType = UNSET
    worker: Annotated[str, about("With 421: its worker's host and port")] | UnsetType = UNSET


class FindingJson(Struct):
    """One thing that is wrong, or worth knowing."""

    code: str
    severity: Severity
    subject: Subject
    since: Time | None
    figures: Annotated[dict[str, Number], about("As they are now")]
    summary: str
    remedy: str
    settings: Annotated[
        dict[str, str | list[str] | dict[str, str | list[str]] | None],
        about("Those that would mend it, by their keys within the task"),
    ]
    effect: Annotated[
        Effect | None, about("The scores may be wrong, are too few or too old, or are out of use")
    ]


class HeadingJson(Struct):
    task: str
    at: Annotated[Time, about("When the counts were taken")]
    caught_up: Annotated[bool, about("If false, the counts lack events that are not yet read")]


class OfVersionJson(Struct):
    model: str
    model_version: str

    @property
    def key(self) -> str:
        """As the engine names a model version."""
        return self.model + SEPARATOR + self.model_version


class StandingJson(OfVersionJson):
    state: State
    reason: Annotated[str, about("Why it is in that state")]

    def is_affected_by(self, finding: FindingJson) -> bool:
        """A finding of the task as a whole affects every version."""
        whose = finding.subject.get("model"), finding.subject.get("model_version")
        return whose in ((None, None), (self.model, self.model_version))


class BoundedJson(Struct):
    score: str
    beta: Annotated[Number, about("Null if the score takes none")]
    value: Annotated[Number, about("In a comparison, this version's score minus the baseline's")]
    lower: Number
    upper: Number
    why: Annotated[str, about("The verdict in words")]


class ObjectiveJson(BoundedJson):
    class_name: Annotated[str | None, about("For an objective of a class")] = field(name="class")
    slice: Annotated[str | None, about("For an objective of slices")]
    slice_value: Annotated[str | None, about("Null too while no value has enough pairs")]
    objective: Annotated[float, about("What the lower bound must reach")]
    pairs: Pairs
    verdict: Annotated[Verdict, about("By the whole interval")]


class DifferenceJson(BoundedJson):
    own: Annotated[Number, about("This version's score on the pairs that are compared")]
    baseline: Number
    verdict: Annotated[Standing, about("`incomplete` has skipped too many ids")]


class ComparisonJson(Struct):
    baseline_model: str
    baseline_version: str
    pairs: Annotated[int, about("Labelled ids that both predicted")]
    missing_share: Annotated[Number, about("Of the baseline's labelled ids, those that it lacks")]
    paired: Annotated[bool, about("If false, each is judged on its own pairs")]
    basis: Annotated[str, about("What the differences rest on, in words")]
    differences: Annotated[list[DifferenceJson], about("For each headline score")]


class ClassJson(Struct):
    support: Annotated[int, about("Pairs of the class")]


class SliceClassJson(ClassJson):
    precision: Number
    recall: Number
    predicted_share: Annotated[Number, about("Of the value's pairs, those predicted as the class")]


class SliceValueJson(Struct):
    pairs: Pairs
    classes: Annotated[dict[str, SliceClassJson], about("Those that it has, by class or tag")]


class GapJson(Struct):
    """The highest rate among a slice's values, less the lowest."""

    value: float
    lower: float
    upper: float
    between: Annotated[tuple[str, str] | None, about("Values that surely differ, the higher first")]


class StepJson(Struct):
    """All that follows from the confusion matrix of a span of time."""

    start: Annotated[Time | None, about("Null for `all`, and without progress")] = field(
        name="from"
    )
    end: Annotated[Time | None, about("Null without progress")] = field(name="to")
    pairs: Pairs
    classes: Annotated[dict[str, ClassJson], about("By class or tag")]
    confusion: Matrix
    delay_corrected: Annotated[bool, about("Whether the scores are corrected for label delay")]
    complete: (
        Annotated[bool, about("For days: whether the history has all of them")] | UnsetType
    ) = UNSET


class TenthJson(Struct):
    """The pairs whose probability is within these limits."""

    start: float = field(name="from")
    end: float = field(name="to")
    pairs: Pairs
    mean_probability: Annotated[float, about("What the model claimed")]
    came_true: Annotated[float, about("The share that came true")]


class WindowJson(StepJson, kw_only=True):
    complete: Complete
    predictions: Annotated[int, about("Predictions made in the window")]
    label_coverage: Annotated[Number, about("The share of those that have a label")]
    implied_share: Annotated[Number, about("The share of the pairs whose label is implied")]
    excluded_share: Annotated[Number, about("The share of the predictions that are excluded")]
    invalid_share: Annotated[Number, about("The share of the pairs whose prediction is no class")]
    label_completeness: Annotated[Number, about("Of the newest predictions' labels, those due")]
    label_delay_median_seconds: Number
    label_delay_p90_seconds: Number
    objectives: Annotated[list[ObjectiveJson], about("Each that is configured")]
    comparison: ComparisonJson | None
    release: Annotated[Release | None, about("Null if there is nothing to judge it by")]
    slices: Annotated[dict[str, dict[str, SliceValueJson]], about("By slice, then value")]
    slice_gaps: (
        Annotated[dict[str, dict[Measure, GapJson]], about("By slice, then measure")] | UnsetType
    ) = UNSET
    cheapest_threshold_withheld: Annotated[NoAdvice, about("Why there is none")] | UnsetType = UNSET
    top_k_accuracy: Annotated[dict[str, Number], about("By k")] | UnsetType = UNSET
    confusion_value: Matrix | UnsetType = UNSET
    projected_classes: (
        Annotated[dict[str, dict[str, float]], about("By class: precision and recall, with bounds")]
        | UnsetType
    ) = UNSET
    projection_withheld: Annotated[Withheld, about("Why there is none")] | UnsetType = UNSET
    reliability: list[TenthJson] | UnsetType = UNSET


class ChangeJson(Struct):
    """A drift alarm going up or coming down. Only a segment's or an input's has optional keys."""

    kind: Annotated[Kind, about("Which detector")]
    class_name: Annotated[str | None, about("Null for overall accuracy")] = field(name="class")
    event: Literal["raised", "cleared"]
    began: Annotated[Time, about("An estimate of when the change began")]
    at: Annotated[Time, about("When a running service knows of it")]
    baseline: Annotated[Number, about("The rate that was expected")]
    recent: Annotated[Number, about("The rate since it began")]
    slice: Annotated[str, about("A slice, or two joined by +")] | UnsetType = UNSET
    slice_value: Annotated[str, about("Its value, or both joined by +")] | UnsetType = UNSET
    slices: SliceValues | UnsetType = UNSET
    mistaken_for: Annotated[str | None, about("The class's commonest mistake")] | UnsetType = UNSET
    why: Why | UnsetType = UNSET
    input: Annotated[str, about("Its rates are those of the symptom")] | UnsetType = UNSET
    reason: Reason | UnsetType = UNSET


class InputJson(Struct):
    broken: Annotated[list[Reason], about("The reasons of the alarms that are up")]
    usual_missing_share: Number
    missing_share: Annotated[Number, about("Of the newest predictions")]
    moved: Annotated[float, about("The share of its values that are spread differently now")]
    bearing: Annotated[float, about("How much of the predicted class it tells, from 0 to 1")]


class ShiftJson(Struct):
    """Traffic has moved to a segment that was always hard."""

    slice: str
    slice_value: str
    slices: SliceValues
    baseline_share: Annotated[float, about("The segment's usual share of the pairs")]
    recent_share: Annotated[float, about("Its share now")]
    new_since: Annotated[Time | None, about("When it first had pairs, if after learning")]
    accuracy: Annotated[float, about("Its accuracy in the baseline")]
    accuracy_elsewhere: Annotated[float, about("That of the other pairs")]
    why: Why


class DetectorsJson(Struct, kw_only=True):
    quality: DetectorState
    class_mix: DetectorState
    prediction_mix: DetectorState
    slice: DetectorState | UnsetType = UNSET
    input: DetectorState | UnsetType = UNSET


class DriftJson(DetectorsJson, kw_only=True):
    segments: Annotated[list[ChangeJson], about("Those in alarm")]
    shift: ShiftJson | None
    inputs: Annotated[dict[str, InputJson], about("By name: the broken first, then by bearing")]
    changes: Annotated[list[ChangeJson], about("Oldest first")]


class VersionJson(StandingJson):
    windows: dict[str, WindowJson]
    why_not_compared: Annotated[str | None, about("Why it has no baseline, despite `compare`")]
    why_old: Annotated[str | None, about("Why `gate` judges it only when it is named")]
    drift: DriftJson
    calibration_pairs: Annotated[int, about("Pairs that calibrate estimates")] | UnsetType = UNSET


class EventsJson(Struct):
    read: int
    rejected: Annotated[dict[str, int], about("By reason")]
    duplicate: Annotated[int, about("Events that repeat an earlier one")]
    corrected: Annotated[int, about("Events that correct an earlier one")]
    passed_over: Annotated[int, about("Records that are not for this stream")]
    excluded: Annotated[int, about("Events that match `exclude`")]
    after_at: Annotated[int, about("Events later than evaluate's --at. Always 0 in the service")]


class AlertsJson(Struct):
    """The settings that the verdicts go by, under their keys in the config."""

    objectives: dict[str, float]
    class_objectives: dict[str, dict[str, float]]
    slice_objectives: dict[str, float]
    min_pairs: int
    min_class_support: int


class ReportJson(HeadingJson):
    findings: Annotated[list[FindingJson], about("The task's and its versions', worst first")]
    events: dict[Stream, EventsJson]
    sample: Annotated[float, about("The share of the ids that are joined. All below is of those")]
    pending_predictions: Annotated[int, about("Predictions that wait for a label")]
    expired_predictions: Annotated[int, about("Predictions that got no label within the horizon")]
    invalid_scores: Annotated[dict[str, int], about("Predictions counted without their scores")]
    invalid_values: Annotated[int, about("Predictions counted without their amount")]
    replaced_predictions: Annotated[int, about("Predictions that repeat an id differently")]
    implied_labels: Annotated[int, about("Labels implied by silence")]
    unmatched_labels: Annotated[dict[str, int], about("Those that count for nothing, by reason")]
    alerts: AlertsJson
    compare: CompareConfig | None
    models: Annotated[list[VersionJson], about("The versions in use")]


class ListedVersionJson(StandingJson):
    pairs: Pairs
    drift: DetectorsJson
    alarms: Annotated[list[ChangeJson], about("The drift alarms among its findings")]
    missed_objectives: Annotated[list[ObjectiveJson], about("Those among its findings")]


class TaskJson(Struct):
    task: str
    at: Annotated[Time, about("When the counts were taken")]
    state: Annotated[Literal["caught_up", "behind", "withheld"], about("That of its counts")]
    problem: Annotated[str | None, about("Why nothing is read, or why the scores are withheld")]
    progress: Annotated[Time | None, about("Every record up to this time has been read")]
    windows: list[str]
    findings: Annotated[list[FindingJson], about("The task's and its versions', worst first")]
    warnings: Annotated[list[str], about("The findings that put the scores in doubt, in words")]
    models: Annotated[list[ListedVersionJson] | None, about("Those in use. Null without counts")]


class TasksJson(Struct):
    tasks: list[TaskJson]


class VersionHistoryJson(OfVersionJson):
    steps: Annotated[list[StepJson], about("Oldest first")]


class HistoryJson(HeadingJson):
    window: str
    complete: Complete
    models: list[VersionHistoryJson]
    earlier: Annotated[Time, about("If it was cut short: the `at` that goes on")] | UnsetType = (
        UNSET
    )


SCORED = WindowJson, StepJson, ClassJson, SliceValueJson
_Scored = TypeVar("_Scored", bound=Struct)


def with_scores(shape: type[_Scored]) -> type[_Scored]:
    """For one of `SCORED`, the subclass that has a field for each score that it can hold."""
    return cast(type[_Scored], _subclass(shape, tuple(declared(Definition))))


@cache
def _subclass(shape: type[Struct], _: tuple[Definition, ...]) -> type[Struct]:
    definitions = declared(PerClass if shape is ClassJson else Headline)
    always, optional = gauges.for_each(definitions, {"{0}": "{0.help}"}), {}
    if shape is ClassJson:
        optional = gauges.for_each(definitions, {"{0}_{1}": "The {1} end of its 95 % interval"})
        optional |= {f"value_{name}": gauges.Gauge(f"The {name} by amount") for name in BY_AMOUNT}
    elif issubclass(shape, StepJson):
        optional = gauges.of_step() | (gauges.of_window() if shape is WindowJson else {})
    fields = [
        (name, _score(*gauge), msgspec.NODEFAULT if name in always else UNSET)
        for name, gauge in (always | optional).items()
    ]
    return msgspec.defstruct(shape.__name__, fields, bases=(shape,), kw_only=True)


def _score(text: str, takes_beta: bool) -> object:
    if takes_beta:
        return Annotated[dict[str, Number], about(f"{text}, by beta")]
    return Annotated[Number, about(text)]


def to_json(value: object, indent: int | None = None) -> str:
    """In ASCII, so that no name depends on a locale."""
    separators = None if indent else (",", ":")
    return json.dumps(value, allow_nan=False, indent=indent, separators=separators, default=_opened)


def _opened(value: Struct | np.generic) -> object:
    """One struct at a time. An encoder that never came back to Python would stall every thread."""
    give_way()
    if not isinstance(value, Struct):
        return value.item()
    fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    return {name: own for name, own in fields if own is not UNSET}
