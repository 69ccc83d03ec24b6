"""The shapes of the API's answers about single cases. See `schema.py`."""

from typing import Annotated

from msgspec import UNSET, Struct, UnsetType, field

from monitor.engine.lookup import CountsAs
from monitor.outputs.schema import HeadingJson, OfVersionJson, Time, Why, about

Answer = Annotated[str | list[str] | None, about("A class, a list of tags, or null for none")]


class PlaceJson(Struct, kw_only=True):
    """An event's own time, and where it is in Kafka."""

    time: Time | None
    topic: str | UnsetType = UNSET
    partition: int | UnsetType = UNSET
    offset: int | UnsetType = UNSET


class MistakeJson(OfVersionJson):
    id: str
    true_class: Answer
    predicted_class: Answer
    implied: Annotated[bool, about("Whether the true class is the implied label")]
    slices: dict[str, str | None]
    prediction: PlaceJson
    label: PlaceJson | None


class MistakesJson(HeadingJson):
    note: Annotated[str | None, about("In a cluster: which share of the ids this worker has")]
    mistakes: Annotated[list[MistakeJson], about("Newest first")]


class PredictionJson(PlaceJson):
    model: str
    model_version: str
    predicted_class: Answer
    true_class: Answer
    implied: Annotated[bool, about("Whether the true class is the implied label")]
    counts_as: CountsAs
    why: Why
    weight: Annotated[float, about("What its pair weighs")]
    slices: dict[str, str | None]


class LabelJson(PlaceJson):
    """One without a class withdraws a label."""

    class_name: Answer = field(name="class")


class UnmatchedJson(Struct):
    """Why a case's label does not count."""

    reason: Annotated[str, about("A key of the report's `unmatched_labels`")]
    why: Why


class CaseJson(HeadingJson):
    id: str
    predictions: Annotated[list[PredictionJson], about("The last of each model version")]
    labels: Annotated[list[LabelJson], about("Oldest first")]
    unmatched: UnmatchedJson | None
